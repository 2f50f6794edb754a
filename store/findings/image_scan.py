"""Find duplicates among images from their thumbnails, and order each group by image size."""

import io
from contextlib import suppress
from functools import partial

import numpy as np
import xxhash
from PIL import Image

from ...engine.numerics.arrays import NONE, Pairs
from ...engine.quality import duplicates
from ...engine.quality.image_comparison import DETAIL_SIDE, DetailImage
from ...engine.quality.image_duplicates import find_image_pairs
from ..items.catalog import Catalog
from ..items.image_access import open_locator
from ..items.images import FORMATS, UnreadableImageError, decode_image
from ..items.thumbnails import ThumbnailStore
from ..progress import ProgressCallback


class ImageScanner:
    """Compares the items of `catalog` by their `thumbnails`."""

    def __init__(
        self, catalog: Catalog, thumbnails: ThumbnailStore, on_progress: ProgressCallback
    ) -> None:
        self._catalog, self._thumbnails, self._on_progress = catalog, thumbnails, on_progress

    def find_groups(self, candidates: Pairs, feature_pairs: Pairs) -> list[list[int]]:
        """Return the groups of copies, each with its largest image first.

        Args:
            candidates: Pairs of rows with near features.
            feature_pairs: The duplicates by features, which count among rows without an image.
        """
        hashes = [self._hash_thumbnail(row) for row in range(len(self._catalog))]
        has_image = np.array([value is not None for value in hashes])
        first_rows = duplicates.find_first_occurrences(hashes)
        equal_pairs = duplicates.pair_with_first_occurrences(first_rows)
        rows = np.flatnonzero(has_image & (first_rows == np.arange(len(hashes))))
        indexes = np.where(has_image, np.searchsorted(rows, first_rows), NONE)
        matches = find_image_pairs(
            lambda index: self._load_image(rows[index]),
            len(rows),
            indexes[candidates[has_image[candidates].all(axis=1)]],
            partial(self._on_progress, "Comparing images"),
        )
        pairs = [
            equal_pairs[has_image[equal_pairs[:, 0]]],
            rows[matches.pairs],
            feature_pairs[~has_image[feature_pairs].any(axis=1)],
        ]
        groups = duplicates.group_pairs(np.concatenate(pairs))

        def rank_copy(row: int) -> tuple[bool, int, int]:
            # A rotation can enlarge the canvas, so its size would put that copy first.
            return indexes[row] not in matches.rotated, *self._measure_original(row)

        return [sorted(group, key=rank_copy, reverse=True) for group in groups]

    def _read_thumbnail(self, row: int) -> bytes | None:
        with suppress(OSError):
            return self._thumbnails.get(self._catalog.fingerprints[row])
        return None

    def _hash_thumbnail(self, row: int) -> int | None:
        self._on_progress("Reading thumbnails", row, len(self._catalog))
        encoded = self._read_thumbnail(row)
        return xxhash.xxh3_64_intdigest(encoded) if encoded else None

    def _load_image(self, row: int) -> DetailImage:
        """A damaged thumbnail becomes one black pixel, which matches nothing."""
        try:
            image = decode_image(io.BytesIO(self._read_thumbnail(row) or b""))
        except UnreadableImageError:
            image = Image.new("RGB", (1, 1))
        square = image.resize((DETAIL_SIDE, DETAIL_SIDE), Image.Resampling.BILINEAR)
        return DetailImage(np.asarray(square).transpose(2, 0, 1).copy(), image.size)

    def _measure_original(self, row: int) -> tuple[int, int]:
        """Return the pixel count and the size of the file of `row`, or zeros if it is gone."""
        with (
            suppress(Exception),  # Pillow raises errors of every kind.
            open_locator(self._catalog.image_paths[row]) as file,
        ):
            width, height = Image.open(file, formats=FORMATS).size
            return width * height, file.seek(0, io.SEEK_END)
        return 0, 0
