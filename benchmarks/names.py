"""The effort with good, useless and incomplete class names, relative to that without names.

    python -m benchmarks.names FILE.npz...

Each file holds features X, classes y, and T, the embedding of each class's name.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import birchlog
from birchlog.simulator.users.expert import PAGE_SIZE, Expert

LEVEL_PAGES = (5, 10, 20)
PAGE_COUNT = 30
SEEDS = (0, 1)


def list_conditions(classes, vectors):
    """Yield (condition, rows, declared classes, their vectors)."""
    generator = np.random.default_rng(0)
    all_rows, all_classes = np.arange(len(classes)), np.arange(len(vectors))
    order = generator.permutation(len(vectors))
    kept_classes = np.sort(order[len(order) // 3 :])
    yield "names", all_rows, all_classes, vectors
    random_vectors = generator.normal(size=vectors.shape) * vectors.any(axis=0)
    yield "random", all_rows, all_classes, random_vectors
    yield "shuffled", all_rows, all_classes, np.roll(vectors, 1, axis=0)
    yield "a third missing", all_rows, kept_classes, vectors[kept_classes]
    yield "a third absent", np.flatnonzero(np.isin(classes, kept_classes)), all_classes, vectors
    shares = 0.05 ** (order / (len(order) - 1))
    tail_rows = np.flatnonzero(generator.random(len(classes)) < shares[classes])
    yield "long tail", tail_rows, all_classes, vectors


def simulate_run(features, classes, declared_classes, vectors, seed):
    """Return, after each page: effort, accuracy, confident and correct counts, and seconds."""
    user, records = Expert(classes), []
    with birchlog.create(None, features, clusters=len(set(classes)), seed=seed) as project:
        if vectors is not None:
            clusters = project.add_classes(
                [f"class {index}" for index in declared_classes], vectors
            )
            user.cluster_by_class.update(zip(declared_classes.tolist(), clusters, strict=True))
            project.recluster()
        seconds = np.nan
        for _ in range(PAGE_COUNT + 1):
            expected = [user.cluster_by_class.get(index, -2) for index in classes.tolist()]
            is_correct = project.labels == expected
            is_confident = (project.confidence >= 0.9) & ~project.confirmed
            effort = max(user.shown + 4 * user.actions, PAGE_SIZE)
            confident_counts = is_confident.sum(), (is_confident & is_correct).sum()
            records.append((effort, is_correct.mean(), *confident_counts, seconds))
            user.take_turn(project)
            start = time.process_time()
            project.recluster()
            seconds = time.process_time() - start
    return records


def simulate_mean(*arguments):
    return np.mean([simulate_run(*arguments, seed) for seed in SEEDS], axis=0).T


def find_effort(level, curve):
    """Return the effort from which the accuracy stays at `level` or above."""
    accuracies = np.minimum.accumulate(curve[1][::-1])[::-1]
    if accuracies[-1] < level:
        return np.inf
    index = int(np.argmax(accuracies >= level))
    segment = slice(max(index - 1, 0), index + 1)
    return np.interp(level, accuracies[segment], curve[0][segment])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    print("| set | condition | effort | accuracy at confidence 0.9, worst page | round time |")
    for path in parser.parse_args().files:
        data, baselines = np.load(path), {}
        features, classes = (
            data["X"].astype(np.float32),
            np.unique(data["y"], return_inverse=True)[1],
        )
        for condition, rows, declared_classes, vectors in list_conditions(classes, data["T"]):
            if (key := rows.tobytes()) not in baselines:
                baselines[key] = simulate_mean(features[rows], classes[rows], None, None)
            baseline = baselines[key]
            curve = simulate_mean(features[rows], classes[rows], declared_classes, vectors)
            levels = np.minimum(baseline[1][list(LEVEL_PAGES)], 0.99)
            ratios = [find_effort(level, curve) / find_effort(level, baseline) for level in levels]
            is_measured = curve[2] >= 30
            worst_accuracy = min(curve[3][is_measured] / curve[2][is_measured], default=np.nan)
            print(
                f"| {path.stem} | {condition} | {np.prod(ratios) ** (1 / len(ratios)):.2f} "
                f"| {worst_accuracy:.0%} | "
                f"{np.nanmedian(curve[4]) / np.nanmedian(baseline[4]):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
