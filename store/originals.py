"""Find and load the image of an item: its original file, or its thumbnail."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress

from PIL import Image

from .items.archives import relocate_member
from .items.image_access import create_file_record, decode_locator, stat_locator
from .items.images import UnreadableImageError, decode_image
from .items.locators import is_plain_file, sort_by_locality
from .items.thumbnails import ThumbnailStore, make_displaced_id
from .view import ProjectView

ZOOM_SIDE = 1200


def find_replaced_rows(project: ProjectView, rows: Iterable[int]) -> list[int]:
    """Return those of `rows` whose path now holds a file with other content.

    A file is read only if its size or modification time differs from when it was last read.
    """
    catalog = project.catalog
    if project.path is None or not catalog.fingerprints.has_stored_values:
        return []
    last_seen = {record.path: record for record in ThumbnailStore(project.path).read_file_records()}
    locators, fingerprints = catalog.image_paths.tolist(), catalog.fingerprints.tolist()
    ordered_rows, replaced_rows = list(rows), set()
    for row in sort_by_locality(locators, ordered_rows):
        locator, expected = locators[row], fingerprints[row]
        if not expected or (file := stat_locator(locator)) is None:
            continue
        record = last_seen.get(locator)
        if record is None or (record.size, record.modified_ns) != (file.size, file.modified_ns):
            record = create_file_record(relocate_member(locator))
        is_replaced = record is not None and record.fingerprint != expected
        if is_replaced and not catalog.ids[row].endswith(make_displaced_id("", expected)):
            replaced_rows.add(row)
    return [row for row in ordered_rows if row in replaced_rows]


def find_original(project: ProjectView, row: int) -> str | None:
    """Return the locator of an image with the content of `row`, or None if none is known."""
    expected = project.catalog.fingerprints[row]
    if not expected:
        return None

    def list_candidates() -> Iterator[str]:
        locator = project.catalog.image_paths[row]
        yield locator
        if not is_plain_file(locator):
            yield relocate_member(locator)
        if project.path is not None:
            yield from reversed(ThumbnailStore(project.path).get_known_paths().get(expected, []))

    for locator in list_candidates():
        record = create_file_record(locator)
        if record is not None and record.fingerprint == expected:
            return locator
    return None


def read_thumbnail(project: ProjectView, row: int) -> bytes | None:
    """Return the encoded thumbnail of `row`, or None."""
    if project.path is None:
        return None
    return ThumbnailStore(project.path).get(project.catalog.fingerprints[row])


def load_item_image(
    project: ProjectView, row: int, *, original: bool = False
) -> Image.Image | None:
    """Return the thumbnail of `row`, or its `original`. Each is the other's fallback.

    The original of a box includes its surroundings.
    """
    if original:
        return _load_original(project, row, with_context=True) or _load_thumbnail(project, row)
    return _load_thumbnail(project, row) or _load_original(project, row, with_context=False)


def _load_thumbnail(project: ProjectView, row: int) -> Image.Image | None:
    with suppress(UnreadableImageError, OSError):
        if encoded := read_thumbnail(project, row):
            return decode_image(io.BytesIO(encoded))
    return None


def _load_original(project: ProjectView, row: int, *, with_context: bool) -> Image.Image | None:
    with suppress(UnreadableImageError):
        if locator := find_original(project, row):
            return decode_locator(locator, ZOOM_SIDE, with_context=with_context)
    return None
