"""Read the boxes of a YOLO data set, from its `data.yaml` or its `classes.txt`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ....engine.errors import BirchlogError
from ....store.progress import ProgressCallback
from ...notices import Notice, PathSkipped
from ...source import ReadOptions, Source
from ..image_directory import escape_path, is_image_path, list_directory
from .items import AnnotatedBox, Corners, compute_bounds, create_box_source

YAML_SUFFIXES = (".yaml", ".yml")
CLASSES_FILE = "classes.txt"
USUAL_FILES = ("data.yaml", "data.yml", "dataset.yaml", CLASSES_FILE, f"labels/{CLASSES_FILE}")
SPLIT_KEYS = ("train", "val", "test")
MAX_CLASS_COUNT = 1_000_000
MAX_YAML_BYTES, MAX_TEXT_BYTES = 1 << 22, 1 << 28


class LabelFile(NamedTuple):
    """A file of labels, and the image that it describes, by their absolute paths."""

    path: str
    image_path: str


def is_yolo_file(path: Path) -> bool:
    """Return whether `path` is a YAML file, or a `classes.txt` with labels near it."""
    if path.name.lower() != CLASSES_FILE:
        return path.suffix.lower() in YAML_SUFFIXES
    directory = path.absolute().parent
    return (
        directory.name == "labels"
        or _has_label_directory(directory)
        or any(
            is_image_path(file) and file.with_suffix(".txt").is_file()
            for file in chain(directory.glob("*"), directory.glob("*/*"))
        )
    )


def find_yolo_file(directory: Path) -> Path | None:
    """Return the `data.yaml` or `classes.txt` of `directory` if it has `labels`, or else None."""
    with suppress(OSError):
        file = next(filter(Path.is_file, (directory / name for name in USUAL_FILES)), None)
        if file and _has_label_directory(directory):
            return file
    return None


def read_text(path: str | Path, max_size: int = MAX_TEXT_BYTES) -> str:
    """Return the text of the file `path`, with its own line ends and any bytes that are not UTF-8.

    Raises:
        BirchlogError: It is unreadable, or has more than `max_size` bytes.
    """
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path for each of a million files is slow)
            if os.fstat(file.fileno()).st_size > max_size:
                raise BirchlogError(f"{path} is larger than {max_size >> 20} MiB, the limit.")
            return file.read().decode(errors="surrogateescape")
    except OSError as error:
        raise BirchlogError(f"Cannot read {path}: {error.strerror}.") from error


class YoloDataset:
    """The layout of a YOLO data set.

    Attributes:
        path: Its `data.yaml` or `classes.txt`, absolute.
        settings: The content of the former, with its comments, or None.
        class_names: The name of each class index.
        root: The directory that holds all splits. Ids are paths within it.
        split_paths: For each split of `settings`, its directories and list files that exist.
        images_by_split_path: The images of each of those, or of `root`.
        label_files: Its files of labels.
        notices: What was skipped.
    """

    def __init__(self, path: Path, on_progress: ProgressCallback) -> None:
        """List the data set of the file `path`.

        Raises:
            BirchlogError: The file is invalid, or none of its splits exists.
        """
        self.path = path.parent.resolve() / path.name
        self.notices: list[Notice] = []
        self.settings: Any = None
        self.split_paths: dict[str, list[Path]] = {}
        self.root = self.path.parent
        if path.suffix.lower() in YAML_SUFFIXES:
            self.settings = _load_settings(path)
            self.class_names = _parse_names(path, self.settings["names"])
            self._find_splits()
        else:
            lines = read_text(path).removeprefix("\ufeff").rstrip().split("\n")
            self.class_names = {
                index: escape_path(line.strip()) for index, line in enumerate(lines)
            }
            if self.root.name == "labels":
                self.root = self.root.parent
        paths = [path for paths in self.split_paths.values() for path in paths] or [self.root]
        self.images_by_split_path = {path: self._list_images(path, on_progress) for path in paths}
        images = [image for images in self.images_by_split_path.values() for image in images]
        self.image_paths = list(dict.fromkeys(images))
        self.label_files = list(self._pair_label_files())
        directories = {file.rpartition("/")[0] for file in self.image_paths}
        directories |= {file.path.rpartition("/")[0] for file in self.label_files}
        self.root = Path(os.path.commonpath([self.root, *paths, *(d or "/" for d in directories)]))

    def get_label(self, class_index: int) -> str:
        """Return the name of `class_index`, or the number itself if it has none."""
        return self.class_names.get(class_index) or str(class_index)

    def get_relative_path(self, path: str) -> str:
        """Return the absolute `path` from `root` on."""
        return path[len(str(self.root).rstrip("/")) + 1 :]

    def iterate_boxes(
        self, on_progress: ProgressCallback
    ) -> Iterator[tuple[LabelFile, AnnotatedBox]]:
        """Yield each annotation with its file.

        Raises:
            BirchlogError: A file is unreadable.
        """
        for done_count, file in enumerate(self.label_files):
            on_progress("Reading the labels", done_count, len(self.label_files))
            name = escape_path(self.get_relative_path(file.image_path))
            for number, line in enumerate(read_text(file.path).splitlines(), 1):
                if box := self._parse_line(name, number, line):
                    yield file, box

    def _parse_line(self, image_name: str, number: int, line: str) -> AnnotatedBox | None:
        """Return the box in `line`, which has the 1-based `number`, or None if it is blank."""
        fields = line.removeprefix("\ufeff").split()
        if not fields:
            return None
        with suppress(ValueError):
            class_index, *values = map(float, fields)
            if class_index.is_integer() and 0 <= class_index < MAX_CLASS_COUNT:
                label, corners = self.get_label(int(class_index)), self._compute_corners(values)
                return AnnotatedBox(image_name, str(number), label, corners, (1, 1))
        return AnnotatedBox(image_name, str(number), "", skip_reason="a malformed line")

    def _compute_corners(self, values: list[float]) -> Corners:
        """A confidence or keypoints may follow a box. A polygon has three points or more."""
        has_keypoints = self.settings is not None and "kpt_shape" in self.settings
        if len(values) >= 6 and not has_keypoints:
            if len(values) % 2:
                raise ValueError("a polygon has an odd number of coordinates")
            return compute_bounds(values)
        x, y, width, height, *_ = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2

    def _find_splits(self) -> None:
        entries = {key: _list_entries(self.path, self.settings.get(key)) for key in SPLIT_KEYS}
        if not any(entries.values()):
            return
        directory, declared = self.path.parent, self.settings.get("path")
        roots = [directory]
        if isinstance(declared, str):
            declared_path = os.path.expanduser(declared)  # noqa: PTH111
            roots = [directory / declared_path, directory, directory.parent / declared_path]
        names = [name for names in entries.values() for name in names]
        roots = [Path(os.path.normpath(root)) for root in roots]
        root = next(
            (root for root in roots if any(_find_entry(root, name) for name in names)), None
        )
        if root is None:
            raise BirchlogError(
                f"{self.path} names {names[0]}, which is not in {roots[0]}. Correct its `path`."
            )
        self.root = root
        for key, split_names in entries.items():
            for name in split_names:
                if found := _find_entry(root, name):
                    self.split_paths.setdefault(key, []).append(found)
                else:
                    self.notices.append(PathSkipped(name, "it does not exist", is_directory=True))

    def _list_images(self, path: Path, on_progress: ProgressCallback) -> list[str]:
        if not path.is_dir():  # A file with one image path a line.
            names = filter(None, map(str.strip, read_text(path).splitlines()))
            return [_find_listed_image(path, name) for name in filter(is_image_path, names)]
        listing = list_directory(path, on_progress)
        self.notices += listing.notices
        return [f"{path}/{name}" for name in listing.image_names]

    def _pair_label_files(self) -> Iterator[LabelFile]:
        """A label file has `labels` in place of the last `images`, or lies beside its image."""
        paired: set[str] = set()
        for image_path in self.image_paths:
            beside = f"{image_path.rpartition('.')[0]}.txt"
            head, separator, tail = beside.rpartition("/images/")
            candidates = [f"{head}/labels/{tail}", beside] if separator else [beside]
            directory, _, name = beside.rpartition("/")
            candidates.append(f"{directory}/labels/{name}")
            path = next(filter(os.path.isfile, candidates), None)
            if path in paired:
                reason = f"another image has its labels, {escape_path(path)}"
                self.notices.append(PathSkipped(escape_path(image_path), reason))
            elif path and path != str(self.path):
                paired.add(path)
                yield LabelFile(path, image_path)


def read_yolo(path: Path, options: ReadOptions, on_progress: ProgressCallback) -> Source:
    """Return an item for each box of the YOLO data set whose `data.yaml` or `classes.txt` is
    `path`.

    Raises:
        BirchlogError: The data set is invalid or has no usable box.
    """
    if options.images:
        raise BirchlogError(f"{path} says where its images are. Leave out --images.")
    dataset = YoloDataset(path, on_progress)
    if not dataset.label_files:
        raise BirchlogError(
            f"None of the {len(dataset.image_paths):,} images of {path} has a file of labels. "
            "Those of images/a.jpg belong in labels/a.txt."
        )
    image_paths: dict[str, str] = {}

    def iterate_boxes() -> Iterator[AnnotatedBox]:
        for file, box in dataset.iterate_boxes(on_progress):
            image_paths[box.image_name] = file.image_path
            yield box

    source = create_box_source(path, "YOLO", iterate_boxes(), image_paths.__getitem__, options)
    source.notices += dataset.notices
    return source


def create_yaml() -> YAML:
    """Return a parser that keeps comments and quotes, and runs no code for a tag."""
    yaml = YAML(typ="rt", pure=True)
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _has_label_directory(directory: Path) -> bool:
    files = chain(directory.glob("labels/**/*.txt"), directory.glob("*/labels/**/*.txt"))
    return any(file.name != CLASSES_FILE for file in files)


def _load_settings(path: Path) -> Any:
    try:
        settings = create_yaml().load(read_text(path, MAX_YAML_BYTES))
    except (YAMLError, ValueError, RecursionError) as error:
        raise BirchlogError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(settings, dict) or not isinstance(settings.get("names"), list | dict):
        raise BirchlogError(f"{path} is not a YOLO data set: it has no list or map `names`.")
    return settings


def _parse_names(path: Path, names: Any) -> dict[int, str]:
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    for index, name in pairs:
        is_index = isinstance(index, int | str) and str(index).isdecimal()
        if not is_index or int(index) >= MAX_CLASS_COUNT or isinstance(name, list | dict):
            raise BirchlogError(f"In {path}, `names` must give a name for each class number.")
    return {int(index): str(name) for index, name in pairs if name is not None}


def _list_entries(path: Path, value: Any) -> list[str]:
    entries = list(filter(None, value if isinstance(value, list) else [value]))
    if not all(isinstance(entry, str) and "\0" not in entry for entry in entries):
        raise BirchlogError(f"In {path}, train, val and test must be paths or lists of paths.")
    return entries


def _find_listed_image(list_path: Path, name: str) -> str:
    """Darknet's lists start with the name of their own directory, as in `data/obj/1.jpg`."""
    paths = [os.path.normpath(base / name) for base in list_path.parents[:2]]
    return next(filter(os.path.isfile, paths), paths[0])


def _find_entry(root: Path, name: str) -> Path | None:
    """Roboflow writes `../train/images` for a directory beside the YAML file."""
    name = name.replace("\\", "/")
    paths = (Path(os.path.normpath(root / text)) for text in (name, name.removeprefix("../")))
    return next((path for path in paths if path.is_dir() or path.is_file()), None)
