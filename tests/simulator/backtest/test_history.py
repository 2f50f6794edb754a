"""Backtests, which score a method on a recorded history."""

import numpy as np
import pytest

import birchlog
from birchlog import BirchlogError, Solution
from birchlog.engine import events as ev
from birchlog.simulator.backtest import history
from birchlog.simulator.backtest.history import score_history
from birchlog.simulator.run import create_user
from birchlog.simulator.statistics import PREDICTED

METHODS = ["guided", "paper", "hmrf"]


class RoundRobinMethod:
    """Ignores the features and the feedback."""

    pins = False

    def start(self, problem):
        return Solution(np.arange(problem.state.row_count) % problem.state.setup.clusters)

    def solve(self, problem):
        return Solution(problem.state.labels)


def create_history(data, method, scenario, round_count=3, **settings):
    project = birchlog.create(None, data.features, method=method, **settings)
    user = create_user(data, scenario, 0, seed=0)
    for _ in range(round_count):
        user.take_turn(project)
        project.recluster()
    return project


@pytest.fixture
def backtest_projects(monkeypatch):
    """The list of the projects into which backtests translate events."""
    projects, translator_type = [], history.EventTranslator

    def create_translator(project, *arguments):
        projects.append(project)
        return translator_type(project, *arguments)

    monkeypatch.setattr(history, "EventTranslator", create_translator)
    return projects


def compute_agreement(project):
    """Return, for each round, the fraction of marked rows whose last mark matched the labels."""
    labels, shares, agreement_by_row = project.at(1).labels, [], {}
    for record in project.records(2):
        if isinstance(record.event, ev.Reviewed):
            for mark in record.event.marks:
                accepted = isinstance(mark, ev.Accepted)
                agreement_by_row |= {
                    row: (labels[row] == mark.cluster) == accepted for row in mark.rows
                }
        if isinstance(record.event, ev.Reclustered):
            shares.append(np.mean(list(agreement_by_row.values())))
            labels, agreement_by_row = project.at(record.position).labels, {}
    return shares


@pytest.mark.parametrize("scenario", ["2", "expert"])
@pytest.mark.parametrize("method", METHODS)
def test_backtesting_the_recorded_method_reproduces_its_labels(
    small_dataset, backtest_projects, method, scenario
):
    project = create_history(small_dataset, method, scenario, clusters=12, seed=4)
    (run,) = score_history(project).runs
    assert (backtest_projects[0].labels == project.labels).all()
    assert run.measures["predicted"] == pytest.approx(compute_agreement(project))


@pytest.mark.parametrize("other_method", METHODS)
@pytest.mark.parametrize("method", ["guided", "paper"])
def test_another_method_receives_the_same_feedback(
    small_dataset, backtest_projects, method, other_method
):
    project = create_history(small_dataset, method, "expert", clusters=14)
    project.split(max(project.clusters(), key=lambda cluster: cluster.size).number)
    project.merge(*list(project.names)[:2])
    project.add(small_dataset.features[:5] + 1)
    project.undo()
    rows = project.add(small_dataset.features[:5] + 2)
    project.mark([birchlog.Accept("new", rows[:3]), birchlog.Reject("new", rows[3:])])
    project.answer(rows[0], rows[3], same=True)
    project.remove([rows[1]])
    project.recluster()
    score_history(project, other_method, seeds=[5])
    (backtest_project,) = backtest_projects
    assert (backtest_project.points == project.points).all()
    assert backtest_project.neighborhoods == project.neighborhoods


@pytest.mark.parametrize("named_cluster", [0, 1])
@pytest.mark.parametrize("other_method", METHODS)
def test_a_merge_is_translated_whichever_cluster_is_named(
    small_dataset, backtest_projects, other_method, named_cluster
):
    project = birchlog.create(None, small_dataset.features, method="paper")
    for cluster in (0, 1):
        project.review(cluster, accept=project.page(cluster))
    project.rename(named_cluster, "both")
    project.merge(0, into=1)
    score_history(project, other_method)
    assert backtest_projects[0].neighborhoods == project.neighborhoods


def test_undone_events_are_excluded(small_dataset):
    clean, with_undo = (create_history(small_dataset, "paper", "2") for _ in range(2))
    with_undo.review(0, accept=range(50))
    with_undo.recluster()
    with_undo.undo()
    assert score_history(with_undo, "hmrf") == score_history(clean, "hmrf")


def test_a_mark_is_not_credited_to_a_cluster_that_it_made(small_dataset):
    project = birchlog.create(None, small_dataset.features, method="paper")
    project.mark([birchlog.Accept("new", project.page(0))])
    assert score_history(project).runs[0].measures == {
        "round": [1],
        "marks": [21],
        "predicted": [0],
    }


@pytest.mark.parametrize("scenario", ["2", "expert"])
def test_scores_rank_methods_and_can_be_compared(small_dataset, scenario):
    project = create_history(small_dataset, "paper", scenario, round_count=4)
    poor_results, good_results = (
        score_history(project, method, seeds=[0, 1]) for method in (RoundRobinMethod, "guided")
    )
    assert (
        PREDICTED.evaluate(good_results.runs).min()
        > 2 * PREDICTED.evaluate(poor_results.runs).max()
    )
    assert birchlog.compare(poor_results, good_results).passed
    assert not birchlog.compare(good_results, poor_results).passed
    with pytest.raises(BirchlogError, match="different histories"):
        birchlog.compare(good_results, score_history(create_history(small_dataset, "paper", "1")))


def test_a_history_without_marks_is_refused(small_dataset):
    with pytest.raises(BirchlogError, match="no marks"):
        score_history(birchlog.create(None, small_dataset.features, method="paper"))


def test_a_history_is_scored_from_its_path_with_seeds_and_any_selector(small_dataset, tmp_path):
    with birchlog.create(tmp_path / "project", small_dataset.features, method="paper") as project:
        project.review(0, accept=project.page(0))
    default, other = (
        birchlog.score_history(tmp_path / "project", seeds=[0, 3], selector=selector).runs
        for selector in (None, "random")
    )
    assert [(run.seed, run.selector) for run in other] == [(0, "random"), (3, "random")]
    assert [run.measures for run in other] == [run.measures for run in default]


def test_typed_names_are_evidence_with_their_recorded_vectors(small_dataset, backtest_projects):
    features, classes = small_dataset.features, small_dataset.classes

    class ClassMeanEncoder:
        def is_available(self):
            return True

        def embed_texts(self, texts):
            means = [features[classes == int(text[-1])].mean(axis=0) for text in texts]
            return (means - features.mean(axis=0)).astype(np.float32)

    project = create_history(
        small_dataset,
        "guided",
        "expert",
        round_count=2,
        origin=ev.Origin(embedder="class means"),
        create_text_encoder=lambda _: ClassMeanEncoder(),
    )
    project.rename(next(iter(project.names)), "renamed 7")
    project.recluster()
    score_history(project)
    assert (backtest_projects[0].confidence == project.confidence).all()
    assert any(isinstance(record.event, ev.NamesEmbedded) for record in project.records())
