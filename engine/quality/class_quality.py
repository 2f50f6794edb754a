"""Each class's precision and recall, from its estimated false positives and false negatives.

Both counts are summed over the confirmed and the predicted rows. Their uncertainty is carried as
random draws, whose quantiles give the intervals.
"""

import numpy as np

from ..model.audit import TAIL_PROBABILITY, AccuracyEstimate, evaluate_audit
from ..model.state import State
from ..numerics.arrays import Bools, Floats, Ints, Points
from .audit_errors import apply_audit
from .class_errors import (
    ClassErrors,
    ClassIndex,
    ErrorCounts,
    estimate_confirmed_errors,
    estimate_predicted_errors,
)
from .label_assessment import LabelAssessment
from .results import ClassQuality, Confusion, Estimate, EstimateSource, QualityReport

MAX_CONFUSIONS = 10
MIN_CONFUSED_ITEMS = 0.5


def estimate_class_quality(
    state: State, points: Points, assessment: LabelAssessment, confidence: Floats
) -> QualityReport:
    """Return the quality of each cluster of `state` that has a confirmed row. There must be one.

    Args:
        state: The state to describe.
        points: The points of its rows.
        assessment: The assessment of its confirmed labels.
        confidence: The method's confidence in each row's label.
    """
    index = ClassIndex(state)
    confirmed = estimate_confirmed_errors(state, index, assessment)
    predicted = estimate_predicted_errors(state, index, points, confidence)
    if state.audit and isinstance(evaluate_audit(state), AccuracyEstimate):
        predicted = apply_audit(state, index, state.audit, predicted)
    return _build_report(index.clusters, index.count(state.labels), confirmed, predicted)


def _build_report(
    clusters: Ints, sizes: Ints, confirmed: ClassErrors, predicted: ClassErrors
) -> QualityReport:
    """Return the quality of `clusters`, which have `sizes` rows, from the errors of both parts."""
    false_positives = _add_counts(confirmed.false_positives, predicted.false_positives)
    false_negatives = _add_counts(confirmed.false_negatives, predicted.false_negatives)
    # Each list holds the expected value, the draws with fewest errors, and those with most.
    true_positives = [(sizes - count).clip(0, sizes) for count in false_positives]
    precisions = [count / sizes for count in true_positives]
    recalls = [
        count / (count + missed).clip(1e-9)
        for count, missed in zip(true_positives, false_negatives, strict=True)
    ]
    is_audited = predicted.false_positives.is_audited
    classes = map(
        ClassQuality,
        clusters.tolist(),
        _summarize_draws(*precisions, is_audited=is_audited),
        _summarize_draws(*recalls, is_audited=predicted.false_negatives.is_audited),
        strict=True,
    )
    return QualityReport(
        sorted(classes, key=lambda item: min(item.precision.value, item.recall.value)),
        _list_confusions(clusters, confirmed.confusions, predicted.confusions, is_audited),
    )


def _add_counts(first: ErrorCounts, second: ErrorCounts) -> list[Floats]:
    return [
        first.expected + second.expected,
        first.lower_draws + second.lower_draws,
        first.upper_draws + second.upper_draws,
    ]


def _get_source(is_audited: bool) -> EstimateSource:
    return "audit" if is_audited else "model"


def _summarize_draws(
    values: Floats, best_draws: Floats, worst_draws: Floats, *, is_audited: Bools
) -> list[Estimate]:
    lows = np.minimum(values, np.quantile(worst_draws, TAIL_PROBABILITY, axis=0))
    highs = np.maximum(values, np.quantile(best_draws, 1 - TAIL_PROBABILITY, axis=0))
    sources = map(_get_source, is_audited)
    return list(map(Estimate, values.tolist(), lows.tolist(), highs.tolist(), sources, strict=True))


def _list_confusions(
    clusters: Ints, confirmed: Floats, predicted: Floats, is_audited: Bools
) -> list[Confusion]:
    counts = confirmed + predicted
    pairs = np.argwhere(counts >= MIN_CONFUSED_ITEMS)
    largest = pairs[np.argsort(-counts[*pairs.T], kind="stable")[:MAX_CONFUSIONS]]
    return [
        Confusion(
            int(clusters[given]),
            int(clusters[true]),
            float(counts[given, true]),
            _get_source(is_audited[given] and predicted[given, true] > confirmed[given, true]),
        )
        for given, true in largest.tolist()
    ]
