"""The paper's two methods: its own over CF entries, and its baseline HMRF-kmeans over items."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..clustering.cf import compute_majority, separate_entries
from ..clustering.constrained_kmeans import run_constrained_kmeans
from ..clustering.entry_assignment import assign_entries
from ..clustering.kmeans import run_kmeans
from ..method import Problem, Solution
from ..model.neighborhoods import Neighborhoods
from ..numerics.arrays import NONE, Ints, Pairs, Points, encode_pairs, sort_unique
from .constraints import link_units
from .feedback import collect_feedback


class Units(NamedTuple):
    """What the solver assigns: the mean and size N of each unit, and the unit of each row."""

    means: Points
    weights: Ints
    by_row: Ints


class Paper:
    """Sections 3.1 to 3.4: a constraint on one item moves the whole entry that holds it."""

    pins = False
    uses_strategy = assigns_entries = moves_entries = True

    def start(self, problem: Problem) -> Solution:
        """Run k-means over the entries, then BIRCH's last phase, which corrects early insertions.

        Each row of `problem` goes to the nearest centre, and there to a near entry.
        """
        points, units = problem.points, _create_entry_units(problem, problem.state.entries)
        labels = run_kmeans(
            units.means, units.weights, problem.state.setup.clusters, problem.random
        )
        entries = assign_entries(points, units.means, units.weights, labels)
        compact_numbers = (
            np.cumsum(np.bincount(entries) > 0, dtype=np.int32) - 1
        )  # Some got no row.
        return Solution(labels[entries], entries=compact_numbers[entries])

    def solve(self, problem: Problem) -> Solution:
        """Split the entries that conflict with the feedback, and run constrained k-means."""
        entries = problem.state.entries
        for rows in _find_rows_to_separate(problem, _create_entry_units(problem, entries)):
            entries = separate_entries(entries, rows)
        return replace(
            _solve_units(problem, _create_entry_units(problem, entries)), entries=entries
        )


class Hmrf:
    """Equations 1 to 3 (Basu et al., 2004): constrained k-means over single items."""

    pins = False
    uses_strategy = True

    def start(self, problem: Problem) -> Solution:
        """Run k-means over the rows of `problem`."""
        points, weights, _ = _create_item_units(problem)
        return Solution(run_kmeans(points, weights, problem.state.setup.clusters, problem.random))

    def solve(self, problem: Problem) -> Solution:
        """Run constrained k-means over the rows of `problem`."""
        return _solve_units(problem, _create_item_units(problem))


def _create_entry_units(problem: Problem, entries: Ints) -> Units:
    cfs = problem.cache.get_entry_cfs(entries)
    if len(cfs.nonempty) == cfs.nonempty[-1] + 1:
        return Units(cfs.means[: len(cfs.nonempty)], cfs.counts[: len(cfs.nonempty)], entries)
    indexes = np.append(np.cumsum(cfs.counts > 0) - 1, NONE).astype(np.int32)
    return Units(cfs.means[cfs.nonempty], cfs.counts[cfs.nonempty], indexes[entries])


def _create_item_units(problem: Problem) -> Units:
    rows, points = problem.live_rows, problem.points
    indexes = np.full(len(points), NONE, np.int32)
    indexes[rows] = np.arange(len(rows))
    means = points if len(rows) == len(points) else points[rows]
    return Units(means, np.ones(len(rows), np.int64), indexes)


def _solve_units(problem: Problem, units: Units) -> Solution:
    """Deduce constraints with the strategy, and run constrained k-means over `units`."""
    feedback = collect_feedback(problem)
    links = link_units(problem.strategy(feedback), problem.neighborhoods, units.by_row)
    clusters, labels = np.unique(_compute_initial_labels(problem, units), return_inverse=True)
    forbidden = _list_forbidden_assignments(problem, units, links.units, clusters)
    result = run_constrained_kmeans(
        units.means, units.weights, labels, problem.random, links, forbidden
    )
    centres = feedback.centres.take(feedback.rounds == feedback.round).flatten()[1]
    return Solution(
        clusters[result.labels].astype(np.int32)[units.by_row],
        constraints=links.pair_count,
        trace=result.trace,
        centres=tuple(centres.tolist()),
    )


def _find_rows_to_separate(problem: Problem, units: Units) -> list[Ints]:
    """Return the sets of rows that must not follow their entries.

    They are the rows of a cluster that would lose its last entry, and rejected rows whose entry is
    pinned to the cluster that rejected them.
    """
    labels, neighborhood_index = problem.state.labels, problem.neighborhoods
    vanishing_clusters = np.setdiff1d(
        problem.cache.get_cluster_cfs(labels).nonempty, _compute_initial_labels(problem, units)
    )
    rows = neighborhood_index.members.rows
    pinned = encode_pairs(
        units.by_row[rows], neighborhood_index.pinned[neighborhood_index.index[rows]]
    )
    rows, rejecting_clusters = neighborhood_index.forbidden.T
    conflicting_rows = sort_unique(
        rows[np.isin(encode_pairs(units.by_row[rows], rejecting_clusters), pinned)]
    )
    row_sets = [np.flatnonzero(labels == cluster) for cluster in vanishing_clusters]
    return [*row_sets, conflicting_rows] if len(conflicting_rows) else row_sets


def _compute_initial_labels(problem: Problem, units: Units) -> Ints:
    """Start each unit in its pinned cluster, else with its newest marked row, else by majority.

    A rejected row has thus left before the first iteration. Otherwise the accepted row that it is
    cannot-linked to could leave instead, and take its must-links along.
    """
    state, neighborhood_index = problem.state, problem.neighborhoods
    labels = compute_majority(units.by_row, state.labels, len(units.means))
    rows = neighborhood_index.members.rows
    rows = rows[np.argsort(state.last_feedback_position[rows], kind="stable")]
    for clusters in (state.labels[rows], neighborhood_index.pinned[neighborhood_index.index[rows]]):
        marked = np.flatnonzero(clusters != NONE)[::-1]
        marked_units, newest = np.unique(units.by_row[rows[marked]], return_index=True)
        labels[marked_units] = clusters[marked[newest]]

    # Keep K clusters. One that the user emptied, or that duplicate rows never filled, is restarted
    # from a cannot-link that would otherwise be violated.
    empty = np.flatnonzero(np.bincount(labels, minlength=state.setup.clusters) == 0)
    for empty_cluster in empty[empty < state.setup.clusters].tolist():
        if empty_cluster in state.merged_into or empty_cluster in state.knowledge.names:
            continue
        first, second = units.by_row[
            neighborhood_index.members.rows[
                neighborhood_index.members.starts[_list_nonempty_cannot_links(neighborhood_index)]
            ]
        ].T
        if not len(violating_units := first[labels[first] == labels[second]]):
            break
        labels[violating_units[0]] = empty_cluster
    return labels


def _list_nonempty_cannot_links(neighborhood_index: Neighborhoods) -> Pairs:
    """Return the pairs of cannot-linked neighborhoods of which neither is empty."""
    return neighborhood_index.cannot.compress(
        neighborhood_index.members.sizes[neighborhood_index.cannot].all(axis=1), axis=0
    )


def _list_forbidden_assignments(
    problem: Problem, units: Units, constrained_units: Ints, clusters: Ints
) -> Pairs:
    """Return the hard constraints of named clusters: pinned units stay, rejected ones stay out."""
    neighborhood_index = problem.neighborhoods
    forbidden = np.zeros((len(constrained_units), len(clusters)), np.bool_)
    rows, rejecting_clusters = neighborhood_index.forbidden[
        np.isin(neighborhood_index.forbidden[:, 1], clusters)
    ].T
    indexes, columns = (
        np.searchsorted(constrained_units, units.by_row[rows]),
        np.searchsorted(clusters, rejecting_clusters),
    )
    forbidden[indexes, columns] = True
    for index in np.flatnonzero(forbidden.all(axis=1)):
        forbidden[index, columns[indexes == index][0]] = False  # Drop the oldest rejection.

    rows = neighborhood_index.members.rows
    pins = neighborhood_index.pinned[neighborhood_index.index[rows]]
    indexes = np.searchsorted(constrained_units, units.by_row[rows[pins != NONE]])
    forbidden[sort_unique(indexes)] = True
    forbidden[indexes, np.searchsorted(clusters, pins[pins != NONE])] = False
    return np.argwhere(forbidden)
