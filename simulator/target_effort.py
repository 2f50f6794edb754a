"""The effort that paired runs need to reach a target accuracy."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.numerics.arrays import Floats
from .results import Run, get_curves


class PairedEfforts(NamedTuple):
    """The effort of each old and each new run to reach `accuracy`."""

    accuracy: float
    old: Floats
    new: Floats
    censored_count: int
    """The runs that end below `accuracy`. Each has the larger total effort of its pair."""


def compute_paired_efforts(
    old: Sequence[Run], new: Sequence[Run], accuracy: float | None
) -> PairedEfforts:
    """Return the efforts of runs that are paired by index.

    The default target and the censoring treat both sides alike. A target that came from `old`
    alone would favour it, and so cause false alarms.

    Args:
        old: The baseline's runs.
        new: The partner of each.
        accuracy: The target. By default, the highest whole percentage at which every run ends.
    """
    runs = [*old, *new]
    accuracies, efforts = get_curves(runs, "accuracy"), get_curves(runs, "effort")
    if accuracy is None:
        accuracy = math.floor(100 * accuracies[:, -1].min()) / 100
    needed = np.array(
        [interpolate_effort(*curves, accuracy) for curves in zip(efforts, accuracies, strict=True)]
    ).reshape(2, -1)
    is_censored = np.isinf(needed)
    old_efforts, new_efforts = np.where(is_censored, efforts[:, -1].reshape(2, -1).max(0), needed)
    return PairedEfforts(accuracy, old_efforts, new_efforts, int(is_censored.sum()))


def interpolate_effort(efforts: Floats, accuracies: Floats, target: float) -> float:
    """Return the effort from which `accuracies` stays at `target` or above, or else infinity."""
    rounds_below = np.flatnonzero(accuracies < target)
    if not rounds_below.size:
        return float(efforts[0])
    if rounds_below[-1] == len(accuracies) - 1:
        return math.inf
    crossing = slice(rounds_below[-1], rounds_below[-1] + 2)
    return float(np.interp(target, accuracies[crossing], efforts[crossing]))
