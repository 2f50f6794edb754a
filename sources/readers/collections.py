"""Read a collection of images as it is stored: a directory, shards, or annotated boxes."""

from pathlib import Path

from ...engine.errors import BirchlogError
from ...store.items.archives import is_archive_path
from ...store.progress import ProgressCallback
from ..source import ReadOptions, Source
from .boxes.coco import COCO_SUFFIX, read_coco
from .boxes.yolo import find_yolo_file, is_yolo_file, read_yolo
from .image_archives import read_image_archives
from .image_directory import convert_listing, is_shard_path, list_directory
from .shards import Shard, create_shard, create_shards, expand_pattern, is_pattern
from .tables.image_parquet import find_image_column, read_image_parquet


def read_collection(
    path: Path, options: ReadOptions, on_progress: ProgressCallback
) -> Source | None:
    """Return the images of the directory, pattern, archive, Parquet or annotation file `path`.

    Returns:
        None if `path` is a file of another kind, such as Parquet without image bytes, or missing.

    Raises:
        BirchlogError: The collection is invalid, past a limit, or has no image.
    """
    if path.is_dir():
        return _read_directory(path, options, on_progress)
    if is_pattern(path):
        return _read_shards(path, expand_pattern(path), options, on_progress)
    if not path.is_file():
        return None
    if path.suffix.lower() == COCO_SUFFIX:
        return read_coco(path, options, on_progress)
    if is_yolo_file(path):
        return read_yolo(path, options, on_progress)
    if is_archive_path(path):
        return read_image_archives(path, [create_shard(path)], options, on_progress)
    if is_shard_path(path):
        return _read_parquet_shards(path, [create_shard(path)], options, on_progress)
    return None


def list_parquet_shards(path: Path, on_progress: ProgressCallback) -> list[Shard]:
    """Return the Parquet files of the file, directory or pattern `path`, which may be none."""
    shards = []
    if path.is_dir():
        listing = list_directory(path, on_progress)
        shards = create_shards(listing.root, list(filter(is_shard_path, listing.other_names)))
    elif is_pattern(path):
        shards = expand_pattern(path)
    elif is_shard_path(path):
        shards = [create_shard(path)]
    return _select_parquet_shards(shards)


def _read_directory(directory: Path, options: ReadOptions, on_progress: ProgressCallback) -> Source:
    if options.detects_boxes and (yolo_file := find_yolo_file(directory)):
        return read_yolo(yolo_file, options, on_progress)
    listing = list_directory(directory, on_progress)
    if not listing.image_names and (names := list(filter(is_shard_path, listing.other_names))):
        source = _read_shards(directory, create_shards(listing.root, names), options, on_progress)
        source.notices[:0] = listing.notices
        return source
    return convert_listing(directory, listing)


def _read_shards(
    path: Path, shards: list[Shard], options: ReadOptions, on_progress: ProgressCallback
) -> Source:
    """Archives take precedence: img2dataset writes a Parquet file of metadata beside each."""
    if archives := [shard for shard in shards if is_archive_path(shard.file.path)]:
        return read_image_archives(path, archives, options, on_progress)
    if source := _read_parquet_shards(path, shards, options, on_progress):
        return source
    raise BirchlogError(
        f"{shards[0].file.path} has no column of image bytes. Only images are read from several "
        "Parquet files at once: give one file, and `birchlog add` the others."
    )


def _read_parquet_shards(
    path: Path, shards: list[Shard], options: ReadOptions, on_progress: ProgressCallback
) -> Source | None:
    column = find_image_column(shards[0], options.image_column)
    return read_image_parquet(path, shards, column, options, on_progress) if column else None


def _select_parquet_shards(shards: list[Shard]) -> list[Shard]:
    return [shard for shard in shards if not is_archive_path(shard.file.path)]
