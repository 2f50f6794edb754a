"""Read the columns of a project's source table that the project does not store."""

from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from ..engine.errors import BirchlogError
from ..store.items.locators import ParquetCell, parse_locator
from ..store.progress import ignore_progress
from ..store.view import ProjectView
from .readers.collections import list_parquet_shards
from .readers.tables.cell_parsing import get_text_column
from .readers.tables.column_roles import find_roles
from .readers.tables.formats import TABLE_SUFFIXES, read_frames
from .readers.tables.image_parquet import read_image_table
from .readers.tables.text_files import LOCATION_COLUMN
from .source import ReadOptions


def read_source_columns(view: ProjectView, encoding: str = "utf-8") -> pl.DataFrame:
    """Return the table's columns other than the features, id, image and text.

    Args:
        view: The project. If its source is no table, the result has no columns.
        encoding: The encoding of a text file.

    Returns:
        Strings, with one row for each row of the project. They are null for an item that the table
        does not have now, or has with another text.

    Raises:
        BirchlogError: The table is gone or invalid, or its rows can no longer be told apart.
    """
    origin, catalog = view.origin, view.catalog
    path = Path(origin.source)
    if isinstance(first_image := parse_locator(catalog.image_paths[0]), ParquetCell):
        return _read_image_parquet_columns(view, path, first_image.column)
    if path.suffix.lower() not in TABLE_SUFFIXES or path.suffix.lower() == ".txt":
        return pl.DataFrame()
    if not path.is_file():
        raise BirchlogError(f"The source table {path} is gone, so its columns cannot be read.")
    options = ReadOptions(
        encoding=encoding,
        embedder=origin.embedder or None,
        id_column=origin.settings.get("id_column"),
        image_column=origin.settings.get("image_column"),
        text_column=origin.settings.get("text_column"),
        earlier_features=tuple(origin.settings.get("features", "").splitlines()),
    )
    frames = read_frames(path, options)
    first = next(frames)
    roles = find_roles(path, first, options)
    text_name = roles.texts[0] if len(roles.texts) == 1 and roles.texts != roles.features else None
    stored_names = {*roles.features, roles.id, roles.image, text_name, LOCATION_COLUMN}
    other_names = [name for name in first.columns if name not in stored_names]
    if not other_names:
        return pl.DataFrame()
    names = dict.fromkeys([*other_names, *filter(None, (roles.id, text_name))])
    table = pl.concat(
        pl.DataFrame({name: get_text_column(frame, name).str.strip_chars() for name in names})
        for frame in chain([first], frames)
    )
    if roles.id:
        rows = view.rows_of(table[roles.id].to_list())
    else:
        batch_size = catalog.parts[0].ids.count
        if not text_name and table.height != batch_size:
            raise BirchlogError(
                f"{path} has no ids, and had {batch_size:,} rows where it now has {table.height:,}."
            )
        rows = np.arange(table.height)
        rows[batch_size:] = -1
    if text_name:
        rows[(table[text_name] != pl.Series(catalog.texts.take(rows))).to_numpy()] = -1
    table_indexes = np.full(len(catalog), table.height)
    table_indexes[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    columns = table.select(other_names)
    return pl.concat([columns, columns.clear(1)])[table_indexes]


def _read_image_parquet_columns(view: ProjectView, path: Path, image_column: str) -> pl.DataFrame:
    """Return the flat columns of the Parquet files at `path`, matched to the items by locator."""
    shards = list_parquet_shards(path, ignore_progress)
    frame, locators, _ = read_image_table(path, shards, image_column, ignore_progress)
    features = view.origin.settings.get("features", "").splitlines()
    names = [name for name, dtype in frame.schema.items() if not dtype.is_nested()]
    columns = pl.DataFrame(
        {name: get_text_column(frame, name) for name in names if name not in features}
    )
    if not columns.width:
        return columns
    index_by_locator = {locator: index for index, locator in enumerate(locators)}
    indexes = [index_by_locator.get(locator, len(locators)) for locator in view.catalog.image_paths]
    return pl.concat([columns, columns.clear(1)])[indexes]
