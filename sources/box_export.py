"""Export a project of boxes as its COCO or YOLO annotations, with the corrected classes."""

from pathlib import Path

from ..engine.errors import BirchlogError
from ..store.export.exporter import ExportResult, check_options, check_target, open_output
from ..store.export.tables import DEFAULT_OPTIONS, ExportOptions
from ..store.progress import ProgressCallback, ignore_progress
from ..store.system.files import create_directory_atomically, is_empty_directory, list_private_parts
from ..store.view import ProjectView
from .box_corrections import Corrections, plan_corrections
from .readers.boxes.coco import COCO_SUFFIX, CocoFile
from .readers.boxes.yolo import YAML_SUFFIXES, YoloDataset, find_yolo_file
from .readers.boxes.yolo_writer import YoloWriter
from .source import BOX_FORMAT_SETTING


def export_annotations(
    project: ProjectView,
    output_path: Path,
    options: ExportOptions = DEFAULT_OPTIONS,
    *,
    annotations_path: Path | None = None,
    copy: bool = False,
    force: bool = False,
    on_progress: ProgressCallback = ignore_progress,
) -> ExportResult:
    """Write a copy of an annotation file in which the boxes have the classes of `project`.

    Args:
        project: A project of boxes.
        output_path: A .json file for COCO. For YOLO, a YAML file or classes.txt in a new directory,
            which receives the whole data set.
        options: The filters. See `plan_corrections`.
        annotations_path: The file to correct. By default, the project's source.
        copy: Whether a YOLO data set holds copies of the images instead of links.
        force: Whether to replace an existing .json file.
        on_progress: Receives the progress.

    Raises:
        BirchlogError: The annotations are missing, invalid, of another format than `output_path`
            or of other boxes, or `output_path` exists or is protected.
    """
    check_options(output_path.suffix.lower(), options)
    path = _find_annotations(project, annotations_path)
    _check_suffix(path, output_path)
    output_path = output_path.parent.resolve() / output_path.name
    if output_path.resolve() == path.resolve():
        raise BirchlogError(f"{output_path} is the file to correct. Choose another name.")
    check_target(project, output_path, replace=force)
    project = project.at(project.position)  # Others may be marking meanwhile.
    is_origin = annotations_path is None or str(annotations_path.resolve()) == project.origin.source

    def plan(file: CocoFile | YoloWriter) -> Corrections:
        on_progress("Matching the boxes")
        result = plan_corrections(
            project, file.boxes, file.list_labels(), options, is_origin=is_origin
        )
        if result.summary.unmatched_count == len(file.boxes):
            raise BirchlogError(f"None of the boxes in {path} is an item of this project.")
        return result

    on_progress(f"Reading {path.name}")
    if path.suffix.lower() == COCO_SUFFIX:
        coco = CocoFile(path)
        new_labels, dropped, summary = plan(coco)
        content, added_names = coco.rewrite(new_labels, dropped)
        with open_output(project, output_path, force=force) as file:
            file.write(content)
        box_count = len(coco.boxes)
    else:
        dataset = YoloDataset(path, on_progress)
        _check_yolo_directory(dataset, output_path)
        writer = YoloWriter(dataset, on_progress)
        new_labels, dropped, summary = plan(writer)
        sources = [path, *list_private_parts(project.path)]
        with create_directory_atomically(output_path.parent, sources) as directory:
            added_names = writer.write(directory, output_path, new_labels, dropped, copy=copy)
        box_count = len(writer.boxes)
    summary = summary._replace(added_classes=tuple(added_names))
    return ExportResult(box_count - len(dropped), annotations=summary)


def _find_annotations(project: ProjectView, given: Path | None) -> Path:
    if given is None and BOX_FORMAT_SETTING not in project.origin.settings:
        raise BirchlogError(
            "Only a project made from COCO or YOLO annotations exports to .json, .yaml or .txt. "
            "For a table, use .jsonl or .csv."
        )
    path = given or Path(project.origin.source)
    file = find_yolo_file(path) if path.is_dir() else path
    if file is None or not file.is_file():
        raise BirchlogError(f"There are no annotations at {path}. Give them with --annotations.")
    return file


def _check_suffix(path: Path, output_path: Path) -> None:
    suffixes = {path.suffix.lower(), output_path.suffix.lower()}
    if len(suffixes) > 1 and suffixes != set(YAML_SUFFIXES):
        example = (
            "corrected.json" if path.suffix.lower() == COCO_SUFFIX else f"corrected/{path.name}"
        )
        raise BirchlogError(
            f"Annotations are exported in the format of {path}. Give a path such as {example}."
        )


def _check_yolo_directory(dataset: YoloDataset, output_path: Path) -> None:
    directory = output_path.parent
    if directory.exists() and not is_empty_directory(directory):
        raise BirchlogError(
            f"A YOLO export fills a directory, and {directory} is not empty. "
            f"Give a path in a new one, such as corrected/{output_path.name}."
        )
    if any(map(directory.is_relative_to, dataset.images_by_split_path)):
        raise BirchlogError(f"{directory} is among the data set's images. Choose another path.")
