import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support
from support.labelling import confirm_rows

import birchlog


@pytest.fixture
def overlapping_project(create_project, generate_blobs):
    """A project of four classes, of which 2 and 3 overlap, with 20 examples each."""
    features, classes = generate_blobs(250, 250, 250, 250)
    features[750:] += 0.9 * (features[500:750].mean(axis=0) - features[750:].mean(axis=0))
    project = create_project(features, 4)
    confirm_rows(project, classes, np.flatnonzero(np.arange(1000) % 250 < 20))
    project.recluster()
    return project, classes


def answer_audit(project, classes, size):
    project.audit(size)
    confirm_rows(project, classes, [row for rows in project.audit_rows().values() for row in rows])


def pair_with_true_values(project, classes):
    """Return (estimate, true value) for the precision and the recall of each class."""
    names = project.names
    predicted = [int(names.get(cluster, -1)) for cluster in project.labels]
    true_values = np.array(
        precision_recall_fscore_support(classes, predicted, labels=range(4), average=None)[:2]
    )
    return [
        pair
        for cluster, *estimates in project.estimate_class_quality().classes
        for pair in zip(estimates, true_values[:, int(names[cluster])], strict=True)
    ]


def test_the_model_shows_the_weak_classes_and_their_confusion(overlapping_project):
    project, classes = overlapping_project
    report, names = project.estimate_class_quality(), project.names
    assert {names[item.cluster] for item in report.classes[:2]} == {"2", "3"}
    assert {names[cluster] for cluster in report.confusions[0][:2]} == {"2", "3"}
    for estimate, true_value in pair_with_true_values(project, classes)[:4]:
        assert estimate.source == "model" and estimate.low <= true_value <= estimate.high < 1


@pytest.mark.parametrize("later_mark_count", [0, 60])
def test_audit_intervals_cover_the_true_values(overlapping_project, later_mark_count):
    project, classes = overlapping_project
    is_covered, widths = [], []
    for _ in range(15):
        answer_audit(project, classes, 200)
        confirm_rows(project, classes, range(690, 690 + later_mark_count))
        for estimate, true_value in pair_with_true_values(project, classes):
            assert estimate.source == "audit"
            is_covered.append(estimate.low <= true_value <= estimate.high)
            widths.append(estimate.high - estimate.low)
        for _ in range(3 if later_mark_count else 2):
            project.undo()
    assert np.mean(is_covered) > 0.92 and max(widths) < 0.3


def test_an_incomplete_small_or_withdrawn_audit_leaves_the_models_figures(overlapping_project):
    project, classes = overlapping_project

    def list_sources():
        return {estimate.source for estimate, _ in pair_with_true_values(project, classes)}

    project.audit(100)
    assert list_sources() == {"model"}
    answer_audit(project, classes, 4)
    assert list_sources() == {"model"}
    answer_audit(project, classes, 100)
    assert list_sources() == {"audit"}
    assert project.estimate_class_quality().confusions[0].source == "audit"
    project.add(np.zeros((1, 24)))
    assert {item.precision.source for item in project.estimate_class_quality().classes} == {"model"}


def test_imported_errors_lower_the_precision_of_their_class(create_project, generate_blobs):
    features, classes = generate_blobs(100, 100, 100, 100)
    project, labels = create_project(features, 4), classes.copy()
    labels[:15] = 1
    confirm_rows(project, labels, range(400))
    for estimate, true_value in pair_with_true_values(project, classes):
        assert estimate.value == pytest.approx(true_value, abs=0.02)
    cluster, true_cluster, item_count, _ = project.estimate_class_quality().confusions[0]
    assert (project.names[cluster], project.names[true_cluster]) == ("1", "0")
    assert item_count == pytest.approx(15, abs=2)


def test_a_page_for_a_class_holds_both_sides_of_its_boundary(overlapping_project):
    project, classes = overlapping_project
    cluster = int(project.labels[500])
    page = project.suggest_for_class(cluster, 20)
    rows = [row for group in page.values() for row in group]
    assert len(set(rows)) == 20 and len(page[cluster]) == 10
    assert not project.confirmed[rows].any() and set(classes[rows]) == {2, 3}
    next_page = project.suggest_for_class(cluster, 20, skip=rows)
    assert not set(rows) & {row for group in next_page.values() for row in group}
    with pytest.raises(birchlog.BirchlogError, match="99"):
        project.suggest_for_class(99)


def test_one_class_or_none_is_enough(create_project, generate_blobs):
    project = create_project(generate_blobs(30, 30)[0], 2)
    cluster = int(project.labels[0])
    assert len(project.suggest_for_class(cluster, 5)[cluster]) == 5
    project.review(cluster, accept=[0])
    ((_, precision, recall),) = project.estimate_class_quality().classes
    assert 0 <= precision.low <= precision.value <= precision.high <= 1
    assert 0 <= recall.low <= recall.value <= recall.high <= 1
    assert sum(map(len, project.suggest_for_class(cluster, 100).values())) == 59
