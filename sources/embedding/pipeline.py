"""Turn image files into thumbnails and features: in parallel, in constant memory, and resumably.

Each result is stored under its file's fingerprint as it arrives. A second run therefore does only
the remaining work, and a bad file cannot shift the features of another.
"""

import fcntl
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from ...engine.errors import BirchlogError
from ...store.items.image_access import create_file_record, stat_locator
from ...store.items.locators import describe_locator, list_container_paths
from ...store.items.thumbnails import ThumbnailStore
from ...store.progress import ProgressCallback
from ...store.system.permissions import find_denied_bits, restrict_access
from ..notices import ItemsCounted, PathSkipped
from ..readers.image_directory import escape_path
from ..source import Source
from .devices import describe_stage
from .embedder import Embedder
from .image_tasks import ProcessedImage, find_device
from .stream import map_files, stream_images
from .vector_cache import VectorCache

WRITE_INTERVAL_SECONDS = 0.1  # A write for each image could not keep up with a GPU.


@contextmanager
def lock_for_embedding(thumbnails: ThumbnailStore, *, wait: bool = False) -> Iterator[None]:
    """Hold the lock that lets one process at a time embed for a project.

    Raises:
        BirchlogError: Another process holds it, and `wait` is false.
    """
    with thumbnails.prepare_path("lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BirchlogError(
                "Another birchlog is reading images for this project. Wait for it, or stop it."
            ) from None
        yield


def process_images(
    source: Source,
    thumbnails: ThumbnailStore,
    embedder: Embedder | None,
    scheduler: str | None,
    on_progress: ProgressCallback,
) -> None:
    """Set the fingerprints of `source`, store its thumbnails and, with `embedder`, its features.

    An item whose file is unreadable is dropped if it needed embedding, and otherwise has no image.

    Raises:
        BirchlogError: A worker of the Dask `scheduler` cannot see a file.
    """
    paths = source.image_paths or []
    if paths:
        thumbnails.directory.mkdir(parents=True, exist_ok=True)
        restrict_access(
            thumbnails.directory,
            find_denied_bits(list_container_paths(filter(None, paths)), thumbnails.directory),
        )
    vectors = VectorCache(thumbnails, embedder) if embedder else None
    fingerprint_by_path = {
        path: fingerprint
        for path, fingerprint in find_unchanged_files(paths, thumbnails).items()
        if fingerprint in thumbnails and (vectors is None or fingerprint in vectors)
    }
    pending = [path for path in dict.fromkeys(paths) if path and path not in fingerprint_by_path]
    if fingerprint_by_path and pending:
        source.notices.append(ItemsCounted("resumed", len(fingerprint_by_path)))

    device = find_device(embedder, len(pending)) if pending and not scheduler else None
    stage = describe_stage("Embedding images", device) if embedder else "Making thumbnails"
    results = stream_images(pending, embedder, scheduler)
    with closing(_ImageWriter(thumbnails, vectors)) as writer, closing(results):
        for path, result in _report_progress(results, len(pending), stage, on_progress):
            if isinstance(result, str):
                source.notices.append(PathSkipped(escape_path(describe_locator(path)), result))
            else:
                fingerprint_by_path[path] = result.record.fingerprint
                writer.add(result)

    source.fingerprints = [fingerprint_by_path.get(path, "") for path in paths]
    if vectors is not None:
        source.keep_rows([row for row, path in enumerate(paths) if path in fingerprint_by_path])
        source.features = vectors.gather(source.fingerprints)


def compute_fingerprints(
    paths: Sequence[str], thumbnails: ThumbnailStore | None, on_progress: ProgressCallback
) -> list[str]:
    """Return the fingerprint of each of `paths`, or "" if it cannot be read.

    With `thumbnails`, only files that are not in its index are read, and they are added to it.
    """
    known = find_unchanged_files(paths, thumbnails) if thumbnails else {}
    pending = [path for path in paths if path not in known]
    with closing(map_files(create_file_record, pending)) as results:
        records = [
            record
            for record in _report_progress(results, len(pending), "Reading files", on_progress)
            if record
        ]
    if thumbnails:
        thumbnails.append_file_records(records)
    known |= {record.path: record.fingerprint for record in records}
    return [known.get(path, "") for path in paths]


class _ImageWriter:
    """Stores results in groups: at most every `WRITE_INTERVAL_SECONDS`, and when it is closed."""

    def __init__(self, thumbnails: ThumbnailStore, vectors: VectorCache | None) -> None:
        self._thumbnails, self._vectors = thumbnails, vectors
        self._images: list[ProcessedImage] = []
        self._next_write_time = 0.0

    def add(self, image: ProcessedImage) -> None:
        self._images.append(image)
        if time.monotonic() >= self._next_write_time:
            self._write()

    def close(self) -> None:
        if self._images:
            self._write()

    def _write(self) -> None:
        images, self._images = self._images, []
        self._thumbnails.put_many((image.record.fingerprint, image.thumbnail) for image in images)
        if self._vectors is not None:
            self._vectors.put_many([(image.record.fingerprint, image.vector) for image in images])
        self._thumbnails.append_file_records(image.record for image in images)
        self._next_write_time = time.monotonic() + WRITE_INTERVAL_SECONDS


def find_unchanged_files(paths: Sequence[str], thumbnails: ThumbnailStore) -> dict[str, str]:
    """Return the fingerprints of the files whose size and time match their records."""
    requested = set(paths)
    known = {}
    for record in thumbnails.read_file_records():
        file = stat_locator(record.path) if record.path in requested else None
        if file and (file.size, file.modified_ns) == (record.size, record.modified_ns):
            known[record.path] = record.fingerprint
    return known


def _report_progress[Result](
    results: Iterator[Result], total: int, stage: str, on_progress: ProgressCallback
) -> Iterator[Result]:
    """Yield `results`, and report the count after the consumer has handled each."""
    if total:
        on_progress(stage, 0, total)
    for count, result in enumerate(results, 1):
        yield result
        on_progress(stage, count, total)
