"""Assign items to train, validation and test: seeded, stratified, and stable under `add`.

The assignment is a function of the log. It is computed for the project as it was before each `add`,
and each of these results is extended to the next, so nothing has to be stored.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...engine import events as ev
from ...engine.errors import BirchlogError
from ...engine.model.undo import UndoRedoEvent, resolve_undo_status
from ...engine.numerics.arrays import NONE, Bools, Floats, Ints
from ...engine.text import format_count, format_names
from ..progress import ProgressCallback
from ..view import ProjectView
from .classes import list_classes

SPLIT_NAMES = ("train", "validation", "test")
TRAIN = 0
UNASSIGNED = len(SPLIT_NAMES)

type Fractions = tuple[float, ...]
"""The share of each of `SPLIT_NAMES`. They sum to 1."""


class SplitSummary(NamedTuple):
    """The outcome of a split."""

    item_counts: dict[str, int]
    """By the name of each split whose fraction is not 0."""
    predicted_count: int
    """The items in validation and test whose labels are not confirmed."""
    small_classes: list[str]
    """The classes that are missing from a split."""
    moved_count: int
    """The items that changed split because an `add` joined their groups of duplicates."""

    def describe_small_classes(self) -> str:
        """Return the message about `small_classes`, for the command line and for warnings."""
        return (
            f"Too small to split: {format_names(map(repr, self.small_classes))}. A class needs "
            f"{len(self.item_counts)} items that are not duplicates to be in every split, and "
            "items that were split before an `add` do not move. Add items to such a class, or "
            "merge it."
        )

    def describe_moved_items(self) -> str:
        """Return the message about `moved_count`."""
        return (
            f"{format_count(self.moved_count, 'item')} changed split, because an `add` linked "
            "them to duplicates in another split."
        )


class _Groups(NamedTuple):
    """Parallel arrays over the units of a split: groups of duplicates, and single items."""

    sizes: Ints
    clusters: Ints
    confirmed_shares: Floats
    is_new: Bools
    is_newly_confirmed: Bools
    """Whether an item that already had a split has been confirmed since."""
    splits: Ints


def parse_fractions(split: str | Sequence[float]) -> Fractions:
    """Return the fractions of train, validation and test.

    Args:
        split: Percentages or fractions, as in "80/10/10" or (0.8, 0.1, 0.1). Two numbers are those
            of train and test.

    Raises:
        BirchlogError: They are not two or three numbers that sum to 100 or to 1, or they leave
            train, or both other splits, empty.
    """
    usage = "Give train/validation/test, such as 80/10/10, or train/test, such as 80/20."
    try:
        parts = split.replace("%", "").split("/") if isinstance(split, str) else split
        numbers = [float(part) for part in parts]
    except TypeError, ValueError:
        numbers = []
    if len(numbers) not in (2, 3):
        raise BirchlogError(f"The split {split!r} is not two or three numbers. {usage}")
    if not all(0 <= number < math.inf for number in numbers):
        raise BirchlogError(f"The split {split!r} has a negative or non-finite number. {usage}")
    total = sum(numbers)
    if not any(math.isclose(total, expected, rel_tol=1e-6) for expected in (1, 100)):
        raise BirchlogError(f"The split {split!r} sums to {total:g}, not to 100 or 1. {usage}")
    if not numbers[0] or not any(numbers[1:]):
        empty = "validation and test" if numbers[0] else "train"
        raise BirchlogError(f"The split {split!r} leaves {empty} empty. {usage}")
    if len(numbers) == 2:
        numbers.insert(1, 0)
    return tuple(round(number / total, 12) for number in numbers)


def assign_splits(
    project: ProjectView,
    select_rows: Callable[[ProjectView], Ints],
    fractions: Fractions,
    seed: int,
    on_progress: ProgressCallback,
) -> tuple[Ints, SplitSummary]:
    """Return an index into `SPLIT_NAMES` for each of `select_rows(project)`, and a summary.

    Args:
        project: The project to split.
        select_rows: Returns the rows to split, in the source's order, for a past or present view.
        fractions: The result of `parse_fractions`.
        seed: The seed of the random order within a class.
        on_progress: Receives the progress of the search for duplicates.
    """
    row_count = len(project.labels)
    # More rows only extend the stream, so each row keeps its key.
    random_keys = np.random.PCG64(seed).random_raw(row_count).view(np.int64)
    splits = np.full(row_count, UNASSIGNED)
    confirmed_labels = np.full(row_count, NONE)
    is_moved = np.zeros(row_count, np.bool_)
    for view in _iterate_stages(project):
        rows = select_rows(view)
        labels, is_confirmed = view.labels[rows], view.confirmed[rows]
        is_old = splits[rows] != UNASSIGNED
        is_newly_confirmed = is_old & is_confirmed & (confirmed_labels[rows] != labels)
        first_indexes, group_indexes = _index_groups(view, rows, on_progress)
        sizes = np.bincount(group_indexes)
        # Train wins a conflict, because a model may have been trained on that item already.
        group_splits = np.full(len(sizes), UNASSIGNED)
        np.minimum.at(group_splits, group_indexes, splits[rows])
        is_moved[rows] |= is_old & (splits[rows] != group_splits[group_indexes])
        groups = _Groups(
            sizes,
            labels[first_indexes],
            np.bincount(group_indexes, is_confirmed) / sizes,
            group_splits == UNASSIGNED,
            np.bincount(group_indexes, is_newly_confirmed) > 0,
            np.where(group_splits == UNASSIGNED, TRAIN, group_splits),
        )
        _balance_classes(groups, random_keys[rows[first_indexes]], fractions)
        splits[rows] = groups.splits[group_indexes]
        confirmed_labels[rows] = np.where(is_confirmed, labels, NONE)
    summary = _summarize_splits(project, rows, splits[rows], fractions, int(is_moved[rows].sum()))
    return splits[rows], summary


def _iterate_stages(project: ProjectView) -> Iterator[ProjectView]:
    """Yield `project` as it was before each `add` that is not undone, and then as it is."""
    if len(project.catalog.parts) > 1:
        records = [
            record
            for record in project.records()
            if isinstance(record.event, ev.ItemsAdded | UndoRedoEvent)
        ]
        for record in reversed(list(resolve_undo_status(reversed(records)))):
            if record.is_active and isinstance(record.event, ev.ItemsAdded):
                view = project.at(record.position - 1)
                if not view.embedding_progress:  # A partial collection is never split.
                    yield view
    yield project


def _index_groups(
    project: ProjectView, rows: Ints, on_progress: ProgressCallback
) -> tuple[Ints, Ints]:
    """Return the index in `rows` of each group's first item, and the group of each of `rows`."""
    keys = np.arange(len(project.labels))
    for duplicates in project.find_duplicates(on_progress):
        keys[duplicates] = min(duplicates)
    _, first_indexes, group_indexes = np.unique(keys[rows], return_index=True, return_inverse=True)
    return first_indexes, group_indexes


def _balance_classes(groups: _Groups, random_keys: Ints, fractions: Fractions) -> None:
    """Change `groups.splits` so that each class approaches `fractions`."""
    order = np.lexsort((random_keys, ~groups.is_new, -groups.confirmed_shares, groups.clusters))
    class_members = np.split(order, np.flatnonzero(np.diff(groups.clusters[order])) + 1)
    class_members = [
        members for members in class_members if len(members) >= np.count_nonzero(fractions)
    ]
    # Rounding the cumulative sizes keeps the totals exact, also with many small classes.
    bounds = np.cumsum([0, *(groups.sizes[members].sum() for members in class_members)])
    rounded = np.floor(np.outer(bounds, fractions).round(6) + 0.5)  # Halves all go one way.
    all_quotas = np.diff(rounded, axis=0).astype(np.int64)
    for members, quotas in zip(class_members, all_quotas.tolist(), strict=True):
        held_out_quotas = {
            split: max(quota, 1)
            for split, quota in enumerate(quotas)
            if split != TRAIN and fractions[split]
        }
        _fill_quotas(groups, members, held_out_quotas)
        _replace_predicted_groups(groups, members)


def _fill_quotas(groups: _Groups, members: Ints, quotas: dict[int, int]) -> None:
    """Bring validation and test to their `quotas`, with the first movable ones of `members`."""
    counts = np.bincount(groups.splits[members], groups.sizes[members], UNASSIGNED).tolist()

    def move_group(group: int, split: int) -> None:
        counts[groups.splits[group]] -= int(groups.sizes[group])
        counts[split] += int(groups.sizes[group])
        groups.splits[group] = split

    movable = members[groups.is_new[members] | groups.is_newly_confirmed[members]]
    for group in movable[groups.splits[movable] != TRAIN][::-1].tolist():
        split = int(groups.splits[group])
        if counts[split] - groups.sizes[group] >= quotas[split]:
            move_group(group, TRAIN)

    candidates = movable[groups.splits[movable] == TRAIN]
    for group, size in zip(candidates.tolist(), groups.sizes[candidates].tolist(), strict=True):
        split = min(quotas, key=lambda split: counts[split] / quotas[split])
        deficit = quotas[split] - counts[split]
        if deficit <= 0:
            return
        if size <= 2 * deficit and size < counts[TRAIN]:
            move_group(group, split)

    # A split for which every group was too large gets the smallest one.
    remaining = candidates[groups.splits[candidates] == TRAIN]
    smallest_first = remaining[np.argsort(groups.sizes[remaining], kind="stable")]
    empty_splits = [split for split in quotas if not counts[split]]
    for split, group in zip(empty_splits, smallest_first.tolist(), strict=False):
        if groups.sizes[group] < counts[TRAIN]:
            move_group(group, split)


def _replace_predicted_groups(groups: _Groups, members: Ints) -> None:
    """Swap newly confirmed groups in train with predicted ones of equal size in other splits."""
    is_confirmed, is_train = groups.confirmed_shares[members] == 1, groups.splits[members] == TRAIN
    promoted = members[is_confirmed & is_train & groups.is_newly_confirmed[members]]
    predicted_by_size: defaultdict[int, list[int]] = defaultdict(list)
    for group in members[~is_confirmed & ~is_train].tolist():
        predicted_by_size[groups.sizes[group]].append(group)
    for group in promoted.tolist():
        if predicted := predicted_by_size[groups.sizes[group]]:
            other = predicted.pop()
            groups.splits[group], groups.splits[other] = groups.splits[other], TRAIN


def _summarize_splits(
    project: ProjectView, rows: Ints, splits: Ints, fractions: Fractions, moved_count: int
) -> SplitSummary:
    classes, used_splits = list_classes(project), np.flatnonzero(fractions).tolist()
    counts = np.zeros((len(classes.names), len(SPLIT_NAMES)), np.int64)
    np.add.at(counts, (classes.find_indexes(project.labels[rows]), splits), 1)
    is_small = counts.any(axis=1) & ~counts[:, used_splits].all(axis=1)
    return SplitSummary(
        {SPLIT_NAMES[split]: int(counts[:, split].sum()) for split in used_splits},
        int(np.count_nonzero((splits != TRAIN) & ~project.confirmed[rows])),
        [classes.names[index] for index in np.flatnonzero(is_small)],
        moved_count,
    )
