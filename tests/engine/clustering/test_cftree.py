import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import v_measure_score

import birchlog
from birchlog.engine.clustering import cftree
from birchlog.engine.clustering.cf import ClusteringFeatures
from birchlog.engine.distances import compute_distance_matrix, nearest


def generate_points(seed, row_count, column_count, max_magnitude=500):
    generator = np.random.default_rng(seed)
    return generator.integers(-max_magnitude, max_magnitude + 1, (row_count, column_count)).astype(
        np.int16
    )


def build_tree(points, budget):
    empty_counts = np.empty(0, np.int64)
    return cftree.insert_rows(points, np.arange(len(points)), points[:0], empty_counts, 0.0, budget)


def compute_squared_error(features, labels):
    return sum(features[labels == k].var(axis=0).sum() * (labels == k).sum() for k in set(labels))


@settings(max_examples=25)
@given(st.integers(0, 99), st.integers(2, 3000), st.integers(1, 9), st.integers(2, 400))
def test_entries_meet_the_budget_and_the_threshold(seed, row_count, column_count, budget):
    points = generate_points(seed, row_count, column_count)
    insertion = build_tree(points, budget)
    cfs = ClusteringFeatures.from_assignment(points, insertion.row_entries)
    assert cfs.counts.min() > 0
    assert len(cfs.counts) <= budget
    radii_squared = cfs.squares / cfs.counts - ((cfs.sums / cfs.counts[:, None]) ** 2).sum(axis=1)
    assert np.sqrt(radii_squared.max()) <= np.sqrt(insertion.threshold) + 1e-3


def test_the_tree_is_balanced_and_each_node_sums_its_children():
    points = generate_points(0, 6000, 4)
    tree, _ = cftree._rebuild_tree(points, np.ones(6000, np.int64), 6000, 0.0, max_merges=0)
    level = [tree.counters[cftree.ROOT]]
    for _ in range(3):
        children = [tree.children[node, : tree.child_counts[node]] for node in level]
        assert all(0 < len(node_children) <= cftree.BRANCHING_FACTOR for node_children in children)
        for node, node_children in zip(level, children, strict=True):
            if node != tree.counters[cftree.ROOT]:
                assert tree.counts[node] == tree.counts[node_children].sum()
                assert (tree.sums[node] == tree.sums[node_children].sum(axis=0)).all()
        level = np.concatenate(children)
    assert sorted(level) == list(range(6000))


def test_distances_are_exact_at_the_maximum_norm():
    vectors = np.random.default_rng(0).normal(size=(200, 700))
    points = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True) * 4094).astype(np.int16)
    points = np.concatenate([points, -points])
    expected = ((points[:, None].astype(np.int64) - points[:60]) ** 2).sum(axis=2)
    assert (compute_distance_matrix(points, points[:60]) == expected).all()
    assert (nearest(points, points[:60]) == expected.argmin(axis=1)).all()


def test_reassigning_equals_recomputing_the_sums():
    points, generator = generate_points(1, 300, 5), np.random.default_rng(1)
    cfs = ClusteringFeatures.from_assignment(points, generator.integers(-1, 4, 200))
    for row_count in (300, 250):
        assignment = generator.integers(-1, 6, row_count)
        cfs = cfs.reassign(points, assignment)
        for group in range(6):
            members = points[:row_count][assignment == group].astype(np.int64)
            assert cfs.counts[group] == len(members)
            assert (cfs.sums[group] == members.sum(axis=0)).all()
            assert cfs.squares[group] == (members**2).sum()


@pytest.mark.parametrize("method", ["paper", "hmrf"])
def test_the_first_clustering_is_as_tight_as_scikit_learns(digits, method):
    features, _ = digits
    labels = birchlog.create(None, features, clusters=10, method=method).labels
    assert (
        compute_squared_error(features, labels)
        < 1.04 * KMeans(10, n_init=5, random_state=0).fit(features).inertia_
    )


def test_rows_sorted_by_class_cluster_as_well_as_shuffled_ones():
    features, classes = make_blobs(6000, 20, centers=25, cluster_std=5, random_state=0)

    def compute_v_measure(order):
        project = birchlog.create(None, features[order], clusters=25, entries=300, method="paper")
        return v_measure_score(classes[order], project.labels)

    assert compute_v_measure(np.argsort(classes)) > compute_v_measure(np.arange(6000)) - 0.02 > 0.9
