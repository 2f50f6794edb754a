"""Duplicates.

Originals get edited copies: exact, resized (to 25-75%), recompressed (JPEG quality 15-60), cropped
(to 60-95% of each side), recoloured, mirrored, turned by quarters, and rotated (2-30 degrees). A
copy is found if it shares a group with its original, and a group is real if it holds no other
image. The embedder is `dinov2`. The peer is ImageHash's pHash, which links images within a Hamming
distance of 10. Times include decoding, but not embedding. Texts get copies with another case,
spacing and punctuation, or one dropped letter; embeddings get noise of 5% of their norm.
"""

import csv
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_sample_images

import birchlog

from . import data, image_copies
from .harness import Measurement, Options

MAX_HASH_DISTANCE = 10
SEED = 0


def group_by_phash(paths: list[Path]) -> list[list[int]]:
    from imagehash import phash

    bits = np.array([phash(Image.open(path)).hash.ravel() for path in paths], np.float32)
    distances = bits @ (1 - bits).T + (1 - bits) @ bits.T
    count, components = connected_components(distances <= MAX_HASH_DISTANCE)
    groups = (np.flatnonzero(components == component).tolist() for component in range(count))
    return [group for group in groups if len(group) > 1]


def describe_groups(groups: list[list[int]], origins: list[tuple[str, str]]) -> str:
    """Return the recall and the precision of `groups`. Each row has (its original, its edit)."""
    group_by_origin = {origins[row]: index for index, group in enumerate(groups) for row in group}
    copies = [origin for origin in origins if origin[1] != "original"]
    missed = Counter(
        edit
        for key, edit in copies
        if group_by_origin.get((key, edit), -1) != group_by_origin.get((key, "original"))
    )
    real_count = sum(len({origins[row][0] for row in group}) == 1 for group in groups)
    misses = ", ".join(f"{count} {edit}" for edit, count in missed.most_common(3))
    return (
        f"found {1 - missed.total() / len(copies):.1%} of {len(copies)}"
        f"{f' (most missed: {misses})' if misses else ''}, "
        f"{real_count / max(1, len(groups)):.1%} of {len(groups)} groups real"
    )


def measure_cpu_seconds(function):
    start = time.process_time()
    return function(), time.process_time() - start


def compare_images(name: str, directory: Path) -> Measurement:
    path = directory.with_suffix(".birchlog")
    with birchlog.create(path, directory, embedder="dinov2") as project:
        paths = list(map(Path, project.catalog.image_paths))
        groups, seconds = measure_cpu_seconds(project.find_duplicates)
    peer_groups, peer_seconds = measure_cpu_seconds(lambda: group_by_phash(paths))
    origins = [tuple(path.stem.split("-")) for path in paths]
    note = f"{describe_groups(groups, origins)}; pHash {describe_groups(peer_groups, origins)}"
    return Measurement(f"{name}, CPU time", "pHash", seconds, peer_seconds, note=note)


def compare_rows(name: str, project: birchlog.Project, origins, keys) -> Measurement:
    """Compare with grouping by the equality of `keys`."""

    def group_equal_keys() -> list[list[int]]:
        groups = {}
        for row, key in enumerate(keys):
            groups.setdefault(key, []).append(row)
        return [group for group in groups.values() if len(group) > 1]

    with project:
        groups, seconds = measure_cpu_seconds(project.find_duplicates)
    peer_groups, peer_seconds = measure_cpu_seconds(group_equal_keys)
    note = f"{describe_groups(groups, origins)}; equality {describe_groups(peer_groups, origins)}"
    return Measurement(f"{name}, CPU time", "equality", seconds, peer_seconds, note=note)


def compare_embeddings(options: Options) -> Measurement:
    generator = np.random.default_rng(SEED)
    x = data.generate_embeddings(options.data_directory, 20_000)[0]
    noise = generator.standard_normal((1000, x.shape[1]), np.float32)
    noise *= 0.05 * np.sqrt(x.var(axis=0).mean())
    features = np.vstack([x, x[:1000] + noise])
    origins = [(row, "original") for row in range(len(x))] + [(i, "noisy") for i in range(1000)]
    project = birchlog.create(None, features)
    return compare_rows("21,000 embeddings", project, origins, map(bytes, features))


def compare_texts(options: Options) -> Measurement:
    generator = np.random.default_rng(SEED)
    with (options.data_directory / "banking77.csv").open() as file:
        texts = [" ".join(record["text"].split()) for record in csv.DictReader(file)][::4]
    origins = [(row, "original") for row in range(len(texts))]
    for row in generator.choice(len(texts), 200, replace=False).tolist():
        text, index = texts[row], generator.integers(len(texts[row]))
        edits = {
            "reformatted": text.upper().replace(" ", "  ").rstrip(".?"),
            "misspelt": text[:index] + text[index + 1 :],
        }
        origins.append((row, list(edits)[row % 2]))
        texts.append(edits[origins[-1][1]])
    (source := options.scratch_directory / "texts.txt").write_text("\n".join(texts))
    project = birchlog.create(source.with_suffix(".birchlog"), source)
    return compare_rows(f"{len(texts):,} Banking77 texts", project, origins, texts)


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    background = Image.fromarray(load_sample_images().images[0]).reduce(2)
    collections = [
        ("200 objects on one background", image_copies.compose_objects(background, 200, SEED), 15),
        ("500 Fashion-MNIST images of 28 x 28", image_copies.load_garments(500, SEED), 20),
    ]
    if options.data_directory:
        photos = islice(image_copies.load_photos(options.data_directory / "wang"), 1, None, 2)
        collections.insert(0, ("500 Wang photos", photos, 40))
    for index, (name, originals, copies_per_edit) in enumerate(collections):
        directory = options.scratch_directory / f"images{index}"
        image_copies.write_collection(directory, originals, copies_per_edit, SEED)
        yield compare_images(name, directory)
    yield compare_embeddings(options)
    if options.data_directory:
        yield compare_texts(options)
