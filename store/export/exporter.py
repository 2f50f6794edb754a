"""Write an export in the format that its path names. It appears complete or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
import polars as pl

from ...engine.errors import BirchlogError
from ...engine.events import Origin
from ...engine.numerics.arrays import NONE
from ..progress import ProgressCallback, ignore_progress
from ..system.files import (
    create_directory_atomically,
    create_file_atomically,
    create_write_error,
    is_empty_directory,
    list_private_parts,
)
from ..view import ProjectView
from .csv_escaping import count_escaped_cells
from .image_tree import TreeSummary, write_tree
from .splits import SplitSummary
from .tables import DEFAULT_OPTIONS, TABLE_WRITERS, ExportOptions, select_items

if TYPE_CHECKING:
    from .onnx_classifier import FeatureExtractorFactory, ModelSummary

FILE_SUFFIXES = (*TABLE_WRITERS, ".npy", ".npz", ".onnx")
ANNOTATION_SUFFIXES = (".json", ".yaml", ".yml", ".txt")
"""COCO and YOLO, which `sources/box_export.py` writes because that needs their readers."""
SUFFIXES_BY_OPTION = {
    "split": (*TABLE_WRITERS, ".npz", ""),
    "features": (".parquet", ".npz", ".onnx"),
    "probabilities": (".parquet", ".npz", ".onnx"),
}
"""The formats that can hold what each option adds. "" is a tree of images."""


class AnnotationSummary(NamedTuple):
    """What an export to COCO or YOLO changed, and what it left as it was."""

    changed_count: int
    dropped_count: int
    """Boxes of removed items."""
    unconfirmed_count: int
    """Boxes whose predicted class differs from the file's, and was not written."""
    unnamed_count: int
    """Boxes that would have been written, but whose cluster has no name."""
    unmatched_count: int
    """Annotations that are not items."""
    absent_count: int
    """Items that the file does not have."""
    added_classes: tuple[str, ...] = ()


class ExportResult(NamedTuple):
    """What an export wrote."""

    item_count: int
    replaced_count: int = 0
    """Items whose file was replaced, so that their id is not exported as a plain path."""
    escaped_count: int = 0
    """Cells that got an apostrophe."""
    split: SplitSummary | None = None
    tree: TreeSummary | None = None
    model: ModelSummary | None = None
    annotations: AnnotationSummary | None = None


def export_project(
    project: ProjectView,
    output_path: Path,
    options: ExportOptions = DEFAULT_OPTIONS,
    *,
    copy: bool = False,
    force: bool = False,
    create_extractor: FeatureExtractorFactory | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> ExportResult:
    """Write the labels in the format that the suffix of `output_path` names.

    Args:
        project: The project to export.
        output_path: A file with one of `FILE_SUFFIXES` or, without a suffix, a directory for a tree
            of images.
        options: The items and columns to export.
        copy: Whether a tree holds copies instead of links.
        force: Whether to replace an existing file.
        create_extractor: Returns the input stage of an ONNX model. That format requires it.
        on_progress: Receives the progress.

    Raises:
        BirchlogError: The suffix is unknown or does not support `options`, or the path exists, is
            protected or is unwritable.
    """
    suffix = "" if output_path.is_dir() else output_path.suffix.lower()
    check_format(suffix, options)
    output_path = output_path.resolve() if output_path.is_dir() else output_path.absolute()
    check_target(project, output_path, replace=force and bool(suffix))
    on_progress("Exporting")
    project = project.at(project.position)  # Others may be marking meanwhile.
    if suffix == ".onnx":
        from .onnx_classifier import build_classifier

        if create_extractor is None:
            raise BirchlogError(f"To write a model, run `birchlog export PROJECT {output_path}`.")
        rows = np.sort(options.select_rows(project))
        model, summary = build_classifier(project, rows, create_extractor(project.origin))
        with open_output(project, output_path, force=force) as file:
            file.write(model.SerializeToString())
        return ExportResult(len(rows) - summary.omitted_count, model=summary)

    table, replaced_count, split = select_items(project, options, on_progress)
    if not suffix:
        sources = list_private_parts(project.path)
        with create_directory_atomically(output_path, sources) as staging_path:
            tree = write_tree(project, table, staging_path, copy=copy, on_progress=on_progress)
        return ExportResult(tree.item_count, replaced_count, split=split, tree=tree)
    with open_output(project, output_path, force=force) as file:
        _write_items(project, table, file, suffix, options, on_progress)
    escaped_count = count_escaped_cells(table) if suffix in (".csv", ".tsv") else 0
    return ExportResult(table.height, replaced_count, escaped_count, split)


def is_annotation_path(path: Path) -> bool:
    """Return whether `path` names an export to COCO or YOLO."""
    return path.suffix.lower() in ANNOTATION_SUFFIXES and not path.is_dir()


def check_format(suffix: str, options: ExportOptions) -> None:
    """Raise BirchlogError unless `suffix` names a format that supports `options`."""
    if suffix in ANNOTATION_SUFFIXES:
        raise BirchlogError(
            f"To write COCO or YOLO annotations, run `birchlog export PROJECT FILE{suffix}`. "
            "For a table, use .jsonl or .csv."
        )
    if suffix not in (*FILE_SUFFIXES, ""):
        raise BirchlogError(
            f"There is no export to {suffix}. End the name with one of {', '.join(FILE_SUFFIXES)}, "
            "or give a name without a dot for a directory of images."
        )
    check_options(suffix, options)


def check_options(suffix: str, options: ExportOptions) -> None:
    """Raise BirchlogError unless the format of `suffix` can hold what `options` adds."""
    is_requested = vars(options) | {"split": options.split is not None}
    for option, suffixes in SUFFIXES_BY_OPTION.items():
        if is_requested[option] and suffix not in suffixes:
            formats = ", ".join(supported or "a directory" for supported in suffixes)
            raise BirchlogError(
                f"An export to {suffix or 'a directory'} cannot hold the {option}. "
                f"Leave out --{option}, or export to one of: {formats}."
            )


def _write_items(
    project: ProjectView,
    table: pl.DataFrame,
    file: BinaryIO,
    suffix: str,
    options: ExportOptions,
    on_progress: ProgressCallback,
) -> None:
    if suffix == ".npy":
        labels = np.full(len(project.labels), NONE, np.int64)
        labels[table["row"].to_numpy()] = table["cluster"].to_numpy()
        np.save(file, labels[project.sort_rows(np.arange(len(labels)))])
    elif suffix == ".npz":
        from .matrices import write_npz

        write_npz(project, table, file, on_progress)
    elif options.features or options.probabilities:
        from .matrices import iterate_extended_frames, write_parquet

        write_parquet(iterate_extended_frames(project, table, options, on_progress), file)
    else:
        TABLE_WRITERS[suffix](table, file)


@contextmanager
def open_output(project: ProjectView, output_path: Path, *, force: bool) -> Iterator[BinaryIO]:
    """Yield a file that becomes `output_path` if the block succeeds."""
    with (
        create_file_atomically(output_path, list_private_parts(project.path)) as staging_path,
        staging_path.open("wb") as file,
    ):
        try:
            yield file
        except pl.exceptions.PolarsError as error:  # It wraps the system's own errors.
            raise create_write_error(output_path, None, str(error)) from error
        check_target(project, output_path, replace=force)


def _is_in_source_directory(path: Path, origin: Origin) -> bool:
    """Return whether `path` is in the image directory that a project was created from."""
    source = Path(origin.source)
    return source.is_absolute() and source.is_dir() and path.resolve().is_relative_to(source)


def check_target(project: ProjectView, output_path: Path, *, replace: bool) -> None:
    """Raise BirchlogError if `output_path` is protected, or exists and is no file to `replace`."""
    if project.path is not None and output_path.resolve().is_relative_to(project.path.resolve()):
        raise BirchlogError(f"{output_path} is inside the project. Export to another place.")
    if _is_in_source_directory(output_path, project.origin):
        raise BirchlogError(
            f"{output_path} is inside the photo directory, where birchlog never writes. "
            f"Choose another place."
        )
    if str(output_path.resolve()) == project.origin.source:
        raise BirchlogError(f"{output_path} is the project's source. Choose another name.")
    if output_path.is_dir():
        if output_path.suffix.lower() in FILE_SUFFIXES or not is_empty_directory(output_path):
            raise BirchlogError(
                f"The directory {output_path} exists, and is left as it is. Name a new one."
            )
    elif os.path.lexists(output_path) and not (replace and output_path.is_file()):
        remedy = ", or add --force to replace it" if output_path.suffix else ""
        raise BirchlogError(
            f"{output_path} exists, and is left as it is. Choose another name{remedy}."
        )
