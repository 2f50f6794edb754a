"""Deterministic linear algebra compared with NumPy."""

import numpy as np
import pytest

from birchlog.engine.numerics import linalg


def test_solve_agrees_with_lapack():
    generator = np.random.default_rng(0)
    factor, right_hand_side = generator.normal(size=(40, 30)), generator.normal(size=(30, 5))
    matrix = factor.T @ factor
    assert linalg.solve_positive_definite(matrix, right_hand_side) == pytest.approx(
        np.linalg.solve(matrix, right_hand_side)
    )


def test_exp_and_log_are_near_the_true_ones():
    for value in (-1.0, -0.1, 0.0, 1.0):
        assert linalg.approximate_exp(value) == pytest.approx(np.exp(value), rel=0.002)
        assert linalg.approximate_log(np.exp([value])) == pytest.approx([value], abs=0.002)
