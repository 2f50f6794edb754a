"""Read the boxes of a COCO file, and write it again with other classes."""

import codecs
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from ....engine.errors import BirchlogError
from ....store.items.image_access import stat_locator
from ....store.progress import ProgressCallback
from ...source import ReadOptions, Source
from ..image_roots import create_image_locator
from .items import MAX_COORDINATE, AnnotatedBox, Corners, compute_bounds, create_box_source

COCO_SUFFIX = ".json"
MAX_FILE_BYTES = 1 << 32
PROBED_IMAGE_COUNT = 32

type Id = int | str | float | None


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    coco_url: str | None = None  # LVIS has only this.
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct, gc=False):
    id: Id
    name: str | int


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    id: Id = None
    category_id: Id = None
    bbox: list[float | None] | None = None
    segmentation: Raw = Raw(b"null")


class _Document(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


class CocoFile:
    """A parsed COCO file. `boxes` has one element for each of its annotations."""

    def __init__(self, path: Path) -> None:
        """Read the file `path`.

        Raises:
            BirchlogError: It is not valid COCO, or is past the limit.
        """
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BirchlogError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GiB. Divide it.")
        self._content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        try:
            self._document = msgspec.json.decode(self._content, type=_Document, strict=False)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise BirchlogError(
                f"{path} is not a COCO file: {error}. It must be UTF-8 JSON without NaN, with the "
                "lists images, annotations and categories. For a table, use .jsonl."
            ) from error
        for kind in ("images", "categories"):
            counts = Counter(str(entry.id) for entry in getattr(self._document, kind))
            if repeated := [id_ for id_, count in counts.items() if count > 1]:
                raise BirchlogError(f"{path}: two {kind} have the id {repeated[0]}.")
        self.class_names = {str(entry.id): str(entry.name) for entry in self._document.categories}
        self.boxes = list(self._iterate_boxes())

    def rewrite(self, new_labels: Mapping[int, str], dropped: Set[int]) -> tuple[bytes, list[str]]:
        """Return the file with other classes, and the names of the categories that were appended.

        Every other value keeps its bytes.

        Args:
            new_labels: The class name for each index in `boxes` that changes.
            dropped: The indexes of the annotations to leave out.
        """
        fields = msgspec.json.decode(self._content, type=dict[str, Raw])
        id_by_name = self._map_names_to_ids()
        added_names = sorted(set(new_labels.values()) - id_by_name.keys())
        if added_names:
            categories = msgspec.json.decode(fields.get("categories", b"[]"), type=list[Raw])
            new_categories = self._create_categories(added_names)
            fields["categories"] = _encode_raw([*categories, *new_categories])
            id_by_name |= {entry["name"]: entry["id"] for entry in new_categories}
        annotations = msgspec.json.decode(fields["annotations"], type=list[Raw])
        for index, name in new_labels.items():
            annotation = msgspec.json.decode(annotations[index], type=dict[str, Raw])
            annotations[index] = _encode_raw(annotation | {"category_id": id_by_name[name]})
        kept = [annotation for index, annotation in enumerate(annotations) if index not in dropped]
        return msgspec.json.encode(fields | {"annotations": kept}) + b"\n", added_names

    def list_labels(self) -> list[str]:
        """Return the name of every class, also of one that is used but not declared."""
        return list(self._map_names_to_ids())

    def _map_names_to_ids(self) -> dict[str, Id]:
        """Of two categories with one name, the more frequent wins: Roboflow adds an unused one."""
        counts = Counter(annotation.category_id for annotation in self._document.annotations)
        undeclared = [id_ for id_ in counts if id_ is not None and str(id_) not in self.class_names]
        categories = sorted(self._document.categories, key=lambda entry: counts[entry.id])
        return {str(id_): id_ for id_ in undeclared} | {
            str(entry.name): entry.id for entry in categories
        }

    def _create_categories(self, names: list[str]) -> list[dict[str, Any]]:
        used_ids = {entry.id for entry in self._document.categories}
        used_ids |= {annotation.category_id for annotation in self._document.annotations}
        numbers = [int(id_) for id_ in map(str, used_ids) if id_.isdecimal()]
        has_text_ids = any(isinstance(entry.id, str) for entry in self._document.categories)
        return [
            {"id": str(number) if has_text_ids else number, "name": name, "supercategory": ""}
            for number, name in enumerate(names, max(numbers, default=0) + 1)
        ]

    def _iterate_boxes(self) -> Iterator[AnnotatedBox]:
        images = {
            str(image.id): (_get_image_name(image), _get_frame(image))
            for image in self._document.images
        }
        for index, annotation in enumerate(self._document.annotations):
            key = str(index if annotation.id is None else annotation.id)
            category = "" if annotation.category_id is None else str(annotation.category_id)
            name, frame = images.get(str(annotation.image_id), ("", (0, 0)))
            corners, reason = _find_corners(annotation), ""
            if not name:
                reason = "an unknown image"
            elif corners is None:
                reason = "no bbox"
            label = self.class_names.get(category, category)
            yield AnnotatedBox(name, key, label, corners or (0.0, 0.0, 0.0, 0.0), frame, reason)


def read_coco(path: Path, options: ReadOptions, on_progress: ProgressCallback) -> Source:
    """Return an item for each box in the COCO file `path`.

    Raises:
        BirchlogError: The file is invalid or has no usable box, or its images are not found.
    """
    on_progress(f"Reading {path.name}")
    boxes = CocoFile(path).boxes
    located = [box for box in boxes if not box.skip_reason]
    if len(located) > 1 and all(max(box.corners) <= 1.01 for box in located):
        raise BirchlogError(f"The boxes in {path} are fractions, and COCO's must be in pixels.")
    names = list(dict.fromkeys(box.image_name for box in located))
    locate_image = _find_image_root(path, names, options.images)
    return create_box_source(path, "COCO", boxes, locate_image, options)


def _find_image_root(path: Path, names: list[str], given: Path | None) -> Callable[[str], str]:
    """Return the locator function of the usual directory that has most of a sample of `names`."""
    directory, split = path.absolute().parent, path.stem.rpartition("_")[2]
    subdirectories = (split, f"images/{split}", "", "images", "data")
    usual_roots = [base / name for name in subdirectories for base in (directory, directory.parent)]
    roots = [given] if given else filter(Path.is_dir, usual_roots)
    sample = names[:: max(1, len(names) // PROBED_IMAGE_COUNT)]

    def count_found(locate_image: Callable[[str], str]) -> int:
        return sum(stat_locator(locate_image(name)) is not None for name in sample)

    best = max(map(create_image_locator, roots), key=count_found)
    if names and not count_found(best):
        raise BirchlogError(
            f"The images that {path} names, such as {names[0]}, are not in "
            f"{given or 'its directory or a usual one near it'}. "
            "Give their directory or archive with --images."
        )
    return best


def _get_image_name(image: _Image) -> str:
    return image.file_name or "/".join((image.coco_url or "").split("/")[-2:])


def _get_frame(image: _Image) -> tuple[int, int]:
    width, height = image.width or 0, image.height or 0
    is_valid = 1 < width < MAX_COORDINATE and 1 < height < MAX_COORDINATE
    return (round(width), round(height)) if is_valid else (0, 0)


def _find_corners(annotation: _Annotation) -> Corners | None:
    """Return the corners of the `bbox`, or else of the polygons."""
    match annotation.bbox:
        case [float(left), float(top), float(width), float(height)]:
            return left, top, left + width, top + height
        case None | []:
            with suppress(ValueError):  # A mask, or no polygon.
                polygons = msgspec.json.decode(annotation.segmentation, type=list[list[float]])
                return compute_bounds([value for polygon in polygons for value in polygon])
    return None


def _encode_raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))
