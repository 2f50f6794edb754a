"""A two-dimensional layout of the items, for display. No label depends on it."""

import numpy as np

from ..engine.numerics.arrays import Floats, Points

MAX_LANDMARKS = 4000  # The rows that t-SNE lays out. The others are placed among them.
MAX_COMPONENTS = 32
TSNE_ITERATIONS = 400
PERPLEXITY = 20
BARNES_HUT_ANGLE = 1.0  # The coarsest and quickest. It keeps neighbors as well as the default.
NEIGHBOR_COUNT = 4
NEIGHBOR_RADIUS = 0.03  # In the unit square. A neighbor that is farther off gets little weight.
CHUNK_SIZE = 20_000


def compute_layout(points: Points) -> Floats:
    """Return (x, y) in the unit square for each of `points`, with similar ones close together."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE
    from sklearn.neighbors import NearestNeighbors
    from threadpoolctl import threadpool_limits

    generator = np.random.default_rng(0)
    landmarks = np.sort(generator.permutation(len(points))[:MAX_LANDMARKS])
    if len(landmarks) <= NEIGHBOR_COUNT:
        return generator.random((len(points), 2), np.float32)

    def convert_points(rows: Points) -> Floats:
        """Add noise of one quantization step, which separates equal points, and a second column."""
        padded = np.pad(rows, ((0, 0), (0, max(0, 2 - rows.shape[1])))).astype(np.float32)
        padded[:, :2] += generator.random((len(rows), 2), np.float32)
        return padded

    sample = convert_points(points[landmarks])
    pca = PCA(min(MAX_COMPONENTS, *sample.shape), random_state=0)
    components = pca.fit_transform(sample)
    perplexity = min(PERPLEXITY, (len(sample) - 1) / 3)
    tsne = TSNE(
        perplexity=perplexity, max_iter=TSNE_ITERATIONS, angle=BARNES_HUT_ANGLE, random_state=0
    )
    # Its threads would spin at a barrier in every iteration, whenever a round is using the cores.
    with threadpool_limits(1, "openmp"):
        positions = tsne.fit_transform(components)
    positions = (positions - positions.min(axis=0)) / np.maximum(np.ptp(positions, axis=0), 1e-9)
    layout = np.empty((len(points), 2), np.float32)
    if len(landmarks) < len(points):
        index = NearestNeighbors(n_neighbors=NEIGHBOR_COUNT, algorithm="brute").fit(components)
        for start in range(0, len(points), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            distances, neighbors = index.kneighbors(pca.transform(convert_points(points[chunk])))
            layout[chunk] = _interpolate_positions(positions[neighbors], distances, generator)
    layout[landmarks] = positions
    return layout


def _interpolate_positions(
    positions: Floats, distances: Floats, generator: np.random.Generator
) -> Floats:
    """Return a weighted mean of each row's neighbors, which are nearest first.

    A neighbor in another part of the map is discounted, or the mean would lie in empty space. The
    random factor spreads out the rows that share their neighbors.
    """
    offsets = np.linalg.norm(positions - positions[:, :1], axis=2)
    weights = np.exp(-((offsets / NEIGHBOR_RADIUS) ** 2)) / (distances + 1) ** 2
    weights *= generator.exponential(size=weights.shape)
    means: Floats = np.einsum("nk,nkd->nd", weights, positions) / weights.sum(axis=1, keepdims=True)
    return means
