"""The paper's user agent (section 4.1). It knows every item's class, and gives no names."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from ...engine.numerics.arrays import Ints
from ...engine.numerics.random import RandomStream
from ...engine.queries.pages import SECTION_SIZE
from ...engine.queries.principal_plane import MAX_PLANE_CLUSTERS
from ...store.project import Project
from ..scenarios import Scenario
from .base import SimulatedUser

PAGE_SIZE = 1 + 2 * SECTION_SIZE


class Agent(SimulatedUser):
    """Reviews the pages of a few clusters in each round, as `scenario` prescribes."""

    def __init__(self, perceived_classes: Ints, scenario: Scenario, random: RandomStream) -> None:
        super().__init__(perceived_classes)
        self._scenario, self._random = scenario, random
        self._pinned_classes: dict[int, int] = {}
        """The class of each cluster whose accepted items are pinned to it."""

    def give_feedback(self, project: Project) -> None:
        """Choose clusters, find the principal class of each, and mark their pages."""
        pages = {cluster: project.page(cluster) for cluster in self._choose_clusters(project)}
        evidence = {
            cluster: self.perceived_classes[self._fill_page(project, cluster, rows)].tolist()
            for cluster, rows in pages.items()
        }
        classes = assign_principal_classes(
            evidence, self._scenario.min_images, self._pinned_classes
        )
        # Where marks are pinned, an accept says "like those that I accepted here before".
        if project.setup.pins:
            self._pinned_classes |= classes
        cluster_by_class = {class_index: cluster for cluster, class_index in classes.items()}
        for cluster, rows in pages.items():
            self.record_shown(rows)
            self._mark_page(project, cluster, rows, cluster_by_class)

    def _choose_clusters(self, project: Project) -> list[int]:
        """The c clusters of this round, out of those on the principal plane."""
        shown_by, chosen_by, count, _ = self._scenario
        seed = int(self._random.uniform(1)[0] * (1 << 53))
        shown = project.choose(MAX_PLANE_CLUSTERS, shown_by, seed)
        if chosen_by == "closest":
            return shown[:count]
        return list(self._random.sample(np.array(shown), count).tolist())

    def _fill_page(self, project: Project, cluster: int, rows: list[int]) -> list[int]:
        """The rows that tell a cluster's class: its page, filled up with rows seen earlier.

        A cluster whose rows all have marks shows only its prototype. Judged by that alone it would
        be noise, however pure it is, and the agent would undo its own work.
        """
        if len(rows) == PAGE_SIZE:
            return rows
        return list(dict.fromkeys([*rows, *project.members(cluster)[: 2 * PAGE_SIZE].tolist()]))[
            :PAGE_SIZE
        ]

    def _mark_page(
        self, project: Project, cluster: int, rows: list[int], cluster_by_class: dict[int, int]
    ) -> None:
        """Accept the rows of the cluster's class. Move the others if their class is at hand."""
        targets = {row: cluster_by_class.get(int(self.perceived_classes[row])) for row in rows}
        accept = [row for row in rows if targets[row] == cluster]
        reject = [row for row in rows if targets[row] is None]
        move = {
            row: target
            for row, target in targets.items()
            if target is not None and target != cluster
        }
        project.review(cluster, accept, reject, move)
        self.actions += len(reject) + len(move)


def assign_principal_classes(
    shown: Mapping[int, Iterable[int]], min_images: int, pinned_classes: Mapping[int, int]
) -> dict[int, int]:
    """The class of each chosen cluster, from the classes of the items that it shows.

    A class goes to the cluster that shows most of it, and every other cluster goes on to its next
    class. Taking the counts from the largest down does just that. A cluster that is left with no
    count above `min_images` is noise, and gets none. `settled` clusters keep their classes.
    """
    counts = Counter(
        (cluster, class_index)
        for cluster, shown_classes in shown.items()
        for class_index in shown_classes
    )
    classes = {cluster: pinned_classes[cluster] for cluster in shown if cluster in pinned_classes}
    taken = set(pinned_classes.values())
    for (cluster, class_index), count in counts.most_common():
        if count > min_images and cluster not in classes and class_index not in taken:
            classes[cluster] = class_index
            taken.add(class_index)
    return classes
