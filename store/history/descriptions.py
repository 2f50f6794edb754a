"""One-line descriptions of events, shared by the command line and the TUI."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping

from ...engine import events as ev
from ...engine.model.state import AuditWithdrawal
from ...engine.numerics.arrays import NONE, Ints
from ...engine.text import escape_unprintable, format_count, format_names
from ..view import ProjectView


def get_cluster_title(cluster: int, names: Mapping[int, str]) -> str:
    """Return the name of `cluster`, or "cluster N" if `names` has none."""
    return escape_unprintable(names[cluster]) if cluster in names else f"cluster {cluster}"


def describe_event(event: ev.Event, names: Mapping[int, str]) -> str:
    """Return `event` as a phrase in the past tense, with the cluster `names`."""
    match event:
        case ev.Created(setup, _, batch):
            items = format_count(batch.count, "item")
            if event.source_count:
                items = f"a sample of {batch.count:,} of {event.source_count:,} items"
            return f"clustered {items} with {escape_unprintable(setup.method)}"
        case ev.ItemsEmbedded(batch):
            return f"embedded {batch.count:,} more of {event.source_count:,} items"
        case ev.EmbeddingFinished():
            return "finished embedding"
        case ev.Reviewed(marks=(), opened=opened, embeddings=embeddings):
            class_names = [item.name for item in embeddings or opened if item.name]
            return f"declared the classes {escape_unprintable(format_names(class_names))}"
        case ev.NamesEmbedded(embeddings):
            embedded_names = format_names(item.name for item in embeddings)
            return f"embedded the names {escape_unprintable(embedded_names)}"
        case ev.Reviewed(opened=opened):
            return _describe_review(
                event,
                {**{opening.cluster: opening.name for opening in opened if opening.name}, **names},
            )
        case ev.Answered(row, other, same):
            return f"said that rows {row} and {other} {'belong together' if same else 'differ'}"
        case ev.Named(cluster, _, name):
            return f'named cluster {cluster} "{escape_unprintable(name)}"'
        case ev.ClusterOpened(cluster, _, name):
            return f"opened cluster {cluster}" + (f", {escape_unprintable(name)}" if name else "")
        case ev.Merged(cluster, into, lost_name=lost_name):
            source_title = (
                escape_unprintable(lost_name) if lost_name else get_cluster_title(cluster, names)
            )
            return f"merged {source_title} into {get_cluster_title(into, names)}"
        case ev.Split(cluster, new_cluster, update):
            moved = format_count(update.labels.count, "item")
            return f"split {moved} off {get_cluster_title(cluster, names)} as cluster {new_cluster}"
        case ev.ItemsAdded(batch):
            return f"added {format_count(batch.count, 'item')}"
        case ev.ItemsRemoved(rows):
            return f"removed {format_count(len(rows), 'item')}"
        case ev.ItemsRenamed(rows):
            return f"renamed {format_count(len(rows), 'item')}"
        case ev.AuditDrawn(rows):
            return f"drew an audit of {format_count(len(rows), 'item')}"
        case ev.Reclustered(update=update, objective=objective):
            moved = format_count(update.labels.count, "item")
            return f"ran a round: {moved} moved, objective {objective:.6g}"
        case ev.Upgraded(revision):
            return f"rebuilt the entries for engine revision {revision}"
        case ev.Switched(method, strategy):
            return (
                f"switched to the method {escape_unprintable(method)}, "
                f"strategy {escape_unprintable(strategy)}, "
                f"selector {escape_unprintable(event.selector)}"
            )
        case ev.Undone(target):
            return f"undid event {target}"
        case ev.Redone(target):
            return f"redid event {target}"


def describe_audit_withdrawal(withdrawal: AuditWithdrawal) -> str:
    """Return a sentence that says why the last audit no longer holds."""
    if withdrawal.cause == "drift":
        return "The last audit no longer holds: too many predictions have changed since."
    cause = {
        "add": "items were added",
        "merge": "clusters were merged",
        "split": "a cluster was split",
        "switch": "the method was changed",
        "import": "labels were imported or set in bulk",
        "class": "a new class was found",
    }[withdrawal.cause]
    return f"The last audit no longer holds: {cause} at event {withdrawal.position}."


def describe_embedding_command(project: ProjectView) -> str:
    """Return a sentence that says how to complete a partly embedded `project`."""
    command = shlex.join(["birchlog", "init", project.origin.source, str(project.path)])
    return f"To embed the rest, go on labelling or run: {escape_unprintable(command)}"


def describe_row_statement(event: ev.Event, row: int, names: Mapping[int, str]) -> str:
    """Return what `event` states about `row`, or ""."""
    match event:
        case ev.Reviewed(marks):
            verbs = {ev.Accepted: "accepted it in", ev.Rejected: "rejected it from"}
            row_marks = (mark for mark in marks if row in mark.rows)
            return ", ".join(
                f"{verbs[type(mark)]} {get_cluster_title(mark.cluster, names)}"
                for mark in row_marks
            )
        case ev.Answered(first, other) if row in (first, other):
            return describe_event(event, names)
        case ev.ItemsRenamed(rows, ids) if row in rows:
            return f"renamed it to {escape_unprintable(ids[rows.index(row)])}"
        case ev.AuditDrawn(rows) if row in rows:
            return "drew it for an audit"
    return ""


def find_event_clusters(event: ev.Event) -> set[int]:
    """Return the clusters that `event` names."""
    match event:
        case ev.Reviewed(marks, opened):
            return {part.cluster for part in marks + opened}
        case ev.Named(cluster) | ev.ClusterOpened(cluster):
            return {cluster}
        case ev.Merged(cluster, other) | ev.Split(cluster, other):
            return {cluster, other}
    return set()


def describe_flows(sources: Ints, targets: Ints, names: Mapping[int, str]) -> str:
    """Describe a cluster's gains and losses, from the `sources` and `targets` of the moved rows."""
    parts = []
    for sign, preposition, clusters in (("+", "from", sources), ("-", "to", targets)):
        if len(clusters):
            largest, count = Counter(clusters.tolist()).most_common(1)[0]
            count_prefix = f"{count:,} " if count < len(clusters) else ""
            text = f"{sign}{len(clusters):,}"
            if largest != NONE:
                text += f" ({count_prefix}{preposition} {get_cluster_title(largest, names)})"
            parts.append(text)
    return ", ".join(parts)


def _describe_review(event: ev.Reviewed, names: Mapping[int, str]) -> str:
    counts_by_verb: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    for index, mark in enumerate(event.marks):
        if isinstance(mark, ev.Accepted):
            verb = ("moved", "to") if index and event.is_move(index - 1) else ("accepted", "in")
            counts_by_verb[verb][mark.cluster] += len(mark.rows)
        elif not event.is_move(index):
            counts_by_verb["rejected", "from"][mark.cluster] += len(mark.rows)
    parts = []
    for (verb_text, preposition), counts in counts_by_verb.items():
        cluster_parts = [
            f"{count:,} {preposition} {get_cluster_title(cluster, names)}"
            for cluster, count in counts.items()
        ]
        total_text = f"{counts.total():,} {preposition} {len(counts):,} clusters"
        parts.append(
            f"{verb_text} {' and '.join(cluster_parts) if len(cluster_parts) <= 2 else total_text}"
        )
    return ", ".join(parts) or f"opened {format_count(len(event.opened), 'cluster')}"
