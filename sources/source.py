"""The options and the result that all readers share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from ..engine.errors import BirchlogError
from ..engine.events import Origin
from ..store.items.catalog import Catalog
from .notices import Notice

if TYPE_CHECKING:
    import polars as pl

FRAME_PATH = Path("<DataFrame>")
"""The path that stands for `ReadOptions.frame` in messages, as <stdin> does for a stream."""


@dataclass(frozen=True)
class ReadOptions:
    """The user's choices for reading a source. An option that is None is inferred."""

    images: Path | None = None
    embedder: str | None = None
    weights: Path | None = None
    scheduler: str | None = None
    id_column: str | None = None
    image_column: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    features: str | None = None
    encoding: str = "utf-8"
    earlier_features: tuple[str, ...] = ()  # the columns that a project was made from, in order
    detects_boxes: bool = True  # whether the items of a YOLO directory are its boxes
    frame: pl.DataFrame | None = None  # a table in memory, which is read in place of the path


@dataclass
class Source:
    """Items by column. A column is None if the source lacks it."""

    features: NDArray[Any] | None = None  # None until the items are embedded
    ids: list[str] | None = None
    texts: list[str] | None = None
    image_paths: list[str] | None = None  # locators: see store/items/locators.py
    fingerprints: list[str] | None = None
    labels: list[str] | None = None
    notices: list[Notice] = field(default_factory=list)
    origin: Origin | None = None  # the embedder, if `read_labelled_source` ran one
    feature_names: list[str] = field(default_factory=list)
    box_format: str = ""  # "COCO" or "YOLO" if the items are boxes

    def __len__(self) -> int:
        if self.features is None:
            return len(self.image_paths or self.texts or ())
        return len(self.features)

    @property
    def needs_text_embedding(self) -> bool:
        """Whether the items are texts without features."""
        return self.features is None and self.image_paths is None

    def build_catalog(self, first_row: int = 0) -> Catalog | None:
        """Return the catalog, or None if the items have only row numbers, from `first_row` on."""
        if self.ids is None and self.texts is None and self.image_paths is None:
            return None
        ids = self.ids or range(first_row, first_row + len(self))
        return Catalog.from_ids(ids, self.texts, self.image_paths, self.fingerprints)

    def keep_rows(self, rows: Sequence[int]) -> None:
        """Keep only `rows`, in every column."""
        if len(rows) == len(self):
            return
        if self.features is not None:
            self.features = self.features[list(rows)]
        for name in ("ids", "texts", "image_paths", "fingerprints", "labels"):
            if (column := getattr(self, name)) is not None:
                setattr(self, name, [column[row] for row in rows])


DEFAULT_OPTIONS = ReadOptions()
BOX_FORMAT_SETTING = "boxes"
"""The key of `Origin.settings` that holds `Source.box_format`."""


def check_size(path: Path, rows: int = 0, columns: int = 0) -> None:
    """Raise BirchlogError if the source at `path` has more `rows` or `columns` than the limits."""
    from ..engine.features.quantization import (  # Resuming a project need not wait for numba.
        MAX_COLUMNS,
        MAX_ROWS,
    )

    if rows > MAX_ROWS:
        raise BirchlogError(f"{path} has more than {MAX_ROWS:,} rows. Divide it into parts.")
    if columns > MAX_COLUMNS:
        raise BirchlogError(
            f"{path} has more than {MAX_COLUMNS:,} columns. "
            "Each row should be one item: transpose the data, or reduce it with PCA."
        )
