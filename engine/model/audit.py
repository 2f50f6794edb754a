"""Audits: the accuracy of the predictions, estimated from a random sample that a user checks."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from .. import events as ev
from ..errors import BirchlogError
from ..numerics.arrays import NONE, Ints
from ..numerics.random import RandomStream
from .state import Audit, AuditWithdrawal, State

TAIL_PROBABILITY = 0.025
"""The probability on each side of a 95% interval."""
MAX_MARKED_ROWS = 100  # An action that marks more rows outside the sample counts as an import.
MAX_WIDENING = 0.15  # The audit is withdrawn once later changes lower its bound by more than this.


class AccuracyEstimate(NamedTuple):
    """`right` of `size` sampled predictions were right. `low` and `high` bound the true share."""

    right: int
    size: int
    share: float
    low: float
    high: float


def draw_audit(state: State, size: int) -> ev.AuditDrawn:
    """Return the event for a uniform sample of `size` predicted rows.

    Raises:
        BirchlogError: Every row is confirmed, or the source is not completely embedded.
    """
    if progress := state.embedding_progress:
        raise BirchlogError(f"An audit needs the whole collection, and only {progress}.")
    predicted = np.flatnonzero(state.live & ~state.confirmed)
    if not len(predicted):
        raise BirchlogError("Every item is confirmed, so there is nothing to audit.")
    rows = RandomStream(state.setup.seed, state.position).sample(predicted, size)
    return ev.AuditDrawn(tuple(rows.tolist()), tuple(state.labels[rows].tolist()), len(predicted))


def get_pending_rows(state: State) -> tuple[Ints, Ints]:
    """Return the sampled rows that have no mark yet, and the predicted cluster of each."""
    audit = state.audit
    if audit is None or audit.withdrawal:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    is_pending = (state.last_feedback_position[audit.rows] < audit.position) & state.live[
        audit.rows
    ]
    return audit.rows[is_pending], audit.predictions[is_pending]


def find_withdrawal(state: State, event: ev.Event) -> AuditWithdrawal | None:
    """Return the withdrawal of the audit that `event` causes, before it is applied to `state`."""
    audit = state.audit
    if audit is None or audit.withdrawal:
        return None
    match event:
        case ev.ItemsAdded():
            return AuditWithdrawal(state.position, "add")
        case ev.Split():
            return AuditWithdrawal(state.position, "split")
        case ev.Switched() if event.changes_labels(state.setup):
            return AuditWithdrawal(state.position, "switch")
        case ev.Merged(cluster):
            # Giving an unnamed cluster the name of its class is part of answering an audit.
            if cluster in state.knowledge.names or not len(get_pending_rows(state)[0]):
                return AuditWithdrawal(state.position, "merge")
        case ev.Reviewed(marks, opened):
            sample = set(audit.rows.tolist())
            other_marks = [mark for mark in marks if not sample.issuperset(mark.rows)]
            if len({row for mark in other_marks for row in mark.rows} - sample) > MAX_MARKED_ROWS:
                return AuditWithdrawal(state.position, "import")
            new_clusters = {opening.cluster for opening in opened} | state.new_clusters.keys()
            first_marked = new_clusters & {mark.cluster for mark in other_marks}
            if first_marked - set(state.knowledge.accepted_cluster[audit.rows].tolist()):
                return AuditWithdrawal(state.position, "class")
    return None


def evaluate_audit(state: State) -> AccuracyEstimate | AuditWithdrawal | None:
    """Return the result of the newest audit, or why it was withdrawn.

    The result is None without an audit, and until the whole sample is marked: people answer the
    easy half first. A sampled row that was removed counts as wrong, except in the upper bound.
    """
    audit = state.audit
    if audit is None:
        return None
    if audit.withdrawal:
        return audit.withdrawal
    if len(get_pending_rows(state)[0]):
        return None
    size = len(audit.rows)
    right = int((state.knowledge.accepted_cluster[audit.rows] == audit.predictions).sum())
    removed_count = int((state.labels[audit.rows] == NONE).sum())
    sampled_low = compute_interval(right, size, audit.population)[0]
    sampled_high = compute_interval(right + removed_count, size, audit.population)[1]
    low, high = _widen_interval(state, audit, sampled_low, sampled_high)
    if sampled_low - low > MAX_WIDENING:
        return AuditWithdrawal(state.position, "drift")
    return AccuracyEstimate(right, size, right / size, low, high)


def _widen_interval(state: State, audit: Audit, low: float, high: float) -> tuple[float, float]:
    """Extend the interval to the worst cases for the rows that are still predicted.

    Rows that were confirmed since the draw have left the population with a known outcome. Those
    that were removed or got another label may have been right or wrong.
    """
    row_count = len(audit.labels)
    labels, is_confirmed = state.labels[:row_count], state.confirmed[:row_count]
    is_unsampled = np.ones(row_count, np.bool_)
    is_unsampled[audit.rows] = False
    was_predicted = is_unsampled & (audit.labels != NONE)
    is_predicted = is_unsampled & (labels != NONE) & ~is_confirmed
    is_unchanged = labels == audit.labels

    known_right = int((was_predicted & is_confirmed & is_unchanged).sum())
    maybe_lost = int((was_predicted & ~is_confirmed & ~is_unchanged).sum())
    maybe_gained = int((is_predicted & ~is_unchanged).sum())
    population = int(is_predicted.sum()) + len(audit.rows)
    worst = (low * audit.population - known_right - maybe_lost) / population
    best = (high * audit.population - known_right + maybe_gained) / population
    return max(0.0, min(low, worst)), min(1.0, max(high, best))


def compute_interval(right: int, size: int, population: int) -> tuple[float, float]:
    """Return a 95% interval of the accuracy in `population`, for `right` of `size` sampled rows."""
    return _compute_lower_bound(right, size, population), 1 - _compute_lower_bound(
        size - right, size, population
    )


def _compute_lower_bound(hits: int, size: int, population: int) -> float:
    """Return the lowest hit rate in `population` under which `hits` of `size` is plausible.

    The sample is drawn without replacement, so the tail is hypergeometric. Counting half the
    probability of the observed value (mid-p) keeps the coverage near 95%; the whole tail would
    exceed it.
    """

    def compute_log_binomial(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    def compute_probability(total_hits: int, sampled_hits: int) -> float:
        total_misses, sampled_misses = population - total_hits, size - sampled_hits
        if sampled_hits > total_hits or sampled_misses > total_misses:
            return 0.0
        log_combinations = compute_log_binomial(total_hits, sampled_hits) + compute_log_binomial(
            total_misses, sampled_misses
        )
        return math.exp(log_combinations - compute_log_binomial(population, size))

    def compute_tail(total_hits: int) -> float:
        return (
            sum(
                compute_probability(total_hits, sampled_hits)
                for sampled_hits in range(hits, size + 1)
            )
            - compute_probability(total_hits, hits) / 2
        )

    return bisect_left(range(population + 1), TAIL_PROBABILITY, key=compute_tail) / population
