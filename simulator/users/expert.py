"""A user who knows every class, names clusters after them, and sends any item where it belongs."""

from collections import Counter
from collections.abc import Sequence

from ...engine.numerics.arrays import Floats, Ints
from ...store.project import Project
from .base import SimulatedUser

PAGE_SIZE = 21


class Expert(SimulatedUser):
    """Each turn is one page of suggestions.

    Args:
        perceived_classes: The class that the user sees in each item.
        names: The names of the classes.
        rechecked_classes: The class that the user sees in each item at a second look. If given,
            each turn begins with a page of the project's suspected label errors.
    """

    def __init__(
        self,
        perceived_classes: Ints,
        names: Sequence[str] | None = None,
        rechecked_classes: Ints | None = None,
    ) -> None:
        super().__init__(perceived_classes)
        self._names = names or [
            f"class {class_index}" for class_index in range(int(perceived_classes.max()) + 1)
        ]
        self._cluster_by_class: dict[int, int] = {}
        self._rechecked_classes = rechecked_classes

    @property
    def cluster_by_class(self) -> dict[int, int]:
        """The cluster that is named after each class."""
        return self._cluster_by_class

    def declare_classes(self, project: Project, vectors: Floats) -> None:
        """Declare all classes in `project`, with the `vectors` of their names, and run a round."""
        self._cluster_by_class.update(enumerate(project.add_classes(self._names, vectors)))
        project.recluster()

    def give_feedback(self, project: Project) -> None:
        """Name the clusters on one page of suggestions, and correct its rows."""
        if self._rechecked_classes is not None:
            self._recheck_doubts(project, self._rechecked_classes)
        for cluster, rows in project.suggest(PAGE_SIZE).items():
            self.record_shown(rows)
            self._mark_rows(project, self._name_cluster(project, cluster, rows), rows)

    def _recheck_doubts(self, project: Project, classes: Ints) -> None:
        """Keep or correct each suspected label. `doubts` lists no row that was accepted twice."""
        labels = project.labels
        for row, _ in project.doubts()[:PAGE_SIZE]:
            target = self._ensure_cluster(project, int(classes[row]))
            if target == labels[row]:
                project.review(target, accept=[row])
            else:
                project.review(labels[row], move={row: target})
            self.rechecks += 1

    def _ensure_cluster(self, project: Project, class_index: int) -> int:
        """Return a class's cluster. Typing a new name is part of the move that needs it."""
        if class_index not in self._cluster_by_class:
            self._cluster_by_class[class_index] = project.new_cluster(self._names[class_index])
        return self._cluster_by_class[class_index]

    def _name_cluster(self, project: Project, cluster: int, rows: list[int]) -> int:
        """Name a cluster after its commonest class, or merge it with the one of that name."""
        if cluster in self._cluster_by_class.values():
            return cluster
        self.actions += 1
        ((class_index, _),) = Counter(self.perceived_classes[rows].tolist()).most_common(1)
        if class_index in self._cluster_by_class:
            project.merge(cluster, into=self._cluster_by_class[class_index])
        else:
            project.rename(cluster, self._names[class_index])
        return self._cluster_by_class.setdefault(class_index, cluster)

    def _mark_rows(self, project: Project, cluster: int, rows: list[int]) -> None:
        move: dict[int, int] = {}
        for row, class_index in zip(rows, self.perceived_classes[rows].tolist(), strict=True):
            if (target := self._ensure_cluster(project, class_index)) != cluster:
                move[row] = target
        project.review(cluster, accept=[row for row in rows if row not in move], move=move)
        self.actions += len(move)
