"""The wording of results for the status line. These functions run in worker threads."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ..engine import events as ev
from ..engine.model.audit import AccuracyEstimate
from ..engine.model.state import EmbeddingProgress
from ..engine.text import escape_unprintable, format_count
from ..store.history.descriptions import describe_event, get_cluster_title
from ..store.progress import EmbeddingStatus
from ..store.project import Project

if TYPE_CHECKING:
    from ..store.export.exporter import ExportResult

MAX_LISTED_CLUSTERS = 3


def run_and_describe_round(project: Project) -> str:
    """Run a round, and return what it changed; "" if an undo discarded it."""
    old_labels, position = project.labels, project.position
    result = project.recluster()
    if result is None:
        return ""
    events = (r.event for r in project.records(position + 1) if r.author == project.author)
    event = [event for event in events if isinstance(event, ev.Reclustered)][-1]
    text = f"Round {result.number} moved {format_count(event.update.labels.count, 'item')}"
    moved_rows = result.moved[result.moved < len(old_labels)]  # Rows may have been added since.
    if len(moved_rows):
        # Shifted by one, since a removed row has the label -1.
        sources, targets = old_labels[moved_rows] + 1, project.labels[moved_rows] + 1
        size = max(sources.max(), targets.max()) + 1
        growth = (np.bincount(targets, minlength=size) - np.bincount(sources, minlength=size))[1:]
        largest = np.argsort(-abs(growth), kind="stable")[:MAX_LISTED_CLUSTERS].tolist()
        if changes := [
            f"{get_cluster_title(c, project.names)} {growth[c]:+,}" for c in largest if growth[c]
        ]:
            text += f": {', '.join(changes)}"
    return text


def describe_remote_events(project: Project, position: int) -> tuple[int, str]:
    """Return the newest position, and another author's last action after `position`, or ""."""
    project.refresh()
    text = ""
    for record in project.records(position + 1):
        position = record.position
        is_routine = isinstance(record.event, ev.Reclustered | ev.ItemsEmbedded)
        if isinstance(record.event, ev.EmbeddingFinished):
            text = "Embedding has finished: the project now holds the whole collection."
        elif record.author != project.author and not is_routine:
            text = (
                f"{escape_unprintable(record.author)} {describe_event(record.event, project.names)}"
            )
    return position, text


def describe_embedding(
    progress: EmbeddingProgress, status: EmbeddingStatus | None, *, is_short: bool
) -> str:
    """Return the status line's indicator for a partial project.

    Args:
        progress: What the log holds.
        status: The report of this app's background embedding, or None without one.
        is_short: Whether to give a percentage in place of the counts.
    """
    done_count, total = progress
    if status and status.total:
        done_count, total = status.done_count, status.total
    amount = f"{100 * done_count // total}%" if is_short else f"{done_count:,} of {total:,}"
    if status is None or status.error:
        return f"Only {amount} embedded"
    if status.seconds_left is None:
        return f"Embedding {amount}"
    return f"Embedding {amount} · {_format_duration(status.seconds_left)} left"


def _format_duration(seconds: float) -> str:
    if seconds < 55:
        return f"{5 * math.ceil(seconds / 5)} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes / 60:,.0f} h"


def describe_export(result: ExportResult, path: str) -> str:
    """Return what an export to `path` wrote and left out."""
    text = f"Wrote {format_count(result.item_count, 'item')} to {path}."
    if result.replaced_count:
        text += f" The files of {result.replaced_count:,} were replaced: see their ids."
    if result.escaped_count:
        text += f" Escaped {format_count(result.escaped_count, 'cell')} for spreadsheets."
    if result.tree and result.tree.thumbnail_count:
        text += f" {result.tree.thumbnail_count:,} are thumbnails of missing originals."
    if result.tree and result.tree.missing_count:
        text += f" Left out {result.tree.missing_count:,} without an image."
    return text


def format_lower_bound(estimate: AccuracyEstimate) -> str:
    """Return the lower bound of an audit as a percentage, rounded down."""
    return f"{math.floor(round(estimate.low * 100, 6))}%"


def describe_estimate(estimate: AccuracyEstimate) -> str:
    """Return an audit's counts and its interval, rounded outwards."""
    interval = f"{format_lower_bound(estimate)} to {math.ceil(round(estimate.high * 100, 6))}%"
    return (
        f"{estimate.right} of {estimate.size} were right. "
        f"With 95% confidence, {interval} of all predictions are right."
    )
