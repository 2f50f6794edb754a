"""Compare `classify` with a nearest-neighbor vote, and with adding the queries and a round.

python -m benchmarks.classification FILE.npz...
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import birchlog

from .calibration import check_clusters, label_pages
from .effort import Task, load_tasks

PAGE_COUNT, VOTER_COUNT = 15, 10


def measure_task(task: Task) -> list[float]:
    """Return the three accuracies on a quarter of the rows, and the agreement of the last two."""
    row_count = len(task.y) * 3 // 4
    queries, classes = task.x[row_count:], task.y[row_count:]
    with birchlog.create(None, task.x[:row_count], clusters=task.class_count) as project:
        label_pages(project, task.y, PAGE_COUNT)
        vote = KNeighborsClassifier(VOTER_COUNT, weights=lambda distances: (1 + distances**2) ** -2)
        vote.fit(project.points.astype(np.float32), project.labels)
        voted = vote.predict(project.quantize(queries).astype(np.float32))
        classified = project.classify(queries)[0]
        rows = project.add(queries)
        project.recluster()
        results = voted, classified, project.labels[rows]
        accuracies = [check_clusters(project, clusters, classes).mean() for clusters in results]
        return [*accuracies, np.mean(classified == results[-1])]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.classification", description=__doc__
    )
    parser.add_argument("files", nargs="*", type=Path, help=".npz files with arrays X and y")
    print("| set | vote | `classify` | added, after a round | same label |\n" + "|---" * 5 + "|")
    for task in load_tasks(parser.parse_args().files):
        cells = (f"{share:.1%}" for share in measure_task(task))
        print(f"| {task.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
