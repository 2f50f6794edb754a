"""Select the items of an export, and build the table that every format starts from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl

from ...engine.errors import BirchlogError
from ...engine.model.state import EmbeddingProgress
from ...engine.model.validation import validate_integer
from ...engine.numerics.arrays import NONE, Bools, Floats, Ints
from ..history.descriptions import describe_embedding_command
from ..items.thumbnails import make_displaced_id
from ..originals import find_replaced_rows
from ..progress import ProgressCallback, ignore_progress
from ..view import ProjectView
from .csv_escaping import write_csv
from .splits import SPLIT_NAMES, SplitSummary, assign_splits, parse_fractions

TABLE_WRITERS: dict[str, Callable[[pl.DataFrame, BinaryIO], None]] = {
    ".csv": write_csv,
    ".tsv": lambda table, file: write_csv(table, file, "\t"),
    ".jsonl": lambda table, file: table.write_ndjson(file),
    ".parquet": lambda table, file: table.write_parquet(file),
}


@dataclass(frozen=True)
class ExportOptions:
    """Which items and columns to export."""

    confirmed: bool = False
    """Keep only confirmed items."""
    min_confidence: float = 0.0
    split: str | Sequence[float] | None = None
    """Fractions for `parse_fractions`. The items that pass the filters are split."""
    seed: int = 0
    """The seed of the split."""
    features: bool = False
    probabilities: bool = False
    partial: bool = False
    """Allow a project that holds only a part of its source."""

    def __post_init__(self) -> None:
        if not 0 <= self.min_confidence <= 1:
            raise BirchlogError(f"A confidence lies between 0 and 1, unlike {self.min_confidence}.")
        validate_integer(self.seed, "The seed", 0, (1 << 63) - 1)

    def select_rows(self, project: ProjectView) -> Ints:
        """Return the rows of `project` that pass the filters, in the source's order.

        Raises:
            BirchlogError: The project holds only a part of its source, and the result would
                suggest otherwise.
        """
        if progress := project.embedding_progress:
            self._check_partial_export(project, progress)
        is_selected = project.confirmed if self.confirmed else project.labels != NONE
        if self.min_confidence and not self.confirmed:
            is_selected &= project.confidence.astype(np.float64).round(4) >= self.min_confidence
        return project.sort_rows(np.flatnonzero(is_selected))

    def _check_partial_export(self, project: ProjectView, progress: EmbeddingProgress) -> None:
        remedy = describe_embedding_command(project)
        if self.split is not None:
            raise BirchlogError(
                f"A split needs the whole collection, and only {progress}. {remedy}"
            )
        if not (self.partial or self.confirmed):
            raise BirchlogError(
                f"Only {progress}. To export only those, add --partial or --confirmed. {remedy}"
            )


DEFAULT_OPTIONS = ExportOptions()


class Selection(NamedTuple):
    """The table of the items that pass the filters."""

    table: pl.DataFrame
    replaced_count: int
    """Items whose file was replaced, so that their id is not exported as a plain path."""
    split: SplitSummary | None


def select_items(
    project: ProjectView, options: ExportOptions, on_progress: ProgressCallback = ignore_progress
) -> Selection:
    """Return the export table of `project`, with a column `split` if `options` asks for one.

    Raises:
        BirchlogError: The split's fractions are invalid.
    """
    fractions = None if options.split is None else parse_fractions(options.split)
    rows = options.select_rows(project)
    replaced_rows = find_replaced_rows(project, rows.tolist())
    table, summary = build_items_table(project, rows, replaced_rows), None
    if fractions:
        on_progress("Splitting")
        splits, summary = assign_splits(
            project, options.select_rows, fractions, options.seed, on_progress
        )
        table = table.with_columns(split=pl.Series(SPLIT_NAMES).gather(splits))
    return Selection(table, len(replaced_rows), summary)


def build_items_table(
    project: ProjectView, rows: Ints, replaced_rows: Sequence[int] = ()
) -> pl.DataFrame:
    """Return the export table of `rows`. The ids of `replaced_rows` get their fingerprint."""
    catalog = project.catalog
    displaced_ids = {
        row: make_displaced_id(catalog.ids[row], catalog.fingerprints[row]) for row in replaced_rows
    }
    table = build_labels_table(
        project,
        list(map(displaced_ids.get, rows.tolist(), catalog.ids.take(rows), strict=True)),
        project.labels[rows],
        project.confirmed[rows],
        project.confidence[rows],
    ).with_columns(row=pl.Series(rows, dtype=pl.Int64))
    if not project.embeds_texts:
        return table
    return table.with_columns(text=pl.Series(catalog.texts.take(rows), dtype=pl.String))


def build_labels_table(
    project: ProjectView, ids: Sequence[str], clusters: Ints, confirmed: Bools, confidence: Floats
) -> pl.DataFrame:
    """Return the columns id, cluster, name, status and confidence, for parallel arrays."""
    texts = [
        id_ if id_.isascii() else id_.encode(errors="backslashreplace").decode() for id_ in ids
    ]
    cluster = pl.Series(clusters, dtype=pl.Int64)
    return pl.select(
        id=pl.Series(texts, dtype=pl.String),
        cluster=cluster,
        name=cluster.replace_strict(project.names, default=None, return_dtype=pl.String).cast(str),
        status=pl.when(pl.Series(confirmed))
        .then(pl.lit("confirmed"))
        .otherwise(pl.lit("predicted")),
        confidence=pl.Series(confidence.astype(np.float64).round(4)),
    )
