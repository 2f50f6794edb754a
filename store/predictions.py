"""Cache the outlook of the newest rounds, and recompute one that is missing."""

import threading
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..engine import events as ev
from ..engine.errors import BirchlogError
from ..engine.method import Outlook
from ..engine.model.feature_cache import CacheSlot
from ..engine.model.state import State
from ..engine.numerics.arrays import Floats
from ..engine.queries.suggestions import LazyPredictionSnapshot, PredictionSnapshot
from .session import Session

if TYPE_CHECKING:
    from ..engine.method import Predictor, Solution

CONFIDENCE_SLOT = CacheSlot[Floats]()
OUTLOOK_SLOT = CacheSlot[Outlook]()
PREDICTOR_SLOT = CacheSlot["Predictor | None"]()
CACHE_KIND = "predictions"
NO_OUTLOOK_KIND = "no-outlook"
"""A file of this kind records that a round had no outlook."""
MAX_SNAPSHOTS = 4
"""Enough to undo a few pages without solving their rounds again."""


class PredictionCache:
    """Prediction snapshots by the position of their round. None stands for no outlook."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._snapshots: dict[int, PredictionSnapshot | None] = {}
        self._unsaved: set[int] = set()
        self._lock = threading.Lock()

    def add(self, position: int, solved_from: int, solution: Solution) -> PredictionSnapshot | None:
        """Store the snapshot of the round at `position`, and return it."""
        snapshot = None
        if solution.outlook:
            selector = self._session.get_selector_name(self._session.setup)
            snapshot = PredictionSnapshot(solution.outlook, solution.labels, solved_from, selector)
        self._unsaved.add(position)
        return self._store(position, snapshot)

    def get_snapshot(self, position: int) -> PredictionSnapshot | None:
        """Return the snapshot of the round at `position`, or None if its method has no outlook.

        If the cache file is lost or has another selector's queue, the round is solved again, so do
        not hold the session's lock.
        """
        with self._lock:
            if position in self._snapshots:
                return self._snapshots[position]
        if self._session.file_cache.load(NO_OUTLOOK_KIND, position, bool):
            return self._store(position, None)
        snapshot = self._session.file_cache.load(CACHE_KIND, position, PredictionSnapshot)
        if snapshot and self._session.get_selector_name(self._session.setup) in (
            "",
            snapshot.selector,
        ):
            return self._store(position, snapshot)
        try:
            engine = self._session.engine
        except BirchlogError:  # A user's own method is missing. The labels can still be read.
            return None
        event = self._session.log.read(position).event
        if isinstance(event, ev.Created):
            return self.add(position, position, engine.start(event.setup, event.batch)[1])
        assert isinstance(event, ev.Reclustered)
        state = self._session.timeline.compute_state(event.solved_from)
        return self.add(position, event.solved_from, engine.solve(state)[1])

    def get_silhouette_snapshot(self, state: State) -> PredictionSnapshot:
        """Return a snapshot of `state` for a method without an outlook."""
        from ..engine.queries.pages import compute_silhouette_outlook

        cache = self._session.feature_cache.select_range(state)
        selector = self._session.get_selector_name(state.setup)

        def estimate(current: State) -> Floats:
            from ..engine.guided.method import Guided

            return cache.get_or_compute(
                CONFIDENCE_SLOT,
                current.position,
                lambda: Guided().estimate_confidence(current, cache),
            )

        def compute_outlook(current: State) -> Outlook:
            outlook = compute_silhouette_outlook(current, cache)
            if selector in ("", ev.DEFAULT_SELECTOR):
                return outlook
            return self._session.get_engine(current.setup).apply_selector(current, outlook)

        def get_outlook(current: State) -> Outlook:
            return cache.get_or_compute(
                OUTLOOK_SLOT, current.position, partial(compute_outlook, current)
            )

        placeholder = Outlook(np.zeros(state.row_count, np.float32))
        labels = state.labels.copy()
        return LazyPredictionSnapshot(
            placeholder, labels, state.position, selector, estimate, get_outlook
        )

    def get_predictor(self, state: State) -> Predictor | None:
        """Return the method's model for new points in the snapshot `state`, or None without one."""
        try:
            engine = self._session.get_engine(state.setup)
        except BirchlogError:  # A user's own method is missing.
            return None
        return self._session.feature_cache.get_or_compute(
            PREDICTOR_SLOT, state.position, lambda: engine.fit_predictor(state)
        )

    def save(self, position: int) -> None:
        """Write the snapshot at `position` to disk, so that the next start needs no round."""
        file_cache = self._session.file_cache
        if self._session.path and position in self._unsaved and position in self._snapshots:
            self._unsaved.clear()
            if snapshot := self._snapshots[position]:
                file_cache.save(CACHE_KIND, position, snapshot)
            else:
                file_cache.save(NO_OUTLOOK_KIND, position, True)
            for kind in (CACHE_KIND, NO_OUTLOOK_KIND):
                for other in set(file_cache.list_positions(kind)) - {position}:
                    file_cache.drop(kind, other)

    def _store(
        self, position: int, snapshot: PredictionSnapshot | None
    ) -> PredictionSnapshot | None:
        with self._lock:
            self._snapshots[position] = snapshot
            for old in list(self._snapshots)[:-MAX_SNAPSHOTS]:
                del self._snapshots[old]
        return snapshot
