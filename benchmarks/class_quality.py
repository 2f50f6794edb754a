"""Measure the coverage of the per-class intervals by simulation: the table of guide-cleaning.md.

Each run labels pages of suggestions without mistakes, audits, or imports labels with 5% errors. An
interval covers if it holds the precision or recall that the true classes give at that moment.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import birchlog

from .calibration import confirm_rows, label_pages
from .effort import Task, load_tasks
from .label_errors import ERROR_KINDS, create_labelled_project, plant_errors

MAX_ROWS = 4000
PAGE_COUNTS = (3, 10, 20)
AUDIT_SIZES = (100, 500)
AUDIT_REPEATS = 5

type Outcome = tuple[str, str, bool, float, float]
"""The source, the metric, whether the interval covers, its width, and the absolute error."""


def compute_true_quality(
    project: birchlog.Project, y: np.ndarray, cluster: int
) -> dict[str, float]:
    is_labelled, is_member = project.labels == cluster, y == int(project.names[cluster])
    hit_count = (is_labelled & is_member).sum()
    return {"precision": hit_count / is_labelled.sum(), "recall": hit_count / is_member.sum()}


def score_intervals(project: birchlog.Project, y: np.ndarray) -> Iterator[Outcome]:
    for item in project.estimate_class_quality().classes:
        for metric, actual in compute_true_quality(project, y, item.cluster).items():
            value, low, high, source = getattr(item, metric)
            is_covered = low - 1e-9 <= actual <= high + 1e-9
            yield source, metric, is_covered, high - low, abs(value - actual)


def run_audit(project: birchlog.Project, y: np.ndarray, size: int) -> list[Outcome]:
    """Return the outcomes that an audit of `size` gives, and undo it."""
    project.audit(size)
    confirm_rows(project, y, [row for rows in project.audit_rows().values() for row in rows])
    outcomes = [outcome for outcome in score_intervals(project, y) if outcome[0] == "audit"]
    project.undo()
    project.undo()
    return outcomes


def run_stages(task: Task, seed: int) -> Iterator[tuple[str, list[Outcome]]]:
    x, y = task.x[:MAX_ROWS], task.y[:MAX_ROWS]
    with birchlog.create(None, x, seed=seed) as project:
        for added_count, page_count in zip(np.diff([0, *PAGE_COUNTS]), PAGE_COUNTS, strict=True):
            label_pages(project, y, added_count)
            yield f"after {page_count} pages", list(score_intervals(project, y))
            for size in AUDIT_SIZES * AUDIT_REPEATS if page_count == PAGE_COUNTS[1] else ():
                yield f"audit of {size}", run_audit(project, y, size)
    labels = plant_errors(x, y, ERROR_KINDS[seed % len(ERROR_KINDS)], seed)
    with create_labelled_project(x, labels) as project:
        yield "import with 5% errors", list(score_intervals(project, y))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.class_quality", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help=".npz files with X and y")
    parser.add_argument("--seeds", type=int, default=3, help="runs for each set")
    arguments = parser.parse_args()
    results = defaultdict(lambda: defaultdict(list))
    for task in load_tasks(arguments.files):
        for seed in range(arguments.seeds):
            for stage, outcomes in run_stages(task, seed):
                for source, metric, *figures in outcomes:
                    results[stage, source, metric][task.name].append(figures)
    print("| stage | source | figure | coverage | worst set | width | error |\n" + "|---" * 7 + "|")
    for key, figures_by_set in results.items():
        means = np.array([np.mean(figures, axis=0) for figures in figures_by_set.values()])
        coverage, width, error = means.mean(axis=0)
        cells = *key, f"{coverage:.0%}", f"{means[:, 0].min():.0%}", f"{width:.2f}", f"{error:.2f}"
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
