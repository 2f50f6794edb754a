"""Hard constraints (invariant 7): the labels of every method that pins must obey the feedback."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .method import Outlook, Problem, Solution
from .model.neighborhoods import Neighborhoods
from .numerics.arrays import NONE, Ints, freeze_array


def enforce_hard_constraints(problem: Problem, solution: Solution) -> Solution:
    """Return `solution` with labels that satisfy all feedback in `problem`.

    A row that has to move gets a confidence of 0, since the method's was for another cluster.
    """
    labels, outlook = solution.labels.copy(), solution.outlook
    _assign_neighborhoods(problem, labels)
    if outlook is not None:
        is_unmoved = labels == solution.labels
        certainty = None if outlook.certainty is None else outlook.certainty * is_unmoved
        outlook = Outlook(outlook.confidence * is_unmoved, outlook.queue, certainty)
    return replace(solution, labels=freeze_array(labels), outlook=outlook)


def _assign_neighborhoods(problem: Problem, labels: Ints) -> None:
    """Move each neighborhood in `labels` to its pinned cluster, or else to an allowed one.

    That is the first allowed one of: the clusters of its rows, by frequency; the others, by
    distance from its first row; any unnamed cluster; and a new cluster.
    """
    neighborhoods = problem.neighborhoods
    clusters, rows = neighborhoods.pinned.copy(), neighborhoods.members.rows
    pins = clusters[neighborhoods.index[rows]]
    labels[rows[pins != NONE]] = pins[pins != NONE]
    forbidden = defaultdict(list)
    is_unpinned = clusters[neighborhoods.index[neighborhoods.forbidden[:, 0]]] == NONE
    for row, cluster in neighborhoods.forbidden[is_unpinned].tolist():
        forbidden[int(neighborhoods.index[row])].append(cluster)
    new_clusters = [max(problem.state.next_cluster, int(labels.max()) + 1)]
    for neighborhood in _list_unpinned_neighborhoods(neighborhoods):
        members = neighborhoods.members[neighborhood]
        excluded = {
            *forbidden[neighborhood],
            *clusters[neighborhoods.avoids[neighborhood]].tolist(),
        }
        candidates = _list_candidate_clusters(problem, labels, members, new_clusters)
        cluster = next(candidate for candidate in candidates if candidate not in excluded)
        clusters[neighborhood] = labels[members] = cluster
        if cluster == new_clusters[-1]:
            new_clusters.append(cluster + 1)


def _list_candidate_clusters(
    problem: Problem, labels: Ints, members: Ints, new_clusters: list[int]
) -> Iterator[int]:
    yield from (cluster for cluster, _ in Counter(labels[members].tolist()).most_common())
    state = problem.state
    yield from problem.cache.rank_clusters(state.computed_labels, int(members[0]))
    yield from (
        cluster for cluster in state.list_clusters() if cluster not in state.knowledge.names
    )
    yield from new_clusters


def _list_unpinned_neighborhoods(neighborhood_index: Neighborhoods) -> Iterator[int]:
    """Yield the unpinned neighborhoods, breadth first along cannot-links from the most linked.

    In that order, two clusters suffice whenever the cannot-links are bipartite.
    """
    is_pending = (neighborhood_index.pinned == NONE) & (neighborhood_index.members.sizes > 0)
    order = np.argsort(-neighborhood_index.avoids.sizes, kind="stable")
    for root in order[is_pending[order]].tolist():
        queue = deque([root])
        while queue:
            if is_pending[neighborhood := queue.popleft()]:
                is_pending[neighborhood] = False
                yield neighborhood
                queue.extend(neighborhood_index.avoids[neighborhood].tolist())
