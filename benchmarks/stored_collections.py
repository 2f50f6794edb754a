"""Listing a collection as it is stored.

Listing is the part of the wait for the first page that grows with the collection. birchlog's time
is that of finding every item's id, label and locator, with a warm page cache. Each peer is the
usual way to list the same file in Python, and does less. The images are PNGs of a few pixels, so
decompression, which a real `.tar.gz` adds to both sides, hardly counts.
"""

import io
import json
import os
import tarfile
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow
from PIL import Image
from pyarrow import parquet

from birchlog.sources.loading import read_source
from birchlog.sources.source import ReadOptions

from .harness import Measurement, Options, measure_seconds

MAX_ITEM_COUNT = 100_000
BOXES_PER_IMAGE = 8


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    count, root = min(options.max_row_count, MAX_ITEM_COUNT), options.scratch_directory
    buffer = io.BytesIO()
    Image.new("RGB", (8, 8)).save(buffer, "PNG")
    names = [f"class_{index % 100}/IMG_{index}.png" for index in range(count)]
    cases = [
        ("a directory", "images", write_directory, "`os.walk`, sorted", list_directory),
        ("a ZIP file", "a.zip", write_zip, "`zipfile`", list_zip),
        ("a `.tar` file", "a.tar", write_tar, "`tarfile`", list_tar),
        ("a `.tar.gz` file", "a.tar.gz", write_tar, "`tarfile`", list_tar),
        ("a Parquet file", "a.parquet", write_parquet, "pyarrow, to lists", list_parquet),
        ("a COCO file", "a.json", write_coco, "`json`", list_coco),
    ]
    for subject, name, write, peer_name, list_with_peer in cases:
        write(root / name, names, buffer.getvalue())
        assert len(read_source(root / name, ReadOptions())) == count
        yield Measurement(
            f"list {count:,} items in {subject}",
            peer_name,
            measure_seconds(partial(read_source, root / name, ReadOptions())),
            measure_seconds(partial(list_with_peer, root / name)),
        )


def write_directory(path: Path, names: list[str], image: bytes) -> None:
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).touch()


def write_zip(path: Path, names: list[str], image: bytes) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, image)


def write_tar(path: Path, names: list[str], image: bytes) -> None:
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name in names:
            info = tarfile.TarInfo(name)
            info.size = len(image)
            archive.addfile(info, io.BytesIO(image))


def write_parquet(path: Path, names: list[str], image: bytes) -> None:
    cells = [{"bytes": image, "path": name} for name in names]
    labels = [index % 100 for index in range(len(names))]
    parquet.write_table(pyarrow.table({"image": cells, "label": labels}), path, row_group_size=100)


def write_coco(path: Path, names: list[str], image: bytes) -> None:
    """The file refers to the images of `write_directory`, and has a polygon for each box."""
    images = [
        {"id": index, "file_name": name, "width": 640, "height": 480}
        for index, name in enumerate(names[::BOXES_PER_IMAGE])
    ]
    annotations = [
        {
            "id": index,
            "image_id": index // BOXES_PER_IMAGE,
            "category_id": 1,
            "bbox": [index % 500 + 0.25, 10.5, 40.75, 30.5],
            "segmentation": [[value + 0.25 for value in range(48)]],
        }
        for index in range(len(names))
    ]
    categories = [{"id": 1, "name": "thing"}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(document))


def list_directory(path: Path) -> list[str]:
    return sorted(f"{parent}/{name}" for parent, _, names in os.walk(path) for name in names)


def list_zip(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()


def list_tar(path: Path) -> list[str]:
    with tarfile.open(path) as archive:
        return archive.getnames()


def list_parquet(path: Path) -> dict[str, list[object]]:
    return parquet.ParquetFile(path).read(["image.path", "label"]).to_pydict()


def list_coco(path: Path) -> object:
    return json.loads(path.read_bytes())
