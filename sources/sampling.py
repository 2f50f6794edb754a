"""Divide a source of images into random samples, which remember their order in the source."""

from collections.abc import Sequence

import numpy as np

from ..engine.numerics.arrays import NONE, Floats, Ints
from ..store.items.catalog import Catalog
from ..store.items.locators import sort_by_locality
from ..store.view import ProjectView
from .source import Source

FIRST_SAMPLE_SIZE = 256
MIN_ROWS_PER_CLUSTER = 4


def draw_first_sample(source: Source, cluster_count: int, seed: int) -> dict[str, int] | None:
    """Reduce `source` to a random sample, if it has over twice as many images to embed.

    Returns:
        The position in the source of each sampled id, or None if `source` is unchanged.
    """
    size = max(FIRST_SAMPLE_SIZE, MIN_ROWS_PER_CLUSTER * cluster_count)
    if source.features is not None or len(source) <= 2 * size:
        return None
    if not (source.image_paths and source.ids):  # Resuming needs ids to tell what is embedded.
        return None
    indexes = np.random.default_rng(seed).choice(len(source), size, replace=False).tolist()
    indexes = sort_by_locality(source.image_paths, indexes)
    source.keep_rows(indexes)
    return dict(zip(source.ids, indexes, strict=True))


def find_stored_rows(project: ProjectView, ids: Sequence[str]) -> Ints:
    """Return the row that was stored under each of `ids`, or NONE.

    Rows of the samples are found also if they were removed or renamed since.
    """
    catalog = project.catalog
    is_sampled = np.isfinite(catalog.source_positions)
    return Catalog(catalog.parts).find_rows(ids, is_sampled | (project.labels != NONE))


def compute_source_positions(stored_rows: Ints, stored_positions: Floats) -> Floats:
    """Return a sort key for each item of a listing that agrees with the keys of stored items.

    Files may have been added or deleted since the first listing, so an index is no valid key.

    Args:
        stored_rows: The row of each listed item, or NONE.
        stored_positions: `Catalog.source_positions`.
    """
    indexes = np.arange(len(stored_rows), dtype=np.float64)
    positions = np.append(stored_positions, np.inf)[stored_rows]
    is_known = np.isfinite(positions)
    if not is_known.any():
        return indexes
    known_indexes = indexes[is_known]
    overshoot = indexes - indexes.clip(known_indexes[0], known_indexes[-1])
    interpolated: Floats = np.interp(indexes, known_indexes, positions[is_known]) + overshoot
    return interpolated
