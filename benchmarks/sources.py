"""Photos in, and a tree of images out.

The photos are Wang's, or crops of scikit-learn's two. birchlog's time runs from the directory to
the finished project, with loading the model, thumbnails and clustering. The peer is transformers
with torch on the same cores and the same model, warm, decoding and embedding only, in batches of
16. The exported tree is read back with Hugging Face's `imagefolder` loader, and every label
compared. These peers are large, so `BIRCHLOG_PEER_PYTHON` may name another Python that has torch,
transformers and datasets; without them, their rows are left out.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import birchlog
from birchlog.sources.embedding.registry import restore_embedder
from birchlog.sources.project_creation import create_project
from birchlog.sources.source import ReadOptions
from birchlog.store.export.exporter import export_project
from birchlog.store.items.images import decode_image

from . import sources_peers as peers
from .harness import Measurement, Options

PHOTO_COUNT = 250
SMALL_PHOTO_COUNT, LARGE_PHOTO_COUNT = 100, 1000
SPECIAL_CLASS_NAMES = ["test", "../up", "[bold]x", "train 2"]


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    os.environ["XDG_STATE_HOME"] = str(options.scratch_directory)
    small_peak_bytes, large_peak_bytes = (
        measure_peak_bytes(create_photo_directory(options, count))
        for count in (SMALL_PHOTO_COUNT, LARGE_PHOTO_COUNT)
    )
    operation = f"peak memory of `init --embedder dinov2-fast`, {LARGE_PHOTO_COUNT:,} photos"
    yield Measurement(
        operation,
        f"the same, {SMALL_PHOTO_COUNT} photos",
        large_peak_bytes,
        small_peak_bytes,
        1 / 1.2,
        "B",
    )
    if not peers.is_available():
        return

    directory = create_photo_directory(options, PHOTO_COUNT)
    birchlog.create(
        None, np.random.default_rng(0).random((PHOTO_COUNT, 384))
    ).close()  # Load numba.
    start = time.perf_counter()
    path, read_options = (
        options.scratch_directory / "photos.birchlog",
        ReadOptions(embedder="dinov2"),
    )
    with create_project(directory, path, read_options) as project:
        cost = time.perf_counter() - start
        yield from compare_with_torch(project, cost)
        yield measure_export(project, options.scratch_directory)


def compare_with_torch(project: birchlog.Project, cost: float) -> Iterator[Measurement]:
    paths = project.catalog.image_paths.tolist()
    embed = restore_embedder(project.origin)
    vectors = np.array([embed(decode_image(path)) for path in paths[::5]])
    for dtype, target in (("float32", 2), ("bfloat16", None)):
        reference = peers.call_function("embed_images", paths=paths, dtype=dtype)
        cosine = (vectors * reference["vectors"][::5]).sum(axis=1).mean()
        note = f"{PHOTO_COUNT / cost:.0f} photos a second; mean cosine to the peer {cosine:.3f}"
        operation = f"{PHOTO_COUNT} photos to a project"
        yield Measurement(
            operation, f"torch, {dtype}", cost, reference["seconds"], target, note=note
        )


def measure_export(project: birchlog.Project, scratch_directory: Path) -> Measurement:
    for cluster in project.clusters():
        number = cluster.number
        project.rename(number, SPECIAL_CLASS_NAMES[number] if number < 4 else f"class {number}")
    start = time.perf_counter()
    export_project(project, scratch_directory / "tree")
    cost = time.perf_counter() - start
    loaded = peers.call_function(
        "load_image_tree",
        directory=scratch_directory / "tree",
        cache_directory=scratch_directory / "cache",
    )
    names = [project.names[cluster] for cluster in project.labels]
    assert loaded["labels"] == dict(zip(project.catalog.ids, names, strict=True))
    operation = f"exporting {PHOTO_COUNT} photos as a tree"
    return Measurement(
        operation, "datasets, reading it", cost, loaded["seconds"], note="every label agrees"
    )


def create_photo_directory(options: Options, count: int) -> Path:
    directory = options.scratch_directory / f"{count} photos"
    directory.mkdir()
    if options.data_directory:
        for path in sorted((options.data_directory / "wang").glob("*/*.jpg"))[:: 1000 // count]:
            shutil.copyfile(path, directory / path.name)
        return directory

    from sklearn.datasets import load_sample_images

    scenes, generator = load_sample_images().images, np.random.default_rng(0)
    for number, (top, left) in enumerate(generator.integers((170, 255), size=(count, 2))):
        crop = scenes[number % 2][top : top + 256, left : left + 384]
        Image.fromarray(crop).save(directory / f"{number}.jpg")
    return directory


def measure_peak_bytes(directory: Path) -> int:
    # Use a small intermediate process: a child's peak RSS starts at its parent's RSS.
    wrapper_script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    init_arguments = [
        "-m",
        "birchlog",
        "init",
        directory,
        f"{directory}.birchlog",
        "--embedder",
        "dinov2-fast",
    ]
    command = [sys.executable, "-c", wrapper_script, sys.executable, *init_arguments]
    return 1024 * int(subprocess.run(command, check=True, capture_output=True).stdout)
