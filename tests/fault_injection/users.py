"""A simulated user that performs random actions and checks their postconditions."""

import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

import birchlog
from birchlog import BirchlogError, DamageError
from birchlog.engine.registry import DEFAULT_METHOD
from birchlog.store import factory
from birchlog.store.items.thumbnails import ThumbnailStore
from birchlog.store.maintenance.backup import backup

ROW_COUNT, COLUMN_COUNT = 150, 6
FINGERPRINT, THUMBNAIL = "ab" * 16, b"a small image"


def has_thumbnail(path):
    """Return whether the project at `path` has the reference project's thumbnail."""
    return ThumbnailStore(path).get(FINGERPRINT) == THUMBNAIL


def generate_features(seed, row_count=ROW_COUNT):
    generator = np.random.default_rng(seed)
    return generator.normal(size=(row_count, COLUMN_COUNT)) + 3 * generator.integers(
        4, size=(row_count, 1)
    )


def create_project(path, seed, method=DEFAULT_METHOD):
    ids = [f"item {row}" for row in range(ROW_COUNT)]
    return factory.create(path, generate_features(seed), ids, clusters=4, method=method, seed=seed)


class RandomUser:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.actions = {
            self.accept: 12, self.reject: 5, self.answer: 2, self.name_cluster: 2, self.merge: 0.5,
            self.split: 0.5, self.add: 1, self.remove: 1, self.audit: 0.3, self.recluster: 2,
            self.undo: 2, self.redo: 1, self.accept_and_undo: 1, self.read: 1,
        }  # fmt: skip

    def act(self, action=None):
        """Perform `action`, or a random one. Return the acknowledged event's type, or None."""
        if action is None:
            action = self.random.choices(list(self.actions), self.actions.values())[0]
        try:
            return action()
        except BirchlogError as error:
            # Others may have merged the cluster or removed the row. The store never refuses.
            assert not isinstance(error, DamageError) and "Cannot write" not in str(error), error
            return None

    def choose_cluster(self):
        return self.random.choice(self.project.clusters()).number

    def choose_rows(self, max_count):
        live_rows = np.flatnonzero(self.project.labels >= 0).tolist()
        return self.random.sample(live_rows, self.random.randint(1, max_count))

    def accept(self):
        """Invariant 6: the newest statement about an item wins."""
        cluster, rows = self.choose_cluster(), self.choose_rows(3)
        self.project.review(cluster, accept=rows)
        assert all(marks.accepted == cluster for marks in self.project.marks(rows))
        return "Reviewed"

    def reject(self):
        cluster, rows = self.choose_cluster(), self.choose_rows(2)
        self.project.review(cluster, reject=rows)
        assert all(marks.accepted != cluster for marks in self.project.marks(rows))
        return "Reviewed"

    def answer(self):
        self.project.answer(
            *self.choose_rows(1), *self.choose_rows(1), same=self.random.random() < 0.5
        )
        return "Answered"

    def name_cluster(self):
        name = f"name {self.random.randrange(1000)}"
        if self.random.random() < 0.2:
            self.project.new_cluster(name)
            return "ClusterOpened"
        self.project.rename(self.choose_cluster(), name)
        return "Named"

    def merge(self):
        self.project.merge(self.choose_cluster(), into=self.choose_cluster())
        return "Merged"

    def split(self):
        self.project.split(self.choose_cluster())
        return "Split"

    def add(self):
        self.project.add(generate_features(self.random.randrange(1000), self.random.randint(1, 30)))
        return "ItemsAdded"

    def remove(self):
        self.project.remove(self.choose_rows(2))
        return "ItemsRemoved"

    def audit(self):
        self.project.audit(5)
        return "AuditDrawn"

    def recluster(self):
        if self.project.recluster() is None:
            return None
        return "Reclustered"

    def undo(self):
        self.project.undo()
        return "Undone"

    def redo(self):
        self.project.redo()
        return "Redone"

    def accept_and_undo(self):
        """Invariant 8: without a concurrent write, undo restores the previous digest."""
        project = self.project
        digest, position = project.digest, project.position
        self.accept()
        project.undo()
        if project.position <= position + 2:
            assert project.digest == digest
        return "Undone"

    def read(self):
        """Invariant 5: reading changes nothing."""
        project = self.project
        before = project.digest, project.position
        project.page(self.choose_cluster())
        project.suggest(share=project.share())
        project.questions()
        project.similar(generate_features(0, 1))
        _ = project.confidence
        project.doubts()
        _ = project.accuracy
        assert (project.digest, project.position) == before


class ReferenceProject(NamedTuple):
    """A valid project with every event type, and its expected contents."""

    path: Path
    backup: Path
    records: list
    digests: list
    """After each event; the first is for position 0."""
    visible_state: tuple


def read_visible_state(project):
    """Return everything that `project` displays, for comparison."""
    shown = project.catalog.ids.tolist(), project.points.tobytes(), project.confidence.tobytes()
    return project.position, project.digest, project.names, project.suggest(), *shown


def create_reference_project(path):
    """Create a project with over 120 random actions and its backup, and describe both."""
    with create_project(None, 0, "paper") as project:
        user = RandomUser(project, 0)
        for action in 3 * list(user.actions):
            user.act(action)
    with create_project(path, 0) as project:
        user = RandomUser(project, 0)
        for action in list(user.actions) + [None] * 120:
            user.act(action)
        # Too large for a page, so that LMDB stores it on its own.
        project.mark(birchlog.Accept(f"{n} " * 499, []) for n in range(5))
        user.act(user.recluster)
        digests = [project.at(position).digest for position in range(1, project.position + 1)]
        expected = list(project.records()), [None, *digests], read_visible_state(project)
    ThumbnailStore(path).put(FINGERPRINT, THUMBNAIL)
    backup(path, path.with_suffix(".zip"))
    return ReferenceProject(path, path.with_suffix(".zip"), *expected)
