"""The state that is derived from a log, up to some position.

`evolve` changes a state in place, because copying a million labels would take longer than writing a
mark to disk. Use `State.copy` to get a snapshot.
"""

from copy import copy
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..events import Batch, ItemsRenamed, NameEmbedding, Setup
from ..numerics.arrays import NONE, Bools, Ints, Pairs, create_empty_pairs, freeze_array
from .knowledge import Knowledge

MARK_DTYPE = np.dtype([(field, "<i4") for field in ("position", "neighborhood", "row", "accepted")])


class AuditWithdrawal(NamedTuple):
    """The position of the event since which an audit no longer holds, and the kind of change."""

    position: int
    cause: Literal["add", "merge", "split", "switch", "import", "class", "drift"]


class EmbeddingProgress(NamedTuple):
    """A project holds `embedded_count` of the `source_count` items of its source."""

    embedded_count: int
    source_count: int

    def __str__(self) -> str:
        return f"{self.embedded_count:,} of {self.source_count:,} images are embedded"


class Removal(NamedTuple):
    """The rows that one event removed, and the row count at that time."""

    row_count: int
    rows: Ints


class Audit(msgspec.Struct, frozen=True):
    """The newest audit: when it was drawn, its rows, and the cluster predicted for each."""

    position: int
    rows: Ints
    predictions: Ints
    population: int
    labels: Ints
    """The label of each row of the population when it was drawn, and NONE for other rows."""
    withdrawal: AuditWithdrawal | None = None


class State(msgspec.Struct):
    """The knowledge, the partition, and the bookkeeping of rounds and audits."""

    setup: Setup
    revision: int
    knowledge: Knowledge

    # The partition. `computed_labels` and `entries` are read-only, and are replaced on change.
    labels: Ints
    """The cluster of each row, NONE where removed."""
    computed_labels: Ints
    """The labels as they were computed, without the marks made since."""
    entries: Ints
    """The CF entry of each row."""
    last_feedback_position: Ints
    """The position of the newest feedback about each row, or 0."""
    previous_neighborhoods: Ints
    """The neighborhood of each row when this round began."""
    bulk_assigned_labels: Ints
    """The cluster that a merge or a split put each row in, or NONE."""
    threshold: float = 0.0
    batches: tuple[Batch, ...] = ()
    embedding_progress: EmbeddingProgress | None = None
    """None if the project holds its whole source."""

    shift: int = 0
    """How many times the range of the points was doubled for added rows. `setup.grid` follows."""
    removals: tuple[Removal, ...] = ()
    """Their order determines when `guided` replaces removed landmarks."""
    renames: tuple[ItemsRenamed, ...] = ()
    embeddings: dict[str, NameEmbedding] = {}
    """By name. An embedding applies to whichever cluster has that name."""
    next_cluster: int = 0
    merged_into: dict[int, int] = {}
    """For each cluster that was merged, the one that absorbed it."""
    new_clusters: dict[int, int] = {}
    """The clusters that a user created or split off in this round, with the event's position."""

    position: int = 0
    """The number of events so far, undone ones included."""
    last_round_position: int = 1
    """The position of the newest round, or of the first event."""
    round_ends: tuple[int, ...] = ()
    """The position that each round was solved from."""
    round_neighborhoods: dict[int, tuple[int, int]] = {}
    """For each cluster, the neighborhood that its marks join in this round, and the last position.
    """
    marks: bytearray = msgspec.field(default_factory=bytearray)
    """Every mark as a `MARK_DTYPE` record, in a bytearray because that grows without copying."""
    centres: Pairs = msgspec.field(default_factory=create_empty_pairs)
    """(round, row) for the centre of each positive list."""
    audit: Audit | None = None

    @property
    def row_count(self) -> int:
        """The number of rows, including removed ones."""
        return len(self.labels)

    @property
    def round_count(self) -> int:
        """The number of active rounds."""
        return len(self.round_ends)

    @property
    def live(self) -> Bools:
        """A mask of the rows that are not removed."""
        return np.not_equal(self.labels, NONE)

    @property
    def confirmed(self) -> Bools:
        """A mask of the rows that are in the cluster where a user accepted them."""
        return np.equal(self.knowledge.accepted_cluster, self.labels) & self.live

    def get_mark_table(self) -> NDArray[np.void]:
        """Return a copy of `marks` as a structured array."""
        return np.frombuffer(bytes(self.marks), MARK_DTYPE)

    def count_cluster_sizes(self) -> Ints:
        """Return the number of rows in each cluster, indexed by its number."""
        return np.bincount(self.labels + 1, minlength=self.next_cluster + 1)[1:]

    def list_clusters(self) -> list[int]:
        """Return the clusters that hold rows, have a name, or were created in this round."""
        return sorted(
            {
                *np.flatnonzero(self.count_cluster_sizes()).tolist(),
                *self.knowledge.names,
                *self.new_clusters,
            }
        )

    def get_cluster_embeddings(self) -> dict[int, NameEmbedding]:
        """Return the embedding of each cluster whose name has one, in the order of the clusters."""
        names = sorted(self.knowledge.names.items())
        return {
            cluster: self.embeddings[name] for cluster, name in names if name in self.embeddings
        }

    def resolve_cluster(self, cluster: int) -> int:
        """Return the current number of `cluster`, after any merges."""
        while cluster in self.merged_into:
            cluster = self.merged_into[cluster]
        return cluster

    def get_target_neighborhood(self, cluster: int) -> int | None:
        """Return the neighborhood that a row accepted in `cluster` would join, or None."""
        if cluster in self.knowledge.pinned_neighborhoods:
            return self.knowledge.pinned_neighborhoods[cluster]
        if cluster in self.round_neighborhoods:
            return self.knowledge.resolve(self.round_neighborhoods[cluster][0])
        return None

    def copy(self) -> Self:
        """Return a copy that later events do not change. Read-only arrays are shared."""
        return _copy_mutable_fields(self)

    def freeze(self) -> State:
        """Return a view of this state in which every assignment raises an error."""
        return _ReadOnlyState(*map(_freeze_value, msgspec.structs.astuple(self)))


class _ReadOnlyState(State, frozen=True):  # type: ignore[misc]
    pass


class _ReadOnlyKnowledge(Knowledge, frozen=True):  # type: ignore[misc]
    pass


def _freeze_value(value: Any) -> Any:
    match value:
        case np.ndarray() if value.flags.writeable:
            return freeze_array(value.view())
        case dict():
            return MappingProxyType(value)
        case bytearray():
            return bytes(value)
        case Knowledge():
            return _ReadOnlyKnowledge(*map(_freeze_value, msgspec.structs.astuple(value)))
    return value


def _copy_mutable_fields[Struct: msgspec.Struct](struct: Struct) -> Struct:
    """Return a copy of `struct` that shares only its immutable fields."""
    clone = copy(struct)
    for name in struct.__struct_fields__:
        value = getattr(struct, name)
        if isinstance(value, Knowledge):
            setattr(clone, name, _copy_mutable_fields(value))
        elif isinstance(value, dict | bytearray) or (
            isinstance(value, np.ndarray) and value.flags.writeable
        ):
            setattr(clone, name, value.copy())
    return clone
