"""The cost in effort when every page comes from the round before the newest."""

from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
from sklearn.datasets import load_digits

import birchlog
from birchlog.simulator.metrics import find_correct_rows
from birchlog.simulator.users.expert import PAGE_SIZE, Expert

from .harness import Measurement, Options

LEVEL_PAGES = (5, 10, 20)
PAGES = 30
SEEDS = 2


def measure(options: Options) -> Iterator[Measurement]:
    for name, features, classes in load_datasets(options):
        prompt, late = (
            compute_mean_curve(features, classes, is_lagging) for is_lagging in (False, True)
        )
        levels = np.unique(np.minimum(prompt[np.array(LEVEL_PAGES) - 1, 1], 0.99))
        efforts = [
            float(np.exp(np.log([interpolate_effort(level, curve) for level in levels]).mean()))
            for curve in (late, prompt)
        ]
        note = "to reach " + ", ".join(f"{level:.1%}" for level in levels)
        work = f"effort with every page a round late, {name}"
        yield Measurement(work, "waiting for each round", *efforts, None, "effort", note)


def load_datasets(options: Options) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if options.data_directory is None:
        yield "digits", *load_digits(return_X_y=True)
    else:
        for name in ("corel5k-dinov2s", "fashion10k-pca"):
            with np.load(options.data_directory / "effort" / f"{name}.npz") as file:
                yield name, file["X"], np.unique(file["y"], return_inverse=True)[1]


def compute_mean_curve(features: np.ndarray, classes: np.ndarray, is_lagging: bool) -> np.ndarray:
    """Effort and accuracy after each page. An accuracy counts once the curve stays above it."""
    curve = np.mean(
        [list(simulate_run(features, classes, is_lagging, seed)) for seed in range(SEEDS)], axis=0
    )
    curve[:, 1] = np.minimum.accumulate(curve[::-1, 1])[::-1]
    return curve


def simulate_run(
    features: np.ndarray, classes: np.ndarray, is_lagging: bool, seed: int
) -> Iterator[tuple[float, float]]:
    user = Expert(classes)
    with birchlog.create(None, features, clusters=int(classes.max()) + 1, seed=seed) as project:
        page = project.suggest(PAGE_SIZE)
        for _ in range(PAGES):
            with patch.object(project, "suggest", return_value=page):
                user.give_feedback(project)
            stale_page = project.suggest(PAGE_SIZE)
            project.recluster()
            page = stale_page if is_lagging else project.suggest(PAGE_SIZE)
            yield (
                user.effort,
                find_correct_rows(project.labels, classes, user.cluster_by_class).mean(),
            )


def interpolate_effort(level: float, curve: np.ndarray) -> float:
    return float(np.interp(level, curve[:, 1], curve[:, 0], right=np.inf))
