"""The k-nearest-neighbor graph, and feature smoothing on it."""

import numpy as np

from ..numerics.arrays import Floats, Ints, Points, RaggedArray
from ..numerics.jit import kernel
from ..numerics.linalg import UNIT_NORM, sum_sequentially, sum_weighted_rows
from ..numerics.parallel import run_in_chunks
from .calibration import exponentiate_scores

NEIGHBOR_COUNT, EDGE_COUNT, CANDIDATE_COUNT = 10, 14, 20
"""The best of the nearest candidates get edges, and the first of those count as neighbors."""
HUB_PENALTY = 0.5
"""The part of a candidate's mean similarity to its own neighbors that is taken off its score."""
EDGE_DECAY = 2
"""The edge to the last neighbor weighs exp(-EDGE_DECAY) of the edge to the first."""
MUTUAL_EDGE_WEIGHT = 3
"""The weight of a mutual edge relative to a one-way edge."""
SMOOTHING_WEIGHT = 0.93
"""The fraction of a smoothed vector that comes from its neighbors."""
SMOOTHING_STEPS = 12
LANE_COUNT = 32


def find_top_k(queries: Floats, columns: Floats, count: int) -> tuple[Ints, Floats]:
    """Return the indexes and values of each query's `count` largest dot products with `columns`."""
    return select_top_k(queries @ columns, count)


@kernel
def select_top_k(matrix: Floats, count: int) -> tuple[Ints, Floats]:
    """Return the `count` largest values of each row, in descending order, and their indexes.

    The maximum of each of 32 interleaved lanes is found with vector instructions. The count-th
    largest maximum is a lower bound, so only lanes that reach it are read again. The lowest index
    wins a tie.
    """
    result = np.empty((len(matrix), count), np.int32)
    values = np.empty((len(matrix), count), np.float32)
    lane_maxima, top_keys = np.empty(LANE_COUNT, np.int32), np.empty(count, np.int64)
    for row in range(len(matrix)):
        products = matrix[row]
        lane_maxima[:] = lower_bound = -(1 << 30)
        for start in range(0, len(products), LANE_COUNT):
            part = products[start : start + LANE_COUNT]
            for lane in range(len(part)):
                lane_maxima[lane] = max(lane_maxima[lane], np.int32(part[lane]))
        for lane in range(LANE_COUNT):
            rank = 0
            for other in range(LANE_COUNT):
                rank += lane_maxima[other] >= lane_maxima[lane]
            lower_bound = max(lower_bound, lane_maxima[lane] if rank >= count else lower_bound)
        top_keys[:] = (lower_bound - 1) << 32
        for lane in range(LANE_COUNT):
            for column in range(
                lane, len(products) if lane_maxima[lane] >= lower_bound else 0, LANE_COUNT
            ):
                key, index = (int(np.int32(products[column])) << 32) - column, count - 1
                if key > top_keys[index]:
                    while index and top_keys[index - 1] < key:
                        top_keys[index] = top_keys[index - 1]
                        index -= 1
                    top_keys[index] = key
        for index in range(count):
            result[row, index] = -top_keys[index] & 0xFFFFFFFF
            values[row, index] = products[result[row, index]]
    return result, values


def find_neighbors(vectors: Points, count: int) -> tuple[Ints, Floats]:
    """Return up to `count` nearest neighbors of each of `vectors`, and their dot products.

    There is at most one for every 16 vectors. With fewer than 16, a vector is its own neighbor.
    """
    count, matrix = min(count, len(vectors) // 16), vectors.astype(np.float32)
    indexes = np.empty((len(matrix), count + 1), np.int64)
    products = np.empty(indexes.shape, np.float32)

    def search_chunk(chunk: slice) -> None:
        indexes[chunk], products[chunk] = find_top_k(matrix[chunk], matrix.T, count + 1)

    run_in_chunks(search_chunk, len(matrix), 256)
    return (indexes[:, 1:], products[:, 1:]) if count else (indexes, products)


def build_knn_graph(vectors: Points) -> tuple[Ints, Floats]:
    """Return the targets of the edges from each of `vectors`, best first, and their weights.

    Hubs, which are near to many classes, are penalized as in cross-domain similarity local scaling.
    """
    candidates, products = find_neighbors(vectors, CANDIDATE_COUNT)
    nearest = products[:, :NEIGHBOR_COUNT]
    scores = products - HUB_PENALTY * (sum_sequentially(nearest) / nearest.shape[1])[candidates]
    order = np.argsort(-scores, axis=1, kind="stable")[:, :EDGE_COUNT]
    gaps = scores.max(axis=1, keepdims=True) - np.take_along_axis(scores, order, axis=1)
    gaps /= gaps[:, nearest.shape[1] - 1, None] + UNIT_NORM * UNIT_NORM / 1000
    weights = exponentiate_scores(gaps.astype(np.float32).ravel(), float(-EDGE_DECAY))
    return np.take_along_axis(candidates, order, axis=1), weights.reshape(gaps.shape)


def smooth_features(vectors: Points, targets: Ints, weights: Floats) -> Floats:
    """Return `vectors` after personalized PageRank on the graph from `build_knn_graph`.

    Each vector moves towards the dense region of its class.
    """
    size, count = targets.shape
    sources, ends, forward = np.repeat(np.arange(size), count), targets.ravel(), weights.ravel()
    is_reverse = targets[ends] == sources[:, None]
    is_one_way = ~is_reverse.any(axis=1)
    backward = (weights[ends] * is_reverse).max(axis=1)
    symmetric = forward + backward + 2 * (MUTUAL_EDGE_WEIGHT - 1) * np.minimum(forward, backward)
    edge_starts, edge_ends = (
        np.append(sources, ends[is_one_way]),
        np.append(ends, sources[is_one_way]),
    )
    symmetric = np.append(symmetric, symmetric[is_one_way])
    edge_weights = SMOOTHING_WEIGHT * symmetric / np.bincount(edge_starts, symmetric)[edge_starts]
    edges = RaggedArray.from_keys(edge_starts, np.arange(len(edge_starts)), size)
    graph, edge_weights = (
        RaggedArray(edge_ends[edges.rows], edges.starts, edges.stops),
        edge_weights[edges.rows],
    )
    smoothed = vectors.astype(np.float32)
    restart_term = np.float32(1 - SMOOTHING_WEIGHT) * smoothed
    for _ in range(SMOOTHING_STEPS):
        smoothed = sum_weighted_rows(smoothed, graph, edge_weights)
        smoothed += restart_term
    return smoothed
