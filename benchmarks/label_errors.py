"""Label errors.

Every item is confirmed, and 5% of the labels are changed: to a random class, to the class whose
centroid is nearest to the true class's, or to the other class whose centroid is nearest to the
item. The shortfall is 1 minus the average precision of the ranking, summed over the sets. cleanlab
ranks by self-confidence, from logistic regression with 5-fold cross-validation on centred features
of unit mean square norm; its C is the best of 1, 10 and 100 for each set, which is not timed.
"""

import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, euclidean_distances, f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import birchlog

from .harness import Measurement, Options

ERROR_RATE = 0.05
ERROR_KINDS = ("random", "nearest to the class", "nearest to the item")
PEER = "cleanlab"
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


class Result(NamedTuple):
    shortfall: float
    f1: float
    cpu_seconds: float


def load_sets(options: Options) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    yield "digits", *load_digits(return_X_y=True)
    if directory := options.data_directory:
        paths = [directory / "wang-dinov2s.npz", *sorted(directory.glob("effort/*.npz"))]
        for path in [*paths, directory / "names" / "banking77-minilm.npz"]:
            with np.load(path) as arrays:
                classes = np.unique(arrays["y"], return_inverse=True)[1]
                yield path.stem, arrays["X"].astype(np.float32), classes


def plant_errors(x: np.ndarray, y: np.ndarray, kind: str, seed: int = 0) -> np.ndarray:
    generator, class_count = np.random.default_rng(seed), y.max() + 1
    centroids = np.array([x[y == label].mean(axis=0) for label in range(class_count)])
    costs = {
        "random": generator.random((len(y), class_count)),
        "nearest to the class": euclidean_distances(centroids)[y],
        "nearest to the item": euclidean_distances(x, centroids),
    }[kind]
    costs[np.arange(len(y)), y] = np.inf
    return np.where(generator.random(len(y)) < ERROR_RATE, costs.argmin(axis=1), y)


def create_labelled_project(x: np.ndarray, labels: np.ndarray, path=None) -> birchlog.Project:
    project = birchlog.create(path, x)
    project.mark(birchlog.Accept(str(k), np.flatnonzero(labels == k)) for k in np.unique(labels))
    return project


def run_birchlog(x: np.ndarray, labels: np.ndarray, is_wrong: np.ndarray) -> Result:
    with create_labelled_project(x, labels) as project:
        start = time.process_time()
        quality = project.label_quality
        seconds = time.process_time() - start
    shortfall = 1 - average_precision_score(is_wrong, -quality)
    return Result(shortfall, f1_score(is_wrong, quality < 0.5), seconds)


def run_cleanlab(x: np.ndarray, labels: np.ndarray, is_wrong: np.ndarray, c: float) -> Result:
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    start = time.process_time()
    features = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(alpha=1 / c)
        probabilities = cross_val_predict(model, features, labels, cv=FOLDS, method="predict_proba")
    quality = get_label_quality_scores(labels, probabilities)
    is_flagged = find_label_issues(labels, probabilities, n_jobs=1)
    seconds = time.process_time() - start
    shortfall = 1 - average_precision_score(is_wrong, -quality)
    return Result(shortfall, f1_score(is_wrong, is_flagged), seconds)


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    results = defaultdict(list)
    for name, x, y in load_sets(options):
        cases = [(labels, labels != y) for labels in (plant_errors(x, y, k) for k in ERROR_KINDS)]
        ours = np.array([run_birchlog(x, *case) for case in cases])
        peer_runs = ([run_cleanlab(x, *case, c) for case in cases] for c in (1, 10, 100))
        peer = min(map(np.array, peer_runs), key=lambda run: run[:, 0].sum())
        for kind, pair in zip(ERROR_KINDS, zip(ours, peer, strict=True), strict=True):
            results[kind].append(pair)
        our_mean, peer_mean = Result(*ours.mean(axis=0)), Result(*peer.mean(axis=0))
        yield Measurement(
            f"`label_quality`, {name}, CPU time",
            PEER,
            our_mean.cpu_seconds,
            peer_mean.cpu_seconds,
            1,
            note=f"average precision {1 - our_mean.shortfall:.3f}, {1 - peer_mean.shortfall:.3f}",
        )
    results["all kinds"] = [pair for kind in ERROR_KINDS for pair in results[kind]]
    for kind, pairs in results.items():
        shortfalls, f1_scores = np.sum(pairs, axis=0)[:, 0], np.mean(pairs, axis=0)[:, 1]
        yield Measurement(
            f"shortfall, {kind}",
            PEER,
            *shortfalls.tolist(),
            2 if kind == "all kinds" else None,
            "effort",
            "F1 of the listed errors {:.2f}, {:.2f}".format(*f1_scores),
        )
