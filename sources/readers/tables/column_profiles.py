"""Infer what each column of a table holds, from its first rows."""

from typing import NamedTuple

import polars as pl

from ....store.items.images import IMAGE_SUFFIXES
from .text_files import LOCATION_COLUMN

SAMPLE_ROWS = 1000
SAMPLE_CELLS = 400_000

MISSING_VALUES = ("", "-", "--", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
NUMBER_LIKE = r"^[-+\u2212(]?[$€£]?[-+]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s?[%€)-]?$"
DATE = r"^\d{1,4}\.\d{1,2}\.\d{1,4}$"
INTEGER = r"^[-+]?\d+([.,]0+(e\+0\d)?)?$"
LIST_LIKE = r"^[\[({][\s\[(\"']*[-+.\d]|^([-+]?\d*\.\d+(e[-+]?\d+)?[,;\s]+){3}"
# What Python adds around numbers when it prints NumPy and torch values.
NUMBER_WRAPPERS = (
    r"(?i)\b(dtype|device|grad_fn|requires_grad)=[^,)]+|\bshape=\([^)]*\)"
    r"|\b((np|numpy|torch)\.)?(float\d*|u?int\d*|array|tensor)\b"
)
IMAGE_PATH = "|".join(rf"\{suffix}$" for suffix in sorted(IMAGE_SUFFIXES))


class ColumnProfile(NamedTuple):
    """What most cells of a column hold. The others are errors, and are reported when read."""

    has_numbers: bool
    has_lists: bool
    has_image_paths: bool
    has_values: bool
    has_integers: bool
    is_unique: bool
    is_counter: bool  # It goes up by one from row to row, as a saved row index does.
    has_spaces: bool

    @property
    def has_text(self) -> bool:
        """Whether the column holds text that is neither numbers nor lists."""
        return self.has_values and not self.has_numbers and not self.has_lists


def profile_columns(frame: pl.DataFrame) -> dict[str, ColumnProfile]:
    """Return the profile of each column of `frame`, in one query since there may be thousands."""
    sample = frame.drop(LOCATION_COLUMN).head(
        max(min(SAMPLE_ROWS, SAMPLE_CELLS // frame.width), 50)
    )
    if not sample.width:
        return {}
    cells = pl.concat([_convert_to_text(column) for column in sample], rechunk=True)
    cell, filled = pl.col("cell"), pl.col("filled")
    unwrapped = cell.str.replace_all(NUMBER_WRAPPERS, "")
    profiles = (
        pl.DataFrame({"cell": cells.str.strip_chars()})
        .with_columns(column=pl.int_range(pl.len()) // sample.height, plain=cell)
        .with_columns(cell.str.to_lowercase())
        .with_columns(
            filled=~cell.is_in(MISSING_VALUES),
            numbers=cell.str.contains(NUMBER_LIKE) & ~cell.str.contains(DATE),
            lists=unwrapped.str.contains(LIST_LIKE) & ~unwrapped.str.contains("[a-z]{5}"),
            images=cell.str.contains(IMAGE_PATH),
            whole=cell.str.contains(INTEGER),
            step=cell.cast(pl.Float64, strict=False).diff().eq_missing(1),
            prose=cell.str.contains(r"\S \S"),
        )
        .group_by("column", maintain_order=True)
        .agg(
            pl.col("numbers", "lists", "images").sum() * 2 > filled.sum(),
            filled.any(),
            whole=(pl.col("whole") | ~filled).all(),
            unique=pl.col("plain").n_unique() == pl.len(),
            counter=pl.col("step").slice(1).all() & (pl.len() > 2),
            prose=pl.col("prose").any(),
        )
    )
    return {
        name: ColumnProfile(*row)
        for name, (_, *row) in zip(sample.columns, profiles.rows(), strict=True)
    }


def has_text_form(dtype: pl.DataType) -> bool:
    """Return whether values of `dtype` can be cast to strings."""
    return not dtype.is_nested() and dtype.base_type() not in (pl.Binary, pl.Duration, pl.Object)


def _convert_to_text(column: pl.Series) -> pl.Series:
    """Lists of numbers are all alike here, and what has no text form counts as empty."""
    dtype = column.dtype
    if has_text_form(dtype):
        return column.cast(pl.String).fill_null("")
    while isinstance(dtype, pl.List | pl.Array):
        dtype = dtype.inner  # type: ignore[assignment]
    return pl.repeat("[0]" if dtype.is_numeric() else "", len(column), eager=True)
