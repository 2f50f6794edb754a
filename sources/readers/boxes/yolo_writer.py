"""Write a YOLO data set again, in a new directory and with other classes."""

import os
import re
import shutil
from collections.abc import Mapping, Set
from pathlib import Path

from ruamel.yaml.scalarstring import SingleQuotedScalarString

from ....store.progress import ProgressCallback
from .yolo import YoloDataset, create_yaml, read_text

CLASS_FIELD = re.compile(r"[^\s\ufeff]+")


class YoloWriter:
    """Writes a corrected copy of a data set.

    Attributes:
        boxes: The data set's annotations.
    """

    def __init__(self, dataset: YoloDataset, on_progress: ProgressCallback) -> None:
        """Read the labels of `dataset`."""
        self._dataset, self._on_progress = dataset, on_progress
        located_boxes = list(dataset.iterate_boxes(on_progress))
        self._label_paths = [file.path for file, _ in located_boxes]
        self.boxes = [box for _, box in located_boxes]
        # An index past the declared names has its number as its label.
        undeclared = {box.label for box in self.boxes} - {"", *dataset.class_names.values()}
        self._class_count = max([*dataset.class_names, *map(int, undeclared)], default=-1) + 1

    def list_labels(self) -> list[str]:
        """Return the name of each class index."""
        return list(map(self._dataset.get_label, range(self._class_count)))

    def write(
        self,
        directory: Path,
        output_path: Path,
        new_labels: Mapping[int, str],
        dropped: Set[int],
        *,
        copy: bool,
    ) -> list[str]:
        """Write the data set, and return the names of the classes that were appended.

        Args:
            directory: An empty directory, which will become the parent of `output_path`.
            output_path: The final path of the YAML file or the list of classes.
            new_labels: The class name for each index in `boxes` that changes.
            dropped: The indexes of the annotations to leave out.
            copy: Whether to copy the images instead of linking to them.
        """
        labels = self.list_labels()
        added_names = sorted(set(new_labels.values()) - set(labels))
        labels += added_names
        index_by_label = {label: index for index, label in reversed(list(enumerate(labels)))}
        edits: dict[str, dict[int, int | None]] = {}
        for index in (*new_labels, *dropped):
            class_index = None if index in dropped else index_by_label[new_labels[index]]
            line_index = int(self.boxes[index].key) - 1
            edits.setdefault(self._label_paths[index], {})[line_index] = class_index
        self._write_images(directory, copy=copy)
        self._write_labels(directory, edits)
        if self._dataset.settings is None:
            self._write_class_list(directory, output_path, labels if added_names else [])
        else:
            self._write_settings(directory, output_path, labels if added_names else [])
        return added_names

    def _prepare_target(self, directory: Path, source_path: str | Path) -> Path:
        target = directory / self._dataset.get_relative_path(str(source_path))
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def _write_images(self, directory: Path, *, copy: bool) -> None:
        """Each image gets its own link. Through a link to a directory, loaders find old labels."""
        paths = list(filter(os.path.isfile, self._dataset.image_paths))
        for done_count, path in enumerate(paths):
            self._on_progress("Exporting images", done_count, len(paths))
            if copy:
                shutil.copyfile(path, self._prepare_target(directory, path))
            else:
                self._prepare_target(directory, path).symlink_to(path)

    def _write_labels(self, directory: Path, edits: dict[str, dict[int, int | None]]) -> None:
        """Write all text files of the label directories, also those that have no image."""
        paths = {file.path for file in self._dataset.label_files}
        for parent in {path.rpartition("/")[0] for path in paths}:
            paths.update(str(file) for file in Path(parent).glob("*.txt") if file.is_file())
        for done_count, path in enumerate(paths):
            self._on_progress("Exporting the labels", done_count, len(paths))
            lines = read_text(path).splitlines(keepends=True)
            for index, class_index in edits.get(path, {}).items():
                is_dropped = class_index is None
                lines[index] = (
                    "" if is_dropped else CLASS_FIELD.sub(str(class_index), lines[index], 1)
                )
            _write_text(self._prepare_target(directory, path), "".join(lines))

    def _write_class_list(self, directory: Path, output_path: Path, labels: list[str]) -> None:
        text = read_text(self._dataset.path)
        if labels:
            newline = "\r\n" if "\r\n" in text else "\n"
            text = newline.join([text.rstrip(), *labels[len(self._dataset.class_names) :], ""])
        _write_text(directory / output_path.name, text)
        _write_text(self._prepare_target(directory, self._dataset.path), text)

    def _write_settings(self, directory: Path, output_path: Path, labels: list[str]) -> None:
        dataset, settings = self._dataset, self._dataset.settings
        if labels:
            self._append_names(labels)
        if settings.get("path") is not None:
            settings["path"] = str(output_path.parent)
        for key, paths in dataset.split_paths.items():
            names = [dataset.get_relative_path(str(path)) or "." for path in paths]
            entry = names if isinstance(settings[key], list) else names[0]
            if entry != settings[key]:
                settings[key] = entry
        for path, images in dataset.images_by_split_path.items():
            if path.is_file():
                lines = (f"./{os.path.relpath(image, path.parent)}\n" for image in images)
                _write_text(self._prepare_target(directory, path), "".join(lines))
            else:
                self._prepare_target(directory, path).mkdir(exist_ok=True)
        create_yaml().dump(settings, directory / output_path.name)

    def _append_names(self, labels: list[str]) -> None:
        settings = self._dataset.settings
        names = settings["names"]
        # A list must be filled up to the new indexes. A map may have gaps, which are kept.
        for index in range(
            len(names) if isinstance(names, list) else self._class_count, len(labels)
        ):
            name = SingleQuotedScalarString(labels[index])  # YAML 1.1 would read `no` as false.
            if isinstance(names, list):
                names.append(name)
            else:
                names[index] = name
        if "nc" in settings:
            settings["nc"] = len(names)


def _write_text(path: Path, text: str) -> None:
    path.unlink(missing_ok=True)  # Never write through a link to an original.
    path.write_bytes(text.encode(errors="surrogateescape"))
