"""Compare labelling while embedding with embedding first: the table of docs/guided.md.

    python -m benchmarks.streaming FILE.npz...

A streamed project starts from 256 random rows, and gets an equal share of the others after each
page. A project that is created whole gets the same marks. Where a file holds T, the embedding of
each class's name, both declare the classes first.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import v_measure_score

import birchlog
from birchlog.simulator.users.expert import PAGE_SIZE
from birchlog.store.factory import create
from birchlog.store.items.catalog import Catalog

from .calibration import HIGH_CONFIDENCE, confirm_rows, sample_predictions

FIRST_BATCH_SIZE, BATCH_COUNT = 256, 60
PAGE_COUNTS, SEEDS = (0, 1, 12), (0, 1)


def create_catalog(rows: np.ndarray) -> Catalog:
    return Catalog.from_ids(rows.tolist(), source_positions=rows)


def declare_classes(project: birchlog.Project, vectors: np.ndarray | None) -> None:
    if vectors is not None:
        project.add_classes(map(str, range(len(vectors))), vectors)
        project.recluster()


def score_project(project: birchlog.Project, y: np.ndarray) -> list[float]:
    """Return the V-measure, the accuracy of predictions, and their share at high confidence."""
    confidence, is_correct = sample_predictions(project, y)
    high_share = np.mean(confidence >= HIGH_CONFIDENCE)
    return [v_measure_score(y, project.labels), is_correct.mean(), high_share]


def compare_projects(
    x: np.ndarray, y: np.ndarray, vectors: np.ndarray | None, page_count: int, seed: int
) -> list[list[float]]:
    """Return the scores of the streamed project, and those of the whole one."""
    order = np.random.default_rng(seed).permutation(len(y))
    x, y, pages = x[order].astype(np.float32), y[order], []
    first_rows, other_rows = np.split(np.arange(len(y)), [FIRST_BATCH_SIZE])
    settings = {"clusters": int(y.max()) + 1, "seed": seed}
    catalog = create_catalog(first_rows)
    with create(None, x[first_rows], catalog=catalog, source_count=len(y), **settings) as streamed:
        declare_classes(streamed, vectors)
        for index, rows in enumerate(np.array_split(other_rows, BATCH_COUNT)):
            if len(pages) * BATCH_COUNT <= index * page_count and len(pages) < page_count:
                pages.append(np.concatenate(list(streamed.suggest(PAGE_SIZE).values())).tolist())
                confirm_rows(streamed, y, pages[-1])
                streamed.recluster()
            streamed.add_embedded(x[rows], create_catalog(rows), len(y))
        streamed.finish_embedding()
        streamed_scores = score_project(streamed, y)
    with birchlog.create(None, x, **settings) as whole:
        declare_classes(whole, vectors)
        for page in pages:
            confirm_rows(whole, y, page)
            whole.recluster()
        return [streamed_scores, score_project(whole, y)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.streaming", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help=".npz files with arrays X and y")
    print("| set | pages | V-measure | accuracy | share at 0.9 or more |\n" + "|---" * 5 + "|")
    for file in parser.parse_args().files:
        with np.load(file) as arrays:
            x, y, vectors = arrays["X"], arrays["y"], arrays.get("T")
        for page_count in PAGE_COUNTS:
            scores = np.mean([compare_projects(x, y, vectors, page_count, s) for s in SEEDS], 0)
            cells = [f"{streamed:.3f} / {whole:.3f}" for streamed, whole in scores.T]
            print(f"| {file.stem} | {page_count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
