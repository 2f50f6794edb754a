"""Divide the log into steps that each end with a round, and find what a step changed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...engine import events as ev
from ...engine.model.undo import resolve_undo_status
from ...engine.numerics.arrays import Ints
from ..view import ProjectView
from .diff import count_flows


@dataclass(frozen=True)
class Step:
    """The events from `start` to `stop`, inclusive. A round is always the last event."""

    start: int
    stop: int
    round_number: int | None = None
    moved_count: int = 0
    is_undone: bool = False


class RowFlow(NamedTuple):
    """The rows that moved from one cluster to another."""

    source: int
    target: int
    rows: Ints


def read_steps(view: ProjectView) -> list[Step]:
    """Return the first clustering, every round, and the events after the last round."""
    records = list(resolve_undo_status(reversed(list(view.records()))))[::-1]
    steps, round_count = [Step(1, 1)], 0
    for record in records:
        if isinstance(record.event, ev.Reclustered):
            moved_count, start = record.event.update.labels.count, steps[-1].stop + 1
            steps.append(
                Step(start, record.position, round_count + 1, moved_count, not record.is_active)
            )
            if record.is_active:
                round_count += 1
    if steps[-1].stop < len(records):
        steps.append(Step(steps[-1].stop + 1, len(records)))
    return steps


def find_flows(old_labels: Ints, new_labels: Ints, max_count: int) -> list[RowFlow]:
    """Return the `max_count` largest flows between two labellings, the largest first."""
    new_labels = new_labels[: len(old_labels)]
    rows = np.flatnonzero((old_labels != new_labels) & (old_labels >= 0) & (new_labels >= 0))
    sources, targets = old_labels[rows], new_labels[rows]
    return [
        RowFlow(source, target, rows[(sources == source) & (targets == target)])
        for source, target, _ in count_flows(sources, targets)[:max_count]
    ]
