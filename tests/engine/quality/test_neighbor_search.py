import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from birchlog.engine.quality import neighbor_search
from birchlog.engine.quality.neighbor_search import find_neighbors


@pytest.fixture
def compared_pair_counts(monkeypatch):
    """Use the forest above 100 rows, and record the size of each distance matrix."""
    counts, compute = [], neighbor_search.compute_squared_distances
    merge = neighbor_search._merge_candidates

    def record(first, second):
        counts.append(len(first) * len(second))
        return compute(first, second)

    def record_leaf(indexes, distances, leaf, products):
        counts.append(products.size)
        merge(indexes, distances, leaf, products)

    monkeypatch.setattr(neighbor_search, "_merge_candidates", record_leaf)
    monkeypatch.setattr(neighbor_search, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(neighbor_search, "MAX_LEAF_ROWS", 100)
    monkeypatch.setattr(neighbor_search, "compute_squared_distances", record)
    return counts


def test_the_exact_search_equals_scikit_learn(digits):
    rows = np.arange(100, 1400)
    expected = NearestNeighbors(n_neighbors=5).fit(digits[0][rows]).kneighbors()[0]
    assert find_neighbors(digits[0], rows, 5).distances == pytest.approx(expected, abs=1e-3)


def test_the_forest_finds_most_neighbors_once_each(digits, compared_pair_counts):
    expected = NearestNeighbors(n_neighbors=5).fit(digits[0]).kneighbors()[0]
    result = find_neighbors(digits[0], np.arange(len(expected)), 5)
    assert np.isclose(result.distances[:, 0], expected[:, 0]).mean() > 0.95
    assert all(len({row, *indexes}) == 6 for row, indexes in enumerate(result.indexes.tolist()))


@pytest.mark.parametrize("scale", [1, 0], ids=["noise", "identical rows"])
def test_the_forest_compares_a_linear_number_of_pairs(compared_pair_counts, scale):
    vectors = scale * np.random.default_rng(0).standard_normal((8000, 16), np.float32)
    totals = []
    for row_count in (2000, 8000):
        compared_pair_counts.clear()
        find_neighbors(vectors, np.arange(row_count), 5)
        totals.append(sum(compared_pair_counts))
    assert totals[1] < 8 * totals[0] and totals[1] < 8000**2 / 8


def test_missing_neighbors_are_left_out_of_the_pairs():
    assert find_neighbors(np.eye(2), np.arange(2), 5).list_pairs().tolist() == [[0, 1], [1, 0]]
