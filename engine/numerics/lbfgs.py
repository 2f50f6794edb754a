"""L-BFGS minimization that gives the same bits on every CPU."""

from collections import deque
from collections.abc import Callable

import numpy as np

from .arrays import Floats
from .jit import kernel

HISTORY_SIZE = 8
TOLERANCE = 1e-3
"""The search ends at a quasi-Newton step that lowers the loss by less than this fraction."""
MAX_HALVINGS = 8
LANE_COUNT = 64

type Objective = Callable[[Floats], tuple[float, Floats]]
"""Maps a float32 vector to the loss and its gradient."""


def minimize_lbfgs(objective: Objective, start: Floats, max_steps: int) -> Floats:
    """Return the point after up to `max_steps` steps from `start`. The loss must be positive."""
    point, (loss, gradient) = start, objective(start)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=HISTORY_SIZE)
    for _ in range(max_steps):
        step = _compute_step(gradient, history)
        for _ in range(MAX_HALVINGS):
            new_loss, new_gradient = objective(point + step)
            if new_loss < loss:
                break
            step /= 2
        else:
            break
        if history and loss - new_loss < TOLERANCE * loss:
            return point + step
        gradient_change = new_gradient - gradient
        if (curvature := _compute_dot(step, gradient_change)) > 0:
            history.append((step, gradient_change, curvature))
        point, loss, gradient = point + step, new_loss, new_gradient
    return point


def _compute_step(gradient: Floats, history: deque[tuple[Floats, Floats, float]]) -> Floats:
    """Return the quasi-Newton step by the two-loop recursion. The first step has length 1."""
    if not history:
        return gradient * np.float32(-1 / np.sqrt(_compute_dot(gradient, gradient) + 1e-12))
    direction, factors = -gradient, []
    for step, change, curvature in reversed(history):
        factors.append(_compute_dot(step, direction) / curvature)
        direction -= np.float32(factors[-1]) * change
    _, change, curvature = history[-1]
    direction *= np.float32(curvature / _compute_dot(change, change))
    for step, change, curvature in history:
        direction += np.float32(factors.pop() - _compute_dot(change, direction) / curvature) * step
    return direction


@kernel
def _compute_dot(left: Floats, right: Floats) -> float:
    """Return the dot product, summed in interleaved lanes so that it vectorizes in fixed order."""
    lanes = np.zeros(LANE_COUNT, np.float64)
    for start in range(0, len(left), LANE_COUNT):
        left_part, right_part = left[start : start + LANE_COUNT], right[start : start + LANE_COUNT]
        for lane in range(len(left_part)):
            lanes[lane] += left_part[lane] * right_part[lane]
    total = 0.0
    for value in lanes:
        total += value
    return total
