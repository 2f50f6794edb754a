"""The regression gate: has quality dropped between two sweeps?

Runs are paired by seed. A seed fixes the first clustering and the user's chances and mistakes, so
the pairs cancel much of the noise, and code that has not changed gives differences of exactly 0.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..engine.errors import BirchlogError
from ..engine.text import format_count
from .gate import PairedScore, judge_scores
from .reporting.comparison_report import Comparison
from .results import Results, Run, Variant, get_curves
from .statistics import get_scores
from .target_effort import compute_paired_efforts

TOLERANCE = 0.02
EFFORT_TOLERANCE_FACTOR = 5
"""The default tolerance of effort is this multiple of that of the other scores."""


class PairedRuns(NamedTuple):
    """The old and new runs of one scenario and variant, with equal seeds at equal indexes."""

    scenario: str
    variant: str
    old: list[Run]
    new: list[Run]


def compare(
    old: Results | str | os.PathLike[str],
    new: Results | str | os.PathLike[str],
    tolerance: float = TOLERANCE,
    *,
    accuracy: float | None = None,
    effort_tolerance: float | None = None,
) -> Comparison:
    """Compare each variant of `new` with the same one in `old`, or with the only one there.

    Args:
        old: The baseline, as results or the path of their file.
        new: The results after a change.
        tolerance: The largest drop of a mean score that passes, even if it is significant.
        accuracy: The target accuracy for the comparison of effort. By default, for each scenario
            and variant, the highest whole percentage that all runs of both sides reach.
        effort_tolerance: The largest rise of that effort that passes, as a share of the new
            effort. By default five times `tolerance`.

    Returns:
        The verdict of each score, and whether the gate passed.

    Raises:
        BirchlogError: The data or the conditions differ, no runs can be paired, or no run reaches
            `accuracy`.
    """
    shares = {"tolerance": tolerance, "accuracy": accuracy, "effort tolerance": effort_tolerance}
    for name, share in shares.items():
        if share is not None and not 0 <= share <= 1:
            raise BirchlogError(f"The {name} is a share from 0 to 1, not {share}.")
    if effort_tolerance is None:
        effort_tolerance = min(1.0, EFFORT_TOLERANCE_FACTOR * tolerance)
    old, new = (side if isinstance(side, Results) else Results.load(side) for side in (old, new))
    if reason := next(iter(_list_mismatches(old, new)), None):
        raise BirchlogError(f"These results cannot be compared: {reason}. Run both sides alike.")
    baselines = _match_variants(old, new)
    scores, notes = [], list(_list_notes(old, new, baselines))
    for pairs in _pair_runs(old, new, baselines):
        for score in get_scores(new):
            _check_measure(pairs, score.measure)
            values = score.evaluate(pairs.old), score.evaluate(pairs.new)
            scores.append(PairedScore(*pairs[:2], score.title, *values, tolerance))
        if not new.is_history:
            effort_scores, effort_notes = _score_effort(pairs, accuracy, effort_tolerance)
            scores += effort_scores
            notes += effort_notes
    if accuracy is not None and not any(score.is_cost for score in scores):
        raise BirchlogError(
            f"No run ends with an accuracy of {accuracy:g} or more, so effort cannot be compared. "
            "Choose a lower accuracy, or leave it out."
        )
    return Comparison(judge_scores(scores), tolerance, effort_tolerance, notes)


def _score_effort(
    pairs: PairedRuns, accuracy: float | None, tolerance: float
) -> tuple[list[PairedScore], list[str]]:
    """Return the score of effort, unless no run reaches `accuracy`, and a note on censored runs."""
    _check_measure(pairs, "effort")
    target, old, new, censored_count = compute_paired_efforts(pairs.old, pairs.new, accuracy)
    subject = f"In scenario {pairs.scenario}, {pairs.variant},"
    if censored_count == len(old) + len(new):
        return [], [f"{subject} no run reaches accuracy {target:g}, so effort is not compared."]
    title, limit = f"effort to accuracy {target:g}", tolerance * float(new.mean())
    score = PairedScore(*pairs[:2], title, old, new, limit, is_cost=True)
    if not censored_count:
        return [score], []
    return [score], [
        f"{subject} {format_count(censored_count, 'run')} ended below accuracy {target:g}. Each "
        "counts with the larger total effort of its pair."
    ]


def _check_measure(pairs: PairedRuns, measure: str) -> None:
    if not all(np.isfinite(get_curves(runs, measure)).all() for runs in (pairs.old, pairs.new)):
        raise BirchlogError(f"A run of {pairs.variant} lacks its {measure}. Run it again.")


def _list_mismatches(old: Results, new: Results) -> Iterator[str]:
    if set(old.scenarios) != set(new.scenarios):
        yield f"their scenarios differ ({', '.join(old.scenarios)} and {', '.join(new.scenarios)})"
    if old.data.digest != new.data.digest:
        sides = (f"{side.data.name}, digest {side.data.digest[:8]}" for side in (old, new))
        kind = "histories" if old.is_history else "data"
        yield f"they are of different {kind} ({' and '.join(sides)})"
    old_value, new_value = old.conditions, new.conditions
    if old_value.rounds != new_value.rounds:
        yield f"their numbers of rounds differ ({old_value.rounds} and {new_value.rounds})"
    if old_value.error_rate != new_value.error_rate:
        yield (
            f"their users' error rates differ ({old_value.error_rate:g} and "
            f"{new_value.error_rate:g})"
        )


def _match_variants(old: Results, new: Results) -> dict[Variant, Variant]:
    if len(old.variants) == 1:
        return dict.fromkeys(new.variants, old.variants[0])
    if baselines := {variant: variant for variant in new.variants if variant in old.variants}:
        return baselines
    raise BirchlogError(
        f"The old results have {_format_variants(old.variants)}, "
        f"and the new {_format_variants(new.variants)}, so "
        "nothing pairs up. To compare different methods, strategies or selectors, put just one "
        "in the old."
    )


def _pair_runs(
    old: Results, new: Results, baselines: dict[Variant, Variant]
) -> Iterator[PairedRuns]:
    old_groups = old.group_runs()
    for (scenario, variant), runs in new.group_runs().items():
        if variant not in baselines:
            continue
        baseline = baselines[variant]
        old_by_seed = {run.seed: run for run in old_groups.get((scenario, baseline), [])}
        new_runs = [run for run in runs if run.seed in old_by_seed]
        if not new_runs:
            raise BirchlogError(
                f"The results of {variant} in scenario {scenario} have no seed in common, and runs "
                "are paired by seed. Run both sides with the same --seeds."
            )
        name = str(variant) if baseline == variant else f"{variant} against {baseline}"
        yield PairedRuns(scenario, name, [old_by_seed[run.seed] for run in new_runs], new_runs)


def _list_notes(old: Results, new: Results, baselines: dict[Variant, Variant]) -> Iterator[str]:
    for side, results, paired in (("old", old, baselines.values()), ("new", new, baselines)):
        if unmatched := [variant for variant in results.variants if variant not in paired]:
            yield (
                f"Not compared, as only the {side} results have it: {_format_variants(unmatched)}."
            )
    if unpaired := {run.seed for run in old.runs} ^ {run.seed for run in new.runs}:
        yield f"Not compared, for want of a partner: {format_count(len(unpaired), 'seed')}."
    for setting in ("clusters", "entries"):
        old_value, new_value = (
            getattr(side.conditions, setting) or "the default" for side in (old, new)
        )
        if old_value != new_value:
            yield f"The number of {setting} differs: {old_value} and {new_value}."
    for setting, action in (("class_names", "declares class names"), ("recheck", "rechecks")):
        if getattr(old.conditions, setting) != getattr(new.conditions, setting):
            side = "old" if getattr(old.conditions, setting) else "new"
            yield f"The expert {action} only in the {side} results."


def _format_variants(variants: list[Variant]) -> str:
    return ", ".join(map(str, variants))
