"""Facts about reading a source that are not errors. `cli/notices.py` words them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ..engine.errors import BirchlogError


class RolesAssigned(NamedTuple):
    """The columns of a table, the arrays of a file or the sidecar fields that have each role."""

    kind: Literal["columns", "arrays", "sidecars"]
    names_by_role: dict[str, list[str]]


class SummaryRowSkipped(NamedTuple):
    """The last row of a table holds totals or means."""

    location: str


class PathSkipped(NamedTuple):
    """An image or a directory could not be read."""

    path: str
    reason: str
    is_directory: bool = False


class FilesIgnored(NamedTuple):
    """Files do not have the suffix of an image."""

    count_by_suffix: dict[str, int]


class ShardsIgnored(NamedTuple):
    """A `directory` of images also holds archives or Parquet files, which were not read."""

    directory: Path
    first_name: str


class BoxesRead(NamedTuple):
    """The items are the boxes of an annotation file."""

    box_format: str
    box_count: int
    image_count: int


class BoxesSkipped(NamedTuple):
    """Annotations are not items, all for one `reason`."""

    reason: str
    box_count: int
    first_id: str


class CollectionMatched(NamedTuple):
    """Imported labels came from an archive, a Parquet file of images or an annotation file."""


class ImagesNotFound(NamedTuple):
    """None of the images that the file at `path` names is in `directory`."""

    path: Path
    directory: Path
    first_name: str


class ItemsCounted(NamedTuple):
    """A number of items that were treated specially."""

    kind: Literal["resumed", "renamed", "removed", "predicted", "unlabelled", "overruled"]
    item_count: int


class LabelsMatched(NamedTuple):
    """Where imported labels came from. None means class directories, and the row order."""

    label_column: str | None
    id_column: str | None = None


class SimilarNamesFound(NamedTuple):
    """Groups of cluster names that differ only in letter case or form."""

    groups: list[list[str]]


class ProjectResumed(NamedTuple):
    """The project that was made from `source` earlier was opened."""

    path: Path
    source: Path


class ProjectCreated(NamedTuple):
    """A new project is complete."""

    path: Path
    item_count: int
    cluster_count: int


class LabelsConfirmed(NamedTuple):
    """The labels in a column of the source were imported into the new project."""

    item_count: int
    column: str


class LabelsAvailable(NamedTuple):
    """The `source` of the project at `path` has labels that were not imported."""

    path: Path
    source: Path
    is_partial: bool = False


class LongEmbeddingExpected(NamedTuple):
    """The default image embedder will take about `seconds`."""

    seconds: float


class EmbeddingInterrupted(NamedTuple):
    """The user stopped a run, whose work so far is stored."""


type Notice = (
    RolesAssigned
    | SummaryRowSkipped
    | PathSkipped
    | FilesIgnored
    | ShardsIgnored
    | BoxesRead
    | BoxesSkipped
    | CollectionMatched
    | ImagesNotFound
    | ItemsCounted
    | LabelsMatched
    | SimilarNamesFound
    | ProjectResumed
    | ProjectCreated
    | LabelsConfirmed
    | LabelsAvailable
    | LongEmbeddingExpected
    | EmbeddingInterrupted
)
type NoticeCallback = Callable[[Notice], None]


def ignore_notice(notice: Notice) -> None:
    """Do nothing. This is the default `NoticeCallback`."""


class EmptySourceError(BirchlogError):
    """A source has no usable item. Its `notices` may explain why."""

    def __init__(self, message: str, notices: Sequence[Notice] = ()) -> None:
        super().__init__(message)
        self.notices = notices
