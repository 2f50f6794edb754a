"""Key presses to 95% accuracy, with no class names given, beside another version of birchlog.

    python -m benchmarks.key_presses --data DIRECTORY --baseline /path/to/its/python

`scripted_user.py` drives each version's real app at 160 x 40 cells. A shifted letter counts as one
press. The sets are 3,000 images of Fashion-MNIST's first six classes (64 principal components),
Flowers17 (ResNet-18) and 5,000 texts of Banking77 (MiniLM). The flowers' names stand in for the
classes, in no particular order.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

SCRIPT = Path(__file__).with_name("scripted_user.py")
PURPOSES = ("cursor", "correcting", "naming", "confirming")
FASHION_NAMES = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal")
FLOWER_NAMES = (
    *("daffodil", "snowdrop", "lily of the valley", "bluebell", "crocus", "iris", "tiger lily"),
    *("tulip", "fritillary", "sunflower", "daisy", "coltsfoot", "dandelion", "cowslip"),
    *("buttercup", "windflower", "pansy"),
)


def write_datasets(data_directory: Path, output_directory: Path) -> Iterator[Path]:
    def write_dataset(name, file, rows, names, is_text) -> Path:
        classes = np.unique(file["y"][rows], return_inverse=True)[1]
        path = output_directory / f"{name}.npz"
        features = file["X"][rows].astype(np.float32)
        np.savez(path, X=features, y=classes, classes=names, is_text=is_text)
        return path

    fashion = np.load(data_directory / "effort" / "fashion10k-pca.npz")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(fashion["y"] < 6))[:3000]
    yield write_dataset("fashion-6", fashion, rows, FASHION_NAMES, False)
    flowers = np.load(data_directory / "effort" / "flowers17-resnet18.npz")
    yield write_dataset("flowers-17", flowers, slice(None), FLOWER_NAMES, False)
    banking = np.load(data_directory / "names" / "banking77-minilm.npz")
    yield write_dataset("banking-77", banking, slice(None), banking["classes"], True)


def count_mean_presses(python: str, path: Path, seed_count: int) -> Counter[str]:
    totals: Counter[str] = Counter()
    for seed in range(seed_count):
        totals.update(json.loads(subprocess.check_output([python, SCRIPT, path, str(seed)])))
    totals["total"] = sum(totals[purpose] for purpose in PURPOSES)
    return Counter({name: round(count / seed_count) for name, count in totals.items()})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.key_presses", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="directory with the sets")
    parser.add_argument("--baseline", help="the Python of the version to compare with")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    columns = ("total", *PURPOSES, "corrections", "items shown")
    print(f"| set | version | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 2) + "|")
    with tempfile.TemporaryDirectory() as directory:
        for path in write_datasets(arguments.data, Path(directory)):
            for version, python in (("baseline", arguments.baseline), ("this", sys.executable)):
                if python:
                    counts = count_mean_presses(python, path, arguments.seeds)
                    cells = " | ".join(f"{counts[column]:,}" for column in columns)
                    print(f"| {path.stem} | {version} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
