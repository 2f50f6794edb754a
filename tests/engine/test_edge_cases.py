"""Degenerate, extreme and invalid input."""

from operator import methodcaller

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import birchlog
from birchlog import BirchlogError
from birchlog.engine.registry import METHODS

parametrize_methods = pytest.mark.parametrize("method", METHODS)
FEATURES, CLASSES = make_blobs(600, 8, centers=5, random_state=3)


@parametrize_methods
@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 1000), (0.001, 0), (1000, 0), (1e-30, 0), (1e30, 0)]
)
def test_neither_shift_nor_scale_matters(method, scale, shift):
    features = (FEATURES * scale + shift).astype(np.float32)
    labels = birchlog.create(None, features, clusters=5, method=method).labels
    assert adjusted_rand_score(CLASSES, labels) == 1


@parametrize_methods
@pytest.mark.parametrize(("row_count", "outlier_count"), [(600, 1), (40, 1), (600, 4)])
def test_outliers_do_not_change_the_other_labels(method, row_count, outlier_count):
    features = FEATURES[:row_count].copy()
    features[:outlier_count] *= 1e6
    labels = birchlog.create(None, features, clusters=5, method=method).labels
    assert adjusted_rand_score(CLASSES[outlier_count:row_count], labels[outlier_count:]) == 1


@parametrize_methods
@pytest.mark.parametrize("row_count", [20, 500])
def test_identical_rows_make_one_entry(method, row_count):
    project = birchlog.create(None, np.ones((row_count, 4)), clusters=3, method=method)
    project.recluster()
    assert set(project.entries) == {0}
    assert len(set(project.labels)) == 1
    assert len(project.page(project.labels[0])) == min(row_count, 21)
    with pytest.raises(BirchlogError, match="cannot be split"):
        project.split(project.labels[0])


@pytest.mark.parametrize("method", ["paper", "hmrf"])
def test_a_few_rows_among_many_identical_ones_are_found(method):
    features = np.zeros((9000, 3))
    features[1:3], features[5:7] = 1e-9, -1e-9
    labels = birchlog.create(None, features, clusters=3, method=method).labels
    assert len({labels[0], labels[1], labels[5]}) == 3


@parametrize_methods
@pytest.mark.parametrize("other_features", [FEATURES, FEATURES[:0]])
def test_a_cannot_link_separates_two_identical_rows(method, other_features):
    features = np.concatenate([FEATURES[[0] * 20], other_features])
    project = birchlog.create(None, features, clusters=5, method=method)
    assert project.entries[0] == project.entries[1]
    project.answer(0, 1, same=False)
    project.recluster()
    assert project.entries[0] != project.entries[1]
    assert project.labels[0] != project.labels[1]


@parametrize_methods
@pytest.mark.parametrize("seed", range(4))
def test_a_point_cannot_linked_to_both_ends_gets_its_own_cluster(method, seed):
    project = birchlog.create(None, [[0], [10], [5]], clusters=2, method=method, seed=seed)
    project.answer(2, 0, same=False)
    project.answer(2, 1, same=False)
    project.recluster()
    left, right, middle = project.labels
    assert left == right != middle


def test_the_newest_answer_wins_and_returns_the_overruled_rows():
    project = birchlog.create(None, FEATURES)
    assert project.answer(0, 1) == project.answer(1, 2) == []
    assert project.answer(0, 2, same=False) == [0]
    assert project.neighborhoods == [[0], [1, 2]]
    assert project.cannot_link == [[1], [0]]


def test_a_long_chain_of_must_links():
    project = birchlog.create(None, np.random.default_rng(0).random((1600, 4)))
    for row in range(1500):
        project.answer(row, row + 1)
    project.recluster()
    assert project.neighborhoods == [list(range(1501))]
    assert project.replay().digest == project.digest


def test_wide_random_rows_are_saved_and_reopened(tmp_path):
    features = np.random.default_rng(0).random((10_000, 300), np.float32)
    with birchlog.create(tmp_path / "p", features, method="paper") as project:
        digest = project.digest
    with birchlog.open(tmp_path / "p") as project:
        assert project.digest == digest


def test_rows_that_are_all_far_apart_stay_within_the_budget():
    features = np.random.default_rng(0).choice([-1.0, 1.0], (70_000, 40))
    project = birchlog.create(None, features, entries=500, method="paper")
    assert 350 < len(set(project.entries)) <= 500


def create_features_with_value(value):
    features = FEATURES.copy()
    features[417, 3] = value
    return features


@pytest.mark.parametrize(
    ("features", "settings", "cause"),
    [
        (create_features_with_value(np.nan), {}, "NaN in row 417, column 3"),
        (create_features_with_value(-np.inf), {}, "infinity in row 417, column 3"),
        (np.full((5, 2), np.nan), {}, "NaN in row 0"),
        (FEATURES[:1], {}, "one row"),
        (FEATURES[:0], {}, "empty"),
        (FEATURES[:4], {"clusters": 5}, r"more clusters \(5\) than rows \(4\)"),
        (FEATURES[0], {}, "1-D"),
        (np.zeros((4, 2, 2)), {}, "3-D"),
        ([[1, 2], [3]], {}, "different lengths"),
        ([["a"], ["b"]], {}, "numbers"),
        (np.zeros((2, 20_000)), {}, "limits"),
        (FEATURES, {"clusters": 0}, "at least 1"),
        (FEATURES, {"clusters": 2.5}, "whole number"),
        (FEATURES, {"entries": 3, "clusters": 5}, "entries must be at least 5"),
        (FEATURES, {"seed": -1}, "seed"),
        (FEATURES, {"method": "magic"}, "no method 'magic'"),
        (FEATURES, {"strategy": 7}, "no strategy '7'"),
        (FEATURES, {"ids": ["a", "b"]}, "2 ids for 600 rows"),
        (FEATURES[:3], {"ids": ["a", "b", "a"]}, "Rows 0 and 2 have the same id"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(tmp_path, features, settings, cause):
    with pytest.raises(BirchlogError, match=cause):
        birchlog.create(tmp_path / "p", features, **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "convert",
    [
        *(methodcaller("astype", dtype) for dtype in ("uint8", "float16", "float64", ">f4")),
        np.ndarray.tolist,
        np.asfortranarray,
    ],
    ids=["uint8", "float16", "float64", "big-endian", "list", "column-major"],
)
def test_any_type_and_layout_gives_the_same_project(digits, convert):
    features = digits[0][:300]
    converted = convert(features)
    assert birchlog.create(None, converted).digest == birchlog.create(None, features).digest
