"""Scan all items for duplicates and outliers, with the rule that suits their kind."""

from functools import partial

import msgspec
import numpy as np
import xxhash

from ...engine.model.state import State
from ...engine.numerics.arrays import Floats, Ints, Pairs, Points
from ...engine.quality import duplicates
from ...engine.quality.label_errors import find_rechecked_rows
from ...engine.quality.outliers import compute_outlier_scores
from ...engine.quality.results import Outlier
from ..items.catalog import Catalog
from ..items.thumbnails import ThumbnailStore
from ..progress import ProgressCallback

NEIGHBOR_COUNT = 10


class ItemScan(msgspec.Struct, frozen=True):
    """The findings among all rows. It includes removed rows, so a removal needs no new scan."""

    groups: list[list[int]]
    """The groups of duplicates, each with its best copy first."""
    outlier_rows: Ints
    """Worst first."""
    outlier_scores: Floats

    def list_duplicates(self, state: State) -> list[list[int]]:
        """Return the groups with several live rows in `state`, each with confirmed rows first."""
        is_live, is_predicted = state.live, ~state.confirmed
        groups = ([row for row in group if is_live[row]] for group in self.groups)
        return sorted(
            (sorted(group, key=is_predicted.item) for group in groups if len(group) > 1), key=min
        )

    def list_outliers(self, state: State) -> list[Outlier]:
        """Return the outliers that are live in `state`, and were not rechecked."""
        is_listed = (state.live & ~find_rechecked_rows(state))[self.outlier_rows]
        rows, scores = self.outlier_rows[is_listed], self.outlier_scores[is_listed]
        return list(map(Outlier, rows.tolist(), scores.tolist(), strict=True))


def scan_items(
    points: Points,
    catalog: Catalog,
    thumbnails: ThumbnailStore | None,
    on_progress: ProgressCallback,
    *,
    has_texts: bool,
) -> ItemScan:
    """Return the duplicates and outliers among the rows of `points`.

    Args:
        points: The points of all rows.
        catalog: Their texts and fingerprints.
        thumbnails: If given, rows that have a thumbnail are compared as images.
        on_progress: Receives the progress.
        has_texts: Whether the items are the catalog's texts, which then decide.
    """
    from ...engine.quality.neighbor_search import find_neighbors

    first_rows = duplicates.find_first_occurrences(map(xxhash.xxh3_64_intdigest, points))
    equal_pairs = duplicates.pair_with_first_occurrences(first_rows)
    rows = np.flatnonzero(first_rows == np.arange(len(points)))
    neighbors = find_neighbors(
        points, rows, NEIGHBOR_COUNT, partial(on_progress, "Finding neighbors")
    )
    if has_texts:
        ratio = duplicates.MAX_TEXT_DISTANCE_RATIO
    else:
        ratio = duplicates.choose_distance_ratio(neighbors)
    pairs: Pairs = np.concatenate(
        [equal_pairs, rows[duplicates.find_close_pairs(neighbors, ratio)]]
    )
    if has_texts:
        pairs = duplicates.find_text_pairs(catalog.texts.tolist(), pairs)
        groups = duplicates.group_pairs(pairs)
    elif thumbnails and catalog.fingerprints.has_stored_values:
        from .image_scan import ImageScanner

        scanner = ImageScanner(catalog, thumbnails, on_progress)
        candidates = np.concatenate([equal_pairs, rows[neighbors.list_pairs()]])
        groups = scanner.find_groups(candidates, pairs)
    else:
        groups = duplicates.group_pairs(pairs)

    scores = compute_outlier_scores(neighbors)[np.searchsorted(rows, first_rows)]
    outlier_rows = np.flatnonzero(scores > 1)
    outlier_rows = outlier_rows[np.argsort(-scores[outlier_rows], kind="stable")]
    return ItemScan(groups, outlier_rows, scores[outlier_rows])
