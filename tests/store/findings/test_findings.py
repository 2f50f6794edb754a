import shutil

import numpy as np
import pytest

import birchlog
from birchlog.engine.quality.duplicates import find_text_pairs
from birchlog.store.findings import cache

WRONG_ROWS = [3, 70, 140]


def import_labels(project, labels):
    project.mark(birchlog.Accept(str(k), np.flatnonzero(labels == k)) for k in range(3))


@pytest.fixture
def noisy_blobs(generate_blobs):
    """Features and labels. Row 100 copies 90, row 20 is an outlier, and row 179 has no label."""
    features, labels = generate_blobs(60, 60, 60)
    features[100] = features[90] + 0.01
    features[20] += 3 * np.random.default_rng(1).standard_normal(24)
    labels[WRONG_ROWS], labels[179] = (labels[WRONG_ROWS] + 1) % 3, -1
    return features, labels


@pytest.mark.parametrize("method", ["guided", "paper"])
def test_each_kind_of_finding_is_reported(create_project, noisy_blobs, method):
    project = create_project(noisy_blobs[0], 3, method)
    import_labels(project, noisy_blobs[1])
    position, quality = project.position, project.label_quality
    assert np.flatnonzero(np.isnan(quality)).tolist() == [179]
    assert np.flatnonzero(quality < 0.5).tolist() == WRONG_ROWS
    assert {row: project.names[k] for row, k in project.doubts()} == {3: "0", 70: "1", 140: "2"}
    assert [error.quality for error in project.find_label_errors()] == sorted(quality[WRONG_ROWS])
    assert project.find_duplicates() == [[90, 100]]
    assert project.find_outliers()[0].row == 20
    assert project.count_findings() == (3, 1, len(project.find_outliers()))
    assert project.position == position


def test_a_second_accept_ends_a_suspicion_unless_it_is_an_import(create_project, noisy_blobs):
    project = create_project(noisy_blobs[0], 3)
    import_labels(project, noisy_blobs[1])
    import_labels(project, noisy_blobs[1])
    assert sorted(dict(project.doubts())) == WRONG_ROWS
    project.mark(
        [birchlog.Accept("1", [3]), birchlog.Accept("1", [70]), birchlog.Accept("0", [20])]
    )
    assert list(dict(project.doubts())) == [140] and project.label_quality[3] == 1
    assert 20 not in dict(project.find_outliers())
    project.undo()
    assert sorted(dict(project.doubts())) == WRONG_ROWS


def test_duplicates_follow_marks_removals_and_additions(create_project, noisy_blobs):
    features = noisy_blobs[0]
    project = create_project(features, 3)
    project.review(0, accept=[100])
    assert project.find_duplicates() == [[100, 90]]
    project.remove([90, 20])
    assert project.find_duplicates() == [] and 20 not in dict(project.find_outliers())
    project.undo()
    position = project.position
    project.add(features[[5, 90]])
    assert project.find_duplicates() == [[5, 180], [100, 90, 181]]
    assert project.at(position).find_duplicates() == [[100, 90]]


@pytest.mark.parametrize("column_count", [1, 2, 5, 64])
def test_independent_rows_are_rarely_duplicates(create_project, column_count):
    features = np.random.default_rng(0).standard_normal((1000, column_count))
    project = create_project(features)
    distinct_count = len(np.unique(project.points, axis=0))
    assert sum(len(group) - 1 for group in project.find_duplicates()) <= 1000 - distinct_count + 3
    assert len(project.find_outliers()) <= 20


def test_many_near_copies_form_one_group_and_cause_no_outliers(create_project, generate_blobs):
    features = generate_blobs(200, 200)[0]
    features[:30] = features[0] + 0.01 * np.random.default_rng(1).standard_normal((30, 24))
    project = create_project(features)
    assert project.find_duplicates() == [list(range(30))]
    assert len(project.find_outliers()) <= 3


@pytest.mark.parametrize("row_count", [2, 3, 40])
def test_identical_rows_are_one_group(create_project, row_count):
    project = create_project(np.ones((row_count, 3)), 1)
    assert project.find_duplicates() == [list(range(row_count))]
    assert project.find_outliers() == [] and project.doubts() == []
    assert project.estimate_class_quality() == ([], [])


@pytest.mark.parametrize(
    ("first", "second", "is_duplicate"),
    [
        ("Where's my card?", "  wheres my CARD ", True),
        ("caf\u00e9", "cafe\u0301", True),
        (
            "My card has still not arrived after two weeks",
            "My card has still not arived after two weeks",
            True,
        ),
        (
            "Please send the 250 euros to my savings account",
            "Please send the 260 euros to my savings account",
            False,
        ),
        ("It costs 1.5", "It costs 15", False),
        ("C++", "C#", False),
        ("?", "!", False),
        ("How do I open an account", "How do I close an account", False),
    ],
)
def test_the_rule_for_texts(first, second, is_duplicate):
    assert bool(len(find_text_pairs([first, second], np.array([[0, 1]])))) == is_duplicate


def test_slow_results_are_counted_only_while_they_are_cached(tmp_path, noisy_blobs, monkeypatch):
    monkeypatch.setattr(cache, "MAX_QUICK_ROWS", 0)
    monkeypatch.setattr(cache, "MAX_QUICK_SCAN_ROWS", 0)
    with birchlog.create(tmp_path / "p", noisy_blobs[0], clusters=3) as project:
        import_labels(project, noisy_blobs[1])
        assert project.count_findings() == (None, None, None)
        assert not project.is_class_quality_ready
        project.find_duplicates()
        report = project.estimate_class_quality()
    with birchlog.open(tmp_path / "p") as project:
        assert project.count_findings()[:2] == (3, 1) and project.is_class_quality_ready
        assert project.estimate_class_quality() == report
        shutil.rmtree(tmp_path / "p" / "cache")
        assert project.estimate_class_quality() == report
        project.find_duplicates()
        project.remove([3])
        assert project.count_findings()[:2] == (None, 1) and not project.is_class_quality_ready
