"""Tell which of a source's items a project has already, and which ids their content has now."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import xxhash

from ..engine.events import ItemsRemoved
from ..engine.features.quantization import MAX_NORM, RANGE_MARGIN, Features
from ..engine.numerics.arrays import NONE, Bools, Ints
from ..store.items.thumbnails import make_displaced_id
from ..store.view import ProjectView
from .source import Source

CHUNK_ROWS = 8192
# Features that were computed again on other hardware differ by less than this part of their norm.
RELATIVE_TOLERANCE = 0.03


class ImageFile(NamedTuple):
    """An image file with its item id and the checksum of its content."""

    id: str
    path: str
    fingerprint: str


class Renames(NamedTuple):
    """The arguments of `Project.rename_items`."""

    ids: dict[int, str]
    paths: dict[int, str]


def plan_renames(
    project: ProjectView, files: Sequence[ImageFile], current_fingerprints: Mapping[int, str]
) -> Renames:
    """Return the renames after which no id belongs to the path of other content.

    An item whose file has moved takes the id of its new path. One whose path or id has gone to
    other content, and whose own content is not among `files`, gets a displaced id.

    Args:
        project: The project.
        files: The files that are offered.
        current_fingerprints: For each live row that shares an id, path or fingerprint with one of
            `files`, the fingerprint of what its path holds now, or "" if nothing.
    """
    catalog = project.catalog
    displaced_rows = [
        row for row, actual in current_fingerprints.items() if actual != catalog.fingerprints[row]
    ]
    kept_paths = {catalog.image_paths[row] for row in current_fingerprints.keys() - displaced_rows}
    free_files: dict[str, dict[str, ImageFile]] = defaultdict(dict)
    for file in files:
        if file.path not in kept_paths:
            free_files[file.fingerprint][file.id] = file
    offered_ids = {file.id for file in files}
    renames = Renames({}, {})
    # Among copies, an item that can keep its id chooses first.
    displaced_rows.sort(
        key=lambda row: catalog.ids[row] not in free_files[catalog.fingerprints[row]]
    )
    for row in displaced_rows:
        id_, fingerprint = catalog.ids[row], catalog.fingerprints[row]
        if copies := free_files[fingerprint]:
            file = copies.pop(id_ if id_ in copies else next(iter(copies)))
            renames.ids[row], renames.paths[row] = file.id, file.path
        elif not id_.endswith(make_displaced_id("", fingerprint)) and (
            id_ in offered_ids or current_fingerprints[row]
        ):
            renames.ids[row] = make_displaced_id(id_, fingerprint)
    owners = project.rows_of(renames.ids.values()).tolist()
    for row, owner in zip(list(renames.ids), owners, strict=True):
        if owner != NONE and owner not in renames.ids:
            renames.ids[row] = make_displaced_id(renames.ids[row], catalog.fingerprints[row])
    return renames


def find_removed_rows(project: ProjectView) -> Bools:
    """Return which rows someone removed, as opposed to those whose `add` was undone."""
    is_dead = project.labels == NONE
    is_removed = np.zeros(len(is_dead), np.bool_)
    if is_dead.any():
        for record in project.records():
            if isinstance(record.event, ItemsRemoved):
                is_removed[list(record.event.rows)] = True
    is_removed &= is_dead
    return is_removed


def find_rows_by_id(project: ProjectView, ids: Sequence[str]) -> Ints:
    """Return the live row with each id, or else the removed one, or NONE."""
    rows = project.rows_of(ids)
    return np.where(rows == NONE, project.catalog.find_rows(ids, find_removed_rows(project)), rows)


def compare_features(project: ProjectView, features: Features, rows: Ints) -> Bools:
    """Return whether each row of `features` equals the project's point in `rows`, if not NONE."""
    is_equal = np.zeros(len(rows), np.bool_)
    points, indexes = project.points, np.flatnonzero(rows != NONE)
    first_scale = next(project.records(1, 1)).event.setup.grid.scale  # type: ignore[union-attr]
    ordinary_norm = MAX_NORM / RANGE_MARGIN * project.setup.grid.scale / first_scale
    tolerance = (RELATIVE_TOLERANCE * ordinary_norm) ** 2 + points.shape[1]
    for start in range(0, len(indexes), CHUNK_ROWS):
        chunk = indexes[start : start + CHUNK_ROWS]
        differences = project.quantize(features[chunk]).astype(np.float32) - points[rows[chunk]]
        is_equal[chunk] = np.einsum("ij,ij->i", differences, differences) <= tolerance
    return is_equal


def find_known_features(project: ProjectView, features: Features) -> Bools:
    """Return which rows of a source without ids the project has, in any position."""
    is_stored = (project.labels != NONE) | find_removed_rows(project)
    rows = np.full(len(features), NONE)
    shared_count = min(len(features), len(is_stored))
    rows[:shared_count] = np.where(is_stored[:shared_count], np.arange(shared_count), NONE)
    is_known = compare_features(project, features, rows)
    others = np.flatnonzero(~is_known)
    if others.size:
        points = project.points
        hashes = {xxhash.xxh3_128_digest(points[row].data) for row in np.flatnonzero(is_stored)}
        for start in range(0, len(others), CHUNK_ROWS):
            chunk = others[start : start + CHUNK_ROWS]
            quantized = project.quantize(features[chunk])
            is_known[chunk] = [xxhash.xxh3_128_digest(point.data) in hashes for point in quantized]
    return is_known


def find_known_texts(project: ProjectView, source: Source) -> Bools:
    """Return a mask of the texts in `source` that the project has, or has had removed.

    With ids, both the id and the text must match. Without, each stored copy matches once.
    """
    texts = source.texts or []
    stored_texts = project.catalog.texts.tolist()
    if source.ids is not None:
        rows = find_rows_by_id(project, source.ids).tolist()
        pairs = zip(rows, texts, strict=True)
        return np.array(
            [row != NONE and stored_texts[row] == text for row, text in pairs], np.bool_
        )
    is_stored = (project.labels != NONE) | find_removed_rows(project)
    remaining_counts = Counter(compress(stored_texts, is_stored))
    is_known = np.zeros(len(texts), np.bool_)
    for index, text in enumerate(texts):
        is_known[index] = remaining_counts[text] > 0
        remaining_counts[text] -= 1
    return is_known
