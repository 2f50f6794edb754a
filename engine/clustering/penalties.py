"""The cost of violated constraints: the second and third terms of equations 1 and 5.

Units are gathered in groups, and a link between two groups stands for every pair of their units. A
listed pair is a link between two groups of one. Strategy 1 links whole neighborhoods instead, and
its sums over all their pairs follow from CFs.
"""

import math
from typing import NamedTuple

import numpy as np

from ..distances import compute_distance, compute_dot, compute_squared_norms
from ..numerics.arrays import Floats, Ints, Pairs, Points, RaggedArray, create_empty_pairs
from ..numerics.jit import kernel

CONSTRAINT_WEIGHT = 2.0
"""The paper's w and w-bar.

It is the smallest integer that divides the points 0, 5 and 10 into {0, 10} and {5} when 5 is
cannot-linked to both. The sizes and distances of entries set the rest of the scale.
"""


class UnitLinks(NamedTuple):
    """Must-link and cannot-link constraints between groups of units."""

    units: Ints
    """The units that have a constraint."""
    groups: Ints
    """The group of each of `units`."""
    must: Pairs
    """Pairs of groups, each once. A group may be paired with itself."""
    cannot: Pairs

    @property
    def pair_count(self) -> int:
        """The number of linked pairs of units."""
        sizes = np.bincount(self.groups)
        first, second = np.concatenate([self.must, self.cannot]).T
        within_counts = sizes[first] * (sizes[first] - 1) // 2
        return int(np.where(first == second, within_counts, sizes[first] * sizes[second]).sum())


def create_empty_links() -> UnitLinks:
    """Return links without any constraint."""
    return UnitLinks(
        np.empty(0, np.int64), np.empty(0, np.int64), create_empty_pairs(), create_empty_pairs()
    )


class LinkGraph(NamedTuple):
    """`UnitLinks` as adjacency arrays, for kernels."""

    means: Points
    weights: Ints
    groups: Ints
    members: Ints
    member_starts: Ints
    linked: Ints
    """For each group in turn, twice the number of each linked group, plus 1 for a cannot-link."""
    link_starts: Ints
    max_distance: float


def build_link_graph(
    links: UnitLinks, means: Points, weights: Ints, max_distance: float
) -> LinkGraph:
    """Convert `links` to adjacency arrays. `means` and `weights` are those of `links.units`."""
    count = int(links.groups.max()) + 1
    members = RaggedArray.from_keys(links.groups, np.arange(len(links.units)), count)
    first, second = np.concatenate([links.must, links.cannot]).T
    is_cannot_link, is_between_groups = np.arange(len(first)) >= len(links.must), first != second
    sources = np.concatenate([first, second[is_between_groups]])
    linked = RaggedArray.from_keys(
        sources,
        np.concatenate(
            [2 * second + is_cannot_link, (2 * first + is_cannot_link)[is_between_groups]]
        ),
        count,
    )
    member_starts, link_starts = np.append(0, members.stops), np.append(0, linked.stops)
    return LinkGraph(
        means,
        weights,
        links.groups,
        members.rows,
        member_starts,
        linked.rows,
        link_starts,
        max_distance,
    )


def estimate_max_distance(units: Points) -> float:
    """Return an upper bound of D_max among `units`, by the triangle inequality."""
    largest_norms = np.sort(compute_squared_norms(units))[-2:]
    distance = math.fsum(np.sqrt(largest_norms, dtype=np.float64).tolist())
    return float(max(1, math.ceil(distance * distance)))


@kernel
def update_penalties(
    graph: LinkGraph, unit: int, source: int, target: int, penalties: Floats
) -> float:
    """Update `penalties` after `unit` moved from the cluster `source` to `target`.

    If the two are equal, the unit is new. `penalties[i, h]` is the cost of unit i in cluster h,
    minus the total weight of its must-links.

    Returns:
        The total weight of the must-links of `unit`.
    """
    means, weights, groups, members, member_starts, linked, link_starts, max_distance = graph
    must_link_total = 0.0
    for link in range(link_starts[groups[unit]], link_starts[groups[unit] + 1]):
        group, cannot = linked[link] >> 1, linked[link] & 1
        for position in range(member_starts[group], member_starts[group + 1]):
            other = members[position]
            distance = compute_distance(means, unit, means, other)
            cost = (
                CONSTRAINT_WEIGHT
                * weights[unit]
                * weights[other]
                * (cannot * max_distance - distance)
            )
            must_link_total -= 0.0 if cannot else cost
            penalties[other, target] += cost
            if source != target:
                penalties[other, source] -= cost
    return must_link_total


@kernel
def compute_penalties(graph: LinkGraph, labels: Ints, penalties: Floats) -> float:
    """Fill `penalties` for `labels`, and return twice the total weight of all must-links."""
    means, weights, _, members, member_starts, linked, link_starts, max_distance = graph
    is_done, sums, must_link_total = (
        np.zeros(len(labels), np.bool_),
        np.empty(means.shape[1], np.int64),
        0.0,
    )
    for group in range(len(member_starts) - 1):
        for start in range(member_starts[group], member_starts[group + 1]):
            if is_done[members[start]]:
                continue
            # The CF of the group's units that share this one's cluster.
            cluster, size, count, squares = labels[members[start]], 0, 0, 0
            for column in range(len(sums)):
                sums[column] = 0
            for position in range(start, member_starts[group + 1]):
                unit = members[position]
                if labels[unit] == cluster:
                    is_done[unit], size, count = True, size + 1, count + weights[unit]
                    squares += weights[unit] * compute_dot(means, unit, means, unit)
                    for column in range(len(sums)):
                        sums[column] += weights[unit] * means[unit, column]
            if size == 1:
                must_link_total += update_penalties(
                    graph, members[start], cluster, cluster, penalties
                )
                continue
            for link in range(link_starts[group], link_starts[group + 1]):
                linked_group, cannot = linked[link] >> 1, linked[link] & 1
                for position in range(member_starts[linked_group], member_starts[linked_group + 1]):
                    # The sum over j of N_j D(i, j) is N i.i - 2 i.LS + SS.
                    unit = members[position]
                    distance_sum = count * compute_dot(means, unit, means, unit) + squares
                    for column in range(len(sums)):
                        distance_sum -= 2 * means[unit, column] * sums[column]
                    cost = (
                        CONSTRAINT_WEIGHT
                        * weights[unit]
                        * (cannot * max_distance * count - distance_sum)
                    )
                    must_link_total -= 0.0 if cannot else cost
                    penalties[unit, cluster] += cost
    return must_link_total
