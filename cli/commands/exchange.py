"""`import`, and the steps that it shares with other commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ...engine.text import escape_unprintable, format_count
from ...store.progress import ProgressCallback
from .. import options
from ..notices import print_notice
from ..output import print_message, show_progress
from ..quality_text import describe_findings

if TYPE_CHECKING:
    import polars as pl

    from ...store.project import Project

commands = typer.Typer()


@commands.command("import", epilog="Example: birchlog import photos.birchlog labels.csv")
def run_import(
    project: options.ProjectPath,
    labels: Annotated[
        Path,
        Argument(
            metavar="LABELS",
            help="A table of ids and labels, class directories, or any source with labels.",
        ),
    ],
    recluster: options.Recluster = True,
    check: Annotated[
        bool, Option("--check/--no-check", help="Count label errors, duplicates and outliers.")
    ] = True,
    images: options.Images = None,
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Confirm labels that you have already, as one action that can be undone.

    Ids that the project does not know are listed on standard output.
    """
    from ...sources import api
    from ...sources.labels.importer import import_labels
    from ...sources.source import ReadOptions

    read_options = ReadOptions(
        images=images, id_column=id_column, label_column=label_column, encoding=encoding
    )
    with api.open(project) as opened, show_progress() as on_progress:
        result = import_labels(opened, labels, read_options, on_progress)
        for notice in result.notices:
            print_notice(notice)
        items = format_count(result.item_count, "item")
        print_message(f"Confirmed {items} in {format_count(result.cluster_count, 'cluster')}.")
        # The paper's constraints are soft, so its rounds could move what was just confirmed.
        if recluster and result.item_count and opened.setup.pins:
            update_predictions(opened, on_progress)
        if check and result.item_count:
            opened.find_duplicates(on_progress)
            on_progress("Checking the labels")
            opened.estimate_class_quality()  # This caches it for `status`, with the label errors.
            print_message(f"Checked: {describe_findings(opened.count_findings(), project)}")
    if unknown := result.unknown_ids:
        print_message(f"The project does not know {format_count(len(unknown), 'id')}:")
        sys.stdout.buffer.write("".join(f"{escape_unprintable(id_)}\n" for id_ in unknown).encode())


def update_predictions(project: Project, on_progress: ProgressCallback) -> None:
    """Run a round on `project`, unless that needs a user's own code."""
    if ":" not in project.setup.method + project.setup.strategy:
        on_progress("Re-clustering")
        project.recluster()


def apply_classes(project: Project, classes: dict[str, str], on_progress: ProgressCallback) -> None:
    """Declare the `classes` that `project` lacks, and run a round if their names are evidence."""
    from ...sources.classes import declare_classes

    if not classes:
        return
    on_progress("Declaring the classes")
    if not (count := declare_classes(project, classes)):
        return
    message = f"Declared {count:,} {'class' if count == 1 else 'classes'}."
    if project.text_encoder is None:
        print_message(
            f"{message} These features have no text encoder, so the names predict nothing."
        )
    else:
        print_message(message)
        update_predictions(project, on_progress)


def print_table(table: pl.DataFrame) -> None:
    """Print `table` as CSV, with control characters escaped because it may reach a terminal."""
    import polars as pl

    from ...store.export.csv_escaping import write_csv

    controls = [chr(code) for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\t\n"]
    escaped = pl.col(pl.String).str.replace_many(controls, list(map(escape_unprintable, controls)))
    write_csv(table.with_columns(escaped), sys.stdout.buffer)
    sys.stdout.buffer.flush()
