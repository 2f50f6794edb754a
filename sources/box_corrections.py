"""Match the annotations of a file to a project's items, and decide which of them change."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..engine.errors import BirchlogError
from ..engine.model.validation import validate_name
from ..engine.numerics.arrays import NONE
from ..store.export.exporter import AnnotationSummary
from ..store.export.tables import ExportOptions
from ..store.items.locators import Box, parse_locator
from ..store.view import ProjectView
from .identity import find_removed_rows
from .readers.boxes.items import AnnotatedBox, Corners, find_skip_reason

ID_SUFFIX = re.compile(r"#[^#]*(#[0-9a-f]{8})?$")  # The annotation's key, and any checksum.

type BoxKey = tuple[str, Corners]
"""An image's name and a box's corners. Unlike a line number, these survive edits of the file."""


class Corrections(NamedTuple):
    """What changes in a list of annotations, by index."""

    new_labels: dict[int, str]
    dropped: set[int]
    summary: AnnotationSummary


def plan_corrections(
    project: ProjectView,
    boxes: Sequence[AnnotatedBox],
    labels: Sequence[str],
    options: ExportOptions,
    *,
    is_origin: bool,
) -> Corrections:
    """Return the changes that the answers in `project` make to `boxes`.

    An annotation file cannot mark a class as predicted. So only confirmed items change a class,
    and predicted ones only from a positive `options.min_confidence` on.

    Args:
        project: The project.
        boxes: All annotations of a file.
        labels: That file's class names.
        options: The filters.
        is_origin: Whether the project was created from that file.

    Raises:
        BirchlogError: The project is partial, and `options` do not allow that.
    """
    is_applied = np.zeros(len(project.labels), np.bool_)
    is_applied[options.select_rows(project)] = True
    if not options.min_confidence:
        is_applied &= project.confirmed
    clusters, names = project.labels.tolist(), project.names
    is_removed = find_removed_rows(project)
    name_by_label = {label: _normalize_label(label) for label in ("", *labels)}
    label_by_name = {name: label for label, name in name_by_label.items()}
    new_labels, dropped = {}, set()
    matched_count = unconfirmed_count = unnamed_count = 0
    for index, row in _match_boxes(project, boxes, is_removed.tolist(), is_origin=is_origin):
        name = names.get(clusters[row])
        if is_removed[row]:
            dropped.add(index)
            continue
        matched_count += 1
        if name is None:
            unnamed_count += bool(is_applied[row])
        elif name != name_by_label[boxes[index].label]:
            if is_applied[row]:
                new_labels[index] = label_by_name.get(name, name)
            else:
                unconfirmed_count += 1
    summary = AnnotationSummary(
        changed_count=len(new_labels),
        dropped_count=len(dropped),
        unconfirmed_count=unconfirmed_count,
        unnamed_count=unnamed_count,
        unmatched_count=len(boxes) - len(dropped) - matched_count,
        absent_count=int((project.labels != NONE).sum()) - matched_count,
    )
    return Corrections(new_labels, dropped, summary)


def _normalize_label(label: str) -> str:
    """Return the name of the cluster that importing `label` would confirm."""
    with suppress(BirchlogError):
        return validate_name(label)
    return label


def _match_boxes(
    project: ProjectView, boxes: Sequence[AnnotatedBox], is_removed: list[bool], *, is_origin: bool
) -> Iterator[tuple[int, int]]:
    """Yield the index in `boxes` and the row of each annotation that is a live or removed item."""
    ids, is_live = project.catalog.ids.tolist(), (project.labels != NONE).tolist()
    rows_by_key: dict[BoxKey, list[int]] = defaultdict(list)
    images: dict[int, str] = {}
    for row, location in enumerate(map(parse_locator, project.catalog.image_paths)):
        if isinstance(location, Box) and (is_live[row] or is_removed[row]):
            corners = location.left, location.top, location.right, location.bottom
            rows_by_key[ID_SUFFIX.sub("", ids[row]), corners].append(row)
            images[row] = location.image
    indexes_by_key: dict[BoxKey, list[int]] = defaultdict(list)
    for index, box in enumerate(boxes):
        if not find_skip_reason(box):
            indexes_by_key[ID_SUFFIX.sub("", box.id), box.corners].append(index)
    for key, indexes in indexes_by_key.items():
        rows = rows_by_key.get(key, [])
        if not is_origin and len({images[row] for row in rows}) > 1:
            continue  # Two files have this box, on different images of one name.
        if len(rows) > len(indexes):  # A removed copy of the box may be gone from the file already.
            rows = [row for row in rows if is_live[row]] or rows
        row_by_id = {ids[row]: row for row in rows}
        other_indexes = []
        for index in indexes:
            if boxes[index].id in row_by_id:
                yield index, row_by_id.pop(boxes[index].id)
            else:
                other_indexes.append(index)
        yield from zip(other_indexes, row_by_id.values(), strict=False)
