import numpy as np
import pytest
from scipy.stats import hypergeom
from support.labelling import confirm_rows

import birchlog
from birchlog.engine.model.audit import compute_interval


@pytest.mark.parametrize(("size", "population"), [(50, 200), (100, 10_000), (200, 1_000_000)])
def test_the_interval_has_95_percent_coverage(size, population):
    low, high = np.array(
        [compute_interval(hit_count, size, population) for hit_count in range(size + 1)]
    ).T
    coverage = []
    for correct_count in np.linspace(0.5 * population, 0.99 * population, 50).astype(int):
        probabilities = hypergeom.pmf(np.arange(size + 1), population, correct_count, size)
        coverage.append(
            probabilities[
                (low <= correct_count / population) & (correct_count / population <= high)
            ].sum()
        )
    assert min(coverage) > 0.92
    assert 0.945 < np.mean(coverage) < 0.965


def test_sampling_the_whole_population_gives_a_zero_width_interval():
    assert compute_interval(17, 20, 20) == pytest.approx((0.85, 0.85))


def test_audits_of_a_real_project_cover_its_accuracy(digits):
    features, classes = digits
    project = birchlog.create(None, features, method="paper")
    labels, covered_count = project.labels, 0
    is_correct = (
        np.array([np.bincount(classes[labels == k]).argmax() for k in range(10)])[labels] == classes
    )
    for _ in range(100):
        project.audit(60)
        marks = []
        for cluster, rows in project.audit_rows().items():
            for row in rows:
                mark_type = birchlog.Accept if is_correct[row] else birchlog.Reject
                marks.append(mark_type(cluster, [row]))
        project.mark(marks)
        covered_count += project.accuracy.low <= is_correct.mean() <= project.accuracy.high
        project.undo()
        project.undo()
    assert covered_count >= 90


def test_only_a_complete_sample_is_scored_against_the_predictions_of_its_time(digits):
    project = birchlog.create(None, digits[0][:300], clusters=3)
    project.review(0, accept=range(200))
    project.audit(10)
    sample = [(row, cluster) for cluster, rows in project.audit_rows().items() for row in rows]
    assert min(sample)[0] >= 200
    for row, cluster in sample[:7]:
        project.review(cluster, accept=[row])
    assert project.accuracy is None
    for row, cluster in sample[7:]:
        project.review(cluster, move={row: "something else"})
    assert project.accuracy[:3] == (7, 10, 0.7)
    assert project.audit_rows() == {}
    assert len(project.recluster().moved) > 20
    assert project.audit_withdrawal.cause == "drift"


@pytest.fixture
def audited_project(digits):
    """A project on 1,500 digits with 100 confirmed rows and a complete audit."""
    features, classes = digits
    project = birchlog.create(None, features[:1500])
    confirm_rows(project, classes, range(100))
    project.recluster()
    project.audit()
    confirm_rows(project, classes, get_audit_rows(project))
    return project


def get_audit_rows(project):
    return [row for rows in project.audit_rows().values() for row in rows]


def check_labels(project, classes):
    names = project.names
    return np.array([names.get(c) == str(classes[row]) for row, c in enumerate(project.labels)])


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("add", lambda project, features: project.add(features[1500:])),
        ("merge", lambda project, _: project.merge(*list(project.names)[:2])),
        ("split", lambda project, _: project.split(project.labels[0])),
        ("import", lambda project, _: project.mark([birchlog.Accept("3", range(200, 500))])),
        ("class", lambda project, _: project.mark([birchlog.Accept("slanted 1", [1])])),
    ],
)
def test_a_change_withdraws_the_audit_until_it_is_undone(audited_project, digits, cause, change):
    estimate = audited_project.accuracy
    change(audited_project, digits[0])
    assert audited_project.accuracy is None
    assert audited_project.audit_withdrawal == (audited_project.position, cause)
    audited_project.undo()
    assert (audited_project.accuracy, audited_project.audit_withdrawal) == (estimate, None)


def test_a_round_keeps_the_audit_and_widens_it_by_the_changed_predictions(audited_project, digits):
    before = audited_project.accuracy
    moved_count = len(audited_project.recluster().moved)
    audited_project.rename(audited_project.labels[0], "zero")
    after = audited_project.accuracy
    assert moved_count > 0
    assert after.low == pytest.approx(before.low - moved_count / 1400)


def test_removing_the_correct_predictions_withdraws_the_audit(audited_project, digits):
    is_correct = check_labels(audited_project, digits[1]) & ~audited_project.confirmed
    audited_project.remove(np.flatnonzero(is_correct)[:1000])
    assert audited_project.accuracy is None
    assert audited_project.audit_withdrawal.cause == "drift"


def test_removing_the_wrong_sampled_items_does_not_raise_the_result(audited_project, digits):
    expected = audited_project.accuracy
    audited_project.undo()
    is_correct = check_labels(audited_project, digits[1])
    audited_project.remove([row for row in get_audit_rows(audited_project) if not is_correct[row]])
    confirm_rows(audited_project, digits[1], get_audit_rows(audited_project))
    assert expected.right < expected.size
    assert audited_project.accuracy[:4] == expected[:4]
