"""Confidence is calibrated at every stage of labelling, and is 0 without evidence."""

import numpy as np
import pytest
from support.labelling import confirm_rows, label_pages

import birchlog


def assert_calibrated(project, classes, min_share=0.0):
    names = np.array([project.names.get(cluster) for cluster in project.labels.tolist()])
    is_predicted = ~project.confirmed
    is_correct = (names == classes.astype(str))[is_predicted]
    confidence = project.confidence[is_predicted]
    is_high = confidence >= 0.9
    assert is_correct[is_high].sum() >= 0.9 * is_high.sum()
    assert confidence.mean() <= is_correct.mean() + 0.08
    assert is_high.mean() >= min_share


@pytest.mark.parametrize("method", ["guided", "paper", "hmrf"])
def test_confidence_is_zero_until_rows_are_confirmed(digits, method):
    features, classes = digits[0][:600], digits[1][:600]
    with birchlog.create(None, features, method=method) as project:
        assert not project.confidence.any()
        for cluster in np.unique(project.labels):
            project.rename(cluster, f"name {cluster}")
        project.recluster()
        assert not project.confidence.any()
    with birchlog.create(None, features, method=method) as project:
        confirm_rows(project, classes, np.random.default_rng(0).permutation(600)[:200])
        project.recluster()
        assert_calibrated(project, classes, min_share=0.2)


@pytest.mark.parametrize("cluster_count", [3, 30])
def test_confidence_is_calibrated_early_and_high_late(create_project, digits, cluster_count):
    features, classes = digits
    project = create_project(features, cluster_count)
    for page_count, min_share in ((1, 0), (2, 0.4), (5, 0.9)):
        label_pages(project, classes, page_count)
        assert_calibrated(project, classes, min_share)


def test_confidence_is_calibrated_after_adding_new_classes(create_project, digits):
    is_known = np.isin(digits[1], [1, 4, 7])
    classes = np.append(digits[1][is_known], digits[1][~is_known])
    project = create_project(digits[0][is_known])
    label_pages(project, classes, 4)
    rows = project.add(digits[0][~is_known])
    assert not project.confidence[rows].any()
    for page_count in (0, 1, 2):
        label_pages(project, classes, page_count)
        project.recluster()
        assert_calibrated(project, classes, min_share=0.1)


def test_added_rows_of_known_classes_get_high_confidence(create_project, digits):
    order = np.random.default_rng(0).permutation(len(digits[1]))
    features, classes = digits[0][order], digits[1][order]
    project = create_project(features[:1200])
    label_pages(project, classes, 6)
    rows = project.add(features[1200:])
    project.recluster()
    assert (project.confidence[rows] >= 0.9).mean() > 0.7


def test_confidence_is_calibrated_with_unseen_classes(create_project, digits):
    features, classes = digits
    project = create_project(features)
    confirm_rows(project, classes, np.flatnonzero(np.isin(classes, [3, 4, 5]))[:90])
    project.recluster()
    assert_calibrated(project, classes)


def test_moved_rows_lose_confidence_until_undo(create_project, digits):
    features, classes = digits
    project = create_project(features)
    label_pages(project, classes, 4)
    initial, (source, target) = project.confidence, list(project.names)[:2]
    is_moved = (project.labels == source) & ~project.confirmed
    assert initial[is_moved].mean() > 0.8
    project.merge(source, into=target)
    assert not project.confidence[is_moved].any()
    project.undo()
    assert np.array_equal(project.confidence, initial)
    new_cluster = project.split(source)
    assert not project.confidence[project.labels == new_cluster].any()


def test_contradicting_marks_lower_confidence_before_the_next_round(create_project, digits):
    features, classes = digits
    project = create_project(features)
    label_pages(project, classes, 4)
    rows = np.flatnonzero((classes == 0) & ~project.confirmed)
    assert project.confidence[rows].mean() > 0.9
    project.mark([birchlog.Accept("another class", rows[:20])])
    assert project.confidence[rows[20:]].max() < 0.5


def test_distant_queries_have_zero_confidence(
    create_project, generate_blobs, confirm_and_recluster
):
    features, classes = generate_blobs(200, 200)
    project = create_project(features[::2], 2)
    confirm_and_recluster(project, classes[::2], range(200))
    assert project.classify(features[1::2])[1].mean() > 0.8
    assert not project.classify(4 * features[1::2])[1].any()


def test_no_prediction_is_confident_while_most_classes_have_no_example(
    create_project, generate_blobs, confirm_and_recluster
):
    features, classes = generate_blobs(*[150] * 9)
    features[classes == 2] = features[classes == 0][::-1] + 0.01  # It looks just like class 0.
    project = create_project(features)
    confirm_and_recluster(project, classes, np.flatnonzero(classes < 2)[::3])
    assert project.confidence[~project.confirmed].max() < 0.9


def test_the_confidence_of_classify_matches_its_accuracy(digits):
    features, classes = digits
    rows = np.random.default_rng(0).permutation(len(features))
    stored, queries = rows[:600], rows[600:1000]
    with birchlog.create(None, features[stored]) as project:
        project.mark(birchlog.Accept(str(classes[stored[row]]), [row]) for row in range(300))
        clusters, confidence = project.classify(features[queries])
        names = np.array([project.names.get(cluster) for cluster in clusters])
        single_confidence = [project.classify(features[row])[1][0] for row in queries[:40]]
    accuracy = (names == classes[queries].astype(str)).mean()
    assert confidence.mean() == pytest.approx(accuracy, abs=0.06)
    assert np.mean(single_confidence) == pytest.approx(accuracy, abs=0.15)
