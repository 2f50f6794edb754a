"""`export`: labels, features, image trees and classifiers."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ...engine.errors import BirchlogError
from ...engine.text import format_count, format_names
from .. import options
from ..output import print_message, show_progress, warn_if_partial
from .exchange import print_table

if TYPE_CHECKING:
    from ...store.export.exporter import ExportResult
    from ...store.export.image_tree import TreeSummary
    from ...store.export.onnx_classifier import ModelSummary
    from ...store.export.splits import SplitSummary

commands = typer.Typer()


@commands.command(
    "export", epilog="Example: birchlog export photos.birchlog labels.csv --split 80/10/10"
)
def run_export(
    project: options.ProjectPath,
    out: Annotated[
        Path,
        Argument(
            metavar="OUT",
            help="A .csv, .tsv, .jsonl, .parquet, .npy, .npz or .onnx file, a new directory, "
            "or - for stdout. For boxes, also a COCO .json file or a YOLO NEW_DIRECTORY/data.yaml.",
        ),
    ],
    confirmed: Annotated[bool, Option("--confirmed", help="Only confirmed items.")] = False,
    min_confidence: Annotated[
        float, Option(metavar="P", help="Only items with at least this confidence, 0 to 1.")
    ] = 0.0,
    split: Annotated[
        str | None,
        Option(metavar="A/B/C", help="Percentages of train/validation/test, or of train/test."),
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of the split.")] = 0,
    features: Annotated[
        bool,
        Option("--features", help="Parquet: add the features. ONNX: take features, not pixels."),
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Parquet: add the probability of each class.")
    ] = False,
    is_partial: Annotated[
        bool, Option("--partial", help="Export although not all images are embedded yet.")
    ] = False,
    copy: Annotated[bool, Option("--copy", help="Copy images instead of linking.")] = False,
    force: Annotated[bool, Option("--force", help="Replace OUT if it is a file.")] = False,
    annotations: Annotated[
        Path | None,
        Option(metavar="FILE", help="The COCO or YOLO file to correct. By default, the source."),
    ] = None,
    at: options.At = None,
    weights: options.Weights = None,
) -> None:
    """Write the labels as a table, arrays, a tree of images, annotations or an ONNX classifier."""
    from ...sources.feature_extractors import create_extractor
    from ...sources.source import BOX_FORMAT_SETTING
    from ...store import factory
    from ...store.export.csv_escaping import count_escaped_cells
    from ...store.export.exporter import (
        ExportResult,
        check_format,
        export_project,
        is_annotation_path,
    )
    from ...store.export.tables import ExportOptions, select_items

    export_options = ExportOptions(
        confirmed, min_confidence, split, seed, features, probabilities, is_partial
    )
    if annotations and not is_annotation_path(out):
        raise BirchlogError("--annotations needs an OUT that ends in .json, .yaml or .txt.")
    with factory.open(project) as opened, show_progress() as on_progress:
        view = opened.at(opened.position if at is None else at)
        if is_annotation_path(out):
            from ...sources.box_export import export_annotations

            result = export_annotations(
                view,
                out,
                export_options,
                annotations_path=annotations,
                copy=copy,
                force=force,
                on_progress=on_progress,
            )
            warn_if_partial(view)
            _print_annotation_notes(result, out)
            return
        if str(out) != "-":
            result = export_project(
                view,
                out,
                export_options,
                copy=copy,
                force=force,
                create_extractor=partial(create_extractor, weights=weights, from_features=features),
                on_progress=on_progress,
            )
            warn_if_partial(view)
            _print_export_notes(result)
            if result.tree and (box_format := view.origin.settings.get(BOX_FORMAT_SETTING)):
                example = "corrected.json" if box_format == "COCO" else "corrected/data.yaml"
                print_message(f"These are crops. For annotations, export to a path like {example}.")
            if result.model:
                _print_model_notes(result.model, result.item_count, out)
            else:
                print_message(f"Wrote {format_count(result.item_count, 'item')} to {out}.")
            return
        check_format(".csv", export_options)
        on_progress("Exporting")
        table, replaced_count, summary = select_items(view, export_options, on_progress)
        warn_if_partial(view)
    print_table(table)
    escaped_count = count_escaped_cells(table)
    _print_export_notes(ExportResult(table.height, replaced_count, escaped_count, summary))


def _print_export_notes(result: ExportResult) -> None:
    if result.replaced_count:
        print_message(
            f"The files of {format_count(result.replaced_count, 'item')} now hold other images, so "
            "those ids end in #checksum. `birchlog add PROJECT DIRECTORY` updates the ids."
        )
    if result.escaped_count:
        print_message(
            f"Put an apostrophe before {format_count(result.escaped_count, 'cell')} that a "
            "spreadsheet would run as a formula. Join on the column `row`, or export to .parquet "
            "or .jsonl."
        )
    if result.tree:
        _print_tree_notes(result.tree)
    if result.split:
        _print_split_notes(result.split, is_tree=result.tree is not None)


def _print_annotation_notes(result: ExportResult, output_path: Path) -> None:
    summary = result.annotations
    assert summary
    print_message(
        f"Wrote {format_count(result.item_count, 'annotation')} to {output_path}: changed the "
        f"class of {summary.changed_count:,}, "
        f"and dropped {summary.dropped_count:,} that you removed."
    )
    if summary.added_classes:
        print_message(f"New classes: {format_names(summary.added_classes, 20)}.")
    if summary.unconfirmed_count:
        print_message(
            f"Kept the class of {format_count(summary.unconfirmed_count, 'item')} for which "
            "another is only predicted. Confirm them, or apply predictions with --min-confidence."
        )
    if summary.unnamed_count:
        items = format_count(summary.unnamed_count, "item")
        print_message(f"Kept the class of {items} in clusters without a name.")
    if summary.unmatched_count:
        annotations = format_count(summary.unmatched_count, "annotation")
        print_message(f"Kept {annotations} for which the project has no item.")
    if summary.absent_count:
        print_message(
            f"This file lacks {format_count(summary.absent_count, 'item')} of the project. "
            "To correct another file, name it with --annotations."
        )


def _print_split_notes(split: SplitSummary, *, is_tree: bool) -> None:
    counts = ", ".join(f"{count:,} {name}" for name, count in split.item_counts.items())
    print_message(f"Split: {counts}.")
    if split.predicted_count:
        print_message(
            f"Outside train, the labels of {format_count(split.predicted_count, 'item')} are only "
            "predicted. Evaluate on the rows whose status is confirmed, or confirm more."
        )
    if split.moved_count:
        print_message(split.describe_moved_items())
    if split.small_classes:
        print_message(split.describe_small_classes())
        if is_tree:
            print_message("torchvision's ImageFolder needs allow_empty=True for such a split.")


def _print_model_notes(model: ModelSummary, item_count: int, output_path: Path) -> None:
    if model.omitted_count:
        print_message(
            f"Left out {format_count(model.omitted_count, 'item')} to fit ONNX's size limit, so "
            "the model can differ from `search --classify`."
        )
    print_message(
        f"Wrote a classifier to {output_path}: input `{model.input_name}`, {model.class_count:,} "
        f"{'class' if model.class_count == 1 else 'classes'}, "
        f"{format_count(item_count, 'example')}."
    )


def _print_tree_notes(tree: TreeSummary) -> None:
    if tree.thumbnail_count:
        print_message(
            f"Wrote {format_count(tree.thumbnail_count, 'thumbnail')} in place of "
            f"originals that "
            "are gone or changed. If they were moved, `birchlog add PROJECT DIRECTORY` finds them."
        )
    if tree.converted_count:
        images = format_count(tree.converted_count, "image")
        print_message(
            f"Converted {images} to PNG, which torchvision and datasets would skip or misread."
        )
    if tree.missing_count:
        print_message(f"Left out {format_count(tree.missing_count, 'item')} without an image.")
