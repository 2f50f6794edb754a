"""The exported ONNX model beside `classify` on unseen items, and the exported probabilities.

    python -m benchmarks.exports SOURCE... [--embedder NAME] [--limit N]

A source is an .npz file with features X and classes y, or a directory of images with one
subdirectory for each class. Half of its items make a project, in which five of each class are
confirmed, and the other half are unseen.
"""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from PIL import Image

import birchlog

CONFIRMED_PER_CLASS = 5


def load_items(source, limit):
    """Return shuffled features or image paths, and their class names."""
    if source.is_dir():
        items = np.array(sorted(source.glob("*/*")), object)
        classes = np.array([path.parent.name for path in items])
    else:
        with np.load(source) as file:
            items, classes = file["X"].astype(np.float32), file["y"].astype(str)
    order = np.random.default_rng(0).permutation(len(items))[:limit]
    return items[order], classes[order]


def run_model(path, items):
    """Return the cluster of each of `items` by the model at `path`, and the CPU seconds."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    clusters = np.array(json.loads(session.get_modelmeta().custom_metadata_map["clusters"]))
    batches = [{"features": items}]
    if items.dtype == object:
        batches = ({"image": np.asarray(Image.open(item).convert("RGB"))[None]} for item in items)
    start = time.process_time()
    probabilities = np.vstack([session.run(["probabilities"], batch)[0] for batch in batches])
    return clusters[probabilities.argmax(axis=1)], time.process_time() - start


def measure_probabilities(path, classes):
    """Return the log loss on the predicted rows, and the same with a uniform remainder."""
    arrays = np.load(path)
    is_scored = ~arrays["confirmed"] & np.isin(classes, arrays["classes"])
    probabilities = arrays["probabilities"][is_scored]
    true_indexes = np.searchsorted(arrays["classes"], classes[is_scored])
    top, is_correct = probabilities.max(axis=1), arrays["y"][is_scored] == true_indexes
    uniform = np.where(is_correct, top, (1 - top) / (probabilities.shape[1] - 1))
    exported = probabilities[np.arange(len(top)), true_indexes]
    return [-np.log(np.maximum(values, 1e-6)).mean() for values in (exported, uniform)]


def measure_source(source, embedder, limit, directory):
    """Return the cells of one table row."""
    items, classes = load_items(source, limit)
    (seen, unseen), (seen_classes, unseen_classes) = (
        np.array_split(array, 2) for array in (items, classes)
    )
    names = np.unique(seen_classes).tolist()
    embedder = embedder if source.is_dir() else None
    with birchlog.create(None, seen, clusters=len(names), embedder=embedder) as project:
        project.mark(
            birchlog.Accept(name, np.flatnonzero(seen_classes == name)[:CONFIRMED_PER_CLASS])
            for name in names
        )
        project.recluster()
        for name in ("model.onnx", "items.npz"):
            project.export(directory / name, force=True)
        expected, _ = project.classify(unseen)
        actual, seconds = run_model(directory / "model.onnx", unseen)
        accuracies = [
            np.mean(np.array(list(map(project.names.get, clusters))) == unseen_classes)
            for clusters in (expected, actual)
        ]
        return [
            f"{source.stem} {project.origin.embedder}".strip(),
            f"{len(unseen):,}",
            *(f"{share:.1%}" for share in (*accuracies, np.mean(expected == actual))),
            f"{(directory / 'model.onnx').stat().st_size / 1e6:.1f}",
            f"{1000 * seconds / len(unseen):.2f}",
            *(
                f"{loss:.2f}"
                for loss in measure_probabilities(directory / "items.npz", seen_classes)
            ),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--embedder")
    parser.add_argument("--limit", type=int, help="the maximum number of items of a source")
    arguments = parser.parse_args()
    print("| set | unseen | classify | model | same label | MB | ms an item | log loss | uniform |")
    with TemporaryDirectory() as directory:
        for source in arguments.sources:
            cells = measure_source(source, arguments.embedder, arguments.limit, Path(directory))
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
