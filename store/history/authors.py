"""Who marked what: each author's counts and pace, and the items on which two authors disagree."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...engine import events as ev
from ...engine.model.undo import resolve_undo_status
from ...engine.numerics.arrays import Bools, Floats, Ints
from ..view import ProjectView

MAX_PAUSE_SECONDS = 300  # A longer time between two actions is a break, and is not counted.
MAX_PAGE_ITEMS = 200  # A larger action is an import or a bulk label, and sets no pace.
MIN_PACE_SECONDS = 10


@dataclass(frozen=True)
class MarkHistory:
    """The marks that are not undone, oldest first. Each array has one element per marked row.

    A move counts as its acceptance only, and `clusters` are the numbers after all merges.
    """

    authors: list[str]
    author_indexes: Ints
    rows: Ints
    clusters: Ints
    is_accepted: Bools
    positions: Ints
    times: Floats


class AuthorProgress(NamedTuple):
    """The distinct items that an author has marked, and how fast."""

    author: str
    item_count: int
    items_per_minute: float | None
    """None until there are `MIN_PACE_SECONDS` of work to measure."""
    last_time: float


class Statement(NamedTuple):
    """An author's acceptance or rejection of one item in `cluster`."""

    author: str
    cluster: int
    is_accepted: bool

    def contradicts(self, other: Statement) -> bool:
        """Return whether the two cannot both be true."""
        if self.cluster == other.cluster:
            return self.is_accepted != other.is_accepted
        return self.is_accepted and other.is_accepted


class Disagreement(NamedTuple):
    """Two authors' statements about `row`. The `later` one is in force."""

    row: int
    earlier: Statement
    later: Statement


_histories: WeakKeyDictionary[ProjectView, tuple[int, MarkHistory]] = WeakKeyDictionary()


def read_mark_history(view: ProjectView) -> MarkHistory:
    """Return the marks in the log of `view`. The result is cached until the log grows."""
    position, cached = view.position, _histories.get(view)
    if cached is None or cached[0] != position:
        cached = _histories[view] = position, _scan_marks(view, position)
    return cached[1]


def _scan_marks(view: ProjectView, position: int) -> MarkHistory:
    newest_first = list(view.records(2, position))[::-1]
    successors: dict[int, int] = {}
    index_by_author: dict[str, int] = {}
    fields: list[tuple[int, int, bool, int, float]] = []
    row_lists: list[ev.Rows] = []
    for record, resolved in zip(newest_first, resolve_undo_status(newest_first), strict=True):
        event = record.event
        if resolved.is_active and isinstance(event, ev.Merged):
            successors[event.cluster] = successors.get(event.into, event.into)
        elif resolved.is_active and isinstance(event, ev.Reviewed):
            for index, mark in reversed(list(enumerate(event.marks))):
                if mark.rows and not event.is_move(index):
                    author_index = index_by_author.setdefault(record.author, len(index_by_author))
                    cluster = successors.get(mark.cluster, mark.cluster)
                    is_accepted = isinstance(mark, ev.Accepted)
                    fields.append(
                        (author_index, cluster, is_accepted, record.position, record.time)
                    )
                    row_lists.append(mark.rows)
    lengths = np.array([len(rows) for rows in row_lists[::-1]], np.int64)
    table = np.array(fields[::-1], np.float64).reshape(-1, 5).repeat(lengths, axis=0)
    author_indexes, clusters, accepted, positions = table[:, :4].astype(np.int64).T
    rows = np.fromiter(chain.from_iterable(row_lists[::-1]), np.int64, len(table))
    return MarkHistory(
        list(index_by_author), author_indexes, rows, clusters, accepted > 0, positions, table[:, 4]
    )


def read_author_progress(view: ProjectView) -> list[AuthorProgress]:
    """Return the progress of each author who has a mark in force, the largest count first."""
    history, progress = read_mark_history(view), []
    for index, author in enumerate(history.authors):
        is_own = history.author_indexes == index
        _, starts, counts = np.unique(
            history.positions[is_own], return_index=True, return_counts=True
        )
        times = history.times[is_own][starts]
        durations = np.diff(times)
        is_paced = (durations >= 0) & (durations <= MAX_PAUSE_SECONDS)
        is_paced &= counts[1:] <= MAX_PAGE_ITEMS
        seconds = float(durations[is_paced].sum())
        pace = (
            60 * int(counts[1:][is_paced].sum()) / seconds if seconds >= MIN_PACE_SECONDS else None
        )
        item_count = len(np.unique(history.rows[is_own]))
        progress.append(AuthorProgress(author, item_count, pace, float(times[-1])))
    return sorted(progress, key=lambda entry: (-entry.item_count, entry.author))


def find_disagreements(view: ProjectView) -> list[Disagreement]:
    """Return the live rows on which one author has contradicted another, in ascending order.

    Any further mark on the row, by anyone, settles its disagreement.
    """
    history = read_mark_history(view)
    if len(history.authors) < 2:
        return []
    is_live = view.labels >= 0
    is_repeated = np.bincount(history.rows)[history.rows] > 1
    indexes = np.flatnonzero(is_repeated & is_live[history.rows])
    statements_by_row = defaultdict(list)
    columns = history.rows, history.author_indexes, history.clusters, history.is_accepted
    values = zip(*(column[indexes].tolist() for column in columns), strict=True)
    for row, author_index, cluster, is_accepted in values:
        statements_by_row[row].append(
            Statement(history.authors[author_index], cluster, is_accepted)
        )
    pairs = ((row, _find_conflict(statements_by_row[row])) for row in sorted(statements_by_row))
    return [Disagreement(row, *conflict) for row, conflict in pairs if conflict]


def _find_conflict(statements: list[Statement]) -> tuple[Statement, Statement] | None:
    """Return the unsettled pair among one row's `statements`, which are oldest first."""
    standing: list[Statement] = []
    conflict = None
    for statement in statements:
        if conflict:
            earlier, later = conflict
            # An author who rejected an item and then says where it belongs still disagrees.
            is_completion = statement.author == later.author and not later.is_accepted
            if is_completion and statement.is_accepted and statement.contradicts(earlier):
                conflict = earlier, statement
            else:
                conflict, standing = None, []
        else:
            others = (other for other in reversed(standing) if other.author != statement.author)
            conflict = next(((o, statement) for o in others if statement.contradicts(o)), None)
        standing = [other for other in standing if not statement.contradicts(other)] + [statement]
    return conflict
