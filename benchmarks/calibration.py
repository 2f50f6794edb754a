"""Measure the calibration of confidence by stage: the table and the plot of docs/guided.md."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import birchlog
from birchlog.simulator.users.expert import PAGE_SIZE

from .effort import Task, load_tasks

PLOT_PATH = Path(__file__).parent.parent / "docs" / "calibration.png"
MAX_ROWS, QUERY_COUNT = 4000, 300
HIGH_CONFIDENCE = 0.9
BIN_COUNT = 10
MIN_ROWS = 30
"""The fewest predictions for which the accuracy of one set or bin is reported."""


class Sample(NamedTuple):
    """The confidence of each prediction, and whether it is correct."""

    confidence: np.ndarray
    is_correct: np.ndarray


type Stages = Iterator[tuple[str, Sample]]


def check_clusters(project: birchlog.Project, clusters: np.ndarray, y: np.ndarray) -> np.ndarray:
    names = project.names
    return np.array([names.get(cluster) for cluster in clusters.tolist()]) == y.astype(str)


def sample_predictions(project: birchlog.Project, y: np.ndarray) -> Sample:
    rows = np.flatnonzero(~project.confirmed)
    return Sample(project.confidence[rows], check_clusters(project, project.labels[rows], y[rows]))


def sample_queries(project: birchlog.Project, x: np.ndarray, y: np.ndarray) -> Sample:
    clusters, confidence = project.classify(x)
    return Sample(confidence, check_clusters(project, clusters, y))


def confirm_rows(project: birchlog.Project, y: np.ndarray, rows: list[int]) -> None:
    project.mark([birchlog.Accept(str(y[row]), [row]) for row in rows])


def label_pages(project: birchlog.Project, y: np.ndarray, page_count: int) -> None:
    for _ in range(page_count):
        confirm_rows(
            project, y, [row for rows in project.suggest(PAGE_SIZE).values() for row in rows]
        )
        project.recluster()


def run_stages(task: Task) -> Stages:
    """Yield the predictions at each stage. Every third class counts as known from the start."""
    x, y = task.x[QUERY_COUNT:][:MAX_ROWS], task.y[QUERY_COUNT:][:MAX_ROWS]
    queries = task.x[:QUERY_COUNT], task.y[:QUERY_COUNT]
    with birchlog.create(None, x) as project:
        yield "no answer", sample_predictions(project, y)
        labels = project.labels.copy()
        majorities = {
            np.bincount(y[labels == label]).argmax(): label for label in np.unique(labels)
        }
        for majority, cluster in majorities.items():
            project.rename(cluster, str(majority))
        project.recluster()
        yield "names only", sample_predictions(project, y)
    with birchlog.create(None, x) as project:
        for stage, page_count in (("1 page", 1), ("3 pages", 2), ("20 pages", 17)):
            label_pages(project, y, page_count)
            yield stage, sample_predictions(project, y)
        yield "classify", sample_queries(project, *queries)
    with birchlog.create(None, x, clusters=task.class_count, method="paper") as project:
        label_pages(project, y, 10)
        yield "paper, 10 pages", sample_predictions(project, y)

    is_known = y % 3 == 1
    with birchlog.create(None, x) as project:
        confirm_rows(project, y, np.flatnonzero(is_known)[:90].tolist())
        project.recluster()
        yield "classes not met", sample_predictions(project, y)
        confirm_rows(project, y, np.flatnonzero(~is_known)[:200].tolist())
        yield "import, no round", sample_predictions(project, y)
    y = np.append(y[is_known], y[~is_known])
    with birchlog.create(None, x[is_known]) as project:
        label_pages(project, y, 6)
        yield "classify, new classes", sample_queries(project, *queries)
        project.add(x[~is_known])
        yield "add, no round", sample_predictions(project, y)
        for stage, page_count in (("add, 1 round", 0), ("add, 1 page", 1), ("add, 5 pages", 4)):
            label_pages(project, y, page_count)
            project.recluster()
            yield stage, sample_predictions(project, y)


def pool_samples(samples: list[Sample]) -> Sample:
    return Sample(*map(np.concatenate, zip(*samples, strict=True)))


def compute_bins(sample: Sample) -> np.ndarray:
    """Return the count, mean confidence and accuracy of each bin, without rows of confidence 0."""
    confidence, is_correct = (column[sample.confidence > 0] for column in sample)
    bins = np.minimum(confidence * BIN_COUNT, BIN_COUNT - 1).astype(int)
    counts = np.bincount(bins, minlength=BIN_COUNT)
    sums = np.array([np.bincount(bins, column, BIN_COUNT) for column in (confidence, is_correct)])
    return np.vstack([counts, sums / np.maximum(counts, 1)])


def format_row(stage: str, samples: list[Sample]) -> str:
    pooled = pool_samples(samples)
    is_high = pooled.confidence >= HIGH_CONFIDENCE
    cells = [stage, f"{is_high.mean():.0%}", "", "", ""]
    by_set = [sample.is_correct[sample.confidence >= HIGH_CONFIDENCE] for sample in samples]
    if accuracies := [outcomes.mean() for outcomes in by_set if len(outcomes) >= MIN_ROWS]:
        cells[2:4] = f"{pooled.is_correct[is_high].mean():.0%}", f"{min(accuracies):.0%}"
    counts, confidence, accuracy = compute_bins(pooled)
    if counts.any():
        cells[4] = f"{np.average(abs(confidence - accuracy), weights=counts):.2f}"
    return f"| {' | '.join(cells)} |"


def write_plot(results: dict[str, list[Sample]]) -> None:
    bins = {stage: compute_bins(pool_samples(samples)) for stage, samples in results.items()}
    bins = {stage: table for stage, table in bins.items() if table[0].any()}
    figure = Figure(figsize=(9, 7), layout="constrained")
    grid = figure.subplots(3, 4, sharex=True, sharey=True)
    for axes, (stage, (counts, confidence, accuracy)) in zip(grid.flat, bins.items(), strict=True):
        is_shown = counts >= MIN_ROWS
        axes.plot([0, 1], [0, 1], color="grey", linewidth=1)
        axes.bar(
            (np.arange(BIN_COUNT) + 0.5) / BIN_COUNT, counts / counts.sum(), 0.09, color="0.85"
        )
        axes.plot(confidence[is_shown], accuracy[is_shown], "o-", color="#0072B2", markersize=4)
        axes.set_title(stage, fontsize=10)
    figure.supxlabel("confidence")
    figure.supylabel("accuracy (line) and share of predictions (bars)")
    figure.savefig(PLOT_PATH, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help=".npz files with arrays X and y")
    results = defaultdict(list)
    for task in load_tasks(parser.parse_args().files):
        for stage, sample in run_stages(task):
            results[stage].append(sample)
            print(task.name, format_row(stage, [sample]), flush=True)
    print(
        "\n| stage | share at 0.9 or more | their accuracy | in the worst set | calibration error |"
    )
    print("|---" * 5 + "|")
    for stage, samples in results.items():
        print(format_row(stage, samples))
    write_plot(results)


if __name__ == "__main__":
    main()
