"""Compute each kind of finding on demand, and keep it in the file cache until its inputs change."""

from collections.abc import Callable

import msgspec
import numpy as np
import xxhash

from ...engine.model.state import State
from ...engine.numerics.arrays import Floats, Points
from ...engine.quality.class_quality import estimate_class_quality
from ...engine.quality.label_assessment import LabelAssessment, assess_labels
from ...engine.quality.results import QualityReport
from ..items.thumbnails import ThumbnailStore
from ..progress import ProgressCallback
from ..session import Session
from .item_scan import ItemScan, scan_items

VERSION = 3
"""Incremented whenever a check would give another result, so that cached ones are not used."""
MAX_QUICK_ROWS, MAX_QUICK_LABELS, MAX_QUICK_SCAN_ROWS = 20_000, 3000, 5000
"""Up to these sizes, a check that reads no image takes under a second."""


class CachedResult[Value](msgspec.Struct, frozen=True):
    """A `value`, and a hash of the inputs that it was computed from."""

    key: bytes
    value: Value


class ResultSlot[Value]:
    """One file of the cache, whose value is valid for the same `inputs`."""

    def __init__(
        self, session: Session, kind: str, number: int, type_: type[Value], *inputs: bytes
    ) -> None:
        self._file_cache, self._kind, self._number = session.file_cache, kind, number
        self._type = CachedResult[type_]  # type: ignore[valid-type]
        self._key = xxhash.xxh3_128_digest(b"".join(inputs), VERSION)

    def load(self) -> Value | None:
        """Return the cached value, or None if it is missing or outdated."""
        cached = self._file_cache.load(self._kind, self._number, self._type)
        return cached.value if cached and cached.key == self._key else None

    def get_or_compute(self, compute: Callable[[], Value]) -> Value:
        """Return the cached value, or else store and return the result of `compute`."""
        if (value := self.load()) is None:
            value = compute()
            self._file_cache.save(self._kind, self._number, CachedResult(self._key, value))
        return value


class FindingCache:
    """The findings of any state of `session`. A result is ready if it is cached or quick."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._thumbnails = ThumbnailStore(session.path) if session.path else None
        if self._thumbnails and not self._thumbnails.directory.is_dir():
            self._thumbnails = None

    def get_label_assessment(self, state: State) -> LabelAssessment:
        """Return the assessment of the confirmed labels of `state`."""
        rows = np.flatnonzero(state.confirmed)
        return self._get_label_slot(state).get_or_compute(
            lambda: assess_labels(self._get_points(state), rows, state.labels[rows])
        )

    def is_label_assessment_ready(self, state: State) -> bool:
        """Return whether `get_label_assessment` would return quickly."""
        return _is_small(state) or self._get_label_slot(state).load() is not None

    def get_item_scan(self, state: State, on_progress: ProgressCallback) -> ItemScan:
        """Return the duplicates and outliers among all rows of `state`, removed ones included."""

        def scan() -> ItemScan:
            catalog = self._session.items.load_catalog(state)
            has_texts = (
                bool(state.setup.origin.embedder) and not catalog.image_paths.has_stored_values
            )
            return scan_items(
                self._get_points(state), catalog, self._thumbnails, on_progress, has_texts=has_texts
            )

        return self._get_scan_slot(state).get_or_compute(scan)

    def is_item_scan_ready(self, state: State) -> bool:
        """Return whether `get_item_scan` would return quickly."""
        is_quick = self._thumbnails is None and state.row_count <= MAX_QUICK_SCAN_ROWS
        return is_quick or self._get_scan_slot(state).load() is not None

    def get_class_quality(
        self, state: State, get_confidence: Callable[[], Floats]
    ) -> QualityReport:
        """Return the class quality of `state`. `get_confidence` returns that of its labels."""
        if not state.confirmed.any():
            return QualityReport([], [])
        return self._get_report_slot(state).get_or_compute(
            lambda: estimate_class_quality(
                state, self._get_points(state), self.get_label_assessment(state), get_confidence()
            )
        )

    def is_class_quality_ready(self, state: State) -> bool:
        """Return whether `get_class_quality` would return quickly."""
        is_quick = _is_small(state) or not state.confirmed.any()
        return is_quick or self._get_report_slot(state).load() is not None

    def _get_points(self, state: State) -> Points:
        return self._session.feature_cache.select_range(state).points[: state.row_count]

    def _get_label_slot(self, state: State) -> ResultSlot[LabelAssessment]:
        rows = np.flatnonzero(state.confirmed)
        inputs = encode_batches(state), rows.tobytes(), state.labels[rows].tobytes()
        return ResultSlot(self._session, "labels", 1, LabelAssessment, *inputs)

    def _get_scan_slot(self, state: State) -> ResultSlot[ItemScan]:
        """There is a file for each number of batches, because a split export reads every one."""
        inputs = encode_batches(state), bytes([self._thumbnails is not None])
        return ResultSlot(self._session, "scan", len(state.batches), ItemScan, *inputs)

    def _get_report_slot(self, state: State) -> ResultSlot[QualityReport]:
        with self._session.lock:
            log_hash = self._session.log.get_hash(state.position)
        return ResultSlot(self._session, "classes", 1, QualityReport, log_hash)


def _is_small(state: State) -> bool:
    return state.row_count <= MAX_QUICK_ROWS and int(state.confirmed.sum()) <= MAX_QUICK_LABELS


def encode_batches(state: State) -> bytes:
    """Return an input for a `ResultSlot` that changes only when items are added."""
    return msgspec.msgpack.encode((state.batches, state.shift))
