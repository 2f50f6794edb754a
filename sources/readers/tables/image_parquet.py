"""Read Parquet files that hold their images as bytes, as Hugging Face's `datasets` writes them."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow
from PIL import Image
from pyarrow import parquet

from ....engine.errors import BirchlogError
from ....store.items.images import FORMATS
from ....store.items.locators import ParquetCell, format_locator
from ....store.items.members import MAX_ROW_GROUP_BYTES, measure_column_chunk
from ....store.progress import ProgressCallback
from ...notices import RolesAssigned
from ...source import ReadOptions, Source, check_size
from ..shards import Shard
from .cell_parsing import get_text_column
from .column_roles import (
    FILE_NAMES,
    ID_NAMES,
    LABEL_NAMES,
    TEXT_NAMES,
    find_column,
    has_evident_features,
)
from .formats import flatten_structs
from .reader import read_table

PROBED_ROW_COUNT = 16
READ_BUFFER_BYTES = 1 << 20


class ImageTable(NamedTuple):
    """The rows of all shards, without the images' bytes."""

    columns: pl.DataFrame
    """With names in place of the numbers of each ClassLabel."""
    locators: list[str]
    row_names: list[str]
    """Each row's shard prefix and its number in that shard."""


def find_image_column(shard: Shard, requested: str | None) -> str | None:
    """Return the leaf column of `shard` that holds images, such as `image.bytes`, or None.

    Args:
        shard: A Parquet file.
        requested: The name of the column or of its struct. By default, the bytes decide.

    Raises:
        BirchlogError: The file is damaged, or its row groups are past the limit.
    """
    with _open_shard(shard) as reader:
        columns = _list_binary_columns(reader.schema_arrow)
        if requested is not None:
            return next((name for name in columns if requested in (name, _get_parent(name))), None)
        usual = find_column(Path(), list(map(_get_parent, columns)), None, FILE_NAMES)
        columns.sort(key=lambda name: _get_parent(name) != usual)
        return next((name for name in columns if _holds_images(shard, reader, name)), None)


def read_image_table(
    path: Path, shards: list[Shard], column: str, on_progress: ProgressCallback
) -> ImageTable:
    """Return the rows of `shards`, whose leaf `column` holds the images. No image is read.

    Raises:
        BirchlogError: A shard is damaged, lacks `column`, or is past a limit.
    """
    frames: list[pl.DataFrame] = []
    locators: list[str] = []
    row_names: list[str] = []
    for done_count, shard in enumerate(shards):
        on_progress("Reading the Parquet files", done_count, len(shards))
        with _open_shard(shard) as reader:
            if column not in _list_binary_columns(reader.schema_arrow):
                raise BirchlogError(
                    f"{shard.file.path} lacks the column {column}, which {shards[0].file.path} "
                    "has. Name the right shards with a pattern, such as 'data/train-*.parquet'."
                )
            row_count = reader.metadata.num_rows
            check_size(path, rows=len(locators) + row_count)
            _check_row_groups(shard, reader, column)
            frame = _read_other_columns(reader)
            names = get_text_column(frame, f"{_get_parent(column)}.path").to_list()
            locators += _format_locators(shard, reader, column, names)
        frames.append(frame)
        row_names += [f"{shard.id_prefix}{row}" for row in range(row_count)]
    if not locators:
        raise BirchlogError(f"{path} has no rows of data.")
    try:
        return ImageTable(pl.concat(frames, how="diagonal_relaxed"), locators, row_names)
    except pl.exceptions.PolarsError as error:
        raise BirchlogError(f"The shards of {path} have different column types: {error}") from error


def read_image_parquet(
    path: Path,
    shards: list[Shard],
    column: str,
    options: ReadOptions,
    on_progress: ProgressCallback,
) -> Source:
    """Return the items of `read_image_table`, with features only where they are evident.

    Raises:
        BirchlogError: As for `read_image_table`, or `options` names an unusable column.
    """
    frame, locators, row_names = read_image_table(path, shards, column, on_progress)
    names = frame.columns
    has_features = not options.embedder and has_evident_features(frame)
    if has_features or options.features or options.earlier_features:
        table_options = replace(options, frame=frame, image_column=None)
        source = read_table(path, table_options, on_progress)
        source.image_paths = locators[: len(source)]
        return source
    label = find_column(path, names, options.label_column, LABEL_NAMES)
    label = label or next((name for name in names if frame[name].dtype == pl.Categorical), None)
    text = find_column(path, names, options.text_column, TEXT_NAMES)
    id_ = _find_id_column(path, frame, f"{_get_parent(column)}.path", options.id_column)
    roles = {"id": id_, "image": _get_parent(column), "text": text, "label": label}
    names_by_role = {role: [name] for role, name in roles.items() if name}
    if unused := [name for name in names if name not in roles.values()]:
        names_by_role["not used"] = unused

    def list_values(name: str | None) -> list[str] | None:
        return get_text_column(frame, name).str.strip_chars().to_list() if name else None

    labels = list_values(label)
    return Source(
        ids=list_values(id_) or row_names,
        image_paths=locators,
        texts=list_values(text),
        labels=labels and ["" if value == "-1" else value for value in labels],
        notices=[RolesAssigned("columns", names_by_role)],
    )


@contextmanager
def _open_shard(shard: Shard) -> Iterator[Any]:
    try:
        with Path(shard.file.path).open("rb") as file:
            yield parquet.ParquetFile(file, pre_buffer=False, buffer_size=READ_BUFFER_BYTES)
    except PermissionError as error:
        raise BirchlogError(f"You may not read {shard.file.path}.") from error
    except (pyarrow.ArrowException, OSError, pl.exceptions.PolarsError) as error:
        raise BirchlogError(f"{shard.file.path} is damaged, or is not Parquet: {error}") from error


def _get_parent(column: str) -> str:
    return column.removesuffix(".bytes")


def _list_binary_columns(schema: Any) -> list[str]:
    """Return the binary columns, and the binary fields of struct columns."""
    fields = [leaf for field in schema for leaf in field.flatten()]
    binary_types = (pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view())
    return [field.name for field in fields if field.type in binary_types]


def _holds_images(shard: Shard, reader: Any, column: str) -> bool:
    """Audio and documents are stored in the same way, so some first cell must be an image."""
    _check_row_groups(shard, reader, column)
    batches = reader.iter_batches(PROBED_ROW_COUNT, columns=[column], use_threads=False)
    if (batch := next(batches, None)) is None:
        return False
    for cell in pyarrow.table(batch).flatten().column(0):
        with suppress(Exception):  # Pillow raises errors of every kind.
            Image.open(io.BytesIO(cell.as_py()), formats=FORMATS)
            return True
    return False


def _check_row_groups(shard: Shard, reader: Any, column: str) -> None:
    groups = map(reader.metadata.row_group, range(reader.num_row_groups))
    sizes = [measure_column_chunk(group, column) for group in groups]
    if max(sizes, default=0) > MAX_ROW_GROUP_BYTES:
        raise BirchlogError(
            f"{shard.file.path} has a row group with more than {MAX_ROW_GROUP_BYTES >> 30} GiB in "
            f"{column}. Write it again with smaller ones, such as row_group_size=100."
        )


def _read_other_columns(reader: Any) -> pl.DataFrame:
    """Return the columns that hold no bytes, however deeply nested."""
    schema = reader.schema
    leaves = [schema.column(index) for index in range(len(schema))]
    names = [
        leaf.path
        for leaf in leaves
        if leaf.physical_type != "BYTE_ARRAY" or leaf.logical_type.type != "NONE"
    ]
    if not names:
        return pl.DataFrame(height=reader.metadata.num_rows)
    frame = flatten_structs(pl.DataFrame(reader.read(names)))
    return frame.with_columns(
        pl.col(name)
        .replace_strict(range(len(classes)), classes, default=None, return_dtype=pl.String)
        .cast(pl.Categorical)
        for name, classes in _read_class_names(reader).items()
        if name in frame and frame[name].dtype.is_integer()
    )


def _read_class_names(reader: Any) -> dict[str, list[str]]:
    """Return the names of each ClassLabel column, from the metadata that `datasets` writes."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        features = json.loads(reader.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return {
            name: list(map(str, feature["names"]))
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}


def _format_locators(shard: Shard, reader: Any, column: str, names: list[str]) -> list[str]:
    cells = (
        (group, row)
        for group in range(reader.num_row_groups)
        for row in range(reader.metadata.row_group(group).num_rows)
    )
    return [
        format_locator(ParquetCell(shard.file.path, name, column, *cell))
        for name, cell in zip(names, cells, strict=False)
    ]


def _find_id_column(
    path: Path, frame: pl.DataFrame, image_name_column: str, requested: str | None
) -> str | None:
    """Return the first usual column whose values are all present and distinct, or None."""

    def is_key(name: str | None) -> bool:
        values = get_text_column(frame, name or "").str.strip_chars()
        return bool((values != "").all()) and values.n_unique() == len(values)

    if requested is None:
        names = [name for name in frame.columns if "." not in name]
        usual_columns = (find_column(path, names, None, ID_NAMES), image_name_column)
        return next(
            filter(is_key, (*usual_columns, find_column(path, names, None, FILE_NAMES))), None
        )
    column = find_column(path, frame.columns, requested)
    if column and not is_key(column):
        raise BirchlogError(
            f"{path}, column {column}: an id is empty or repeated. Name another column with "
            "--id-column, or number the rows with --id-column ''."
        )
    return column
