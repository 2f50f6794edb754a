"""Active learning baselines: a scikit-learn or SciPy model, with margin sampling or herding."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from birchlog.simulator.users.expert import PAGE_SIZE

CORRECTION_EFFORT = 4
HERDING_POOL_SIZE = 2500

Model = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps labelled rows and their classes to the class probabilities of all rows."""
PageSelector = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Maps the shuffled unlabelled rows, their margins and the labelled rows to the next page."""


def standardize_features(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(axis=0)
    x /= np.sqrt(np.square(x).sum(axis=1).mean())
    return x


def create_logistic_regression() -> LogisticRegression:
    return LogisticRegression(alpha=1 / 30, max_iter=200)


def create_logistic_model(x: np.ndarray, class_count: int) -> Model:
    x = standardize_features(x)

    def predict_probabilities(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        probabilities, seen_classes = np.zeros((len(x), class_count), np.float32), np.unique(labels)
        if len(seen_classes) > 1:
            probabilities[:, seen_classes] = (
                create_logistic_regression().fit(x[rows], labels).predict_proba(x)
            )
        else:
            probabilities[:, seen_classes] = 1
        return probabilities

    return predict_probabilities


def create_label_spreading_model(x: np.ndarray, class_count: int) -> Model:
    """Return Zhou et al.'s label spreading over 10 neighbors, with a unit score for each class."""
    distances, neighbors = NearestNeighbors(n_neighbors=10).fit(x).kneighbors()
    weights = np.exp(-4 * distances**2 / (distances[:, -1:] ** 2 + 1e-12))
    edges = sparse.csr_array(
        (weights.ravel(), neighbors.ravel(), 10 * np.arange(len(x) + 1)), shape=(len(x), len(x))
    )
    edges = edges + edges.T
    sqrt_degrees = np.sqrt(edges.sum(axis=1))
    normalized_adjacency = (edges / sqrt_degrees[:, None] / sqrt_degrees).astype(np.float32).tocsr()

    def predict_probabilities(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        scores = initial_scores = np.zeros((len(x), class_count), np.float32)
        initial_scores[rows, labels] = 1 / np.bincount(labels)[labels]
        for _ in range(25):
            scores = 0.9 * (normalized_adjacency @ scores) + 0.1 * initial_scores
        return scores / (scores.sum(axis=1, keepdims=True) + 1e-30)

    return predict_probabilities


def select_by_margin(rows: np.ndarray, margins: np.ndarray, _: np.ndarray) -> np.ndarray:
    return rows[np.argsort(margins, kind="stable")[:PAGE_SIZE]]


def create_herding_selector(x: np.ndarray) -> PageSelector:
    """Return uncertainty herding (Bae, Oliveira and Sutherland), with an RBF kernel."""
    directions = normalize(standardize_features(x))

    def select_page(rows: np.ndarray, margins: np.ndarray, labelled: np.ndarray) -> np.ndarray:
        pool, uncertainty = rows[:HERDING_POOL_SIZE], 1 - margins[:HERDING_POOL_SIZE]
        cosines = directions[np.append(pool, labelled)] @ directions[pool].T
        similarities = np.exp(2 * cosines - 2)
        covered = similarities[len(pool) :].max(axis=0, initial=0)
        # Gains only fall, so one that is still the largest after its update is the maximum.
        gains = np.maximum(similarities[: len(pool)] - covered, 0) @ uncertainty
        page: list[int] = []
        while len(page) < PAGE_SIZE:
            best = int(gains.argmax())
            gains[best] = np.maximum(similarities[best] - covered, 0) @ uncertainty
            if gains.argmax() == best:
                page.append(best)
                gains[best], covered = -1, np.maximum(covered, similarities[best])
        return pool[page]

    return select_page


def run_active_learning(
    model: Model,
    select_page: PageSelector,
    y: np.ndarray,
    perceived_classes: np.ndarray,
    seed: int,
    page_count: int,
) -> np.ndarray:
    """Return (effort, accuracy, discovered classes) after each page."""
    generator = np.random.default_rng(seed)
    unlabelled_rows, predicted_classes = generator.permutation(len(y)), np.full(len(y), -1)
    page = select_page(unlabelled_rows, np.zeros(len(y), np.float32), unlabelled_rows[:0])
    effort, curve = 0, []
    for _ in range(page_count):
        effort += PAGE_SIZE + CORRECTION_EFFORT * np.count_nonzero(
            predicted_classes[page] != perceived_classes[page]
        )
        unlabelled_rows = generator.permutation(np.setdiff1d(unlabelled_rows, page))
        labelled_rows = np.setdiff1d(np.arange(len(y)), unlabelled_rows)
        probabilities = model(labelled_rows, perceived_classes[labelled_rows])
        predicted_classes = probabilities.argmax(axis=1)
        predicted_classes[labelled_rows] = perceived_classes[labelled_rows]
        curve.append(
            (
                effort,
                np.mean(predicted_classes == y),
                len(np.unique(perceived_classes[labelled_rows])),
            )
        )
        second, first = np.sort(probabilities[unlabelled_rows], axis=1)[:, -2:].T
        page = select_page(unlabelled_rows, first - second, labelled_rows)
    return np.array(curve)
