import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

import birchlog
from birchlog import BirchlogError
from birchlog.engine.queries import search


def compute_recall(project, features, queries):
    expected = NearestNeighbors(n_neighbors=10).fit(features).kneighbors(queries)[1]
    actual = [project.similar(query) for query in queries]
    return np.mean([len(set(a) & set(b)) for a, b in zip(actual, expected, strict=True)]) / 10


def compute_index_recall(project, queries, count=10):
    """Return the recall among the stored points, whose rounding can swap close neighbors."""
    points, query_points = project.points.astype(float), project.quantize(queries).astype(float)
    radii = NearestNeighbors(n_neighbors=count).fit(points).kneighbors(query_points)[0][:, -1:]
    actual = np.array([project.similar(query, count) for query in queries])
    return np.mean(np.linalg.norm(points[actual] - query_points[:, None], axis=2) <= radii + 1e-6)


def test_a_small_collection_is_searched_in_full():
    features = np.random.default_rng(0).normal(size=(1050, 30))
    assert (
        compute_recall(birchlog.create(None, features[50:]), features[50:], features[:50]) >= 0.99
    )


@pytest.fixture
def index_builds(monkeypatch):
    """Index 2,000 rows or more from the first query on, and list the row count of each build."""
    row_counts, train_quantizer = [], search.train_quantizer

    def record_build(points, random):
        row_counts.append(len(points))
        return train_quantizer(points, random)

    monkeypatch.setattr(search, "train_quantizer", record_build)
    monkeypatch.setattr(search, "MAX_EXACT_ROWS", 1999)
    monkeypatch.setattr(search, "EXACT_QUERY_COUNT", 0)
    return row_counts


def generate_features(distribution, row_count):
    generator = np.random.default_rng(0)
    blobs, classes = make_blobs(row_count, 100, centers=20, random_state=0)
    return {
        "decaying variance": blobs / np.arange(1, 101) ** 0.5,
        "unequal densities": blobs[:, :24] * (1 + classes[:, None]),
        "noise": generator.normal(size=(row_count, 65)),
        "three columns": generator.uniform(size=(row_count, 3)),
        "sparse": generator.exponential(size=blobs.shape) * (generator.random(blobs.shape) < 0.1),
    }[distribution]


@pytest.mark.parametrize(
    "distribution", ["decaying variance", "unequal densities", "noise", "three columns", "sparse"]
)
def test_the_index_has_high_recall_on_any_distribution(index_builds, distribution):
    features = generate_features(distribution, 8200)
    project = birchlog.create(None, features[200:], method="paper")
    assert compute_index_recall(project, features[:200]) >= 0.99
    assert index_builds == [8000]


def test_recall_holds_beyond_a_group_of_near_duplicates(index_builds):
    generator = np.random.default_rng(0)
    originals = generator.normal(size=(700, 32))
    features = originals[200:].repeat(16, axis=0) + generator.normal(0, 0.01, (8000, 32))
    project = birchlog.create(None, features, method="paper")
    assert compute_index_recall(project, originals[:200]) >= 0.98
    assert compute_index_recall(project, features[::40], count=50) >= 0.98
    assert index_builds == [8000]


def test_recall_holds_after_most_rows_are_removed(index_builds):
    features = generate_features("decaying variance", 8200)
    project = birchlog.create(None, features[:8000], method="paper")
    project.remove(range(800, 8000))
    assert compute_recall(project, features[:800], features[8000:]) >= 0.98
    assert index_builds == [8000]


def test_adds_and_removes_reach_the_index_without_a_rebuild(index_builds):
    features = generate_features("decaying variance", 4600)
    project = birchlog.create(None, features[:3000], method="paper")
    for stop in (3001, 3500, 4400):
        project.similar(features[0])
        project.add(features[len(project.labels) : stop])
        assert project.similar(features[stop - 1])[0] == stop - 1
    assert compute_recall(project, features[:4400], features[4400:]) >= 0.98
    assert max(project.at(1).similar(features[4399])) < 3000
    project.remove(range(5, 4400))
    assert sorted(project.similar(features[4399])) == [0, 1, 2, 3, 4]
    project.undo()
    assert project.similar(features[4399])[0] == 4399
    assert index_builds == [3000]
    project.add(features[4400:])
    assert project.similar(features[4599], count=1) == [4599]
    assert index_builds == [3000, 4600]


def test_duplicates_come_in_row_order(index_builds):
    project = birchlog.create(
        None, np.tile([[0, 0], [5, 1]], (1500, 1)), clusters=2, method="paper"
    )
    assert project.similar([4, 1], count=3) == [1, 3, 5]
    assert index_builds == [3000]


def test_the_first_queries_are_exact_and_build_no_index(index_builds, monkeypatch):
    monkeypatch.setattr(search, "EXACT_QUERY_COUNT", 2)
    project = birchlog.create(None, np.arange(2000)[:, None], method="paper")
    for expected_builds in ([], [], [2000]):
        assert project.similar([0], count=3) == [0, 1, 2]
        assert index_builds == expected_builds


def test_results_come_nearest_first_and_an_item_is_not_its_own_neighbor():
    project = birchlog.create(None, [[0], [10], [3], [7]], clusters=2)
    assert project.similar([6], count=9) == [3, 2, 1, 0]
    assert project.similar_to(2, count=2) == [0, 3]
    with pytest.raises(BirchlogError, match="2 columns, but the project has 1"):
        project.similar([1, 2])


def test_new_items_are_classified_without_being_added(digits):
    features, classes = digits
    project = birchlog.create(None, features[:1500], method="paper")
    project.mark(birchlog.Accept(str(k), np.flatnonzero(classes[:1500] == k)) for k in range(10))
    digest, names = project.digest, project.names
    clusters, confidence = project.classify(features[1500:])
    is_correct = np.array([int(names[cluster]) for cluster in clusters]) == classes[1500:]
    assert is_correct.mean() > 0.93
    assert confidence[is_correct].mean() > confidence[~is_correct].mean() + 0.15
    assert project.digest == digest
