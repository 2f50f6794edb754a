"""Naming, creating, merging and splitting clusters, with the prompts that ask for the details."""

from collections.abc import Callable
from functools import partial

from ...engine.text import format_count
from ..services import Services
from ..tasks import do_nothing
from ..view_models import Cluster, filter_clusters, rank_merge_targets
from .cluster_picker import RANK_KEYS, ClusterPicker
from .prompt import Choice, Prompt


def create_name_prompt(services: Services, cluster: Cluster) -> Prompt:
    """Return a prompt that names `cluster`. Another cluster's name offers a merge instead."""

    def rename_cluster(name: str) -> None:
        services.start_write(lambda project: project.rename(cluster.number, name))

    def get_choices(text: str) -> list[Choice]:
        if not text:
            return []
        matches = filter_clusters((c for c in _get_others(services, cluster) if c.name), text)
        choices = [
            Choice(f"merge into {match.title}", partial(merge_clusters, services, cluster, match))
            for match in matches
        ]
        if not (matches and matches[0].has_title(text)):
            choices.insert(0, Choice(f"name it {text}", partial(rename_cluster, text)))
        return choices

    return Prompt(f"Name for {cluster.title}", get_choices)


def create_new_cluster_prompt(services: Services) -> Prompt:
    """Return a prompt that creates an empty cluster."""

    def create_cluster(name: str) -> None:
        services.start_write(
            lambda project: project.new_cluster(name),
            lambda _: services.show_message(f"Made {name}."),
        )

    def get_choices(name: str) -> list[Choice]:
        return [Choice(f"make {name}", partial(create_cluster, name))] if name else []

    return Prompt("Name of the new cluster", get_choices)


def create_classes_prompt(services: Services) -> Prompt:
    """Return a prompt that declares classes, and then runs a round with their names."""

    def handle_result(clusters: list[int]) -> None:
        services.show_undoable(f"Declared {format_count(len(clusters), 'class name')}.")
        services.start_round()

    def declare_classes(names: list[str]) -> None:
        services.start_write(lambda project: project.add_classes(names), handle_result)

    def get_choices(text: str) -> list[Choice]:
        names = [name for name in text.split(",") if name.strip()]
        label = f"declare {format_count(len(names), 'class name')}"
        return [Choice(label, partial(declare_classes, names))] if names else []

    return Prompt("Classes, with commas between them", get_choices)


def create_merge_prompt(services: Services, cluster: Cluster) -> Prompt:
    """Return a prompt that merges `cluster` into another."""
    return ClusterPicker(
        services,
        f"Merge {cluster.title} into",
        _get_others(services, cluster),
        partial(rank_merge_targets, cluster=cluster, count=len(RANK_KEYS)),
        partial(merge_clusters, services, cluster),
    )


def merge_clusters(services: Services, source: Cluster, target: Cluster) -> None:
    """Start merging `source` into `target`."""
    services.start_write(
        lambda project: project.merge(source.number, into=target.number),
        lambda _: services.show_undoable(f"Merged {source.title} into {target.title}."),
    )


def split_cluster(
    services: Services, cluster: Cluster, on_done: Callable[[], object] = do_nothing
) -> None:
    """Start splitting `cluster`, and call `on_done` once that is saved."""

    def handle_result(new_number: int) -> None:
        services.show_undoable(f"Split cluster {new_number} off {cluster.title}.")
        on_done()

    services.start_write(
        lambda project: project.split(cluster.number), handle_result, label="Splitting"
    )


def _get_others(services: Services, cluster: Cluster) -> list[Cluster]:
    return [other for other in services.client.summary.clusters if other.number != cluster.number]
