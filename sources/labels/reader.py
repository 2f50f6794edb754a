"""Read existing labels from a table or an array."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ...engine.errors import BirchlogError
from ...engine.text import format_names
from ...store.export.csv_escaping import unescape_cells
from ...store.progress import ProgressCallback, ignore_progress
from ..readers.numpy_files import convert_to_strings, map_array, read_npz, read_npz_columns
from ..readers.tables.cell_parsing import get_text_column
from ..readers.tables.column_profiles import MISSING_VALUES, profile_columns
from ..readers.tables.column_roles import (
    FILE_NAMES,
    ID_NAMES,
    INDEX_NAMES,
    LABEL_NAMES,
    TEXT_NAMES,
    find_column,
    is_known_name,
    normalize_name,
)
from ..readers.tables.formats import DELIMITED_SUFFIXES, TABLE_SUFFIXES, read_frames
from ..readers.tables.text_files import LOCATION_COLUMN
from ..source import ReadOptions
from .id_columns import select_id_column

ID_KEY_PREFIX = "id:"


class LabelTable(NamedTuple):
    """A file of labels."""

    table: pl.DataFrame
    """The columns `label` ("" for none), PLACE and perhaps `text`. An export of birchlog's also
    gives `status`, `cluster` and `exported_row`, and that of a tree `file`."""
    id_candidates: pl.DataFrame
    """The columns that may identify the items, under their own names, the likeliest first."""
    label_column: str


def read_labels(
    path: Path, options: ReadOptions, on_progress: ProgressCallback = ignore_progress
) -> LabelTable:
    """Read a table or an array of labels.

    Raises:
        BirchlogError: The file is missing or unreadable, or its label column is not evident.
    """
    if options.frame is None and not path.is_file():
        raise BirchlogError(f"There is no file or directory {path}.")
    suffix = path.suffix.lower()
    if options.frame is not None or suffix in TABLE_SUFFIXES:
        labels = _read_table_labels(path, options, on_progress)
    elif suffix in (".npy", ".npz"):
        labels = _read_array_labels(path, options)
    else:
        raise BirchlogError(
            f"birchlog cannot read labels from {path}. "
            "Give class directories, an archive, a COCO or YOLO file, "
            "or a .csv, .tsv, .jsonl, .parquet or .npz file."
        )
    table = labels.table
    if "status" in table:
        return labels
    return labels._replace(table=table.with_columns(label=_normalize_labels(table["label"])))


def read_labels_for_ids(ids: Sequence[str], path: Path, options: ReadOptions) -> list[str]:
    """Return the label that the file at `path` gives to each of `ids`, or ""."""
    if path.suffix.lower() not in (*TABLE_SUFFIXES, ".npy", ".npz"):
        raise BirchlogError(
            f"{path} is not a table or an array. Give a table with the columns id and label."
        )
    table, id_candidates, _ = read_labels(path, options)
    if not id_candidates.width:
        check_row_count(path, table, len(ids))
        return table["label"].to_list()
    rows = select_id_column(path, id_candidates, dict(enumerate(ids))).rows.tolist()
    label_by_row = dict(zip(rows, table["label"], strict=True))
    return [label_by_row.get(row, "") for row in range(len(ids))]


def check_row_count(path: Path, table: pl.DataFrame, row_count: int) -> None:
    """Raise BirchlogError unless `table`, which has no ids, has `row_count` rows."""
    if table.height != row_count:
        raise BirchlogError(
            f"{path} has {table.height:,} labels for {row_count:,} items, "
            f"and no ids to say which is "
            "whose. Add a column id, or name it with --id-column."
        )


def _read_array_labels(path: Path, options: ReadOptions) -> LabelTable:
    ids, labels, export_columns = None, None, {}
    if path.suffix.lower() == ".npz":
        source = read_npz(path, options)
        ids, labels = source.ids, source.labels
        export_columns = _read_export_columns(path, len(source))
    elif (array := map_array(path)).ndim and array.size == len(array):
        labels = convert_to_strings(array)
    if labels is None:
        raise BirchlogError(f"{path} has no array with one label for each item, such as y.")
    locations = [f"row {row}" for row in range(len(labels))]
    table = pl.DataFrame({LOCATION_COLUMN: locations, "label": labels, **export_columns})
    if export_columns:  # An export calls an unnamed cluster "cluster N".
        is_named = pl.col("label") != pl.format("cluster {}", "cluster")
        table = table.with_columns(label=pl.when(is_named).then("label").fill_null(""))
    return LabelTable(
        table, pl.DataFrame({"names": ids} if ids else {}), options.label_column or "y"
    )


def _read_export_columns(path: Path, row_count: int) -> dict[str, list[str]]:
    """Return the columns that an .npz file has if it is an export, or else none."""
    arrays = read_npz_columns(path, ("confirmed", "cluster", "row"), row_count)
    if len(arrays) < 3:
        return {}
    statuses = ["confirmed" if cell == "True" else "predicted" for cell in arrays["confirmed"]]
    return {"status": statuses, "cluster": arrays["cluster"], "exported_row": arrays["row"]}


def _read_table_labels(
    path: Path, options: ReadOptions, on_progress: ProgressCallback
) -> LabelTable:
    frames = read_frames(path, options, on_progress)
    first = next(frames)
    names = [name for name in first.columns if name != LOCATION_COLUMN]
    columns = _select_columns(path, first, options)
    parts = [
        pl.DataFrame({key: get_text_column(frame, name) for key, name in columns.items()})
        for frame in chain([first], frames)
    ]
    is_delimited = path.suffix.lower() in DELIMITED_SUFFIXES
    if is_delimited and _lacks_header(names, options):
        parts.insert(0, pl.DataFrame(columns | {LOCATION_COLUMN: "the first line"}))
    table = pl.concat(parts).with_columns(pl.all().str.strip_chars())
    if is_delimited:
        table = pl.DataFrame(list(map(unescape_cells, table)))
    id_keys = [key for key in columns if key.startswith(ID_KEY_PREFIX)]
    id_candidates = pl.DataFrame({columns[key]: table[key] for key in id_keys})
    return LabelTable(table.drop(id_keys), id_candidates, columns["label"])


def _select_columns(path: Path, sample: pl.DataFrame, options: ReadOptions) -> dict[str, str]:
    """Return the file's column for each column of a `LabelTable`."""
    names = [name for name in sample.columns if name != LOCATION_COLUMN]
    columns: dict[str, str | None] = {LOCATION_COLUMN: LOCATION_COLUMN}
    usual_labels: tuple[str, ...] = LABEL_NAMES
    status = find_column(path, names, None, ["status"])
    if status and get_text_column(sample, status).str.contains("(?i)confirmed|predicted").any():
        columns |= {"status": status, "cluster": find_column(path, names, None, ["cluster"])}
        columns["file"] = columns["cluster"] and find_column(path, names, None, ["filename"])
        columns["exported_row"] = columns["cluster"] and find_column(path, names, None, ["row"])
        usual_labels = ("name", *LABEL_NAMES)

    label = find_column(path, names, options.label_column, usual_labels)
    profiles = profile_columns(sample)
    candidates = [
        name for name, column in profiles.items() if name != label and not column.has_lists
    ]
    id_ = None
    if options.id_column != "":
        usual_names = (*ID_NAMES, *FILE_NAMES, *INDEX_NAMES, "column1")
        id_ = find_column(path, candidates, options.id_column, usual_names)
        if id_ is None and len(names) == 2 and len(candidates) == (1 if label else 2):
            id_ = candidates[0]
    if id_ == names[0] == "column 1" and len(names) == 1:
        id_ = None
    other_columns = [name for name in candidates if name != id_]
    label = label or (other_columns[0] if len(other_columns) == 1 and len(names) <= 2 else None)
    if label is None:
        raise BirchlogError(
            f"Which column of {path} holds the labels? Name it with --label-column. "
            f"It has: {format_names(names, 20)}."
        )
    id_candidates = [id_] if id_ else []
    if options.id_column is None and "status" not in columns:
        id_candidates += [
            name
            for name in other_columns
            if name != label
            and (profiles[name].has_image_paths or normalize_name(name) in ID_NAMES + FILE_NAMES)
        ]
    columns |= {"label": label, "text": find_column(path, other_columns, None, TEXT_NAMES)}
    columns |= {ID_KEY_PREFIX + name: name for name in id_candidates}
    return {key: name for key, name in columns.items() if name}


def _lacks_header(names: list[str], options: ReadOptions) -> bool:
    """Return whether the first line is data: its first cell reads like an id."""
    if options.label_column or options.id_column or any(map(is_known_name, names)):
        return False
    return not names[0].startswith("column ") and any(char in names[0] for char in "./0123456789")


def _normalize_labels(labels: pl.Series) -> pl.Series:
    """Replace the usual words for a missing label with "", and pandas' 3.0 with 3."""
    labels = labels.str.replace(r"^(-?\d+)\.0$", "$1")
    is_missing = labels.str.to_lowercase().is_in(
        [word for word in (*MISSING_VALUES, "-1") if word != "none"]
    )
    return pl.select(pl.when(is_missing).then(pl.lit("")).otherwise(labels)).to_series()
