"""Confirm existing labels, as one action."""

import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ...engine.commands import Accept
from ...engine.errors import BirchlogError
from ...engine.numerics.arrays import NONE, Ints
from ...engine.text import format_names
from ...store.export.image_tree import LABELS_FILE
from ...store.export.splits import SPLIT_NAMES
from ...store.history.descriptions import describe_embedding_command
from ...store.items.catalog import Catalog
from ...store.items.locators import is_plain_file
from ...store.items.thumbnails import ThumbnailStore
from ...store.progress import ProgressCallback, ignore_progress
from ...store.project import Project
from ..embedding.pipeline import compute_fingerprints, find_unchanged_files
from ..notices import (
    CollectionMatched,
    ItemsCounted,
    LabelsMatched,
    Notice,
    RolesAssigned,
    SimilarNamesFound,
)
from ..readers.collections import read_collection
from ..readers.image_directory import PARQUET_SUFFIXES
from ..readers.tables.text_files import LOCATION_COLUMN
from ..source import BOX_FORMAT_SETTING, DEFAULT_OPTIONS, ReadOptions, Source
from .id_columns import select_id_column
from .id_matching import match_ids
from .reader import LabelTable, check_row_count, read_labels


class ImportResult(NamedTuple):
    """The numbers of confirmed items and of their clusters, and the ids that matched no item."""

    item_count: int
    cluster_count: int
    unknown_ids: list[str]
    notices: list[Notice]


def import_labels(
    project: Project,
    path: Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    on_progress: ProgressCallback = ignore_progress,
) -> ImportResult:
    """Confirm the labels in the table, the class directories or the other collection at `path`.

    Raises:
        BirchlogError: No id matches, a match is doubtful, an item has two labels, or the project
            is partial. Nothing is imported.
    """
    if progress := project.embedding_progress:
        raise BirchlogError(
            f"Only {progress}, so the labels of the others would be lost. "
            f"{describe_embedding_command(project)}"
        )
    if path.suffix.lower() == ".npy":
        raise BirchlogError(
            f"{path} cannot say which labels a person confirmed and which were only predicted. "
            "Import a .csv export, or a table with the columns id and label."
        )
    collection = _read_collection(project, path, options, on_progress)
    if collection is not None and all(map(is_plain_file, collection.image_paths or ())):
        table = _read_class_directories(project, path, collection, options, on_progress)
        notices: list[Notice] = [LabelsMatched(None)]
    elif collection is not None:
        if not any(collection.labels or ()):
            raise BirchlogError(f"{path} has no labels. Name their field with --label-column.")
        table = _match_images(project, collection, on_progress)
        roles = [notice for notice in collection.notices if isinstance(notice, RolesAssigned)]
        notices = [*roles, CollectionMatched()]
    else:
        labels = read_labels(path, options, on_progress)
        table, id_column = _match_rows(project, path, labels, options)
        notices = [LabelsMatched(labels.label_column, id_column)]
    names = table["label"].unique(maintain_order=True).to_list() if "status" in table else []
    if "status" in table:
        is_confirmed = table["status"].str.normalize("NFKC").str.contains(r"(?i)^confirmed\.?$")
        if predicted := (~is_confirmed).sum():
            notices.append(ItemsCounted("predicted", int(predicted)))
        table = table.filter(is_confirmed)
    if "cluster" not in table:
        table = table.with_columns(cluster=pl.lit(""))
    table = table.with_columns(cluster=pl.when(pl.col("label") == "").then("cluster").fill_null(""))
    has_label = (table["label"] != "") | (table["cluster"] != "")
    if blank := (~has_label).sum():
        notices.append(ItemsCounted("unlabelled", int(blank)))
    unknown = table.filter(has_label & (table["row"] == NONE))["id"].to_list()
    table = table.filter(has_label & (table["row"] != NONE))
    if unknown and table.is_empty():
        raise BirchlogError(
            f"The project has none of the ids in {path}: {format_names(unknown, 4)}. "
            f"Its own look like "
            f"{project.catalog.ids[0]}. Name the right column with --id-column."
        )
    _refuse_contradictions(path, table)

    marks = _create_marks(project, table)
    overruled = project.mark([*marks, *(Accept(name, []) for name in names if name)])
    if similar_names := _find_similar_names(project):
        notices.append(SimilarNamesFound(similar_names))
    notices.append(ItemsCounted("overruled", len(overruled)))
    return ImportResult(table["row"].n_unique(), len(marks), unknown, notices)


def _read_collection(
    project: Project, path: Path, options: ReadOptions, on_progress: ProgressCallback
) -> Source | None:
    """Return the images at `path`, or None if it is a table whose rows are matched by id."""
    is_parquet = path.suffix.lower() in PARQUET_SUFFIXES and path.is_file()
    has_images = project.catalog.fingerprints.has_stored_values
    if options.frame is not None or (is_parquet and not has_images):
        return None
    has_boxes = BOX_FORMAT_SETTING in project.origin.settings
    return read_collection(path, replace(options, detects_boxes=has_boxes), on_progress)


def _match_rows(
    project: Project, path: Path, labels: LabelTable, options: ReadOptions
) -> tuple[pl.DataFrame, str | None]:
    """Return the table with the columns `id` and `row` (NONE if not live), and the id column."""
    table, candidates, _ = labels
    catalog, is_live = project.catalog, project.labels != NONE
    if not candidates.width:
        check_row_count(path, table, len(is_live))
        rows = project.sort_rows(np.arange(len(is_live)))
        column, ids = None, pl.Series(catalog.ids.take(rows))
    else:
        column, rows = candidates.columns[0], project.rows_of(candidates.to_series())
        if candidates.width > 1 or (rows == NONE).any():
            # Removed items take part, so that their ids are not taken for those of other items.
            all_ids = catalog.ids.tolist()
            id_by_row = {row: all_ids[row] for row in np.argsort(is_live, kind="stable").tolist()}
            if options.id_column:
                rows = np.array(match_ids(candidates[column].to_list(), id_by_row))
            else:
                column, rows = select_id_column(path, candidates, id_by_row)
        ids = candidates[column]
    if "exported_row" in table and catalog.renames:
        rows = _follow_renames(project, ids, table["exported_row"], rows)
    rows = np.where((rows != NONE) & is_live[rows], rows, NONE)
    if "text" in table and not options.id_column:
        _check_texts(project, path, table, rows)
    return table.with_columns(id=ids, row=rows), column


def _follow_renames(project: Project, ids: pl.Series, exported_rows: pl.Series, rows: Ints) -> Ints:
    """An export from before a rename means the item that had the id then."""
    catalog = project.catalog
    stored_ids = Catalog(catalog.parts).ids
    renamed = {
        pair for event in catalog.renames for pair in zip(event.rows, event.ids, strict=True)
    }
    former_ids = renamed | {(row, stored_ids[row]) for row, _ in renamed}
    pairs = zip(exported_rows.cast(pl.Int64, strict=False), ids, strict=True)
    return np.array(
        [pair[0] if pair in former_ids else row for pair, row in zip(pairs, rows, strict=True)]
    )


def _check_texts(project: Project, path: Path, table: pl.DataFrame, rows: Ints) -> None:
    """Refuse ids that match by chance, as task numbers match row numbers."""
    texts = project.catalog.texts
    mismatches = [
        index
        for index, (text, row) in enumerate(zip(table["text"], rows.tolist(), strict=True))
        if row != NONE and text != texts[row]
    ]
    known_texts = set(texts) - {""} if mismatches else set()
    for index in mismatches:
        if table["text"][index] in known_texts:
            raise BirchlogError(
                f"{path}, {table[LOCATION_COLUMN][index]}: the id is that of one item, "
                f"and the text that of "
                "another. Correct the ids, or confirm their column with --id-column."
            )


def _read_class_directories(
    project: Project,
    directory: Path,
    source: Source,
    options: ReadOptions,
    on_progress: ProgressCallback,
) -> pl.DataFrame:
    """A file's directory is its label. A labels.csv or metadata.csv takes precedence."""
    listed = None
    tables = (directory / name for name in (LABELS_FILE, "metadata.csv"))
    if table_path := next(filter(Path.is_file, tables), None):
        listed = _match_rows(project, table_path, read_labels(table_path, options), options)[0]
        if "file" not in listed:
            return listed
        # In an exported tree, a directory named Test is a class.
        is_split = listed["file"].str.count_matches("/").min() == 2
        source.labels = [_get_class_directory(id_, is_split) for id_ in source.ids or ()]
    if source.labels is None:
        raise BirchlogError(
            f"{directory} has no class directories. Put each class in one of its own."
        )
    assert source.ids and source.image_paths
    listed_files = set() if listed is None else set(listed["file"])
    present = set(source.ids)
    source.keep_rows([index for index, id_ in enumerate(source.ids) if id_ not in listed_files])
    table = _match_images(project, source, on_progress)
    return table if listed is None else _apply_tree_moves(listed, table, present)


def _match_images(project: Project, source: Source, on_progress: ProgressCallback) -> pl.DataFrame:
    """Return the id, the label and the project's row of each image of `source`."""
    columns = {LOCATION_COLUMN: source.ids, "id": source.ids, "label": source.labels}
    rows = _match_files(project, source.ids or [], source.image_paths or [], on_progress)
    table = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return table.with_columns(row=pl.Series(rows, dtype=pl.Int64))


def _get_class_directory(file: str, is_split: bool) -> str:
    """Return the directory of `file` in an exported tree, without that of its split."""
    first, _, rest = file.partition("/")
    return (rest if is_split and first in SPLIT_NAMES else file).rpartition("/")[0]


def _apply_tree_moves(listed: pl.DataFrame, moved: pl.DataFrame, present: set[str]) -> pl.DataFrame:
    """Confirm each file of an exported tree that was moved to another directory."""
    listed = listed.with_columns(directory=pl.col("file").str.extract("([^/]*)/[^/]*$"))
    cluster_by_directory = listed.unique("directory").select("directory", "cluster", name="label")
    original_locations = listed.select("row", label="directory")
    moved = (
        moved.join(original_locations, on=["row", "label"], how="anti")  # It was only renamed.
        .join(cluster_by_directory, left_on="label", right_on="directory", how="left")
        .with_columns(label=pl.coalesce("name", "label"), status=pl.lit("confirmed"))
    )
    stayed = listed.filter(
        pl.col("file").is_in(present) | ~pl.col("row").is_in(moved["row"].to_list())
    )
    return pl.concat([stayed, moved], how="diagonal_relaxed")


def _match_files(
    project: Project, ids: list[str], paths: list[str], on_progress: ProgressCallback
) -> list[int]:
    """Match files by content. The name decides among copies, and without fingerprints."""
    catalog, live = project.catalog, np.flatnonzero(project.labels != NONE).tolist()
    stored_ids, fingerprints = catalog.ids.tolist(), catalog.fingerprints.tolist()
    by_name = match_ids(ids, {row: stored_ids[row] for row in live})
    by_content = {fingerprints[row]: row for row in reversed(live)}
    if not any(by_content):
        return by_name
    known = find_unchanged_files(paths, ThumbnailStore(project.path)) if project.path else {}
    pending = [path for path in paths if path not in known]
    known |= zip(pending, compute_fingerprints(pending, None, on_progress), strict=True)
    return [
        row
        if row != NONE and fingerprints[row] in ("", known[path])
        else by_content.get(known[path] or "unreadable", NONE)
        for row, path in zip(by_name, paths, strict=True)
    ]


def _refuse_contradictions(path: Path, table: pl.DataFrame) -> None:
    distinct = table.unique(["row", "label", "cluster"], keep="first", maintain_order=True)
    repeated_rows = distinct["row"].filter(distinct["row"].is_duplicated())
    if len(repeated_rows):
        first, other, *_ = distinct.filter(pl.col("row") == repeated_rows[0]).iter_rows(named=True)
        raise BirchlogError(
            f"{path} gives one item two labels: {first['label']!r} ({first[LOCATION_COLUMN]}) and "
            f"{other['label']!r} ({other[LOCATION_COLUMN]}). Delete one of them, and import again."
        )


def _find_similar_names(project: Project) -> list[list[str]]:
    """Return groups of names that differ only in form. They stay apart, as A and a may differ."""
    spellings: dict[str, list[str]] = {}
    for name in project.names.values():
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        spellings.setdefault(key, []).append(name)
    return [names for names in spellings.values() if len(names) > 1]


def _create_marks(project: Project, table: pl.DataFrame) -> list[Accept]:
    labels, confirmed, taken = project.labels, project.confirmed, set(project.names)
    marks = []
    groups = table.group_by("label", "cluster", maintain_order=True).agg("row")
    for name, number, rows in groups.iter_rows():
        if name:
            marks.append(Accept(name, rows))
            continue
        # A cluster without a name: its number means nothing in another project. It goes where most
        # of its items are, unless that would mix it with another group.
        majority_cluster = int(np.bincount(labels[rows]).argmax())
        confirmed_rows = np.flatnonzero(confirmed & (labels == majority_cluster))
        is_free = majority_cluster not in taken and (
            not len(confirmed_rows) or np.isin(confirmed_rows, rows).any()
        )
        taken.add(majority_cluster)
        marks.append(Accept(majority_cluster if is_free else f"cluster {number}", rows))
    return marks
