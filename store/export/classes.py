"""Number the clusters as classes, for the exports that hold class indexes."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from ...engine.numerics.arrays import NONE, Ints
from ..view import ProjectView


class Classes(NamedTuple):
    """The distinct name and the cluster of each class, in the order of the names."""

    names: list[str]
    clusters: Ints

    def find_indexes(self, clusters: Ints) -> Ints:
        """Return the class index of each of `clusters`, or NONE if that cluster is empty."""
        size = max(self.clusters.max(initial=0), clusters.max(initial=0)) + 1
        index_by_cluster = np.full(size, NONE)
        index_by_cluster[self.clusters] = np.arange(len(self.clusters))
        indexes: Ints = index_by_cluster[clusters]
        return indexes


def list_classes(project: ProjectView, required_clusters: Container[int] = ()) -> Classes:
    """Return the clusters of `project` that are nonempty or in `required_clusters`.

    One without a name is called "cluster N".
    """
    used_names, cluster_by_name = set(project.names.values()), {}
    for cluster in project.clusters():
        name = cluster.name or f"cluster {cluster.number}"
        while not cluster.name and name in used_names:
            name += " (unnamed)"
        if cluster.size or cluster.number in required_clusters:
            cluster_by_name[name] = cluster.number
    names = sorted(cluster_by_name)
    return Classes(names, np.array([cluster_by_name[name] for name in names], np.int64))
