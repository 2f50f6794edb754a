"""The number of wrong predictions in each class, from an audit's sample."""

import numpy as np

from ..model.audit import MAX_WIDENING
from ..model.state import Audit, State
from ..numerics.arrays import NONE, Floats, Ints
from .class_errors import ClassErrors, ClassIndex, ErrorCounts, draw_rates

MIN_AUDITED_ROWS = 5
"""A class with fewer rows in the audit's sample keeps the model's figure."""


def apply_audit(state: State, index: ClassIndex, audit: Audit, errors: ClassErrors) -> ClassErrors:
    """Return the predicted rows' `errors`, with the complete `audit`'s counts where it has enough.

    The sample describes the unsampled rows as they were labelled at the draw. Rows that were
    confirmed since are subtracted with their known outcome. Rows that were moved or removed, and
    sampled rows that were rejected without a class, widen the bounds to the worst case.
    """
    generator = np.random.default_rng(2)
    old_labels = audit.labels.copy()
    old_labels[audit.rows] = NONE
    was_predicted, is_confirmed = old_labels != NONE, state.confirmed
    is_moved = (old_labels != state.labels) & ~is_confirmed
    entered, left = index.count(state.labels[is_moved]), index.count(old_labels[is_moved])
    removed_count = int((was_predicted & ~state.live).sum())
    is_resolved = was_predicted & is_confirmed & (old_labels != state.labels)
    resolved = index.count_pairs(old_labels[is_resolved], state.labels[is_resolved])

    answers = state.knowledge.accepted_cluster[audit.rows]
    is_wrong = answers != audit.predictions
    sampled = index.count_pairs(audit.predictions[is_wrong], answers[is_wrong])
    sample_sizes, sizes = index.count(audit.predictions), index.count(old_labels)
    other_sample_sizes, other_sizes = len(audit.rows) - sample_sizes, was_predicted.sum() - sizes
    is_unanswered = answers == NONE
    unanswered = is_unanswered.sum() - index.count(audit.predictions[is_unanswered])
    is_stable = entered + left <= MAX_WIDENING * (sizes + index.confirmed_counts)

    def draw_counts(hits: Floats, trials: Ints, population: Ints) -> Floats:
        return generator.binomial(population, draw_rates(generator, hits, trials)).astype(float)

    wrong, known_wrong = sampled[:-1].sum(axis=1), resolved[:-1].sum(axis=1)
    wrong_draws = draw_counts(wrong, sample_sizes, sizes) - known_wrong
    scales = sizes / sample_sizes.clip(1)
    false_positives = ErrorCounts(
        (wrong * scales - known_wrong).clip(0),
        (wrong_draws - left).clip(0),
        wrong_draws.clip(0) + entered,
        is_stable & (sample_sizes >= MIN_AUDITED_ROWS),
    )
    missed, known_missed = sampled[:, :-1].sum(axis=0), resolved[:, :-1].sum(axis=0)
    fewest, most = (
        draw_counts(hits, other_sample_sizes, other_sizes) - known_missed
        for hits in (missed, missed + unanswered)
    )
    # Choosing by the number of true members would favour samples with many false negatives.
    evidence = np.maximum(sample_sizes, missed)
    false_negatives = ErrorCounts(
        (missed * other_sizes / other_sample_sizes.clip(1) - known_missed).clip(0),
        (fewest - entered - removed_count).clip(0),
        most.clip(0) + left,
        is_stable & (evidence >= np.maximum(MIN_AUDITED_ROWS, 4 * unanswered)),
    )
    confusions = (sampled[:-1, :-1] * scales[:, None] - resolved[:-1, :-1]).clip(0)
    return ClassErrors(
        errors.false_positives.substitute_audited(false_positives),
        errors.false_negatives.substitute_audited(false_negatives),
        np.where(false_positives.is_audited[:, None], confusions, errors.confusions),
    )
