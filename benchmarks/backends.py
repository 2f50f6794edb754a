"""How well the features of onnxruntime in int8 and of torch agree, with the published weights.

    BIRCHLOG_DEVICE=torch-cpu python -m benchmarks.backends IMAGE_DIRECTORY TEXT_FILE

It needs the `torch` extra; BIRCHLOG_DEVICE may also name a GPU. An image's class is its directory.
A mixed collection takes every second row from each back end. Its neighbors are compared with those
of int8 alone, and the share that comes from a row's own back end is 0.5 if the two are alike.
"""

import argparse
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.neighbors import NearestNeighbors

from birchlog.sources.embedding.registry import create_embedder, create_sentence_encoder
from birchlog.sources.embedding.stream import stream_images
from birchlog.sources.loading import read_source
from birchlog.sources.source import ReadOptions
from birchlog.store.progress import ignore_progress

from .encoders import sample_items

IMAGE_COUNT, TEXT_COUNT, NEIGHBOR_COUNT = 300, 2000, 10


def find_neighbors(vectors: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=NEIGHBOR_COUNT).fit(vectors).kneighbors()[1]


def print_row(name: str, embed_items, classes: np.ndarray) -> None:
    floats = np.array(embed_items())
    with patch.dict(os.environ, BIRCHLOG_DEVICE="cpu"):
        integers = np.array(embed_items())
    cosines = (floats * integers).sum(axis=1) / (floats**2).sum(axis=1)  # Their norms are equal.
    is_odd = np.arange(len(floats)) % 2 == 1
    expected = find_neighbors(integers)
    mixed = find_neighbors(np.where(is_odd[:, None], floats, integers))
    overlap = (mixed[:, :, None] == expected[:, None]).any(axis=2).mean()
    own_shares, purities = (
        " and ".join(f"{(key[rows] == key[:, None]).mean():.3f}" for rows in (mixed, expected))
        for key in (is_odd, classes)
    )
    print(
        f"| `{name}` | {cosines.mean():.3f} | {cosines.min():.3f} | {overlap:.3f} "
        f"| {own_shares} | {purities} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("texts", type=Path, help="a table with texts and labels")
    arguments = parser.parse_args()
    if os.environ.get("BIRCHLOG_DEVICE", "auto") in ("auto", "cpu"):
        parser.error("BIRCHLOG_DEVICE must name a torch device")
    print("| embedder | cosine | least | neighbors kept | own back end | own class |")
    print("The last two columns give the mixed collection, and then int8 alone.")

    source = read_source(arguments.texts, ReadOptions())
    texts, labels = (sample_items(column, TEXT_COUNT) for column in (source.texts, source.labels))
    encoder = create_sentence_encoder(ReadOptions(), ignore_progress)
    print_row(
        encoder.name, lambda: encoder.embed_items(texts, None, ignore_progress), np.array(labels)
    )

    paths = sample_items(read_source(arguments.images, ReadOptions()).image_paths, IMAGE_COUNT)
    embedder = create_embedder(ReadOptions(), paths, ignore_progress)
    print_row(
        embedder.name,
        lambda: [result.vector for _, result in stream_images(paths, embedder, None)],
        np.array([Path(path).parent.name for path in paths]),
    )


if __name__ == "__main__":
    main()
