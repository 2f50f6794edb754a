"""Measure the effort of labelling under `guided`: the tables and the plot of docs/guided.md."""

import argparse
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import joblib
import numpy as np
import platformdirs
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import birchlog
from birchlog.simulator.metrics import find_correct_rows
from birchlog.simulator.users.expert import PAGE_SIZE, Expert

from . import data
from .baselines import (
    create_herding_selector,
    create_label_spreading_model,
    create_logistic_model,
    run_active_learning,
    select_by_margin,
)

PLOT_PATH = Path(__file__).parent.parent / "docs" / "effort.png"
SEEDS = range(3)
LEVEL_PAGES = (5, 10, 20, 40)
LINE_STYLES = {
    "guided": ("#0072B2", "-"),
    "logistic, herding": ("#E69F00", "-"),
    "logistic, margin": ("#E69F00", ":"),
    "spreading, herding": ("#009E73", "-"),
    "spreading, margin": ("#009E73", ":"),
    "paper": ("#999999", "-"),
}
DISK_CACHE = joblib.Memory(platformdirs.user_cache_path("birchlog") / "baselines", verbose=0)
"""The baselines take most of the time. Delete this directory after changing one."""

Curve = np.ndarray
"""One row for each page: cumulative effort, accuracy, and number of discovered classes."""


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    x: np.ndarray
    y: np.ndarray
    perceived_classes: np.ndarray
    """The class that the user gives each row."""
    rechecked_classes: np.ndarray | None = None
    """The class on a second look, if the user rechecks suspected errors."""

    @property
    def class_count(self) -> int:
        return int(self.y.max()) + 1

    @property
    def level_page_counts(self) -> list[int]:
        """The page counts that define accuracy levels: those under a quarter of the rows."""
        return [
            page_count for page_count in LEVEL_PAGES if 4 * page_count * PAGE_SIZE < len(self.y)
        ]


def create_shuffled_task(name: str, x: np.ndarray, y: np.ndarray) -> Task:
    order = np.random.default_rng(0).permutation(len(y))
    y = np.unique(y, return_inverse=True)[1][order]
    return Task(name, x[order].astype(np.float32), y, y)


def add_label_noise(task: Task, error_rate: float = 0.05) -> Task:
    """Return `task` with a fraction `error_rate` of its perceived classes wrong."""
    generator = np.random.default_rng(1)

    def draw_answers() -> np.ndarray:
        offsets = generator.integers(1, task.class_count, len(task.y))
        is_wrong = generator.random(len(task.y)) < error_rate
        return (task.y + offsets * is_wrong) % task.class_count

    return replace(task, perceived_classes=draw_answers(), rechecked_classes=draw_answers())


def create_long_tail_task() -> Task:
    """Return Fashion-MNIST's pixels, with class sizes that decrease from 1,800 to 18."""
    x, y = data.load_fashion_mnist()
    sizes = np.geomspace(1800, 18, 10).round().astype(int)
    rows = np.concatenate(
        [np.flatnonzero(y == class_index)[:size] for class_index, size in enumerate(sizes)]
    )
    return create_shuffled_task("fashion-long-tail", x[rows], y[rows])


def load_tasks(files: list[Path]) -> Iterator[Task]:
    for file in files:
        with np.load(file) as arrays:
            yield create_shuffled_task(file.stem, arrays["X"], arrays["y"])
    yield create_shuffled_task("digits", *load_digits(return_X_y=True))


def compute_mean_curve(run_seed: Callable[[int], Curve]) -> Curve:
    """Average over `SEEDS`, and replace each accuracy by the minimum from that page on."""
    curve = np.mean([run_seed(seed) for seed in SEEDS], axis=0)
    curve[::-1, 1] = np.minimum.accumulate(curve[::-1, 1])
    return curve


@cache
def run_baselines(task: Task) -> dict[str, Curve]:
    """Return the mean learning curve of each baseline, by name."""
    return _run_baselines(task.x, task.y, task.perceived_classes, task.level_page_counts[-1])


@DISK_CACHE.cache
def _run_baselines(
    x: np.ndarray, y: np.ndarray, perceived_classes: np.ndarray, page_count: int
) -> dict[str, Curve]:
    models = {
        "logistic": create_logistic_model(x, y.max() + 1),
        "spreading": create_label_spreading_model(x, y.max() + 1),
    }
    selectors = {"herding": create_herding_selector(x), "margin": select_by_margin}
    return {
        f"{model_name}, {selector_name}": compute_mean_curve(
            partial(
                run_active_learning, model, selector, y, perceived_classes, page_count=page_count
            )
        )
        for model_name, model in models.items()
        for selector_name, selector in selectors.items()
    }


@cache
def run_method(task: Task, method: str = "guided", cluster_ratio: float = 1) -> Curve:
    """Return the mean curve of `method`, starting with `cluster_ratio` clusters for each class."""

    def run_seed(seed: int) -> Curve:
        user, curve = Expert(task.perceived_classes, None, task.rechecked_classes), []
        cluster_count = max(2, round(cluster_ratio * task.class_count))
        with birchlog.create(
            None, task.x, clusters=cluster_count, method=method, seed=seed
        ) as project:
            for _ in range(task.level_page_counts[-1] * 3 // 2):
                user.take_turn(project)
                project.recluster()
                accuracy = find_correct_rows(project.labels, task.y, user.cluster_by_class).mean()
                curve.append((user.effort, accuracy, len(user.cluster_by_class)))
        return np.array(curve)

    return compute_mean_curve(run_seed)


def interpolate_effort(curve: Curve, level: float) -> float:
    """Return the effort at which `curve` reaches the accuracy `level`, or infinity."""
    page = int(np.searchsorted(curve[:, 1], level))
    if page == len(curve):
        return np.inf
    segment = curve[max(page - 1, 0) : page + 1]
    return float(np.interp(level, segment[:, 1], segment[:, 0]))


def compute_saving(task: Task, cluster_ratio: float = 1) -> float:
    """Return the geometric mean over levels of the best baseline's effort divided by `guided`'s.

    A level that `guided` never reaches counts as 0.25.
    """
    curves, ratios = run_baselines(task).values(), []
    for page_count in task.level_page_counts:
        level = min(max(curve[page_count - 1, 1] for curve in curves), 0.99)
        baseline_effort = min(interpolate_effort(curve, level) for curve in curves)
        ratios.append(
            max(
                baseline_effort
                / interpolate_effort(run_method(task, cluster_ratio=cluster_ratio), level),
                0.25,
            )
        )
    return geometric_mean(ratios)


def compute_error_ratio(task: Task) -> float:
    """Return `guided`'s error rate divided by `paper`'s, at the greatest effort of both curves."""
    curves = run_method(task, cluster_ratio=1), run_method(task, "paper")
    effort = min(curve[-1, 0] for curve in curves)
    guided_error, paper_error = (
        1 - np.interp(effort, curve[:, 0], curve[:, 1]) for curve in curves
    )
    return float(guided_error / paper_error)


def compute_table_row(task: Task) -> list[float]:
    savings = [compute_saving(task, cluster_ratio) for cluster_ratio in (1, 1 / 3)]
    return [*savings, compute_error_ratio(task)]


def print_class_discovery(task: Task) -> None:
    """Print the effort at which each method has shown every class."""
    for name, curve in {"guided": run_method(task, cluster_ratio=1), **run_baselines(task)}.items():
        complete_efforts = curve[curve[:, 2] == task.class_count, 0]
        completion = f"by effort {complete_efforts[0]:.0f}" if len(complete_efforts) else "never"
        print(f"{name}: {curve[1, 2]:.1f} classes after two pages; all in every run {completion}")


def write_plot(tasks: list[Task]) -> None:
    row_count = math.ceil(len(tasks) / 3)
    figure = Figure(figsize=(10, 2.7 * row_count), layout="constrained")
    for index, task in enumerate(tasks, 1):
        axes = figure.add_subplot(row_count, 3, index)
        curves = {
            "guided": run_method(task, cluster_ratio=1),
            **run_baselines(task),
            "paper": run_method(task, "paper"),
        }
        for name, curve in curves.items():
            axes.plot(
                curve[:, 0],
                100 * (1 - curve[:, 1]),
                LINE_STYLES[name][1],
                color=LINE_STYLES[name][0],
                label=name,
            )
        axes.set(title=task.name, xlabel="effort", ylabel="% of items wrong", ylim=0)
        axes.set_xlim(0, curves["logistic, margin"][-1, 0])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6)
    figure.savefig(PLOT_PATH, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.effort", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help=".npz files with X and y")
    parser.add_argument("--only-saving", action="store_true", help="one figure a set, no plot")
    parser.add_argument("--mistakes", action="store_true", help="the same, with 5%% wrong answers")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    if arguments.only_saving or arguments.mistakes:
        for task in load_tasks(arguments.files):
            saving = compute_saving(add_label_noise(task) if arguments.mistakes else task)
            print(f"{task.name}: {saving:.2f}", flush=True)
        return
    tasks = [*load_tasks(arguments.files), create_long_tail_task()]
    print("| set | saving | a third of the clusters | wrong / paper's |")
    for task in tasks:
        print(
            f"| {task.name} | {' | '.join(f'{cell:.2f}' for cell in compute_table_row(task))} |",
            flush=True,
        )
    print_class_discovery(tasks[-1])
    write_plot(tasks)


if __name__ == "__main__":
    main()
