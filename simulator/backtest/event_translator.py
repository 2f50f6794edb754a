"""Apply the events of a recorded project to another project, which has clustered differently.

A recorded mark names a cluster of the recorded project. It is mapped to the cluster that is pinned
to the same neighborhood, or else the one that shares most rows with it as the round begins, or else
a new one. The mapping never uses the rows of the mark itself.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ...engine import events as ev
from ...engine.commands import Accept, Reject
from ...engine.errors import BirchlogError
from ...engine.model.evolve import advance_position, evolve
from ...engine.model.state import State
from ...engine.model.validation import find_named_clusters
from ...engine.numerics.arrays import NONE, Floats
from ...store.project import Project
from ..metrics import match_partitions
from .name_encoder import RecordedNameEncoder


class EventTranslator:
    """Translates events to `project`. `recorded` is the recorded state, which it advances."""

    def __init__(
        self,
        project: Project,
        recorded: State,
        load_features: Callable[[ev.Batch], Floats],
        name_encoder: RecordedNameEncoder,
    ) -> None:
        self._project, self._recorded, self._load_features = project, recorded, load_features
        self._name_encoder = name_encoder
        self._name_indexes: dict[tuple[int, str], int] = {}
        """A number for each (cluster here, recorded name), which makes a unique name here."""
        self._cluster_by_neighborhood: dict[int, int] = {}
        """For a recorded neighborhood, the cluster here that its rows are pinned to."""
        self.begin_round()

    def begin_round(self) -> None:
        """Note what the project predicts, and pair its free clusters with the recorded ones."""
        self._predicted, self._recorded_labels = self._project.labels, self._recorded.labels.copy()
        pins = self._recorded.knowledge.pinned_neighborhoods.items()
        pinned_mapping = {
            cluster: self._cluster_by_neighborhood[key]
            for cluster, key in pins
            if key in self._cluster_by_neighborhood
        }
        is_unpinned = ~np.isin(self._recorded_labels, [NONE, *pinned_mapping])
        is_unpinned &= ~np.isin(self._predicted, list(pinned_mapping.values()))
        # A cluster is known first of all by the rows that were accepted in it earlier.
        weights = np.where(self._recorded.confirmed, float(len(is_unpinned)), 1.0)
        self._cluster_mapping = pinned_mapping | match_partitions(
            self._recorded_labels[is_unpinned], self._predicted[is_unpinned], weights[is_unpinned]
        )

    def copy_typed_names(self) -> None:
        """Name the counterparts so that the next round embeds the typed names' recorded vectors."""
        neighborhoods = self._recorded.knowledge.pinned_neighborhoods
        for cluster, embedding in self._recorded.get_cluster_embeddings().items():
            if embedding.declared:
                continue
            mapped = self._map_cluster(cluster, neighborhoods[cluster])
            index = self._name_indexes.setdefault((mapped, embedding.name), len(self._name_indexes))
            name = f"typed name {index}"
            if self._project.names.get(mapped) != name:
                vector = np.array(embedding.vector) * self._project.setup.grid.scales
                self._name_encoder.vector_by_name[name] = vector
                self._project.rename(mapped, name)

    def advance_position(self, event: ev.Event) -> None:
        """Skip an `event` that was undone, but reserve its rows."""
        advance_position(self._recorded, event)
        if isinstance(event, ev.ItemsAdded):
            self._project.remove(self._add_batch(event.batch))

    def translate_event(self, event: ev.Event) -> list[bool]:
        """Apply `event` to the project. Return whether each marked row's mark was predicted."""
        evolve(self._recorded, event)
        self._merge_fused_neighborhoods()
        match event:
            case ev.Reviewed():
                return self._translate_review(event)
            case ev.Answered(row, other, same):
                self._project.answer(row, other, same)
            case ev.Named(cluster, neighborhood) | ev.ClusterOpened(cluster, neighborhood):
                self._map_cluster(cluster, neighborhood)
            case ev.Merged():
                self._translate_merge(event)
            case ev.Split(cluster, new_cluster) if self._is_similar(cluster):
                with suppress(BirchlogError):  # Here it may have too few rows to divide.
                    self._cluster_mapping[new_cluster] = self._project.split(
                        self._cluster_mapping[cluster]
                    )
            case ev.ItemsAdded(batch) | ev.ItemsEmbedded(batch):
                self._add_batch(batch)
            case ev.ItemsRemoved(rows):
                self._project.remove(rows)
        return []

    def _translate_review(self, event: ev.Reviewed) -> list[bool]:
        """A move is one mark: of a row's marks in one action, the last is scored."""
        for opened in event.opened:
            self._map_cluster(opened.cluster, opened.neighborhood)
        if event.embeddings:
            self._declare_classes(event.embeddings)
        marks: list[Accept | Reject] = []
        predicted: dict[int, bool] = {}
        for mark in event.marks:
            cluster = self._map_cluster(mark.cluster, mark.neighborhood)
            accepted = isinstance(mark, ev.Accepted)
            marks.append((Accept if accepted else Reject)(cluster, mark.rows))
            is_inside = self._predicted[list(mark.rows)] == cluster
            predicted.update(zip(mark.rows, (is_inside == accepted).tolist(), strict=True))
        self._project.mark(marks)
        return list(predicted.values())

    def _declare_classes(self, embeddings: tuple[ev.NameEmbedding, ...]) -> None:
        """Give the counterparts of declared classes the recorded vectors."""
        cluster_by_name = find_named_clusters(self._recorded)
        neighborhoods = self._recorded.knowledge.pinned_neighborhoods
        clusters = [cluster_by_name[embedding.name] for embedding in embeddings]
        counterparts = [self._map_cluster(cluster, neighborhoods[cluster]) for cluster in clusters]
        vectors = np.array([item.vector for item in embeddings]) * self._project.setup.grid.scales
        self._project.add_classes([self._project.names[key] for key in counterparts], vectors)

    def _map_cluster(self, cluster: int, neighborhood: int) -> int:
        project, knowledge = self._project, self._recorded.knowledge
        neighborhood = knowledge.resolve(neighborhood)
        mapped = self._cluster_by_neighborhood.get(neighborhood)
        if mapped is None:
            mapped = self._cluster_mapping.get(cluster)
            if mapped is None or self._is_taken(mapped, neighborhood):
                mapped = self._cluster_mapping[cluster] = project.new_cluster()
        pinned = knowledge.get_pinned_cluster(neighborhood) is not None
        if pinned or project.setup.pins:
            self._cluster_by_neighborhood[neighborhood] = mapped
        # Under a method that does not pin by itself, a name does it.
        named = cluster in knowledge.names or (pinned and not project.setup.pins)
        if named and mapped not in project.names:
            project.rename(mapped, f"cluster {mapped}")
        return mapped

    def _is_taken(self, cluster: int, neighborhood: int) -> bool:
        """Whether a cluster here stands for something else.

        The paper's methods open a neighborhood for each page. A method that pins would get a new
        cluster from each, so they share one unless the user has told them apart.
        """
        knowledge = self._recorded.knowledge
        return any(
            knowledge.get_pinned_cluster(key) is not None
            or knowledge.are_cannot_linked(key, neighborhood)
            for key, bound_cluster in self._cluster_by_neighborhood.items()
            if bound_cluster == cluster
        )

    def _merge_fused_neighborhoods(self) -> None:
        """Where recorded neighborhoods have become one, so do their clusters here."""
        resolve = self._recorded.knowledge.resolve
        for fused in [key for key in self._cluster_by_neighborhood if resolve(key) != key]:
            cluster = self._cluster_by_neighborhood.pop(fused)
            self._merge_clusters(
                cluster, self._cluster_by_neighborhood.setdefault(resolve(fused), cluster)
            )

    def _translate_merge(self, event: ev.Merged) -> None:
        """Unseen rows are merged only if they are much the ones that the user had in mind."""
        into = self._map_cluster(event.into, event.neighborhood)
        for cluster in (event.cluster, event.into):  # The pin may be that of either.
            is_unpinned = (
                cluster in self._cluster_mapping
                and self._cluster_mapping[cluster] not in self._cluster_by_neighborhood.values()
            )
            if is_unpinned and (event.fused or self._is_similar(cluster)):
                self._merge_clusters(self._cluster_mapping[cluster], into)
        self._cluster_mapping[event.into] = into

    def _merge_clusters(self, cluster: int, into: int) -> None:
        if cluster != into:
            self._project.merge(cluster, into)
            self._cluster_mapping = {
                key: mapped for key, mapped in self._cluster_mapping.items() if mapped != cluster
            }
            self._cluster_by_neighborhood |= {
                key: into
                for key, bound_cluster in self._cluster_by_neighborhood.items()
                if bound_cluster == cluster
            }

    def _is_similar(self, cluster: int) -> bool:
        """Whether a recorded cluster and its counterpart each had most of its rows in the other."""
        if cluster not in self._cluster_mapping:
            return False
        in_recorded, mapped = (
            self._recorded_labels == cluster,
            self._predicted == self._cluster_mapping[cluster],
        )
        return bool(2 * (in_recorded & mapped).sum() >= max(in_recorded.sum(), mapped.sum()))

    def _add_batch(self, batch: ev.Batch) -> list[int]:
        rows = self._project.add(self._load_features(batch))
        self._predicted = np.append(self._predicted, self._project.labels[rows])
        self._recorded_labels = np.append(self._recorded_labels, self._recorded.labels[rows])
        return rows
