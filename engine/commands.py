"""The commands that a user can give. `decide` validates one and turns it into an event."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import SupportsIndex

from .events import NameEmbedding

RowsLike = Iterable[SupportsIndex]


@dataclass(frozen=True)
class MarkRequest:
    """The base class of `Accept` and `Reject`: a cluster, by number or name, and rows."""

    cluster: SupportsIndex | str
    rows: RowsLike

    def __post_init__(self) -> None:
        if isinstance(self.rows, Iterator):  # A writer that retries reads the rows twice.
            object.__setattr__(self, "rows", list(self.rows))


class Accept(MarkRequest):
    """The rows belong in the cluster. A cluster that is given by a new name is created."""


class Reject(MarkRequest):
    """The rows do not belong in the cluster."""


@dataclass(frozen=True)
class Review:
    """Apply `marks` in order, as one action."""

    marks: tuple[MarkRequest, ...]
    embeddings: tuple[NameEmbedding, ...] = ()


@dataclass(frozen=True)
class Answer:
    """State whether `row` and `other` belong in the same cluster."""

    row: SupportsIndex
    other: SupportsIndex
    same: bool


@dataclass(frozen=True)
class OpenCluster:
    """Create an empty cluster."""

    name: str | None


@dataclass(frozen=True)
class Rename:
    """Give `cluster` a name."""

    cluster: SupportsIndex
    name: str


@dataclass(frozen=True)
class Merge:
    """Merge `cluster` into the cluster `into`."""

    cluster: SupportsIndex
    into: SupportsIndex


@dataclass(frozen=True)
class SplitCluster:
    """Divide the unconfirmed rows of `cluster` in two."""

    cluster: SupportsIndex


@dataclass(frozen=True)
class Remove:
    """Remove `rows` from the project."""

    rows: RowsLike


@dataclass(frozen=True)
class DrawAudit:
    """Draw a random sample of `size` predicted rows."""

    size: SupportsIndex


Command = Review | Answer | OpenCluster | Rename | Merge | SplitCluster | Remove | DrawAudit
