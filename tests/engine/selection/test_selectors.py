"""The `Selector` protocol, the built-in selectors, and how a project keeps its selector."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

import birchlog
from birchlog import Accept, BirchlogError
from birchlog.engine.registry import SELECTORS
from birchlog.engine.selection import variance_reduction
from birchlog.engine.selection.baselines import select_by_herding, select_by_margin

FEATURES, CLASSES = (part[:400] for part in load_digits(return_X_y=True))


def select_last_rows(query):
    return query.candidates[::-1]


def list_suggestions(project, count=5):
    return sorted(row for rows in project.suggest(count).values() for row in rows)


def answer_rows(project, rows):
    project.mark(Accept(str(CLASSES[row]), [row]) for row in rows)
    project.recluster()


def capture_query(method="guided", rows=range(30)):
    queries = []

    def record_query(query):
        queries.append(query)
        return []

    with birchlog.create(None, FEATURES, method=method, selector=record_query) as project:
        answer_rows(project, rows)
        project.suggest()
        return queries[-1], project.labels


@pytest.mark.parametrize("method", ["guided", "paper"])
def test_selectors_change_the_pages_but_not_the_labels(method):
    digests, pages = set(), set()
    for selector in (*SELECTORS, select_last_rows):
        with birchlog.create(None, FEATURES, method=method, selector=selector) as project:
            for start in (0, 20):
                assert len(list_suggestions(project)) == 5
                answer_rows(project, range(start, start + 20))
            digests.add(project.digest)
            pages.add(tuple(list_suggestions(project)))
    assert len(digests) == 1
    assert len(pages) == len(SELECTORS) + 1
    assert (395, 396, 397, 398, 399) in pages


@pytest.mark.parametrize("method", ["guided", "paper"])
@pytest.mark.parametrize("answer_count", [0, 1, 30])
def test_a_query_holds_a_distribution_for_every_row(method, answer_count):
    query, labels = capture_query(method, range(answer_count))
    assert query.probabilities.shape == (400, len(query.clusters) + 1)
    assert query.probabilities.min() >= 0
    np.testing.assert_allclose(query.probabilities.sum(axis=1), 1, atol=1e-3)
    assert query.candidates.tolist() == list(range(answer_count, 400))
    assert query.answers.tolist() == labels[:answer_count].tolist() + [-1] * (400 - answer_count)
    assert (query.compute_covariance([50, 60]) is None) == (method == "paper")
    for array in (query.features, query.candidates, query.answers, query.probabilities):
        assert not array.flags.writeable
    if answer_count == 30:
        assert (query.clusters[query.probabilities[:, :-1].argmax(axis=1)] == labels).mean() > 0.8


def test_margin_ranks_by_the_two_likeliest_classes():
    query, _ = capture_query()
    top_two = np.sort(query.probabilities[select_by_margin(query), :-1])[:, -2:]
    assert (np.diff(top_two[:, 1] - top_two[:, 0]) >= -1e-6).all()


def test_each_herding_choice_has_the_largest_gain_by_brute_force():
    query, _ = capture_query()
    kernel = rbf_kernel(normalize(query.features), gamma=1)
    top_two = np.sort(query.probabilities[:, :-1])[:, -2:]
    weights = (1 - top_two[:, 1] + top_two[:, 0]) * (query.answers < 0)
    covering = list(range(30))
    for row in select_by_herding(query)[:10]:
        gains = weights @ np.maximum(kernel - kernel[:, covering].max(axis=1)[:, None], 0)
        assert gains[row] >= 0.98 * gains.max()
        covering.append(row)


@pytest.mark.parametrize(
    ("result", "message"),
    [([0], "row 0, which is not in"), ([400], "row 400"), ([0.5], "row numbers"), (None, "shape")],
)
def test_an_invalid_result_is_refused_and_the_marks_stay(result, message):
    def select(query):
        return result if (query.answers >= 0).any() else [7, 7, 8]

    with birchlog.create(None, FEATURES, selector=select) as project:
        assert list_suggestions(project, 2) == [7, 8]
        with pytest.raises(BirchlogError, match=message):
            answer_rows(project, [0])
        assert project.confirmed[0]


def test_the_selector_is_logged_and_can_be_replaced_while_open(tmp_path):
    pages = {}
    for selector in ("margin", "herding"):
        with birchlog.create(tmp_path / selector, FEATURES, selector=selector) as project:
            answer_rows(project, range(30))
            pages[selector], digest = list_suggestions(project), project.digest
    birchlog.fork(tmp_path / "margin", tmp_path / "fork", selector="herding")
    for name, selector, expected in [
        ("margin", None, "margin"),
        ("margin", "HERDING", "herding"),
        ("margin", None, "margin"),
        ("fork", None, "herding"),
    ]:
        with birchlog.open(tmp_path / name, selector=selector) as project:
            assert list_suggestions(project) == pages[expected]
            assert project.digest == digest


def test_only_suggestions_need_a_missing_selector(tmp_path):
    with birchlog.create(tmp_path / "project", FEATURES, selector=select_last_rows) as project:
        answer_rows(project, range(30))
    with birchlog.open(tmp_path / "project") as project:
        answer_rows(project, range(30, 40))
        assert project.replay().rounds == 2
        with pytest.raises(BirchlogError, match=r"--selector \S+:select_last_rows"):
            project.suggest()
    with birchlog.open(tmp_path / "project", selector=select_last_rows) as project:
        assert list_suggestions(project, 2) == [398, 399]


def test_an_unknown_selector_lists_the_choices():
    with pytest.raises(BirchlogError, match="Choose from variance, margin, herding, random"):
        birchlog.create(None, FEATURES, selector="entropy")


def test_good_declared_names_remove_the_cost_of_a_correction(monkeypatch):
    monkeypatch.setattr(variance_reduction, "GOOD_NAMES_ERROR", 1)

    def list_page(correction_cost, has_names):
        monkeypatch.setattr(variance_reduction, "CORRECTION_COST", correction_cost)
        with birchlog.create(None, FEATURES) as project:
            if has_names:
                means = [FEATURES[digit == CLASSES].mean(axis=0) for digit in range(10)]
                project.add_classes([str(digit) for digit in range(10)], vectors=np.array(means))
            answer_rows(project, range(20))
            return list_suggestions(project, 21)

    assert list_page(0, has_names=True) == list_page(50, has_names=True)
    assert list_page(0, has_names=False) != list_page(50, has_names=False)
