"""Escape users' text in CSV files, so that a spreadsheet does not run it as a formula."""

from typing import BinaryIO

import polars as pl

# A leading apostrophe makes a cell text. One that stands before such a sign already gets another,
# so that reading takes away exactly what writing added.
FORMULA = r"'*[=+\-@\t\r]"
NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def write_csv(table: pl.DataFrame, file: BinaryIO, separator: str = ",") -> None:
    """Write `table`, with an apostrophe before each cell that would start a formula."""
    text = pl.col(pl.String)
    escaped = text.str.replace(f"^({FORMULA})", "'$1")
    safe = pl.when(text.str.contains(NEGATIVE_NUMBER)).then(text).otherwise(escaped)
    for start in range(0, max(table.height, 1), 100_000):
        part = table.slice(start, 100_000).with_columns(safe)
        file.write(part.write_csv(separator=separator, include_header=not start).encode())


def count_escaped_cells(table: pl.DataFrame) -> int:
    """Return how many cells `write_csv` changes."""
    text = pl.col(pl.String)
    is_escaped = text.str.contains(f"^{FORMULA}") & ~text.str.contains(NEGATIVE_NUMBER)
    return int(table.select(pl.sum_horizontal(is_escaped.sum())).item())


def unescape_cells(cells: pl.Series) -> pl.Series:
    """Return `cells` as they were before `write_csv`."""
    return cells.str.replace(f"^'({FORMULA})", "$1")
