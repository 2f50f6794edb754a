"""`Project`: the one way to change a project, for the TUI, the simulator and programs alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from ..engine import commands as cmd
from ..engine import events as ev
from ..engine.commands import Accept, Reject, RowsLike
from ..engine.errors import BirchlogError
from ..engine.model.decide import decide, find_overruled_rows
from ..engine.model.state import State
from ..engine.model.undo import decide_redo, decide_undo, resolve_undo_status
from ..engine.model.validation import (
    convert_rows,
    find_named_clusters,
    validate_class_names,
    validate_live_rows,
)
from ..engine.numerics.arrays import NONE, Ints
from .items.catalog import Catalog, resolve_ids
from .log.base import Record
from .progress import ProgressCallback, ignore_progress
from .text_encoder import embed_class_names
from .view import ProjectView


class Round(NamedTuple):
    """The result of a round."""

    number: int
    moved: Ints
    """The rows that changed cluster."""
    objective: float
    """The global objective, over all items and all feedback."""
    constraints: int
    trace: list[float]
    """The method's own objective after each of its steps."""


class Project(ProjectView):
    """An open project. Each change is on disk when its method returns, and is one step of undo.

    Threads may share a project, and processes on one host may each open it. A method that raises
    BirchlogError leaves the project unchanged.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Save the caches and close the files."""
        with self._session.lock, closing(self._session) as session:
            if not session.closed:
                self._predictions.save(session.state.last_round_position)

    def share(self) -> tuple[int, int]:
        """Return the `share` for `suggest` that differs from those of the other open sessions."""
        return self._session.get_share()

    def refresh(self) -> list[Record]:
        """Apply and return the records of other processes. Every change does this first."""
        return self._session.catch_up()

    # Feedback. These return the rows about which an older statement was overruled.

    def review(
        self,
        cluster: SupportsIndex,
        accept: RowsLike = (),
        reject: RowsLike = (),
        move: Mapping[int, int | str] | None = None,
    ) -> list[int]:
        """Mark rows with respect to one cluster.

        Args:
            cluster: The cluster's number.
            accept: The rows that belong in it.
            reject: The rows that do not.
            move: For rows that belong elsewhere, the other cluster's number or name.

        Returns:
            The rows about which an older statement was overruled.
        """
        marks: list[Accept | Reject] = [Accept(cluster, accept), Reject(cluster, reject)]
        for row, target in dict(() if move is None else move).items():
            marks += [Reject(cluster, [row]), Accept(target, [row])]
        return self.mark(marks)

    def mark(self, marks: Iterable[Accept | Reject]) -> list[int]:
        """Apply `marks`, in any clusters and in the given order, as one action.

        Returns:
            The rows about which an older statement was overruled.
        """
        return self._commit_feedback(cmd.Review(tuple(marks)))

    def answer(self, row_a: SupportsIndex, row_b: SupportsIndex, same: bool = True) -> list[int]:
        """State whether `row_a` and `row_b` belong in the `same` cluster.

        Returns:
            The rows about which an older statement was overruled.
        """
        return self._commit_feedback(cmd.Answer(row_a, row_b, same))

    def _commit_feedback(self, command: cmd.Review | cmd.Answer) -> list[int]:
        rows: list[int] = []

        def decide_feedback(state: State) -> ev.Action | None:
            event = decide(state, self._session.feature_cache, command)
            rows[:] = find_overruled_rows(state, event)
            return event

        self._session.commit(decide_feedback)
        return rows

    # Clusters

    def new_cluster(self, name: str | None = None) -> int:
        """Create an empty cluster, with an optional unused `name`, and return its number."""
        event = self._commit_command(cmd.OpenCluster(name))
        assert isinstance(event, ev.ClusterOpened)
        return event.cluster

    def add_classes(
        self,
        names: Iterable[str],
        vectors: ArrayLike | None = None,
        *,
        descriptions: Sequence[str] | None = None,
    ) -> list[int]:
        """Declare classes as one action. The next round of `guided` uses their names as evidence.

        Args:
            names: Distinct names. A cluster is created for each one that no cluster has.
            vectors: A row for each name, whose dot product with an item's features is its
                zero-shot score. By default, the project's text encoder embeds the names, if any.
            descriptions: A text for each name, which the encoder embeds in its place.

        Returns:
            The cluster of each name.
        """
        class_names = validate_class_names(names)
        if vectors is None and (encoder := self.text_encoder):
            vectors = embed_class_names(encoder, descriptions or class_names)
        embeddings: tuple[ev.NameEmbedding, ...] = ()
        if vectors is not None:
            embeddings = self._create_embeddings(class_names, vectors, declared=True)
        with self._session.lock:
            marks = tuple(Accept(name, ()) for name in class_names)
            self._commit_command(cmd.Review(marks, embeddings))
            cluster_by_name = find_named_clusters(self._session.state)
        return [cluster_by_name[name] for name in class_names]

    def _create_embeddings(
        self, names: list[str], vectors: ArrayLike, *, declared: bool
    ) -> tuple[ev.NameEmbedding, ...]:
        from ..engine.features.directions import quantize_directions

        directions = quantize_directions(vectors, len(names), self.setup.grid).tolist()
        return tuple(
            ev.NameEmbedding(name, tuple(direction), declared)
            for name, direction in zip(names, directions, strict=True)
        )

    def _embed_new_names(self) -> None:
        """Log the embeddings of typed names. This is part of a round, so that no mark waits."""

        def list_new_names(state: State) -> list[str]:
            return sorted(set(state.knowledge.names.values()) - state.embeddings.keys())

        with self._lock_state() as state:
            names = list_new_names(state)
        if not names or not (encoder := self.text_encoder) or not encoder.is_available():
            return
        try:
            vectors = embed_class_names(encoder, names)
        except BirchlogError:  # The model is damaged or replaced. A round works without it.
            return
        embeddings = self._create_embeddings(names, vectors, declared=False)

        def decide_embedded(state: State) -> ev.NamesEmbedded | None:
            new_names = list_new_names(state)  # Another process may have been first.
            remaining = tuple(item for item in embeddings if item.name in new_names)
            return ev.NamesEmbedded(remaining) if remaining else None

        self._session.commit(decide_embedded)

    def rename(self, cluster: SupportsIndex, name: str) -> None:
        """Give `cluster` a `name` that no other cluster has."""
        self._commit_command(cmd.Rename(cluster, name))

    def merge(self, cluster: SupportsIndex, into: SupportsIndex) -> None:
        """Merge `cluster` into `into`, which keeps its number, and its name if it has one."""
        self._commit_command(cmd.Merge(cluster, into))

    def split(self, cluster: SupportsIndex) -> int:
        """Divide the unconfirmed rows of `cluster` in two, and return the new cluster's number."""
        event = self._commit_command(cmd.SplitCluster(cluster))
        assert isinstance(event, ev.Split)
        return event.new_cluster

    def audit(self, size: SupportsIndex = 100) -> None:
        """Draw `size` predicted rows at random. Mark its `audit_rows` to get `accuracy`."""
        self._commit_command(cmd.DrawAudit(size))

    def _commit_command(self, command: cmd.Command) -> ev.Action | None:
        return self._session.commit(
            lambda state: decide(state, self._session.feature_cache, command)
        )

    # Rounds

    def recluster(self) -> Round | None:
        """Run a round, during which marks may be made. Return None if an undo discarded it."""
        session = self._session
        self._embed_new_names()
        while True:
            with session.lock:
                session.synchronize()
                snapshot = session.state.copy()
            if result := self._try_round(snapshot):
                return result
            if any(isinstance(r.event, ev.Undone) for r in self.records(snapshot.position + 1)):
                return None

    def rehearse(self) -> None:
        """Solve a round and discard it, if that fills caches of the method for the next one."""
        if not self.capabilities.needs_warm_up:
            return
        with self._session.lock:
            state = self._session.state.copy()
        self._session.engine.solve(state)

    def _try_round(self, snapshot: State) -> Round | None:
        from ..engine.rounds import attach_digests, is_round_applicable, rebase_round

        event, solution = self._session.engine.solve(snapshot)

        def decide_round(state: State) -> ev.Reclustered | None:
            since = [record.event for record in self.records(snapshot.position + 1)]
            return (
                attach_digests(state, rebase_round(event, snapshot, state))
                if is_round_applicable(solution, snapshot, state, since)
                else None
            )

        with self._session.lock:
            if not self._session.commit(decide_round):
                return None
            state = self._session.state
            self._predictions.add(state.position, snapshot.position, solution)
            self._predictions.save(state.position)
            solved_rows = slice(snapshot.row_count)
            moved = np.flatnonzero(
                (state.labels[solved_rows] != snapshot.labels)
                & (state.last_feedback_position[solved_rows] <= snapshot.position)
            )
            return Round(
                state.round_count, moved, event.objective, event.constraints, solution.trace
            )

    # Undo

    def undo(self) -> ev.Event:
        """Undo this author's last action and the rounds after it, and return that action.

        Raises:
            BirchlogError: There is none, or another author's later action depends on it.
        """
        log = self._session.log
        undone = self._session.commit(
            lambda state: decide_undo(
                resolve_undo_status(log.iterate_backwards(state.position)), self.author
            )
        )
        return log.read(undone.target).event

    def redo(self) -> ev.Event:
        """Restore the action that this author undid last, and return it.

        Raises:
            BirchlogError: There is none, or a later action conflicts with it.
        """
        log = self._session.log
        redone = self._session.commit(
            lambda state: decide_redo(
                resolve_undo_status(log.iterate_backwards(state.position)), self.author
            )
        )
        return log.read(redone.target).event

    # A growing collection

    def add(
        self,
        features: ArrayLike,
        ids: Iterable[object] | None = None,
        *,
        catalog: Catalog | None = None,
        on_progress: ProgressCallback = ignore_progress,
    ) -> list[int]:
        """Add items, and return their rows. They get a confidence in the next round.

        Args:
            features: One row for each item, with the project's columns.
            ids: One new id for each item. By default a DataFrame's index, or else the row numbers.
            catalog: The ids with texts and image paths, in place of `ids`.
            on_progress: Receives the progress.

        Raises:
            BirchlogError: The features are invalid or far out of range, or an id is taken.
        """
        from ..engine.model.indexing import index_batch

        with self._store_batch(features, resolve_ids(features, ids), catalog, on_progress) as batch:
            self._session.commit(
                lambda state: index_batch(
                    state,
                    self._session.feature_cache,
                    batch,
                    lambda row_count: on_progress("Indexing", row_count, batch.count),
                )
            )
        return list(range(batch.first_row, batch.first_row + batch.count))

    def add_embedded(self, features: ArrayLike, catalog: Catalog, source_count: int) -> None:
        """Add a further sample of a partly embedded source. This is not a step of undo.

        Args:
            features: One row for each item.
            catalog: Their ids, image paths and positions in the source.
            source_count: The number of items that the source now has.
        """
        from ..engine.model.indexing import index_embedded_batch

        cache = self._session.feature_cache
        with self._store_batch(features, None, catalog, ignore_progress) as batch:
            self._session.commit(
                lambda state: index_embedded_batch(state, cache, batch, source_count)
            )

    def finish_embedding(self) -> None:
        """Run a round over all items, and then record that the source is completely embedded."""
        while self.recluster() is None:  # An undo discarded it.
            pass
        self._session.commit(
            lambda state: ev.EmbeddingFinished() if state.embedding_progress else None
        )

    @contextmanager
    def _store_batch(
        self,
        features: ArrayLike,
        ids: Iterable[object] | None,
        catalog: Catalog | None,
        on_progress: ProgressCallback,
    ) -> Iterator[ev.Batch]:
        """Store new items, and hold the locks under which their event must be committed."""
        from ..engine.features.quantization import fit_shift, validate_features

        session = self._session
        array = validate_features(features, len(self.setup.grid.centre))
        catalog = Catalog.for_batch(len(array), ids, catalog)
        with session.lock, session.items.lock_for_adding():
            session.synchronize()
            self._check_new_ids(catalog)
            state = session.state
            shift = fit_shift(array, state.setup.grid, state.shift)
            quantization = state.setup.grid.widen(shift - state.shift)
            yield session.items.append(
                state.batches, array, catalog.parts[0], on_progress, quantization, shift
            )

    def _check_new_ids(self, catalog: Catalog) -> None:
        first = self._session.state.row_count
        has_own_ids = bool(catalog.parts[0].keys)
        ids = (
            catalog.ids.tolist()
            if has_own_ids
            else [str(first + index) for index in range(len(catalog))]
        )
        known_indexes = np.flatnonzero(self.rows_of(ids) != NONE)
        if known_indexes.size:
            raise BirchlogError(
                f"The project already has an item with the id {ids[known_indexes[0]]!r}."
            )

    def rename_items(self, ids: Mapping[int, str], paths: Mapping[int, str] | None = None) -> None:
        """Give items new ids, as one action. Their rows and labels stay.

        Args:
            ids: The new id of each row. Ids may be exchanged among these rows.
            paths: The new image path of any of these rows.

        Raises:
            BirchlogError: A row is not live, or an id is empty or would belong to two items.
        """
        if not ids:
            return
        new_ids = Catalog.from_ids(ids.values()).ids.tolist()
        new_paths = tuple((paths or {}).get(row, "") for row in ids)
        # The log holds valid UTF-8 only. Any other path is still found by its fingerprint.
        new_paths = tuple(path if path.isprintable() else "" for path in new_paths)

        def decide_rename(state: State) -> ev.ItemsRenamed:
            rows = validate_live_rows(state, ids)
            owners = self.rows_of(new_ids)
            taken = np.flatnonzero((owners != NONE) & ~np.isin(owners, rows))
            if taken.size:
                raise BirchlogError(
                    f"Row {owners[taken[0]]} already has the id {new_ids[taken[0]]!r}."
                )
            return ev.ItemsRenamed(tuple(rows.tolist()), tuple(new_ids), new_paths)

        self._session.commit(decide_rename)

    def remove(self, rows: RowsLike) -> None:
        """Remove `rows`. Their numbers are never reused."""
        self._commit_command(cmd.Remove(convert_rows(rows)))
