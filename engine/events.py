"""The events that the log holds. All state is derived from them.

Class names and field names are part of the stored format: see docs/format.md.
"""

from typing import Annotated, Self

import msgspec
import numpy as np
import xxhash
import zstandard

from .errors import DamageError
from .numerics.arrays import Floats, Ints

REVISION = 2
"""Incremented whenever the engine would compute another partition from the same log."""

Index = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
Rows = tuple[Index, ...]
Parameters = dict[str, bool | int | float | str | None]

DEFAULT_SELECTOR = "variance"


class EventPart(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base class of events and their immutable parts."""


class Quantization(EventPart, frozen=True):
    """point = round((features - centre) * column_scales * scale)"""

    centre: tuple[float, ...]
    scale: float
    column_scales: tuple[float, ...] = ()
    """Empty where all columns share one unit."""

    @property
    def scales(self) -> Floats:
        """The total factor of each column."""
        factors = np.array(self.column_scales or (1.0,) * len(self.centre), np.float64)
        factors *= self.scale
        return factors

    def widen(self, shift: int) -> Self:
        """Return the quantization whose range is 2 ** `shift` times as large."""
        return msgspec.structs.replace(self, scale=self.scale / 2**shift)


class Origin(EventPart, frozen=True):
    """The source and embedder of the features, so that later items get comparable ones."""

    source: str = ""
    embedder: str = ""
    settings: dict[str, str] = {}


class Setup(EventPart, frozen=True):
    """The settings that were chosen when the project was created."""

    method: str
    strategy: str
    pins: bool
    """Whether every confirmed neighborhood is pinned to its cluster, or only named ones."""
    clusters: Index
    entries: Index | None
    seed: Annotated[int, msgspec.Meta(ge=0)]
    grid: Quantization
    origin: Origin
    parameters: Parameters = {}
    """The constructor parameters of the method."""
    selector: str = DEFAULT_SELECTOR
    """It chooses only what to show, so no label depends on it."""


class Batch(EventPart, frozen=True):
    """Items that were stored together, with the checksums of their points and their catalog."""

    first_row: Index
    count: Index
    points: str
    catalog: str
    catalog_bytes: Annotated[int, msgspec.Meta(ge=0)]
    shift: Annotated[int, msgspec.Meta(ge=0, le=16)] = 0
    """The points were quantized with the first scale divided by 2 ** shift."""
    is_sample: bool = False
    """Whether the items are a random part of a source that is embedded in several batches."""


class Changes(EventPart, frozen=True):
    """New values for some rows: the gaps between the rows, then the values, as int32 under zstd."""

    count: Index = 0
    data: bytes = b""

    @classmethod
    def from_rows(cls, rows: Ints, values: Ints) -> Self:
        """Compress the new `values` of `rows`, which must be in ascending order."""
        if not len(rows):
            return cls()
        numbers = np.concatenate([np.diff(rows, prepend=0), values], dtype="<i4")
        return cls(len(rows), zstandard.compress(numbers.data, 1))

    @classmethod
    def between(cls, before: Ints, after: Ints) -> Self:
        """Return the changes that turn `before` into `after`, which may be longer."""
        if before is after:
            return cls()
        rows = np.flatnonzero(before != after[: len(before)])
        rows = np.append(rows, np.arange(len(before), len(after)))
        return cls.from_rows(rows, after[rows])

    def unpack(self) -> tuple[Ints, Ints]:
        """Return the rows and their values.

        Raises:
            DamageError: The data holds fewer than `count` values.
        """
        data = zstandard.ZstdDecompressor().stream_reader(self.data).read(8 * self.count)
        if len(data) != 8 * self.count:
            raise DamageError("An event holds fewer labels than it says.")
        gaps, values = np.frombuffer(data, "<i4").reshape(2, self.count)
        return np.cumsum(gaps), values


class Update(EventPart, frozen=True):
    """The changes that a computation made to the partition. `threshold` is T squared."""

    labels: Changes
    entries: Changes
    threshold: float


class Digests(EventPart, frozen=True):
    """A checksum of each layer of the state."""

    knowledge: str
    partition: str

    @property
    def combined(self) -> str:
        """One checksum of both layers."""
        return xxhash.xxh3_128_hexdigest(f"{self.knowledge}{self.partition}".encode())


class NameEmbedding(EventPart, frozen=True):
    """A class name as a direction among the points. A row's zero-shot score is its dot product."""

    name: str
    vector: tuple[Annotated[int, msgspec.Meta(ge=-4095, le=4095)], ...]
    declared: bool
    """Whether the user declared the class, which can then get rows before it has an example."""


class Mark(EventPart, frozen=True, tag=True):
    """A statement about `rows` and `cluster`, which `neighborhood` represents."""

    cluster: Index
    neighborhood: Index
    rows: Rows


class Accepted(Mark, frozen=True):
    """The rows belong in the cluster."""


class Rejected(Mark, frozen=True):
    """The rows do not belong in the cluster."""

    refuges: Rows
    """The fallback cluster of each row, which holds it until the next round."""


class _Event(EventPart, frozen=True, tag=True):
    pass


class Created(_Event, frozen=True):
    """The first items were stored and clustered."""

    setup: Setup
    revision: Index
    batch: Batch
    update: Update
    source_count: Index = 0
    """The number of items in the source if `batch` is a sample of it, and otherwise 0."""


class Named(_Event, frozen=True):
    """A cluster was named. `was` is its previous name."""

    cluster: Index
    neighborhood: Index
    name: str
    was: str | None


class ClusterOpened(_Event, frozen=True):
    """An empty cluster was created."""

    cluster: Index
    neighborhood: Index
    name: str | None


class Reviewed(_Event, frozen=True):
    """Marks in the order given, and the clusters that were opened to receive them."""

    marks: tuple[Accepted | Rejected, ...]
    opened: tuple[ClusterOpened, ...] = ()
    embeddings: tuple[NameEmbedding, ...] = ()

    def is_move(self, index: int) -> bool:
        """Return whether the mark at `index` rejects rows that the next mark accepts."""
        mark, following = self.marks[index], self.marks[index + 1 : index + 2]
        return isinstance(mark, Rejected) and any(
            isinstance(other, Accepted) and other.rows == mark.rows for other in following
        )


class Answered(_Event, frozen=True):
    """`row` belongs with `other`, or does not.

    `neighborhood` holds `other`, and `refuge` is the fallback cluster of `row`.
    """

    row: Index
    other: Index
    same: bool
    neighborhood: Index
    refuge: Index


class Merged(_Event, frozen=True):
    """`cluster` joined `into`, and the `fused` neighborhoods joined `neighborhood`.

    The `evicted` rows had been rejected from either, and moved to the fallback clusters in
    `refuges`.
    """

    cluster: Index
    into: Index
    neighborhood: Index
    fused: Rows
    evicted: Rows
    refuges: Rows
    lost_name: str | None = None


class Split(_Event, frozen=True):
    """Some unconfirmed rows of `cluster` moved to `new_cluster`."""

    cluster: Index
    new_cluster: Index
    update: Update


class ItemsAdded(_Event, frozen=True):
    """A batch of items was added."""

    batch: Batch
    update: Update


class ItemsEmbedded(_Event, frozen=True):
    """A further sample of a source of `source_count` items was embedded.

    It cannot be undone, but earlier actions can. So it records no cluster numbers: each new row
    takes the cluster that its row in `anchors` has, whichever events are active.
    """

    batch: Batch
    anchors: Changes
    entries: Changes
    """The entry of each new row."""
    entry_mapping: Rows
    """The new number of each old entry. Empty if none has changed."""
    threshold: float
    source_count: Index


class EmbeddingFinished(_Event, frozen=True):
    """Every readable item of the source is in the project."""


class ItemsRemoved(_Event, frozen=True):
    """Items were removed. Their row numbers are never reused."""

    rows: Rows


class ItemsRenamed(_Event, frozen=True):
    """Each of `rows` has a new id and, unless its entry in `paths` is empty, a new image path."""

    rows: Rows
    ids: tuple[str, ...]
    paths: tuple[str, ...]


class AuditDrawn(_Event, frozen=True):
    """A random sample out of `population` predicted items, with the cluster of each."""

    rows: Rows
    predictions: Rows
    population: Index


class Reclustered(_Event, frozen=True):
    """A round. Marks made after the position `solved_from` override its labels."""

    solved_from: Index
    method: str
    revision: Index
    update: Update
    centres: Rows
    """The most typical row of each positive list, which strategy 4 needs in later rounds."""
    constraints: Annotated[int, msgspec.Meta(ge=0)]
    objective: float
    """The global objective: for the reader only, and not checked by replay."""
    digests: Digests


class NamesEmbedded(_Event, frozen=True):
    """The project's text encoder embedded names that were typed since the last round."""

    embeddings: tuple[NameEmbedding, ...]


class Upgraded(_Event, frozen=True):
    """Another revision of the engine rebuilt the entries."""

    revision: Index
    update: Update


class Switched(_Event, frozen=True):
    """Later rounds use another method, strategy or selector."""

    method: str
    strategy: str
    pins: bool
    parameters: Parameters = {}
    selector: str = DEFAULT_SELECTOR

    def changes_labels(self, setup: Setup) -> bool:
        """Return whether this changes more of `setup` than the selector."""
        fields = "method", "strategy", "pins", "parameters"
        return any(getattr(self, name) != getattr(setup, name) for name in fields)


class Undone(_Event, frozen=True):
    """The events at the position `target` and at the positions `rounds` become inactive."""

    target: Index
    rounds: Rows


class Redone(_Event, frozen=True):
    """`target` and `rounds` become active again, and the `dropped` rounds inactive."""

    target: Index
    rounds: Rows
    dropped: Rows


Action = (
    Reviewed
    | Answered
    | Named
    | ClusterOpened
    | Merged
    | Split
    | ItemsAdded
    | ItemsRemoved
    | ItemsRenamed
    | AuditDrawn
)
"""The events that a person causes and can undo."""
BatchEvent = Created | ItemsAdded | ItemsEmbedded
"""The events that store items."""
Event = (
    Action
    | BatchEvent
    | EmbeddingFinished
    | Reclustered
    | NamesEmbedded
    | Upgraded
    | Switched
    | Undone
    | Redone
)
