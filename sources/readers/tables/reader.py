"""Read a table as items: features, with any ids, image paths, texts and labels."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ....engine.errors import BirchlogError
from ....engine.text import format_names
from ....store.progress import ProgressCallback
from ...notices import SummaryRowSkipped
from ...source import ReadOptions, Source, check_size
from .cell_parsing import (
    get_text_column,
    has_decimal_commas,
    parse_list_column,
    parse_number_columns,
)
from .column_roles import ColumnRoles, find_roles
from .formats import read_frames
from .text_files import LOCATION_COLUMN

SUMMARY = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


def read_table(path: Path, options: ReadOptions, on_progress: ProgressCallback) -> Source:
    """Return the items in the table at `path`.

    Raises:
        BirchlogError: It has no usable column, a cell is invalid, or an id is empty or repeated.
    """
    frames = read_frames(path, options, on_progress)
    first = next(frames)
    roles = find_roles(path, first, options)
    if not roles.features and not roles.image and not roles.texts:
        names = first.drop(LOCATION_COLUMN).columns
        raise BirchlogError(
            f"{path} has no column of numbers, of lists of numbers, "
            f"of image paths or of text. It has: "
            f"{format_names(names, 20)}. Add each item's "
            "embedding as a column, or name the columns with --features."
        )
    as_columns = bool(roles.features) and not roles.is_list_column
    decimal_comma = as_columns and has_decimal_commas(first, roles.features)

    numbers, width = bytearray(), None  # It grows in place, where joining arrays would copy.
    metadata_frames = []
    for frame in chain([first], frames):
        metadata_frames.append(_select_metadata(frame, roles))
        if roles.features:
            if roles.is_list_column:
                matrix = parse_list_column(path, frame, roles.features[0], width)
            else:
                matrix = parse_number_columns(path, frame, roles.features, decimal_comma)
            width = matrix.shape[1]
            check_size(path, columns=width)
            numbers += matrix.tobytes()

    metadata = pl.concat(metadata_frames)
    if roles.id:
        _check_ids(path, metadata, roles.id)
    columns: dict[str, Any] = metadata.drop(LOCATION_COLUMN).to_dict(as_series=False)
    features = np.frombuffer(numbers, np.float32).reshape(-1, width) if width else None
    source = Source(
        features, **columns, notices=[roles.create_notice()], feature_names=roles.features
    )
    if features is not None and _is_summary(frame.row(-1), features):
        source.keep_rows(range(len(source) - 1))
        source.notices.append(SummaryRowSkipped(frame[LOCATION_COLUMN][-1]))
    return source


def _is_summary(last_row: tuple[object, ...], features: NDArray[np.float32]) -> bool:
    """Return whether `last_row` is named as a total or mean, and its numbers confirm it."""
    if len(features) < 3 or not any(SUMMARY.fullmatch(str(cell).strip()) for cell in last_row):
        return False
    sums = features[:-1].sum(axis=0, dtype=np.float64)
    means = sums / (len(features) - 1)
    return any(np.allclose(features[-1], value, rtol=0.01, atol=0.01) for value in (sums, means))


def _select_metadata(frame: pl.DataFrame, roles: ColumnRoles) -> pl.DataFrame:
    """All but the features, in columns named as the fields of a Source."""
    named = {"ids": roles.id, "image_paths": roles.image, "labels": roles.label}
    columns = {
        key: get_text_column(frame, name).str.strip_chars() for key, name in named.items() if name
    }
    if len(roles.texts) == 1 and roles.texts != roles.features:
        columns["texts"] = get_text_column(frame, roles.texts[0]).str.strip_chars()
    elif roles.texts:
        lines = [
            f"{name}: " + get_text_column(frame, name).str.strip_chars() for name in roles.texts
        ]
        columns["texts"] = pl.select(pl.concat_str(lines, separator="\n")).to_series()
    return pl.DataFrame({LOCATION_COLUMN: frame[LOCATION_COLUMN], **columns})


def _check_ids(path: Path, metadata: pl.DataFrame, name: str) -> None:
    ids = metadata["ids"]
    invalid_rows = metadata.filter((ids == "") | ~ids.is_first_distinct())
    if invalid_rows.height:
        value = invalid_rows["ids"][0]
        cause = f"the id {value!r} comes a second time" if value else "the id is empty"
        raise BirchlogError(
            f"{path}, {invalid_rows[LOCATION_COLUMN][0]}, column {name}: {cause}. "
            f"Give each row an id of its own, "
            "name another column with --id-column, or number the rows with --id-column ''."
        )
