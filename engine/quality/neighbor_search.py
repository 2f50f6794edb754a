"""The nearest neighbors of every row: exact for few rows, and from a forest of trees for many.

A tree divides the rows by k-means until its leaves are small, and only rows that share a leaf are
compared. The time is O(n log n).
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched

import numpy as np

from ..numerics.arrays import Floats, Ints, RaggedArray
from ..numerics.jit import kernel
from ..numerics.parallel import run_in_chunks
from .neighbors import Neighbors, compute_squared_distances

MAX_EXACT_ROWS = 6000
MAX_LEAF_ROWS = 1500
TREE_COUNT = 4
MAX_BRANCH_COUNT = 48
SAMPLE_ROWS_PER_BRANCH = 24
LLOYD_ITERATIONS = 2
MAX_BRANCH_SHARE = 0.9  # A split with a larger branch is replaced by halves, to bound the depth.
CHUNK_ROWS = 1024
LEAVES_PER_REPORT = 64

type ProgressReporter = Callable[[int, int], None]
"""Receives the completed and the total amount of work."""


def find_neighbors(
    vectors: Ints | Floats, rows: Ints, count: int, on_progress: ProgressReporter | None = None
) -> Neighbors:
    """Return the `count` nearest neighbors of each of `vectors[rows]`, as indexes into `rows`."""
    indexes = np.repeat(np.arange(len(rows), dtype=np.int32)[:, None], count, axis=1)
    squared_distances = np.full(indexes.shape, np.inf, np.float32)
    is_exact = len(rows) <= MAX_EXACT_ROWS
    tree_count, max_leaf_rows = (1, MAX_EXACT_ROWS) if is_exact else (TREE_COUNT, MAX_LEAF_ROWS)

    def search_leaves(leaves: tuple[Ints, ...], chunk: slice) -> None:
        for leaf in leaves[chunk]:  # They are disjoint, so threads write to different rows.
            members = vectors[rows[leaf]].astype(np.float32)
            _merge_candidates(indexes, squared_distances, leaf, members @ members.T)

    done_count = 0
    for tree in range(tree_count):
        all_leaves = _build_leaves(vectors, rows, max_leaf_rows, np.random.default_rng(tree))
        for leaves in batched(all_leaves, LEAVES_PER_REPORT, strict=False):
            run_in_chunks(partial(search_leaves, leaves), len(leaves), 1)
            done_count += sum(map(len, leaves))
            if on_progress:
                on_progress(done_count, tree_count * len(rows))
    return Neighbors(indexes, np.sqrt(squared_distances))


@kernel
def _merge_candidates(indexes: Ints, distances: Floats, leaf: Ints, products: Floats) -> None:
    """Update the sorted neighbors of the rows of `leaf`, from their pairwise dot `products`."""
    squared_norms, last = np.diag(products).copy(), indexes.shape[1] - 1
    for first in range(len(leaf)):
        row_indexes, row_distances = indexes[leaf[first]], distances[leaf[first]]
        limit = row_distances[last]
        for second in range(len(leaf)):
            product = products[first, second]
            distance = (squared_norms[first] - product) + (squared_norms[second] - product)
            if distance >= limit or second == first or leaf[second] in row_indexes:
                continue
            distance, rank = max(distance, np.float32(0)), last
            while rank and row_distances[rank - 1] > distance:
                row_indexes[rank], row_distances[rank] = (
                    row_indexes[rank - 1],
                    row_distances[rank - 1],
                )
                rank -= 1
            row_indexes[rank], row_distances[rank] = leaf[second], distance
            limit = row_distances[last]


def _build_leaves(
    vectors: Ints | Floats, rows: Ints, max_leaf_rows: int, generator: np.random.Generator
) -> Iterator[Ints]:
    """Yield the leaves of one tree, as indexes into `rows`."""
    nodes: list[Ints] = [np.arange(len(rows))]
    while nodes:
        node = nodes.pop()
        if len(node) > max_leaf_rows:
            branch_count = min(MAX_BRANCH_COUNT, 2 * len(node) // max_leaf_rows)
            branches = _assign_branches(vectors, rows[node], branch_count, generator)
            nodes += RaggedArray.from_keys(branches, node, branch_count)
        elif len(node):
            yield node


def _assign_branches(
    vectors: Ints | Floats, rows: Ints, branch_count: int, generator: np.random.Generator
) -> Ints:
    """Return a branch for each of `rows`, from k-means on a sample."""
    sample_rows = generator.choice(rows, SAMPLE_ROWS_PER_BRANCH * branch_count)
    sample = vectors[sample_rows].astype(np.float32)
    centres = sample[:branch_count]
    for _ in range(LLOYD_ITERATIONS):
        nearest = compute_squared_distances(sample, centres).argmin(axis=1)
        membership = (nearest == np.arange(branch_count)[:, None]).astype(np.float32)
        centres = membership @ sample / np.maximum(membership.sum(axis=1, keepdims=True), 1)
    offsets = np.einsum("ij,ij->i", centres, centres) / 2
    branches, projections = np.empty(len(rows), np.int64), np.empty(len(rows), np.float32)
    for start in range(0, len(rows), CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        scores = vectors[rows[chunk]].astype(np.float32) @ centres.T - offsets
        branches[chunk], projections[chunk] = scores.argmax(axis=1), scores[:, 0]
    if np.bincount(branches).max() > MAX_BRANCH_SHARE * len(rows):
        branches[np.argsort(projections, kind="stable")] = 2 * np.arange(len(rows)) // len(rows)
    return branches
