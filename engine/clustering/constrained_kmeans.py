"""Constrained k-means: equations 5 to 10 over CF entries, and equations 1 to 3 over items.

The two are one problem, for an item is an entry with N = 1. Either is called a unit here.
Unlike equation 5, the distortion of a unit is weighted by its N. Only then do the centres of
equations 8 to 10 minimise it, as the paper's argument for convergence needs.
"""

import math
from typing import NamedTuple

import numpy as np

from ..distances import compute_distance_matrix
from ..numerics.arrays import Floats, Ints, Pairs, Points, create_empty_pairs
from ..numerics.jit import kernel
from ..numerics.random import RandomStream
from .cf import ClusteringFeatures
from .penalties import (
    LinkGraph,
    UnitLinks,
    build_link_graph,
    compute_penalties,
    create_empty_links,
    estimate_max_distance,
    update_penalties,
)

MAX_ITERATIONS = 100
MAX_SWEEPS = 50


class KMeansResult(NamedTuple):
    """The labels, and the trace of the objective."""

    labels: Ints
    trace: list[float]
    """The objective after each re-assignment and each re-estimation. It never rises."""


def run_constrained_kmeans(
    units: Points,
    weights: Ints,
    labels: Ints,
    random: RandomStream,
    links: UnitLinks | None = None,
    forbidden: Pairs | None = None,
) -> KMeansResult:
    """Improve `labels` until none changes. No cluster loses its last unit.

    Args:
        units: The mean of each unit.
        weights: The size N of each unit.
        labels: The initial cluster of each unit, from 0.
        random: The stream for the order of reassignment.
        links: The must-link and cannot-link constraints.
        forbidden: Pairs (index in `links.units`, cluster) that may not be assigned.
    """
    links = create_empty_links() if links is None else links
    constrained, cluster_count = links.units, int(labels.max()) + 1
    labels = labels.astype(np.int64)
    unconstrained = np.setdiff1d(np.arange(len(units)), constrained, assume_unique=True)
    unconstrained_means, constrained_means = (
        units[unconstrained] if len(constrained) else units,
        units[constrained],
    )
    sizes = np.bincount(labels, minlength=cluster_count)
    penalties = np.zeros((len(constrained), cluster_count))
    if len(constrained):
        graph = build_link_graph(
            links, constrained_means, weights[constrained], estimate_max_distance(units)
        )
        must_link_total = compute_penalties(graph, labels[constrained], penalties)
        penalties[tuple((create_empty_pairs() if forbidden is None else forbidden).T)] = np.inf

    cfs, trace = ClusteringFeatures.from_assignment(units, labels.copy(), weights), []
    for _ in range(MAX_ITERATIONS):
        centres = cfs.means
        move_count = _reassign_unconstrained(
            unconstrained, cfs.find_nearest(unconstrained_means), labels, sizes
        )
        penalty = 0.0
        if len(constrained):
            costs = compute_distance_matrix(constrained_means, centres).astype(np.float64)
            costs *= weights[constrained, None]
            costs[:, cfs.counts == 0] = np.inf
            constrained_labels = labels[constrained]
            for _ in range(MAX_SWEEPS):
                sweep_move_count = _reassign_constrained(
                    graph,
                    random.permutation(len(constrained)),
                    costs,
                    penalties,
                    constrained_labels,
                    sizes,
                )
                move_count += sweep_move_count
                if not sweep_move_count:
                    break
            labels[constrained] = constrained_labels
            penalty = (
                must_link_total
                + math.fsum(penalties[np.arange(len(constrained)), constrained_labels].tolist())
            ) / 2
        cfs = cfs.reassign(units, labels.copy(), weights)
        trace += [
            cfs.compute_distortion(centres) + penalty,
            cfs.compute_distortion(cfs.means) + penalty,
        ]
        if not move_count:
            break
    return KMeansResult(labels, trace)


@kernel
def _reassign_unconstrained(units: Ints, targets: Ints, labels: Ints, sizes: Ints) -> int:
    """Move the units that have no constraint to their nearest centres."""
    move_count = 0
    for index in range(len(units)):
        source, target = labels[units[index]], targets[index]
        if source != target and sizes[source] > 1:
            labels[units[index]] = target
            sizes[source] -= 1
            sizes[target] += 1
            move_count += 1
    return move_count


@kernel
def _reassign_constrained(
    graph: LinkGraph, order: Ints, costs: Floats, penalties: Floats, labels: Ints, sizes: Ints
) -> int:
    """Equation 7: move each unit in turn to the cluster where it adds least to the objective."""
    move_count = 0
    for unit in order:
        source = target = labels[unit]
        min_cost = costs[unit, source] + penalties[unit, source]
        if sizes[source] == 1 and min_cost < np.inf:
            continue
        for cluster in range(costs.shape[1]):
            if costs[unit, cluster] + penalties[unit, cluster] < min_cost:
                target, min_cost = cluster, costs[unit, cluster] + penalties[unit, cluster]
        if target != source:
            update_penalties(graph, unit, source, target, penalties)
            labels[unit] = target
            sizes[source] -= 1
            sizes[target] += 1
            move_count += 1
    return move_count
