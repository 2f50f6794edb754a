"""The demo's items: the 1,797 handwritten digits that come with scikit-learn."""

from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from PIL import Image
from platformdirs import user_data_path

from ..engine.events import Origin
from ..store import factory
from ..store.items.catalog import Catalog
from ..store.items.images import encode_thumbnail
from ..store.items.thumbnails import ThumbnailStore
from ..store.progress import ProgressCallback, ignore_progress
from ..store.project import Project


def open_digits(
    path: Path | None = None, *, on_progress: ProgressCallback = ignore_progress, **settings: Any
) -> Project:
    """Open the demo project at `path`, or create it with the `settings` of `birchlog.create`."""
    path = path or user_data_path("birchlog") / "digits.birchlog"
    if factory.is_project(path):
        return factory.open(path)
    on_progress("Loading the digits")
    from sklearn.datasets import load_digits

    digits = load_digits()
    gray_levels = (digits.images * (255 / 16)).round().astype(np.uint8)
    encoded_images = [encode_thumbnail(Image.fromarray(grey)) for grey in gray_levels]
    fingerprints = list(map(xxhash.xxh3_128_hexdigest, encoded_images))

    def store_thumbnails(directory: Path) -> None:
        thumbnails = ThumbnailStore(directory)
        for fingerprint, encoded in zip(fingerprints, encoded_images, strict=True):
            thumbnails.put(fingerprint, encoded)

    ids = [f"digit-{row:04}" for row in range(len(encoded_images))]
    return factory.create(
        path,
        digits.data,
        catalog=Catalog.from_ids(ids, fingerprints=fingerprints),
        origin=Origin("scikit-learn's digits"),
        on_progress=on_progress,
        populate_directory=store_thumbnails,
        **settings,
    )
