"""Additions and removals keep the landmarks while those represent the rows."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support.labelling import confirm_rows, label_pages

import birchlog
from birchlog.engine.guided.landmarks import LandmarkGraph
from birchlog.engine.guided.links import CellIndex
from birchlog.store.factory import create
from birchlog.store.items.catalog import Catalog


@pytest.fixture
def shuffled_digits(digits):
    order = np.random.default_rng(0).permutation(len(digits[0]))
    return digits[0][order], digits[1][order]


@pytest.fixture
def built_landmarks(monkeypatch):
    """The landmarks of each graph that is built during the test."""
    calls, from_points = [], LandmarkGraph.from_points

    def record_call(points, landmarks, setup):
        calls.append(landmarks)
        return from_points(points, landmarks, setup)

    monkeypatch.setattr(LandmarkGraph, "from_points", record_call)
    return calls


def compute_accuracy(project, classes, clusters):
    return np.mean([project.names.get(c) == str(k) for c, k in zip(clusters, classes, strict=True)])


def test_rows_like_the_old_ones_are_linked_once_to_the_same_landmarks(
    create_project, shuffled_digits, small_method, built_landmarks, monkeypatch
):
    features, classes = shuffled_digits
    project = create_project(features[:700], method=small_method)
    label_pages(project, classes, 4)
    linked_counts, fill_links = [], CellIndex.fill_links

    def count_rows(index, graph, points, links):
        linked_counts.append(len(points))
        fill_links(index, graph, points, links)

    monkeypatch.setattr(CellIndex, "fill_links", count_rows)
    for start in range(700, 1700, 200):
        project.add(features[start : start + 200])
        project.recluster()
    assert len(built_landmarks) == 1
    assert linked_counts == [200] * 5
    assert compute_accuracy(project, classes[700:1700], project.labels[700:]) > 0.9
    assert project.replay().digest == project.digest


def test_the_rebuild_count_is_logarithmic_in_the_growth(
    create_project, shuffled_digits, small_method, built_landmarks
):
    project = create_project(shuffled_digits[0][:300], method=small_method)
    for start in range(300, 900, 15):
        project.add(shuffled_digits[0][start : start + 15])
        project.recluster()
    sizes = [len(landmarks) for landmarks in built_landmarks]
    assert sizes == [300, 345, 390, 450, 510, 585, 600]  # Each growth of 1 / 8, up to the maximum.


def test_a_new_class_gets_landmarks_until_it_is_undone(
    create_project, shuffled_digits, small_method, built_landmarks
):
    features, classes = shuffled_digits
    old_features = features[classes != 0]
    project = create_project(old_features[:-1], method=small_method)
    rows = project.add(features[classes == 0][:60])
    project.recluster()
    assert np.isin(built_landmarks[1], rows).sum() >= 10
    project.add(old_features[-1:])
    project.recluster()
    assert len(built_landmarks) == 2
    project.undo()
    project.undo()
    project.recluster()
    assert np.array_equal(built_landmarks[2], built_landmarks[0])


def test_removed_landmarks_are_replaced_at_the_threshold(
    create_project, shuffled_digits, small_method, built_landmarks
):
    features, classes = shuffled_digits
    project = create_project(features[:1600], method=small_method)
    label_pages(project, classes, 4)
    removed_rows = built_landmarks[0][:100]
    for rows in (removed_rows[:1], removed_rows[1:99]):
        project.remove(rows)
        project.recluster()
    assert len(built_landmarks) == 1
    is_live = project.labels >= 0
    assert compute_accuracy(project, classes[:1600][is_live], project.labels[is_live]) > 0.9
    assert project.classify(features[removed_rows])[0].min() >= 0
    project.remove(removed_rows[99:])  # The 100th row of 1,600.
    project.recluster()
    assert not np.isin(built_landmarks[1], removed_rows).any()
    assert project.replay().digest == project.digest


def test_additions_after_the_range_has_grown_keep_the_landmarks(
    create_project, shuffled_digits, small_method, built_landmarks
):
    features = shuffled_digits[0]
    project = create_project(features[:900], method=small_method)
    scale = project.setup.grid.scale
    project.add(8 * features[900:950])
    project.recluster()
    assert project.setup.grid.scale < scale
    for start, stop in ((950, 1000), (1000, 1600), (1600, 1650)):
        rows = project.add(features[start:stop])
        project.recluster()
    assert len(built_landmarks) == 2
    assert np.array_equal(project.points[rows], project.quantize(features[1600:1650]))
    assert np.abs(project.points[:900] - project.quantize(features[:900])).max() <= 1


@pytest.mark.parametrize("confirmed_count", [100, 400])
def test_classify_agrees_with_adding_the_rows_and_a_round(
    create_project, shuffled_digits, small_method, confirmed_count
):
    features, classes = shuffled_digits
    project = create_project(features[:1400], method=small_method)
    confirm_rows(project, classes, range(confirmed_count))
    position = project.position
    clusters, _ = project.classify(features[1400:])
    assert project.position == position
    rows = project.add(features[1400:])
    project.recluster()
    assert np.mean(clusters == project.labels[rows]) > 0.98


def test_classify_finds_a_class_without_landmarks(generate_blobs, built_landmarks, small_method):
    features, classes = generate_blobs(3000, 3000, 12)
    project = birchlog.create(None, features[:-8], method=small_method)
    assert not (classes[built_landmarks[0]] == 2).any()
    confirm_rows(project, classes, [*range(0, 6000, 200), 6000, 6001])
    assert compute_accuracy(project, classes[-8:], project.classify(features[-8:])[0]) == 1


def create_streamed_project(features, first_count, **settings):
    """Return a project of the first rows, and a function that embeds the rest in small batches."""

    def create_catalog(rows):
        return Catalog.from_ids(rows.tolist(), source_positions=rows)

    first_rows, other_rows = np.split(np.arange(len(features)), [first_count])
    catalog, row_count = create_catalog(first_rows), len(features)
    project = create(
        None, features[first_rows], catalog=catalog, source_count=row_count, **settings
    )

    def embed_other_rows():
        for rows in np.array_split(other_rows, 40):
            project.add_embedded(features[rows], create_catalog(rows), row_count)
        project.finish_embedding()

    return project, embed_other_rows


@pytest.mark.parametrize("confirmed_count", [0, 8])
def test_classes_that_the_first_sample_lacks_get_clusters(generate_blobs, confirmed_count):
    features, classes = generate_blobs(*[60] * 12)
    order = np.random.default_rng(0).permutation(len(classes))
    features, classes = features[order], classes[order]
    assert len(set(classes[:16])) < 12
    project, embed_other_rows = create_streamed_project(features, 16, clusters=12)
    confirm_rows(project, classes, range(confirmed_count))
    embed_other_rows()
    assert adjusted_rand_score(classes, project.labels) > 0.98
    assert project.replay().digest == project.digest


def test_a_streamed_project_is_as_confident_as_a_whole_one(
    create_project, shuffled_digits, built_landmarks
):
    features, classes = shuffled_digits
    streamed, embed_other_rows = create_streamed_project(features, 256)
    whole = create_project(features)
    for project in (streamed, whole):
        confirm_rows(project, classes, range(120))
    embed_other_rows()
    whole.recluster()
    assert np.array_equal(built_landmarks[-1], built_landmarks[1])
    assert streamed.confidence.mean() == pytest.approx(whole.confidence.mean(), abs=0.01)
