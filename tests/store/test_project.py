import threading

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import birchlog
from birchlog import Accept, BirchlogError, Solution
from birchlog.engine.paper.method import Paper
from birchlog.engine.paper.strategies import deduce_from_lists
from birchlog.engine.registry import METHODS

FEATURES, CLASSES = make_blobs(400, 6, centers=4, cluster_std=2, random_state=0)


@pytest.fixture(params=METHODS)
def project(request, tmp_path):
    with birchlog.create(
        tmp_path / "p", FEATURES[:300], clusters=4, method=request.param
    ) as created:
        yield created


def get_members(project, cluster):
    return np.flatnonzero(project.labels == cluster)


def test_a_name_and_its_number_survive_rounds_and_reopening(project):
    chosen = get_members(project, 2)[:5]
    project.rename(np.int64(2), "  cafe\u0301 ")
    project.review(2, accept=chosen, move={get_members(project, 1)[0]: np.int32(3)})
    project.recluster()
    with birchlog.open(project.path) as reopened:
        assert reopened.names == {2: "café"}
        assert set(reopened.labels[chosen]) == {2}


def test_a_row_rejected_from_a_named_cluster_never_returns(project):
    project.rename(0, "zero")
    row, *rest = project.page(0)
    project.review(0, accept=rest[:5], reject=[row])
    project.add(FEATURES[300:])
    for _ in range(5):
        project.recluster()
        assert project.labels[row] != 0
        assert set(project.labels[rest[:5]]) == {0}


@pytest.mark.parametrize(("cluster", "into"), [(0, 1), (1, 0)])
def test_a_merge_keeps_the_name_and_is_undone_after_a_restart(project, cluster, into):
    project.rename(0, "zero")
    before = project.digest
    project.merge(cluster, into=into)
    project.recluster()
    assert project.names == {into: "zero"}
    assert cluster not in project.labels
    project.close()
    with birchlog.open(project.path) as reopened:
        reopened.undo()
        assert reopened.digest == before


def test_a_merge_keeps_out_a_row_that_either_cluster_rejected(project):
    row = get_members(project, 1)[0]
    project.review(0, reject=[row])
    project.merge(0, into=1)
    assert project.labels[row] not in (0, 1)


def test_a_split_leaves_the_confirmed_and_the_name_and_survives_a_round(project):
    project.merge(1, into=0)
    project.rename(0, "both")
    confirmed_rows = project.page(0)[:3]
    project.review(0, accept=confirmed_rows)
    new_cluster = project.split(0)
    project.recluster()
    assert project.names == {0: "both"}
    assert set(project.labels[confirmed_rows]) == {0}
    assert len(get_members(project, new_cluster)) > 20


def test_reading_changes_nothing(project):
    project.review(0, accept=project.page(0)[:4], reject=project.page(0)[-2:])
    before = project.digest, project.position, project.suggest(), project.page(1)
    project.questions()
    project.similar(FEATURES[0])
    project.likeliest(3)
    project.doubts()
    project.labels[:] = 0
    assert (project.digest, project.position, project.suggest(), project.page(1)) == before


def test_suggestions_are_unconfirmed_rows_grouped_by_their_cluster(project):
    def collect_rows(groups):
        assert all(set(project.labels[rows]) == {cluster} for cluster, rows in groups.items())
        return {row for rows in groups.values() for row in rows}

    first = collect_rows(project.suggest(21))
    assert len(first) == 21
    assert not first & collect_rows(project.suggest(21, skip=first))
    assert not collect_rows(project.suggest(99, share=(0, 2))) & collect_rows(
        project.suggest(99, share=(1, 2))
    )
    project.mark(Accept(*group) for group in project.suggest(21).items())
    assert collect_rows(project.suggest(1000)) == set(range(300)) - first


def test_added_rows_join_similar_rows_and_removed_numbers_are_not_reused(project):
    project.review(0, accept=get_members(project, 0)[:3])
    neighborhoods = project.neighborhoods
    assert project.add(FEATURES[:50] + 0.01) == list(range(300, 350))
    assert (project.labels[300:] == project.labels[:50]).mean() > 0.9
    project.remove([349])
    project.undo()
    project.undo()
    assert project.add(FEATURES[300:302], ids=["a", "b"]) == [350, 351]
    project.remove([350])
    project.recluster()
    assert set(project.labels[300:351]) == set(project.entries[300:351]) == {-1}
    assert project.neighborhoods == neighborhoods
    assert project.rows_of(["b", "a", "7", "07", "320"]).tolist() == [351, -1, 7, -1, -1]
    with pytest.raises(BirchlogError, match="already has an item with the id 'b'"):
        project.add(FEATURES[:1], ids=["b"])


def test_adding_far_more_rows_keeps_the_budget():
    project = birchlog.create(None, FEATURES[:20], clusters=2, entries=30)
    project.add(np.random.default_rng(0).normal(size=(3000, 6)) * 1e3)
    assert len(set(project.entries)) <= 30


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.review(9, accept=[1]), "no cluster 9"),
        (lambda p: p.review(0, accept=[1, 300]), "no row 300"),
        (lambda p: p.review(0, accept=[-1]), "no row -1"),
        (lambda p: p.review(0, accept=[1.5]), "whole numbers"),
        (lambda p: p.review(0, accept=CLASSES > 0), "whole numbers"),
        (lambda p: p.review(0, accept=7), "list of row numbers"),
        (lambda p: p.review(0, accept=[2], move={1: 77}), "no cluster 77"),
        (lambda p: p.answer(4, 4), "two different rows"),
        (lambda p: p.answer(4, 5, same="no"), "True or False"),
        (lambda p: p.marks([-1]), "no row -1"),
        (lambda p: p.rename(1, " "), "not blank"),
        (lambda p: p.rename(1, "taken"), "already named"),
        (lambda p: p.new_cluster("taken"), "already named"),
        (lambda p: p.merge(1, into=1), "itself"),
        (lambda p: p.remove(range(300)), "at least one"),
        (lambda p: p.add(FEATURES[:, :2]), "2 columns"),
        (lambda p: p.add(np.full((2, 6), np.nan)), "NaN in row 0"),
        (lambda p: p.redo(), "nothing to redo"),
        (lambda p: p.at(99), "at most 2"),
    ],
)
def test_a_refused_action_names_its_cause_and_writes_nothing(call, cause):
    project = birchlog.create(None, FEATURES[:300], clusters=4, method="paper")
    project.rename(0, "taken")
    with pytest.raises(BirchlogError, match=cause):
        call(project)
    assert project.position == 2


def test_create_never_overwrites(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(BirchlogError, match="already exists"):
            birchlog.create(path, FEATURES)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_undo_reverts_only_the_authors_action_unless_another_depends_on_it(project):
    with birchlog.open(project.path, author="other") as other:
        project.review(0, accept=[1, 2])
        other.review(0, accept=[3])
        project.undo()
        assert project.neighborhoods == [[3]]
        project.redo()
        assert project.neighborhoods == [[1, 2, 3]]
        cluster = project.new_cluster("new")
        other.review(cluster, accept=[9])
        with pytest.raises(BirchlogError, match="by other"):
            project.undo()


def test_undo_is_refused_if_it_would_change_another_authors_feedback(project):
    with birchlog.open(project.path, author="other") as other:
        project.review(0, accept=[1])
        other.answer(1, 2, same=True)
        with pytest.raises(BirchlogError, match="by other"):
            project.undo()
        project.rename(0, "cat")
        project.rename(1, "dog")
        project.merge(0, into=1)
        other.rename(2, "cat")
        with pytest.raises(BirchlogError, match="by other"):
            project.undo()


class InterruptibleMethod(Paper):
    """Calls `during_solve` once, on another thread, while a round is running."""

    during_solve = None

    def solve(self, problem):
        if self.during_solve:
            thread, self.during_solve = threading.Thread(target=self.during_solve), None
            thread.start()
            thread.join()
        return super().solve(problem)


def test_marks_made_during_a_round_apply_after_it():
    method = InterruptibleMethod()
    project = birchlog.create(None, FEATURES, clusters=4, method=method)
    row = get_members(project, 0)[0]
    method.during_solve = lambda: project.review(0, move={row: 1})
    project.recluster()
    assert project.labels[row] == 1
    assert list(project.records())[-1].event.solved_from == 1
    assert project.replay().digest == project.digest


def test_a_name_given_during_a_round_holds_its_rows():
    method = InterruptibleMethod()
    project = birchlog.create(None, FEATURES, clusters=4, method=method)
    row = project.page(0)[0]
    project.review(1, accept=[row])
    method.during_solve = lambda: project.rename(1, "one")
    project.recluster()
    assert project.labels[row] == 1


def test_a_merge_discards_a_running_round_and_so_does_an_undo():
    method = InterruptibleMethod()
    project = birchlog.create(None, FEATURES, clusters=4, method=method)
    method.during_solve = lambda: project.merge(0, into=1)
    assert project.recluster().number == 1
    assert list(project.records())[-1].event.solved_from == 2
    method.during_solve = project.undo
    assert project.recluster() is None
    assert project.digest == project.at(1).digest


def test_a_project_opens_without_its_custom_strategy_and_a_round_names_it(tmp_path):
    with birchlog.create(
        tmp_path / "p", FEATURES, method="paper", strategy=deduce_from_lists
    ) as project:
        project.review(0, accept=[1, 2])
        project.recluster()
    with birchlog.open(tmp_path / "p") as project:
        assert len(project.confidence) == 400
        with pytest.raises(
            BirchlogError, match=r"birchlog\.engine\.paper\.strategies:deduce_from_lists"
        ):
            project.recluster()
    with birchlog.open(tmp_path / "p", strategy=deduce_from_lists) as project:
        assert project.recluster().number == 2


def test_a_custom_strategy_is_never_silently_ignored():
    with pytest.raises(BirchlogError, match="would not use your strategy"):
        birchlog.create(None, FEATURES, strategy=deduce_from_lists)


@pytest.mark.parametrize("labels", [np.zeros(3, int), np.full(400, -1), np.zeros(400)])
def test_a_faulty_methods_labels_never_reach_the_log(labels):
    class Faulty(Paper):
        def solve(self, problem):
            return Solution(labels)

    project = birchlog.create(None, FEATURES, method=Faulty)
    with pytest.raises(BirchlogError, match="Faulty"):
        project.recluster()
    assert project.position == 1


def test_a_redo_by_another_author_leaves_no_row_where_it_was_rejected(tmp_path):
    features = np.random.default_rng(0).normal(size=(24, 3))
    birchlog.create(tmp_path / "p", features, clusters=3).close()
    with (
        birchlog.open(tmp_path / "p", author="first") as first,
        birchlog.open(tmp_path / "p", author="second") as second,
    ):
        current_cluster, nearest_cluster, _ = first.likeliest(0)
        first.review(nearest_cluster, move={0: current_cluster})
        first.undo()
        second.review(current_cluster, reject=[0])
        first.redo()
        assert set(first.marks([0])[0].rejected) == {current_cluster, nearest_cluster}
        assert first.labels[0] not in (current_cluster, nearest_cluster)
        assert first.replay().digest == first.digest


def test_accepting_one_of_two_different_rows_moves_the_other_at_once(digits):
    project = birchlog.create(None, digits[0][:200])
    cluster = project.labels[0]
    row, other = project.page(cluster)[:2]
    project.answer(row, other, same=False)
    project.review(cluster, accept=[other])
    assert project.labels[row] != project.labels[other] == cluster
