"""Parquet, JSON Lines, CSV, TSV and tables in memory, each as a stream of small data frames."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from ....engine.errors import BirchlogError
from ....store.progress import ProgressCallback, ignore_progress
from ...source import ReadOptions, check_size
from ..image_directory import PARQUET_SUFFIXES
from .delimited import read_delimited_frames
from .text_files import CELLS_PER_FRAME, LOCATION_COLUMN, MAX_EXTRA_COLUMNS, read_lines

DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (*DELIMITED_SUFFIXES, *JSON_LINES_SUFFIXES, *PARQUET_SUFFIXES)


def read_frames(
    path: Path, options: ReadOptions, on_progress: ProgressCallback = ignore_progress
) -> Iterator[pl.DataFrame]:
    """Yield the table at `path` as nonempty frames, with `LOCATION_COLUMN` for messages.

    Raises:
        BirchlogError: The file is malformed, too large, or has no rows.
    """
    suffix, encoding = path.suffix.lower(), options.encoding
    if options.frame is not None:
        frames = _iterate_batches(path, options.frame.lazy(), 0, on_progress)
    elif suffix in PARQUET_SUFFIXES:
        frames = _read_parquet_frames(path, on_progress)
    elif suffix in JSON_LINES_SUFFIXES:
        frames = _read_json_frames(path, read_lines(path, encoding, on_progress))
    else:
        frames = read_delimited_frames(path, read_lines(path, encoding, on_progress))
    row_count = 0
    for frame in frames:
        row_count += frame.height
        check_size(path, row_count)
        yield frame
    if not row_count:
        raise BirchlogError(f"{path} has no rows of data.")


def _read_parquet_frames(path: Path, on_progress: ProgressCallback) -> Iterator[pl.DataFrame]:
    try:
        yield from _iterate_batches(
            path, pl.scan_parquet(path.resolve(), glob=False), 1, on_progress
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise BirchlogError(f"{path} is damaged, or is not Parquet: {error}") from error


def _iterate_batches(
    path: Path, table: pl.LazyFrame, first_row: int, on_progress: ProgressCallback
) -> Iterator[pl.DataFrame]:
    """`first_row` is the number that messages give to the first row."""
    row_count = table.select(pl.len()).collect().item()
    check_size(path, row_count, len(table.collect_schema()) - MAX_EXTRA_COLUMNS)
    location = pl.format("row {}", pl.col(LOCATION_COLUMN))
    table = table.with_row_index(LOCATION_COLUMN, offset=first_row).with_columns(
        location.alias(LOCATION_COLUMN)
    )
    done_count = 0
    for frame in table.collect_batches(chunk_size=10_000):
        done_count += frame.height
        on_progress(f"Reading {path.name}", done_count, row_count)
        if frame.height:
            yield flatten_structs(frame)


def flatten_structs(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with a column `outer.inner` for each field of a struct."""
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def _read_json_frames(path: Path, lines: Iterator[str]) -> Iterator[pl.DataFrame]:
    records: list[dict[str, Any]] = []
    characters = 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = msgspec.json.decode(line, type=dict[str, Any])
            records.append({LOCATION_COLUMN: f"line {number}", **dict(_flatten_fields(record))})
        except (msgspec.DecodeError, RecursionError) as error:
            cause = "JSON has no NaN or Infinity" if re.search("NaN|Infinity", line) else error
            raise BirchlogError(
                f"{path}, line {number}: {cause}. Each line must be one whole JSON object, "
                'such as {"id": "a", "embedding": [0.1, 0.2]}.'
            ) from error
        characters += len(line)
        if characters > 20 * CELLS_PER_FRAME:
            yield _build_frame(path, records)
            records, characters = [], 0
    if records:
        yield _build_frame(path, records)


def _flatten_fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_fields(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _build_frame(path: Path, records: list[dict[str, Any]]) -> pl.DataFrame:
    """Lists of numbers stay lists, and all else becomes text, as in a CSV file."""
    names = dict.fromkeys(name for record in records for name in record)
    check_size(path, columns=len(names) - MAX_EXTRA_COLUMNS)
    columns = []
    for name in names:
        values = [record.get(name) for record in records]
        if all(value is None or _is_number_list(value) for value in values) and any(values):
            columns.append(pl.Series(name, values, pl.List(pl.Float64), strict=False))
        else:
            columns.append(pl.Series(name, list(map(_convert_to_text, values)), pl.String))
    return pl.DataFrame(columns)


def _is_number_list(value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {int, float}


def _convert_to_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return msgspec.json.encode(value).decode()
