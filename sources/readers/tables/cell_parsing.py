"""Parse a table's cells as numbers, lists of numbers, or text. An ambiguous cell is refused."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ....engine.errors import BirchlogError
from .column_profiles import NUMBER_WRAPPERS, SAMPLE_CELLS, has_text_form
from .text_files import LOCATION_COLUMN

THOUSANDS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+$"
DECIMAL_COMMA = r"(?i)^[-+]?\d*,\d+(e[-+]?\d+)?$"


def get_text_column(frame: pl.DataFrame, name: str) -> pl.Series:
    """Return the column `name` of `frame` as strings, with "" where it has no value."""
    if name not in frame:
        return pl.repeat("", frame.height, eager=True)
    return _convert_to_text(frame[name])


def _convert_to_text(column: pl.Series) -> pl.Series:
    if not has_text_form(column.dtype):
        return pl.Series(["" if cell is None else str(cell) for cell in column.to_list()])
    return column.cast(pl.String).fill_null("")


def has_decimal_commas(frame: pl.DataFrame, names: list[str]) -> bool:
    """Return whether a comma in the columns `names` must be decimal: 0,123 or 1,5, not 1,234."""
    frame = frame.head(max(SAMPLE_CELLS // len(names), 10))
    cells = pl.col("value").str.strip_chars()
    is_certain = cells.str.contains(DECIMAL_COMMA) & ~cells.str.contains(THOUSANDS)
    return bool(
        _concatenate_cells(frame[names].get_columns())
        .to_frame("value")
        .select(is_certain.any())
        .item()
    )


def parse_number_columns(
    path: Path, frame: pl.DataFrame, names: Sequence[str], decimal_comma: bool
) -> NDArray[np.float32]:
    """Return the columns `names` of `frame` as a float32 matrix.

    Raises:
        BirchlogError: A cell is not a finite number. The message names its location in `path`.
    """
    present = frame.to_dict()
    columns = [present[name] if name in present else get_text_column(frame, name) for name in names]
    if all(column.dtype.is_numeric() or column.dtype == pl.Boolean for column in columns):
        matrix = pl.DataFrame(columns).cast(pl.Float32).to_numpy()
    else:
        matrix = (
            _parse_numbers(_concatenate_cells(columns), decimal_comma)
            .to_numpy()
            .reshape(len(names), -1)
            .T
        )
    if not np.isfinite(matrix).all():
        row, index = map(int, np.argwhere(~np.isfinite(matrix))[0])
        _raise_cell_error(
            path,
            frame,
            row,
            names[index],
            f"{_format_cell(columns[index][row])} is not a plain number",
        )
    return matrix


def parse_list_column(
    path: Path, frame: pl.DataFrame, name: str, width: int | None
) -> NDArray[np.float32]:
    """Return the column `name` of lists as a matrix. `width` is that of earlier frames, if any.

    Raises:
        BirchlogError: A list has another length, or an element is not a finite number.
    """
    column = frame[name] if name in frame else get_text_column(frame, name)
    if column.dtype == pl.String:
        column = column.str.replace_all(NUMBER_WRAPPERS, "")
        column = column.str.extract_all(r"[^\s,;\[\](){}\"']+")
    lengths, cells = _explode_lists(column)
    width = width or int(np.bincount(lengths, lengths > 0).argmax()) or 1
    if (lengths != width).any():
        row = int((lengths != width).argmax())
        _raise_cell_error(
            path, frame, row, name, f"it has {lengths[row]} numbers, and others have {width}"
        )
    values = (_parse_numbers(cells, False) if cells.dtype == pl.String else cells).cast(pl.Float32)
    matrix = values.to_numpy().reshape(-1, width)
    if not np.isfinite(matrix).all():
        index = int(np.isfinite(matrix).argmin())
        cause = f"{_format_cell(cells[index])} is not a plain number"
        if cells[index] == "...":
            cause = "the list was cut short with '...' when it was saved"
        _raise_cell_error(path, frame, index // width, name, cause)
    return matrix


def _explode_lists(column: pl.Series) -> tuple[NDArray[np.int64], pl.Series]:
    """Return each row's length, and all elements in one series. [[1, 2]] counts as [1, 2]."""
    while True:
        if isinstance(column.dtype, pl.Array):
            column = column.arr.to_list()
        if not isinstance(column.dtype, pl.List) or not column.dtype.inner.is_nested():
            return column.list.len().fill_null(0).to_numpy().astype(np.int64), column.explode()
        column = column.list.eval(pl.element().explode())


def _parse_numbers(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    if not decimal_comma and not (numbers := cells.cast(pl.Float32, strict=False)).has_nulls():
        return numbers
    cells = cells.str.strip_chars()
    # A mark for thousands is dropped where the decimal mark follows it. 1,234 alone is ambiguous.
    group, point = (r"[.\s']", ",") if decimal_comma else (r"[,\s']", r"\.")
    grouped = cells.str.contains(rf"^[-+]?\d{{1,3}}({group}\d{{3}})+{point}\d+$")
    cells = cells.str.replace_all(group, "").zip_with(grouped, cells)
    # Any other point beside decimal commas is ambiguous too, so it is made into no number at all.
    swaps = {"\N{MINUS SIGN}": "-"} | ({",": ".", ".": "?"} if decimal_comma else {})
    return cells.str.replace_many(swaps).cast(pl.Float32, strict=False)


def _concatenate_cells(columns: list[pl.Series]) -> pl.Series:
    return pl.concat([_convert_to_text(column) for column in columns], rechunk=True)


def _format_cell(cell: object) -> str:
    return "an empty cell" if cell in (None, "") else repr(str(cell)[:40])


def _raise_cell_error(path: Path, frame: pl.DataFrame, row: int, name: str, cause: str) -> NoReturn:
    raise BirchlogError(
        f"{path}, {frame[LOCATION_COLUMN][row]}, column {name}: {cause}. "
        f"Correct or delete that row "
        "(numbers are written as 1234.5), or choose other columns with --features."
    )
