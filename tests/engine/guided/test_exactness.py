"""Exact arithmetic matches NumPy and scikit-learn, and caches do not affect results."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

import birchlog
from birchlog.engine.guided import knn_graph
from birchlog.engine.guided.collection import Collection, Linker
from birchlog.engine.guided.gaussian_process import (
    KERNEL_SCALE,
    NOISE_VARIANCE,
    IncrementalGaussianProcess,
    compute_kernel,
)
from birchlog.engine.guided.landmarks import LandmarkGraph, sample_landmarks
from birchlog.engine.guided.posterior_mean import IncrementalRegression
from birchlog.engine.model.artifacts import ArtifactScope
from birchlog.engine.numerics import linalg


@pytest.fixture
def collection(create_project, digits):
    return create_collection(create_project(digits[0]), 600)


def create_collection(project, max_landmarks):
    landmarks = sample_landmarks(np.arange(len(project.points)), 0, max_landmarks)
    graph = LandmarkGraph.from_points(project.points, landmarks, project.setup)
    return Collection(Linker(graph, ArtifactScope()), project.points)


def create_process(collection, capacity):
    return IncrementalGaussianProcess(collection.graph, capacity, ArtifactScope())


def test_the_gaussian_process_matches_the_closed_form(collection, digits):
    rows, targets = np.arange(280), np.eye(10, dtype=np.float32)[digits[1][:280]].T.copy()
    process = create_process(collection, 300)
    process.condition_on(collection, rows)
    fit = IncrementalRegression(process, 600).fit(np.arange(10), targets)
    features = collection.get_features(np.arange(1000))
    prior = (
        compute_kernel(collection.graph, features[rows], features).astype(np.float64) / KERNEL_SCALE
    )
    inverse = np.linalg.inv(prior[:, rows] + NOISE_VARIANCE * np.eye(len(rows)))
    mean, residuals = targets @ inverse @ prior, targets @ inverse / inverse.diagonal()
    assert process.predict_scores(fit.weights, collection, np.arange(1000)) == pytest.approx(
        mean, abs=0.01
    )
    assert process.compute_loo_residuals(fit.dual_weights) == pytest.approx(residuals, abs=0.02)
    at_landmarks = process.predict_scores(fit.weights, collection, collection.graph.landmarks)
    assert fit.scores == pytest.approx(at_landmarks, abs=0.005)


def test_the_posterior_mean_is_independent_of_earlier_fits(collection, digits):
    def fit_rows(regression, process, rows):
        clusters, classes = np.unique(digits[1][rows], return_inverse=True)
        process.condition_on(collection, rows)
        return regression.fit(clusters, np.eye(len(clusters), dtype=np.float32)[classes].T.copy())

    def create_regression():
        process = create_process(collection, 600)
        return IncrementalRegression(process, 600), process

    # The class 3 arrives after the first checkpoint, and takes a row between the others.
    rows, reused = (
        np.append(np.flatnonzero(digits[1] != 3)[:300], np.arange(900, 1150)),
        create_regression(),
    )
    for part in (rows[:290], rows[:400], rows, np.delete(rows, 5), rows[:256], rows[:290]):
        for actual, expected in zip(
            fit_rows(*reused, part), fit_rows(*create_regression(), part), strict=True
        ):
            assert np.array_equal(actual, expected)


def test_the_gaussian_process_is_independent_of_its_update_order(collection):
    direct, incremental = (
        create_process(collection, 300),
        create_process(collection, 300),
    )
    direct.condition_on(collection, np.arange(200))
    for rows in (np.arange(7), np.delete(np.arange(280), 90), np.arange(133), np.arange(200)):
        incremental.condition_on(collection, rows)
    targets, rows = np.eye(3, 200, dtype=np.float32), np.arange(500)
    assert np.array_equal(
        direct.compute_coordinates(collection, rows),
        incremental.compute_coordinates(collection, rows),
    )
    assert np.array_equal(
        direct.compute_dual_weights(targets), incremental.compute_dual_weights(targets)
    )


def test_coordinates_stay_within_the_maximum_norm_for_duplicate_examples(create_project):
    features = np.random.default_rng(0).normal(size=(1200, 1)).round(1)
    project = create_project(features, 2)
    collection = create_collection(project, 1200)
    process = create_process(collection, 1200)
    process.condition_on(collection, np.arange(1100))
    assert (
        np.linalg.norm(process.compute_coordinates(collection, np.arange(1200)), axis=0).max()
        < 4095
    )


def test_cached_and_uncached_rounds_are_equal_on_every_code_path(
    tmp_path, digits, run_expert, confirm_and_recluster, small_method
):
    features, classes = digits
    with birchlog.create(tmp_path / "p", features, method=small_method) as project:
        run_expert(project, classes, 2)
        project.review(project.labels[1500], reject=[1500])
        for rows in (range(250), range(400), range(380, 420), range(420, 440), range(440, 470)):
            confirm_and_recluster(project, classes, rows)
            project.rehearse()
        project.review(project.labels[5], reject=[5])
        project.recluster()
        position, warm = project.position, (project.digest, project.confidence, project.suggest())
        birchlog.fork(tmp_path / "p", tmp_path / "q", position - 1)
    with birchlog.open(tmp_path / "q") as project:
        project.recluster()
        assert project.digest == warm[0]
        assert np.array_equal(project.confidence, warm[1])
        assert project.suggest() == warm[2]


def test_another_blas_replays_a_large_project_with_much_feedback(
    tmp_path, generate_blobs, confirm_and_recluster
):
    features, classes = generate_blobs(*[2100] * 5, column_count=6)
    with birchlog.create(tmp_path / "p", np.abs(features), method="guided") as project:
        for step in (50, 5):
            confirm_and_recluster(project, classes, range(0, len(classes), step))
        expected_digest = project.digest
    code = "import birchlog, sys; print(birchlog.open(sys.argv[1]).replay().digest)"
    environment = {"NUMBA_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "3"}
    if platform.machine() == "x86_64":
        environment["OPENBLAS_CORETYPE"] = "Nehalem"
    command = [sys.executable, "-c", code, tmp_path / "p"]
    assert (
        subprocess.check_output(command, env=os.environ | environment, text=True).strip()
        == expected_digest
    )


@pytest.mark.parametrize("size", [20, 700])
def test_find_top_k_agrees_with_scikit_learn(size):
    points = linalg.normalize_rows(np.random.default_rng(0).normal(size=(size, 40)))
    table = points.astype(np.float32)
    actual = knn_graph.find_top_k(table, table.T, 11)[0]
    expected = NearestNeighbors(n_neighbors=11).fit(table).kneighbors(table)[1]
    assert (np.sort(actual) == np.sort(expected)).mean() > 0.98  # Rounded lengths differ a little.
