"""The decision rule of the regression gate.

A score has dropped if its mean worsened by more than the tolerance, and a one-sided paired t-test
is significant after Bonferroni's correction for all scores that changed. The correction bounds the
false-alarm rate of the whole comparison, however the scores correlate.
"""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from scipy.special import ndtri, stdtr

from ..engine.numerics.arrays import Floats
from .statistics import Interval

FALSE_ALARM_RATE = 0.05
MIN_SEEDS = 5
"""With fewer, the test misses most real drops, so no drop beyond the tolerance may pass."""
PLANNED_POWER = 0.8


class Verdict(StrEnum):
    """The result for one score. The first two fail the gate."""

    DROPPED = "DROPPED"
    TOO_FEW_SEEDS = "TOO FEW SEEDS"
    INCONCLUSIVE = "inconclusive"
    WORSE = "a little worse"
    UNCLEAR = "unclear"
    SAME = "same"
    BETTER = "better"


class PairedScore(NamedTuple):
    """The values of one score for each seed, before and after a change."""

    scenario: str
    variant: str
    title: str
    old: Floats
    new: Floats
    tolerance: float
    """The largest mean loss that passes, in the score's own unit."""
    is_cost: bool = False
    """Whether lower values are better."""

    @property
    def losses(self) -> Floats:
        """How much worse each seed got."""
        return self.new - self.old if self.is_cost else self.old - self.new


class Difference(NamedTuple):
    """The paired change of one score, for one scenario and variant."""

    scenario: str
    variant: str
    score: str
    seeds: int
    old: float
    new: float
    change: Interval
    is_cost: bool
    p_value: float
    """That of the one-sided test for a drop, after the correction. It is 1 for a single seed."""
    verdict: Verdict
    seeds_needed: int | None
    """For a drop that is not significant, an estimate of the seed count that would decide it."""

    @property
    def dropped(self) -> bool:
        """Whether the score is significantly worse, and by more than the tolerance."""
        return self.verdict is Verdict.DROPPED


def judge_scores(scores: Sequence[PairedScore]) -> list[Difference]:
    """Return the change and the verdict of each of `scores`, which form one family of tests."""
    test_count = max(1, sum(bool(score.losses.any()) for score in scores))
    return [_judge_score(score, test_count) for score in scores]


def _judge_score(score: PairedScore, test_count: int) -> Difference:
    losses = score.losses
    p_value = min(1.0, test_count * _compute_p_value(losses))
    verdict = _choose_verdict(losses, score.tolerance, p_value)
    is_undecided = verdict in (Verdict.TOO_FEW_SEEDS, Verdict.INCONCLUSIVE)
    return Difference(
        scenario=score.scenario,
        variant=score.variant,
        score=score.title,
        seeds=len(losses),
        old=float(score.old.mean()),
        new=float(score.new.mean()),
        change=Interval.from_samples(score.new - score.old),
        is_cost=score.is_cost,
        p_value=p_value,
        verdict=verdict,
        seeds_needed=_estimate_seed_count(losses, test_count) if is_undecided else None,
    )


def _compute_p_value(losses: Floats) -> float:
    """Return the p-value of Student's t-test against a mean of `losses` of at most 0."""
    if len(losses) < 2:
        return 1.0
    standard_error = losses.std(ddof=1) / math.sqrt(len(losses))
    if standard_error == 0:
        return 0.0 if losses[0] > 0 else 1.0
    return float(stdtr(len(losses) - 1, -losses.mean() / standard_error))


def _choose_verdict(losses: Floats, tolerance: float, p_value: float) -> Verdict:
    loss = Interval.from_samples(losses)
    if loss.mean > tolerance:
        if p_value <= FALSE_ALARM_RATE:
            return Verdict.DROPPED
        return Verdict.TOO_FEW_SEEDS if len(losses) < MIN_SEEDS else Verdict.INCONCLUSIVE
    if loss.excludes_zero:
        return Verdict.WORSE if loss.mean > 0 else Verdict.BETTER
    return Verdict.UNCLEAR if losses.any() else Verdict.SAME


def _estimate_seed_count(losses: Floats, test_count: int) -> int:
    """Return Guenther's sample size for `PLANNED_POWER`, at the mean and spread of `losses`."""
    if len(losses) < 2:
        return MIN_SEEDS
    critical_value = ndtri(1 - FALSE_ALARM_RATE / test_count)
    effect_size = losses.mean() / losses.std(ddof=1)
    count = ((critical_value + ndtri(PLANNED_POWER)) / effect_size) ** 2 + critical_value**2 / 2
    return max(math.ceil(count), len(losses) + 1, MIN_SEEDS)
