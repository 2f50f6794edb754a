"""What the annotation formats share: boxes, their ids, and their conversion to a `Source`."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from ....engine.errors import BirchlogError
from ....store.items.locators import Box, format_locator
from ...notices import BoxesRead, BoxesSkipped, EmptySourceError, Notice
from ...source import ReadOptions, Source, check_size
from ..tables.column_roles import LABEL_NAMES, normalize_name

MAX_COORDINATE = 1e9

type BoxFormat = Literal["COCO", "YOLO"]
type Corners = tuple[float, float, float, float]
"""Left, top, right and bottom."""


class AnnotatedBox(NamedTuple):
    """One annotation. `frame` is as in `locators.Box`."""

    image_name: str
    key: str
    """Its id in a COCO file, or its line in a YOLO file."""
    label: str
    corners: Corners = (0.0, 0.0, 0.0, 0.0)
    frame: tuple[int, int] = (0, 0)
    skip_reason: str = ""
    """Why it is not an item, if the file shows that."""

    @property
    def id(self) -> str:
        """The id of its item."""
        return f"{self.image_name}#{self.key}"


def find_skip_reason(box: AnnotatedBox) -> str:
    """Return why `box` cannot be an item, or "" if it can."""
    if box.skip_reason:
        return box.skip_reason
    left, top, right, bottom = box.corners
    limit = MAX_COORDINATE
    if not (-limit <= left < right <= limit and -limit <= top < bottom <= limit):  # Also for NaN.
        return "no area"
    width, height = box.frame if all(box.frame) else (limit, limit)
    return "outside the image" if min(right, bottom, width - left, height - top) <= 0 else ""


def create_box_source(
    path: Path,
    box_format: BoxFormat,
    boxes: Iterable[AnnotatedBox],
    locate_image: Callable[[str], str],
    options: ReadOptions,
) -> Source:
    """Return an item for each usable one of `boxes`, with its class as its label.

    Args:
        path: The annotation file, for messages.
        box_format: Its format.
        boxes: Its annotations.
        locate_image: Returns the locator for an `image_name`.
        options: Its `label_column` may be any usual name for one.

    Raises:
        BirchlogError: No box is usable, or `options` names another label column.
    """
    if options.label_column and normalize_name(options.label_column) not in (
        *LABEL_NAMES,
        "categoryid",
    ):
        raise BirchlogError(f"{path} has no column {options.label_column!r}. It has: label.")
    ids, locators, labels = [], [], []
    id_counts: Counter[str] = Counter()
    skipped_ids: dict[str, list[str]] = {}
    image_locators: dict[str, str] = {}
    for box in boxes:
        id_ = box.id
        if reason := find_skip_reason(box):
            skipped_ids.setdefault(reason, []).append(id_)
            continue
        id_counts[id_] += 1
        ids.append(id_ if id_counts[id_] == 1 else f"{id_}({id_counts[id_]})")
        if box.image_name not in image_locators:
            image_locators[box.image_name] = locate_image(box.image_name)
        locators.append(
            format_locator(Box(image_locators[box.image_name], *box.corners, *box.frame))
        )
        labels.append(box.label)
    check_size(path, rows=len(ids))
    notices: list[Notice] = [
        BoxesSkipped(reason, len(skipped), skipped[0]) for reason, skipped in skipped_ids.items()
    ]
    if not ids:
        raise EmptySourceError(f"{path} has no usable box.", notices)
    notices.insert(0, BoxesRead(box_format, len(ids), len(image_locators)))
    return Source(
        ids=ids,
        image_paths=locators,
        labels=labels if any(labels) else None,
        notices=notices,
        box_format=box_format,
    )


def compute_bounds(coordinates: list[float]) -> Corners:
    """Return the bounding box of the points x1, y1, x2, y2, and so on."""
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)
