"""Starting under `guided`, and its rounds.

`create` runs on disk up to the first suggestions, beside betula-cluster's `fit` in memory,
which labels no row. A round is `recluster` and `suggest` after one more page of 21 marks. Its peer
refits scikit-learn's logistic regression (C = 30, float32) and scores all rows. "First" is the
round that follows the import of all those marks at once; with 1,000, it also ties the rows to the
landmarks, and with 20,000 it fits the base model, as one round in 24 does again.
"Right" is the share of unconfirmed rows in their true class.
"""

import statistics
from collections.abc import Iterator

import numpy as np
from betula_cluster import Betula

import birchlog
from birchlog.simulator.users.expert import PAGE_SIZE

from . import data
from .baselines import create_logistic_regression, standardize_features
from .harness import Measurement, Options, measure_peer_seconds, measure_seconds


def confirm_rows(project: birchlog.Project, y: np.ndarray, rows: np.ndarray) -> None:
    project.mark(
        [
            birchlog.Accept(str(class_index), rows[y[rows] == class_index])
            for class_index in np.unique(y[rows])
        ]
    )


def measure_round_seconds(project: birchlog.Project) -> float:
    return measure_seconds(lambda: (project.recluster(), project.suggest(PAGE_SIZE)), max_repeats=1)


def compare_rounds(
    name: str, project: birchlog.Project, x: np.ndarray, y: np.ndarray, confirmed_count: int
) -> Measurement:
    confirm_rows(project, y, np.flatnonzero(~project.confirmed[:confirmed_count]))
    first_seconds, durations = measure_round_seconds(project), []
    for _ in range(3):
        confirm_rows(project, y, np.concatenate(list(project.suggest(PAGE_SIZE).values())))
        durations.append(measure_round_seconds(project))
    is_confirmed, peer, probabilities = project.confirmed, create_logistic_regression(), []
    peer_cost = measure_peer_seconds(
        lambda: probabilities.append(peer.fit(x[is_confirmed], y[is_confirmed]).predict_proba(x)),
        3,
        2,
    )
    class_by_cluster = np.full(project.labels.max() + 1, -1)
    class_by_cluster[list(project.names)] = [int(name) for name in project.names.values()]
    predictions = class_by_cluster[project.labels], peer.classes_[probabilities[0].argmax(axis=1)]
    accuracy, peer_accuracy = ((predicted == y)[~is_confirmed].mean() for predicted in predictions)
    note = f"first {first_seconds:.2f} s; right {accuracy:.1%}, the peer {peer_accuracy:.1%}"
    operation = f"a round, {confirmed_count:,} confirmed, {name}"
    return Measurement(
        operation, "logistic regression", statistics.median(durations), peer_cost, 2, note=note
    )


def measure_dataset(
    dataset_name: str, x: np.ndarray, y: np.ndarray, options: Options
) -> Iterator[Measurement]:
    cluster_count = int(y.max()) + 1
    name = f"{dataset_name} {len(x):,} x {x.shape[1]:,}, K = {cluster_count:,}"
    path, projects = options.scratch_directory / name, []

    def start_project() -> None:
        projects.append(birchlog.create(path, x, clusters=cluster_count, method="guided"))
        projects[0].suggest(PAGE_SIZE)

    cost = measure_seconds(start_project, max_repeats=1)
    with projects[0] as project:
        if len(x) >= 100_000:
            peer = Betula(n_clusters=cluster_count, method="kmeans", max_leaves=2000, seed=0)
            peer_cost = measure_seconds(lambda: peer.fit(x), max_repeats=1)
            labelling_seconds = peer_cost + measure_seconds(lambda: peer.predict(x), max_repeats=1)
            note = (
                f"with labels, the peer takes {labelling_seconds:.2f} s: "
                f"ratio {labelling_seconds / cost:.2f}"
            )
            yield Measurement(
                f"`create`, {name}", "betula-cluster", cost, peer_cost, 0.5, note=note
            )
        x = standardize_features(x)
        for confirmed_count in (1000, 20_000):
            if confirmed_count < len(x):
                yield compare_rounds(name, project, x, y, confirmed_count)


def measure_round_with_classes(class_count: int) -> float:
    """Return the median round on ten rows a class, of which five are confirmed."""
    y = np.arange(10 * class_count) % class_count
    x = data.generate_noise(class_count, 128, seed=1)[y] + data.generate_noise(len(y), 128)
    with birchlog.create(None, x) as project:
        confirm_rows(project, y, np.arange(5 * class_count))
        project.recluster()
        durations = []
        for _ in range(5):
            confirm_rows(project, y, np.concatenate(list(project.suggest(PAGE_SIZE).values())))
            durations.append(measure_round_seconds(project))
    return statistics.median(durations)


def load_kernels() -> None:
    """Load every kernel, including those for large row counts and large training sets."""
    x, y = data.generate_blobs(10_100, 8, 3)
    with birchlog.create(None, x, method="guided") as project:
        confirm_rows(project, y, np.arange(2100))
        project.recluster()


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    load_kernels()
    few_seconds, many_seconds = map(measure_round_with_classes, (500, 2000))
    yield Measurement(
        "a round, 2,000 classes of ten rows", "500 classes", many_seconds, few_seconds, 1 / 4
    )
    row_count = min(options.max_row_count, 1_000_000)
    yield from measure_dataset(
        "embeddings", *data.generate_embeddings(options.data_directory, row_count), options
    )
    if options.max_row_count >= 100_000:
        yield from measure_dataset("Fashion-MNIST", *data.load_fashion_mnist(), options)
        # With few columns and classes, the peers are at their best.
        yield from measure_dataset("blobs", *data.generate_blobs(100_000, 64, 10), options)
