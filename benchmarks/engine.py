"""Building the CF-tree under `paper`.

`create` runs in memory under `paper`, with 2,000 entries: grid, tree, k-means and labels. The peers
are betula-cluster's `fit_predict` with `method="kmeans"` and 2,000 leaves, and faiss's `Kmeans`
with its defaults followed by the assignment of all rows, which builds no tree. "Error" is our
squared error around the K cluster means over the peer's, and should be 1.02 at most. `embeddings`
are Caltech101's DINOv2 rows, each mixed with half of another and with noise; `blobs` are Gaussian
classes. Memory is the peak of a fresh process that maps a `.npy` file, creates a project on disk
and runs a round, less the mapped files.
"""

import subprocess
import sys
from collections.abc import Iterator

import faiss
import numpy as np
from betula_cluster import Betula
from scipy import sparse

import birchlog

from . import data
from .harness import Measurement, Options, measure_peer_seconds, measure_seconds

MAX_ENTRIES = 2000
PEAK_MEMORY_SCRIPT = """
import sys, threading, time, numpy, birchlog
peak = 0
def poll_memory():
    global peak
    while True:
        status = dict(line.split(":") for line in open("/proc/self/status"))
        peak = max(peak, int(status["RssAnon"].split()[0]) * 1024)
        time.sleep(0.003)
threading.Thread(target=poll_memory, daemon=True).start()
features = numpy.load(sys.argv[1], mmap_mode="r")
with birchlog.create(sys.argv[2], features, clusters=100, method=sys.argv[3]) as project:
    project.mark(birchlog.Accept(*group) for group in project.suggest(1000).items())
    project.recluster()
print(peak)
"""


def compute_squared_error(x: np.ndarray, labels: np.ndarray) -> float:
    labels = np.unique(labels, return_inverse=True)[1]
    membership = sparse.csr_array((np.ones(len(x), np.float32), (labels, np.arange(len(x)))))
    between_cluster_sums = ((membership @ x).astype(np.float64) ** 2).sum(axis=1) / np.bincount(
        labels
    )
    return float(np.einsum("ij,ij->i", x, x).sum(dtype=np.float64) - between_cluster_sums.sum())


def create_project(x: np.ndarray, cluster_count: int) -> birchlog.Project:
    return birchlog.create(None, x, clusters=cluster_count, entries=MAX_ENTRIES, method="paper")


def compare_with_betula(name: str, x: np.ndarray, cluster_count: int) -> Measurement:
    labels = {}
    peer = Betula(n_clusters=cluster_count, method="kmeans", max_leaves=MAX_ENTRIES, seed=0)
    cost = measure_seconds(
        lambda: labels.update(ours=create_project(x, cluster_count).labels), budget_seconds=1.5
    )
    peer_cost = measure_seconds(
        lambda: labels.update(theirs=peer.fit_predict(x)), budget_seconds=1.5
    )
    error_ratio = compute_squared_error(x, labels["ours"]) / compute_squared_error(
        x, labels["theirs"]
    )
    operation = f"create, {name}, {len(x):,} x {x.shape[1]:,}, K = {cluster_count:,}"
    return Measurement(
        operation, "betula-cluster", cost, peer_cost, 2, note=f"error {error_ratio:.3f}"
    )


def compare_with_faiss(x: np.ndarray, cluster_count: int) -> Measurement:
    labels = {}

    def run_peer() -> None:
        peer = faiss.Kmeans(x.shape[1], cluster_count)
        peer.train(x)
        labels["theirs"] = peer.assign(x)[1]

    cost = measure_seconds(
        lambda: labels.update(ours=create_project(x, cluster_count).labels), 3, 9
    )
    peer_cost = measure_peer_seconds(run_peer, 3, 9)
    error, peer_error = (compute_squared_error(x, labels[side]) for side in ("ours", "theirs"))
    operation = f"create, embeddings, {len(x):,} x {x.shape[1]:,}, K = {cluster_count:,}"
    note = f"error {error / peer_error:.3f}"
    return Measurement(operation, "faiss k-means", cost, peer_cost, 2, note=note)


def measure_peak_bytes(options: Options, x: np.ndarray, method: str) -> int:
    np.save(file := options.scratch_directory / "features.npy", x)
    directory = options.scratch_directory / f"{method}-{len(x)}"
    return int(
        subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, file, directory, method])
    )


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    create_project(data.generate_blobs(20_000, 64, 10)[0], 10)  # Compile the kernels.
    row_count = min(options.max_row_count, 1_000_000)
    x = data.generate_embeddings(options.data_directory, row_count)[0]
    yield compare_with_faiss(x, 100)
    yield compare_with_betula("embeddings", x, 100)
    for cluster_count in (10, 1000):
        yield compare_with_betula(
            "blobs", data.generate_blobs(row_count, 64, cluster_count)[0], cluster_count
        )
    yield compare_with_betula("no clusters", data.generate_noise(row_count // 10, 384), 100)
    yield compare_with_betula("Fashion-MNIST", data.load_fashion_mnist()[0].astype(np.float32), 10)
    for method in ("paper", "guided"):
        operation = f"memory, `{method}`, {row_count:,} x 384, K = 100"
        peak_bytes = measure_peak_bytes(options, x, method)
        yield Measurement(operation, "the float32 features", peak_bytes, x.nbytes, 1, "B")
