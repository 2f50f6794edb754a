"""Search and a growing collection.

A query is `project.similar` for one of 1,000 vectors that are not in the project, once the index is
built. Recall is against an exact search of the float32 features. The peer is faiss's
`IndexIVFScalarQuantizer` with 8-bit residuals and 4,096 lists, which was faster than 1,024 on every
set, at the lowest `nprobe` with a recall of 0.98. Both answer one query at a time, on one thread.
`texts` are mixtures of four of Banking77's MiniLM rows, and `images` are shifted Fashion-MNIST
images at half size.
"""

import math
import time
from collections.abc import Iterator, Sequence

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import birchlog
from birchlog.engine.queries.search import EXACT_QUERY_COUNT

from . import data
from .harness import Measurement, Options, measure_seconds

QUERY_COUNT, MIN_RECALL = 1000, 0.98
PROBE_COUNTS = (*range(1, 16), *range(16, 48, 2), *range(48, 129, 8))


def compute_recall(actual: Sequence[Sequence[int]], expected: np.ndarray) -> float:
    return np.mean([np.isin(*rows).mean() for rows in zip(actual, expected, strict=True)])


def build_peer_index(x: np.ndarray) -> faiss.IndexIVF:
    list_count = 2 ** round(math.log2(4 * len(x) ** 0.5))
    index = faiss.index_factory(x.shape[1], f"IVF{list_count},SQ8")
    index.cp.max_points_per_centroid = 40  # The fewest that faiss recommends.
    index.train(x)
    index.add(x)
    return index


def compare_queries(name: str, features: np.ndarray) -> Measurement:
    """Time both indexes on `features`, whose first `QUERY_COUNT` rows are the queries."""
    queries, x = np.split(features, [QUERY_COUNT])
    project = birchlog.create(None, x, method="paper")
    exact_seconds = np.median(
        [measure_seconds(lambda: project.similar(queries[0]), 1) for _ in range(EXACT_QUERY_COUNT)]
    )
    build_seconds = measure_seconds(lambda: project.similar(queries[0]), 1)

    if features.shape[1] % 16:  # faiss vectorizes only whole multiples of its register width.
        features = np.pad(features, ((0, 0), (0, -features.shape[1] % 16)))
    peer_queries, peer_x = np.split(features, [QUERY_COUNT])
    expected, start = faiss.knn(peer_queries, peer_x, 10)[1], time.perf_counter()
    index = build_peer_index(peer_x)
    peer_build_seconds = time.perf_counter() - start
    for probe_count in PROBE_COUNTS:
        index.nprobe = probe_count
        peer_recall = compute_recall(index.search(peer_queries, 10)[1], expected)
        if peer_recall >= MIN_RECALL:
            break

    with threadpool_limits(1):
        cost = measure_seconds(lambda: [project.similar(query) for query in queries])
        peer_cost = measure_seconds(
            lambda: [index.search(query[None], 10) for query in peer_queries]
        )
    recall = compute_recall([project.similar(query) for query in queries], expected)
    return Measurement(
        f"query, {name}, {len(x):,} x {x.shape[1]}",
        f"faiss IVF, nprobe {index.nprobe}",
        cost / QUERY_COUNT,
        peer_cost / QUERY_COUNT,
        2,
        note=f"recall@10 {recall:.3f} against {peer_recall:.3f}; built in {build_seconds:.1f} s "
        f"against {peer_build_seconds:.0f} s; {1000 * exact_seconds:.0f} ms a query until then",
    )


def compare_add(options: Options, features: np.ndarray) -> Measurement:
    path, (new_features, x) = options.scratch_directory / "project", np.split(features, [100])
    create_seconds = measure_seconds(lambda: birchlog.create(path, x, clusters=100).close(), 1)
    with birchlog.open(path) as project:
        project.add(new_features)  # Verifies the stored points.
        add_seconds = measure_seconds(lambda: project.add(new_features))
    operation = f"add 100 items to {len(x):,}"
    return Measurement(operation, "building the project", add_seconds, create_seconds, 20)


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    warm_up_features = data.generate_blobs(25_000, 64, 10)[0]
    project = birchlog.create(None, warm_up_features)  # Compile the kernels.
    for query in warm_up_features[: EXACT_QUERY_COUNT + 1]:
        project.similar(query)
    row_count = min(options.max_row_count, 1_000_000) + QUERY_COUNT
    features = data.generate_embeddings(options.data_directory, row_count)[0]
    yield compare_queries("embeddings", features)
    yield compare_add(options, features[QUERY_COUNT - 100 :])
    del features
    if options.data_directory:
        yield compare_queries(
            "texts", data.generate_text_embeddings(options.data_directory, row_count)
        )
    yield compare_queries("images", data.generate_shifted_images(row_count))
