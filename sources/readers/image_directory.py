"""List the images in a directory tree."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...store.items.archives import is_archive_path
from ...store.items.images import IMAGE_SUFFIXES
from ...store.progress import ProgressCallback, ignore_progress
from ..notices import EmptySourceError, FilesIgnored, Notice, PathSkipped, ShardsIgnored
from ..source import Source, check_size
from .class_directories import derive_labels

# What operating systems and file servers leave among photos, besides hidden files.
IGNORED_NAMES = {"__macosx", "@eadir", "$recycle.bin", "#recycle", "thumbs.db", "desktop.ini"}
PARQUET_SUFFIXES = (".parquet", ".pq")
IMAGE_ENDINGS = tuple(IMAGE_SUFFIXES)
MAX_NUMBER_WIDTH = 20


class DirectoryListing(NamedTuple):
    """The files under the resolved directory `root`, by their paths within it."""

    root: Path
    image_names: list[str]
    """In natural order."""
    other_names: list[str]
    notices: list[Notice]


def read_image_directory(
    directory: Path, on_progress: ProgressCallback = ignore_progress
) -> Source:
    """Return the images under `directory`, with relative paths as ids and directories as labels.

    Raises:
        BirchlogError: It holds no image.
    """
    return convert_listing(directory, list_directory(directory, on_progress))


def convert_listing(directory: Path, listing: DirectoryListing) -> Source:
    """Return the result of `read_image_directory` for the `listing` of `directory`."""
    root, names, other_names, notices = listing
    if other_names:
        notices = [*notices, count_ignored_files(other_names)]
    if not names:
        advice = "Give a directory with JPEG, PNG, WebP, HEIC or TIFF files, or a file of features."
        raise EmptySourceError(f"There are no images in {directory}. {advice}", notices)
    shard_names = list(filter(is_shard_path, other_names))
    if len(shard_names) >= len(names):  # As in a data set with a picture for its README.
        notices.append(ShardsIgnored(directory, shard_names[0]))
    prefix = str(root).rstrip("/") + "/"
    ids = escape_paths(names)
    labels = derive_labels(ids)
    return Source(
        ids=ids,
        image_paths=[prefix + name for name in names],
        labels=labels if any(labels) else None,
        notices=notices,
    )


def list_directory(directory: Path, on_progress: ProgressCallback) -> DirectoryListing:
    """Return the files under `directory`. Links are followed last, and no directory twice."""
    root = directory.resolve()
    listing = DirectoryListing(root, [], [], [])
    visited: set[str] = set(map(str, root.parents))
    # Each element is a directory's path within `root` with a final slash, and its real path.
    directories, links = [("", str(root))], list[tuple[str, str]]()
    while directories or links:
        prefix, real_path = (directories or links).pop()
        if real_path in visited:
            continue
        visited.add(real_path)
        for entry in sorted(_scan_files(prefix, real_path, listing), key=lambda entry: entry.name):
            if entry.is_symlink():
                links.append((f"{prefix}{entry.name}/", os.path.realpath(entry)))
            else:
                directories.append((f"{prefix}{entry.name}/", entry.path))
        check_size(root, rows=len(listing.image_names))
        on_progress("Looking for images")
    return listing._replace(image_names=sort_naturally(listing.image_names))


def is_image_path(name: str | Path) -> bool:
    """Return whether `name` has the suffix of an image format."""
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES  # noqa: PTH122 (a Path a file is slow)


def is_shard_path(name: str | Path) -> bool:
    """Return whether `name` has the suffix of an archive or of a Parquet file."""
    return is_archive_path(name) or str(name).lower().endswith(PARQUET_SUFFIXES)


def is_ignored_name(name: str) -> bool:
    """Return whether a file or directory called `name` is never part of a collection."""
    return name.startswith(".") or name.lower() in IGNORED_NAMES or name.endswith(".birchlog")


def escape_path(path: str) -> str:
    """Return `path` with any bytes that are not UTF-8 escaped."""
    return os.fsencode(path).decode(errors="backslashreplace")


def escape_paths(paths: list[str]) -> list[str]:
    """Return the result of `escape_path` for each of `paths`."""
    return [path if path.isascii() else escape_path(path) for path in paths]


def count_ignored_files(names: list[str]) -> FilesIgnored:
    """Return the notice that the files `names` are not images."""
    suffixes = (os.path.splitext(name)[1].lower() or "no suffix" for name in names)  # noqa: PTH122
    return FilesIgnored(dict(Counter(suffixes).most_common()))


def sort_naturally(paths: list[str]) -> list[str]:
    """Return `paths` in an order in which 2.jpg comes before 10.jpg."""
    if not paths:
        return []
    # Each key is its path with all numbers padded to one width. A regex takes three times as long.
    text = np.frombuffer("\0".join(paths).encode(errors="surrogatepass"), np.uint8)
    is_digit = (text >= ord("0")) & (text <= ord("9"))
    starts, stops = np.flatnonzero(np.diff(is_digit, prepend=False, append=False)).reshape(-1, 2).T
    width = min(int((stops - starts).max(initial=0)), MAX_NUMBER_WIDTH)
    padding_indexes = np.repeat(starts, np.maximum(width - (stops - starts), 0))
    keys = np.insert(text, padding_indexes, ord("0")).tobytes().split(b"\0")
    order = sorted(range(len(paths)), key=keys.__getitem__)
    if len(set(keys)) < len(keys):  # 1.jpg and 01.jpg
        order.sort(key=lambda index: (keys[index], paths[index]))
    return [paths[index] for index in order]


def _scan_files(prefix: str, path: str, listing: DirectoryListing) -> list[os.DirEntry[str]]:
    """Add the files in the directory `path` to `listing`, and return its subdirectories."""
    subdirectories = []
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                name = entry.name
                if _is_directory(entry):
                    if not is_ignored_name(name):
                        subdirectories.append(entry)
                elif name.lower().endswith(IMAGE_ENDINGS) and name[0] != ".":
                    listing.image_names.append(prefix + name)
                elif not is_ignored_name(name) and (is_shard_path(name) or not entry.is_symlink()):
                    listing.other_names.append(prefix + name)
    except OSError as error:
        shown_path = escape_path(str(listing.root / prefix))
        listing.notices.append(PathSkipped(shown_path, str(error.strerror), is_directory=True))
    return subdirectories


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False
