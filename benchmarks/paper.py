"""The paper's method.

A round is `recluster` under `paper` with strategy 6, on 10,000 x 64 in 10 classes, after a first
batch of marks. The peers get the very pairs that the strategy deduces, and fit afresh, as they have
no other way. betula-cluster refuses constraints that its leaves contradict, so the marked rows are
drawn from different leaves of its tree. PCKMeans (active-semi-supervised-clustering) is timed once.

The fifty rounds are a whole simulated run: the first clustering, pages, marks, questions, rounds
and measures. Fifty fits count as five times ten. Without the data directory, blobs of the same
shapes stand in for the real features.
"""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import Mock

import numpy as np
from betula_cluster import Betula
from sklearn.cluster import KMeans

import birchlog
from birchlog.engine.numerics.arrays import normalize_pairs
from birchlog.engine.paper.strategies import deduce_hardest_from_smaller
from birchlog.simulator.metrics import match_partitions

from .data import generate_blobs
from .harness import Measurement, Options, measure_peer_seconds, measure_seconds

# PCKMeans does not use metric-learn, which its package imports and which needs an old scikit-learn.
sys.modules["metric_learn"] = Mock()
with np.errstate():  # This import would make every later underflow an error.
    from active_semi_clustering.semi_supervised.pairwise_constraints import PCKMeans

ROW_COUNT, COLUMN_COUNT, CLASS_COUNT = 10_000, 64, 10
MAX_LEAVES = 2000
MIN_CONSTRAINTS = 1000
ROUND_COUNT = 50
TIMED_FIT_COUNT = 10


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    yield from compare_single_round(options)
    yield compare_simulation(options)


def compare_single_round(options: Options) -> Iterator[Measurement]:
    if options.data_directory:
        name, (x, y) = (
            "Fashion-MNIST's PCA",
            load_features(options.data_directory / "effort" / "fashion10k-pca.npz"),
        )
    else:
        name, (x, y) = "blobs", generate_blobs(ROW_COUNT, COLUMN_COUNT, CLASS_COUNT)
    leaves = create_betula().fit(x).assign_microclusters(x)
    candidates = np.random.default_rng(0).permutation(np.unique(leaves, return_index=True)[1])
    for count in range(100, len(candidates), 50):
        must_links, cannot_links = deduce_pairs(x, y, rows := candidates[:count])
        if len(must_links) + len(cannot_links) >= MIN_CONSTRAINTS:
            break
    operation = f"a round, {len(must_links) + len(cannot_links):,} constraints"
    # Each repeat has a new project, so that it starts with empty caches.
    cost = statistics.median(
        measure_seconds(create_reviewed_project(x, y, rows).recluster, max_repeats=1)
        for _ in range(5)
    )

    peer_cost = measure_seconds(
        lambda: create_betula().fit_predict(x, must_link=must_links, cannot_link=cannot_links)
    )
    yield Measurement(operation, "betula-cluster's constrained fit", cost, peer_cost, 2, note=name)
    np.random.seed(0)  # noqa: NPY002 - PCKMeans draws from the global stream.
    peer_cost = measure_seconds(
        lambda: PCKMeans(CLASS_COUNT).fit(x, ml=must_links.tolist(), cl=cannot_links.tolist()), 1
    )
    yield Measurement(operation, "PCKMeans", cost, peer_cost, 1000, note=name)


def create_betula() -> Betula:
    return Betula(n_clusters=CLASS_COUNT, method="kmeans", max_leaves=MAX_LEAVES, seed=0)


def create_reviewed_project(
    x: np.ndarray, y: np.ndarray, rows: np.ndarray, strategy: object = 6
) -> birchlog.Project:
    """Return a new project in which each of `rows` is accepted, or moved to its class's cluster."""
    project = birchlog.create(None, x, clusters=CLASS_COUNT, method="paper", strategy=strategy)
    labels = project.labels
    matched = match_partitions(y, labels)
    unmatched_clusters = iter(set(range(CLASS_COUNT)) - set(matched.values()))
    cluster_by_class = [
        matched[class_index] if class_index in matched else next(unmatched_clusters)
        for class_index in range(CLASS_COUNT)
    ]
    expected = np.array(cluster_by_class)[y]
    for cluster in range(CLASS_COUNT):
        cluster_rows = rows[labels[rows] == cluster]
        move = {row: expected[row] for row in cluster_rows if expected[row] != cluster}
        project.review(cluster, accept=cluster_rows[expected[cluster_rows] == cluster], move=move)
    return project


def deduce_pairs(x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    deduced = []

    def recording_strategy(feedback: birchlog.Feedback) -> birchlog.Constraints:
        deduced.append(deduce_hardest_from_smaller(feedback))
        return deduced[-1]

    create_reviewed_project(x, y, rows, recording_strategy).recluster()
    return normalize_pairs(deduced[0].must), normalize_pairs(deduced[0].cannot)


def compare_simulation(options: Options) -> Measurement:
    if options.data_directory:
        name, (x, y) = (
            "Caltech101, rgSIFT",
            load_features(options.data_directory / "caltech101-rgsift.npz"),
        )
    else:
        name, (x, y) = "blobs", generate_blobs(9144, 200, 102)
    dataset = birchlog.Dataset.of(x, y)

    def run_simulation(round_count: int) -> None:
        birchlog.simulate(
            dataset, methods=["paper"], scenarios=[7], seeds=[0], rounds=round_count, jobs=1
        )

    def fit_kmeans() -> None:
        for seed in range(TIMED_FIT_COUNT):
            KMeans(len(dataset.class_names), n_init=1, random_state=seed).fit(x)

    run_simulation(2)
    operation, peer = (
        f"{ROUND_COUNT} rounds of scenario 7",
        f"{ROUND_COUNT} fits of KMeans(n_init=1)",
    )
    cost, peer_cost = (
        measure_seconds(lambda: run_simulation(ROUND_COUNT), 1),
        measure_peer_seconds(fit_kmeans, 1) * ROUND_COUNT / TIMED_FIT_COUNT,
    )
    return Measurement(operation, peer, cost, peer_cost, 1, note=name)


def load_features(file: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(file) as arrays:
        return arrays["X"].astype(np.float32), arrays["y"]
