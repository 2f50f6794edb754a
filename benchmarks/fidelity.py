"""Measure the accuracy loss of 8-bit DINOv2 on Fashion-MNIST: `python -m benchmarks.fidelity`."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.metrics import v_measure_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from birchlog.sources.embedding.dinov2 import INPUT_SIDES
from birchlog.sources.embedding.registry import create_embedder
from birchlog.sources.source import ReadOptions
from birchlog.store.items.images import decode_image
from birchlog.store.progress import ignore_progress

from . import sources_peers as peers
from .data import load_fashion_mnist

IMAGE_COUNT = 600


def format_scores(vectors: np.ndarray, classes: np.ndarray) -> str:
    accuracy = cross_val_score(KNeighborsClassifier(), vectors, classes, cv=10).mean()
    clusterings = (KMeans(10, random_state=seed).fit_predict(vectors) for seed in range(50))
    return (
        f"{accuracy:.3f} | "
        f"{np.mean([v_measure_score(classes, labels) for labels in clusterings]):.3f}"
    )


def main() -> None:
    pixels, classes = (array[:IMAGE_COUNT] for array in load_fashion_mnist())
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{row}.png") for row in range(IMAGE_COUNT)]
        for path, image in zip(paths, pixels, strict=True):
            Image.fromarray(image.reshape(28, 28)).save(path)
        print("| embedder | cosine, mean | cosine, least | 5-NN accuracy | V-measure |")
        for name, side in INPUT_SIDES.items():
            embed = create_embedder(ReadOptions(embedder=name), [], ignore_progress)
            vectors = np.array([embed(decode_image(path)) for path in paths])
            reference_vectors = np.array(
                peers.call_function("embed_images", paths=paths, side=side)["vectors"]
            )
            cosines = (vectors * reference_vectors).sum(axis=1)
            print(f"| torch at {side} px | | | {format_scores(reference_vectors, classes)} |")
            agreement = f"{cosines.mean():.3f} | {cosines.min():.3f}"
            print(f"| `{name}` | {agreement} | {format_scores(vectors, classes)} |")


if __name__ == "__main__":
    main()
