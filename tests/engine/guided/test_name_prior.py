"""Class names as evidence: `add_classes`, and the prior that `guided` derives from them."""

import numpy as np
import pytest

import birchlog
from birchlog import Accept, BirchlogError

NAMES = ["a", "b", "c", "d"]


@pytest.fixture
def dataset(generate_blobs):
    """Features, classes, and each class's centre as the embedding of its name."""
    features, classes = generate_blobs(100, 100, 100, 100)
    return (
        features,
        classes,
        np.array([features[classes == index].mean(axis=0) for index in range(4)]),
    )


def test_names_label_the_items_before_any_answer(dataset, create_project):
    features, classes, vectors = dataset
    project = create_project(features)
    clusters = project.add_classes(NAMES, vectors)
    project.recluster()
    assert project.names == dict(zip(clusters, NAMES, strict=True))
    assert (project.labels == np.array(clusters)[classes]).mean() > 0.98
    assert not project.confidence.any()


def test_vectors_score_the_original_features_when_columns_are_rescaled(dataset, create_project):
    features, _, vectors = dataset
    units = np.where(np.arange(features.shape[1]) % 2, 1000.0, 1.0)
    project = create_project(features * units)
    assert project.setup.grid.column_scales
    project.add_classes(NAMES, vectors / units)
    direction = next(project.records(2)).event.embeddings[0].vector
    assert np.corrcoef(project.points @ np.array(direction), features @ vectors[0])[0, 1] > 0.999


def test_answers_outrank_wrong_names(dataset, create_project):
    features, classes, vectors = dataset
    project = create_project(features)
    clusters = project.add_classes(NAMES, np.roll(vectors, 1, axis=0))
    project.recluster()
    project.mark(Accept(NAMES[classes[row]], [row]) for row in range(0, 400, 20))
    project.recluster()
    assert (project.labels == np.array(clusters)[classes]).mean() > 0.98


def test_an_undeclared_class_is_suggested_and_learned(dataset, create_project):
    features, classes, vectors = dataset
    project = create_project(features)
    project.add_classes(NAMES[:3], vectors[:3])
    project.recluster()
    rows = [row for rows in project.suggest(21).values() for row in rows]
    assert 3 in classes[rows]
    project.mark(Accept(NAMES[classes[row]], [row]) for row in rows)
    project.recluster()
    names = np.array([project.names.get(cluster) for cluster in project.labels])
    assert (names == np.array(NAMES)[classes]).mean() > 0.98


def test_one_undo_removes_the_classes_and_their_evidence(dataset, create_project):
    features, _, vectors = dataset
    project, control = create_project(features), create_project(features)
    project.add_classes(NAMES, vectors)
    project.recluster()
    project.undo()
    for each in (project, control):
        each.mark([Accept("a", [399])])
        each.recluster()
    assert project.digest == control.digest


def test_a_history_with_names_survives_every_action_a_backup_and_replay(dataset, tmp_path):
    features, _, vectors = dataset
    with birchlog.create(tmp_path / "project", features[::2]) as project:
        first, second, third, fourth = project.add_classes(NAMES, vectors)
        project.recluster()
        project.merge(first, into=second)
        project.rename(third, "renamed")
        project.split(fourth)
        project.review(fourth, reject=[199])
        project.add(features[1::2])
        project.recluster()
        assert project.add_classes(["d", "e"], vectors[[3, 0]])[0] == fourth
        project.recluster()
        digest = project.digest
    birchlog.backup(tmp_path / "project", tmp_path / "backup.zip")
    birchlog.restore(tmp_path / "backup.zip", tmp_path / "restored")
    with birchlog.open(tmp_path / "restored") as project:
        assert project.replay().digest == digest


def test_without_vectors_or_an_encoder_the_classes_are_only_declared(dataset, create_project):
    project = create_project(dataset[0])
    labels, clusters = project.labels, project.add_classes(NAMES)
    project.recluster()
    assert [project.names[cluster] for cluster in clusters] == NAMES
    assert np.array_equal(project.labels, labels)


@pytest.mark.parametrize(
    ("names", "vectors", "expected_message"),
    [
        ("ab", None, "list of class names"),
        ([], None, "not 0"),
        (["a", " a "], None, "'a' is given 2 times"),
        (["a"], np.ones((1, 3)), r"shape \(1, 24\)"),
        (["a"], np.zeros((1, 24)), "zero or not finite"),
        (["a"], np.full((1, 24), np.nan), "zero or not finite"),
    ],
)
def test_invalid_classes_are_refused(dataset, create_project, names, vectors, expected_message):
    project = create_project(dataset[0])
    with pytest.raises(BirchlogError, match=expected_message):
        project.add_classes(names, vectors)
    assert project.position == 1
