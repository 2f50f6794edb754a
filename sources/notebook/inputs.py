"""Tell apart what the API takes as items: arrays, paths, data frames, and lists of strings.

pandas and Polars are recognized by their attributes, so neither is imported for an array.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...engine.errors import BirchlogError
from ...engine.events import Origin
from ...store.items.catalog import resolve_ids
from ..source import FRAME_PATH, ReadOptions

if TYPE_CHECKING:
    import polars as pl

type Items = Any
"""An array, a path, a pandas or Polars DataFrame, or a sequence of texts or of image paths."""

SAMPLE_ITEMS = 100
ID_COLUMN = "<id>"
"""The column that is inserted for `ids` or for a pandas index. Readers take it for the id."""


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with a leading ~ expanded, as a shell would have done."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (an unknown user must not raise)


def collect_items(items: Items) -> Items:
    """Return an iterator or a series as a list, and anything else as it is.

    Raises:
        BirchlogError: `items` holds Pillow images, which NumPy would take for features.
    """
    if isinstance(items, Iterator):
        items = list(items)
    elif hasattr(type(items), "to_frame"):
        items = items.to_list()
    first = items[0] if isinstance(items, list | tuple) and items else items
    if type(first).__module__.startswith("PIL."):
        raise BirchlogError("Give each image as the path of its file, not as a Pillow image.")
    return items


def is_frame(items: Items) -> bool:
    """Return whether `items` is a pandas or Polars DataFrame."""
    return hasattr(type(items), "columns") and hasattr(type(items), "dtypes")


def list_column_names(frame: Items) -> list[str]:
    """Return the names of the columns of `frame` as strings."""
    return list(map(str, frame.columns))


def is_string_list(items: Items) -> bool:
    """Return whether `items` is a list or a 1-D array that holds strings or paths."""
    if isinstance(items, np.ndarray) and items.dtype.kind in "fiub":
        return False
    if isinstance(items, list | tuple) or len(getattr(items, "shape", ())) == 1:
        return any(isinstance(item, str | os.PathLike) for item in islice(items, SAMPLE_ITEMS))
    return False


def is_source(items: Items) -> bool:
    """Return whether `items` needs a reader.

    A DataFrame does not if all its columns are numbers, and none is named as an id or a label.
    """
    if not is_frame(items):
        return isinstance(items, str | os.PathLike) or is_string_list(items)
    if hasattr(type(items), "collect"):  # A Polars LazyFrame.
        return True
    from ..readers.tables.column_roles import has_id_or_label

    is_numeric = (
        dtype.kind in "fiub" if hasattr(dtype, "kind") else dtype.to_python() in (int, float, bool)
        for dtype in items.dtypes
    )
    return not all(is_numeric) or has_id_or_label(list_column_names(items))


def prepare_features(items: Items, origin: Origin) -> Items:
    """Return an array as it is, and a DataFrame of numbers in the column order of `origin`."""
    if not is_frame(items):
        return items
    names = origin.settings.get("features", "").splitlines()
    column_by_name = dict(zip(list_column_names(items), items.columns, strict=True))
    if 0 < len(names) == len(set(names)) and set(names) <= column_by_name.keys():
        items = items[[column_by_name[name] for name in names]]
    # pandas converts nullable columns, and booleans beside numbers, to an array of objects.
    return items.astype(float) if np.asarray(items.head(1)).dtype.hasobject else items


def list_strings(items: Items) -> list[str]:
    """Return the texts or paths in `items` as strings.

    Raises:
        BirchlogError: An element is neither, such as a missing value.
    """
    strings = []
    for index, item in enumerate(items):
        if not isinstance(item, str | os.PathLike):
            raise BirchlogError(f"Item {index} is {item!r}, which is neither a text nor a path.")
        strings.append(str(os.fspath(item)))
    return strings


def resolve_source(
    items: Items, ids: Iterable[object] | None, options: ReadOptions
) -> tuple[Path, ReadOptions]:
    """Return the arguments of `read_source` for `items`, which is anything but an array.

    Raises:
        BirchlogError: `ids` do not fit `items`, or a column cannot be converted.
    """
    if ids is not None and options.id_column:
        raise BirchlogError("Give either ids or id_column, not both.")
    if isinstance(items, str | os.PathLike):
        if ids is not None:
            raise BirchlogError(f"{items} has its own ids. Leave out ids, or give id_column.")
        return expand_path(items), options
    import polars as pl

    from ..readers.image_directory import is_image_path
    from ..readers.tables.column_roles import ID_NAMES, find_column

    if is_frame(items):
        frame = _convert_frame(items)
        has_id_column = find_column(FRAME_PATH, frame.columns, None, ID_NAMES) is not None
        if options.id_column is None and not has_id_column:
            ids = resolve_ids(items, ids)
    else:
        strings = list_strings(items)
        if all(map(is_image_path, strings)):
            paths = [str(expand_path(string)) for string in strings]
            frame = pl.DataFrame({options.image_column or "image": paths})
        else:
            frame = pl.DataFrame({options.text_column or "text": strings})
    if ids is not None:
        options = replace(options, id_column=None)
        id_column = pl.Series(ID_COLUMN, list(map(str, ids)), pl.String)
        if len(id_column) != frame.height:
            raise BirchlogError(f"There are {len(id_column):,} ids for {frame.height:,} items.")
        frame = frame.select(id_column, pl.all())
    return FRAME_PATH, replace(options, frame=frame)


def _convert_frame(frame: Items) -> pl.DataFrame:
    """Return `frame` as a Polars DataFrame. A column of mixed or other objects becomes text."""
    import polars as pl
    import pyarrow as pa

    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    columns: dict[str, pl.Series] = {}
    for name, column in frame.items():
        if str(name) in columns:
            raise BirchlogError(f"{FRAME_PATH} has two columns named {name!r}. Rename one.")
        try:
            array = pa.array(column)
        except pa.ArrowException:
            array = pa.array(column.map(str, na_action="ignore"))
        columns[str(name)] = pl.Series(array)
    return pl.DataFrame(columns)
