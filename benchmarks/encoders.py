"""The speed and fidelity of the default embedders, beside transformers on the same cores.

    python -m benchmarks.encoders IMAGE_DIRECTORY TEXT_FILE

`sources_peers.py` says which Python runs transformers. Both sides are warm. Texts are sorted by
length, so that the peer's batches need little padding.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from birchlog.engine.numerics.arrays import subsample_evenly
from birchlog.sources.embedding.registry import create_embedder
from birchlog.sources.embedding.sentences import SENTENCE_MODELS, SentenceEncoder
from birchlog.sources.loading import read_source
from birchlog.sources.source import ReadOptions
from birchlog.store.items.images import decode_image
from birchlog.store.progress import ignore_progress
from birchlog.store.system.executors import map_tasks

from . import sources_peers as peers

IMAGE_COUNT, TEXT_COUNT = 48, 1024


def sample_items(items: list[str], count: int) -> list[str]:
    return [items[index] for index in subsample_evenly(np.arange(len(items)), count)]


def print_row(
    embedder: str, vectors: np.ndarray, seconds: float, function: str, **arguments
) -> None:
    full, half = (
        peers.call_function(function, dtype=dtype, **arguments) for dtype in ("float32", "bfloat16")
    )
    expected = np.array(full["vectors"])
    cosines = (vectors[:, : expected.shape[1]] * expected).sum(axis=1)
    print(
        f"| `{embedder}` | {len(vectors) / seconds:.1f} | {full['seconds'] / seconds:.2f} "
        f"| {half['seconds'] / seconds:.2f} | {cosines.mean():.3f} | {cosines.min():.3f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("texts", type=Path)
    arguments = parser.parse_args()
    print("| embedder | items a second | over float32 | over bfloat16 | cosine, mean | least |")

    paths = sample_items(read_source(arguments.images, ReadOptions()).image_paths, IMAGE_COUNT)
    embed = create_embedder(ReadOptions(), paths, ignore_progress)
    start = time.perf_counter()
    pairs = map_tasks(lambda path: (path, embed(decode_image(path))), paths, threads=True)
    vector_by_path = dict(pairs)
    vectors = np.array([vector_by_path[path] for path in paths])
    print_row(embed.name, vectors, time.perf_counter() - start, "embed_with_siglip", paths=paths)

    texts = sorted(
        sample_items(read_source(arguments.texts, ReadOptions()).texts, TEXT_COUNT), key=len
    )
    for name, model in SENTENCE_MODELS.items():
        encoder = SentenceEncoder.create(name, None, ignore_progress)
        encoder.embed_texts(texts[:1])
        start = time.perf_counter()
        vectors = encoder.embed_items(texts, None, ignore_progress)
        seconds = time.perf_counter() - start
        print_row(name, vectors, seconds, "embed_texts", texts=texts, name=model.weights.repository)


if __name__ == "__main__":
    main()
