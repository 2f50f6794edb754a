"""Under any sequence of actions by two authors, the live state, checkpoints and replay agree."""

import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import birchlog
from birchlog import BirchlogError
from birchlog.engine.registry import METHODS
from birchlog.store import factory
from birchlog.store.items.catalog import Catalog

FEATURES = np.random.default_rng(0).normal(size=(60, 3))
INVALID_ROW = r"There is no row \d+|Row \d+ was removed"
DEPENDENT_EVENT = "conflicts with event"
author_strategy = st.sampled_from([0, 0, 0, 1])
row_strategy = st.integers(0, 11) | st.integers(0, 42)
rows_strategy = st.lists(row_strategy, max_size=4)
cluster_strategy = st.integers(0, 9)
name_strategy = st.sampled_from(["a", "b", "c"])


@contextmanager
def allow_errors(*patterns):
    """Suppress only the refusals whose message matches one of `patterns`."""
    try:
        yield
    except BirchlogError as error:
        if type(error) is not BirchlogError or not any(re.search(p, str(error)) for p in patterns):
            raise


class TwoAuthorMachine(RuleBasedStateMachine):
    def __init__(self, method):
        super().__init__()
        self.path = Path(tempfile.mkdtemp()) / "p"
        sample = Catalog.from_ids(range(40), source_positions=range(40))
        settings = {"clusters": 3, "entries": 8, "method": method, "source_count": 10_000}
        factory.create(self.path, FEATURES[:40], catalog=sample, **settings).close()
        self.projects = [birchlog.open(self.path, author=author) for author in "01"]
        self.undoable = []  # (author index, previous digest) of the last author's actions.

    def apply_action(self, author_index, action, *expected_errors):
        project = self.projects[author_index]
        project.refresh()
        before, position = project.digest, project.position
        with allow_errors(*expected_errors):
            action(project)
        if project.position == position:
            assert project.digest == before
        else:
            self.undoable = [step for step in self.undoable if step[0] == author_index]
            self.undoable.append((author_index, before))

    def get_cluster(self, index):
        clusters = self.projects[0].clusters()
        return clusters[index % len(clusters)].number

    @rule(
        author_index=author_strategy,
        index=cluster_strategy,
        accept=rows_strategy,
        reject=rows_strategy,
        move=st.dictionaries(row_strategy, cluster_strategy | name_strategy, max_size=2),
    )
    def review(self, author_index, index, accept, reject, move):
        move = {
            row: target if isinstance(target, str) else self.get_cluster(target)
            for row, target in move.items()
        }
        self.apply_action(
            author_index,
            lambda p: p.review(self.get_cluster(index), accept, reject, move),
            INVALID_ROW,
        )

    @rule(author_index=author_strategy, a=row_strategy, b=row_strategy, same=st.booleans())
    def answer(self, author_index, a, b, same):
        self.apply_action(
            author_index, lambda p: p.answer(a, b, same), INVALID_ROW, "two different rows"
        )

    @rule(
        author_index=author_strategy,
        index=cluster_strategy,
        text=name_strategy,
        is_new=st.booleans(),
    )
    def name_cluster(self, author_index, index, text, is_new):
        if is_new:
            self.apply_action(author_index, lambda p: p.new_cluster(text), "is already named")
        else:
            self.apply_action(
                author_index, lambda p: p.rename(self.get_cluster(index), text), "is already named"
            )

    @rule(author_index=author_strategy, a=cluster_strategy, b=cluster_strategy)
    def merge(self, author_index, a, b):
        self.apply_action(
            author_index,
            lambda p: p.merge(self.get_cluster(a), into=self.get_cluster(b)),
            "merged into itself",
        )

    @rule(author_index=author_strategy, index=cluster_strategy)
    def split(self, author_index, index):
        self.apply_action(
            author_index, lambda p: p.split(self.get_cluster(index)), "cannot be split"
        )

    @rule(author_index=author_strategy, count=st.integers(1, 20))
    def add(self, author_index, count):
        self.apply_action(author_index, lambda p: p.add(FEATURES[-count:] * count))

    @precondition(lambda self: self.projects[0].embedding_progress)
    @rule(author_index=author_strategy, count=st.integers(0, 20), is_during_round=st.booleans())
    def embed(self, author_index, count, is_during_round):
        project, other = self.projects[author_index], self.projects[1 - author_index]
        self.undoable = []  # Undo keeps the new rows, so the digest does not come back.
        if not count:
            project.finish_embedding()
            return
        rows = range(project.row_count, project.row_count + count)
        catalog = Catalog.from_ids(rows, source_positions=rows)
        snapshot = other._session.state.copy()
        project.add_embedded(FEATURES[:count] * count, catalog, 10_000)
        if is_during_round:
            assert other._try_round(snapshot)

    @rule(author_index=author_strategy, removed_rows=rows_strategy)
    def remove(self, author_index, removed_rows):
        self.apply_action(author_index, lambda p: p.remove(removed_rows), INVALID_ROW)

    @rule(author_index=author_strategy)
    def audit(self, author_index):
        self.apply_action(author_index, lambda p: p.audit(3), "nothing to audit", "needs the whole")

    @rule(author_index=author_strategy)
    def recluster(self, author_index):
        self.projects[author_index].recluster()

    @rule(author_index=author_strategy, and_redo=st.booleans())
    def undo(self, author_index, and_redo):
        project = self.projects[author_index]
        before = project.digest
        if self.undoable and self.undoable[-1][0] == author_index:
            project.undo()
            assert project.digest == self.undoable[-1][1]
            if and_redo:
                project.redo()
                assert project.digest == before
            else:
                self.undoable.pop()
        else:
            self.undoable = []
            with allow_errors("nothing to undo", DEPENDENT_EVENT):
                project.undo()

    @rule(author_index=author_strategy)
    def redo(self, author_index):
        with allow_errors("nothing to redo", DEPENDENT_EVENT):
            self.projects[author_index].redo()
            self.undoable = []

    @rule(author_index=author_strategy, without_caches=st.booleans())
    def reopen(self, author_index, without_caches):
        before = self.projects[author_index].digest, self.projects[author_index].suggest(5)
        self.projects[author_index].close()
        if without_caches:
            shutil.rmtree(self.path / "cache", ignore_errors=True)
        self.projects[author_index] = birchlog.open(self.path, author=str(author_index))
        assert (
            self.projects[author_index].digest,
            self.projects[author_index].suggest(5),
        ) == before

    @invariant()
    def check_consistency(self):
        for project in self.projects:
            project.refresh()
        assert project.digest == self.projects[0].digest
        labels, names = project.labels, project.names
        assert ((labels == -1) == (project.entries == -1)).all()
        assert not set(labels.tolist()) & project._session.state.merged_into.keys()
        assert len(set(names.values())) == len(names)
        assert all(index not in others for index, others in enumerate(project.cannot_link))
        assert all((labels[group] != -1).all() for group in project.neighborhoods)
        assert all(project.page(info.number) for info in project.clusters() if info.size)

    def teardown(self):
        try:
            assert self.projects[0].replay().digest == self.projects[0].digest
        finally:
            for project in self.projects:
                project.close()
            shutil.rmtree(self.path.parent)


@pytest.mark.parametrize("method", METHODS)
def test_live_checkpointed_and_replayed_states_have_one_digest(method):
    run_settings = settings(max_examples=12, stateful_step_count=40)
    run_state_machine_as_test(lambda: TwoAuthorMachine(method), settings=run_settings)
