"""Embed the images that a partial project lacks, and log them in batches.

The log alone says what is done. Each run lists the source again, so a kill loses only the batch
that was not yet logged.
"""

import operator
import shlex
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..engine.errors import BirchlogError
from ..engine.numerics.arrays import NONE, Ints
from ..store.items.catalog import Catalog
from ..store.items.image_access import stat_locator
from ..store.items.images import MISSING_FILE_REASON
from ..store.items.locators import describe_locator, list_container_paths, sort_by_locality
from ..store.items.thumbnails import ThumbnailStore
from ..store.progress import ProgressCallback, ignore_progress
from ..store.project import Project
from ..store.system.files import translate_write_errors
from ..store.system.permissions import find_denied_bits, restrict_access
from .embedding.embedder import Embedder
from .embedding.pipeline import compute_fingerprints, lock_for_embedding
from .embedding.registry import restore_embedder
from .embedding.stream import ProcessedImage, stream_images
from .loading import read_additional_source
from .notices import NoticeCallback, PathSkipped, ignore_notice
from .readers.image_directory import escape_path
from .readers.shards import is_pattern
from .sampling import compute_source_positions, find_stored_rows
from .source import DEFAULT_OPTIONS, ReadOptions, Source

EMBEDDING_STAGE = "Embedding images"
MIN_BATCH_SECONDS, MAX_BATCH_SECONDS = 3, 60
BATCH_TIME_FRACTION = 0.25
"""A batch lasts this fraction of the run so far, within the limits. Early ones thus arrive soon,
and a long run logs few events.
"""
MAX_BATCH_SIZE = 20_000

type IndexedImage = tuple[int, ProcessedImage]
"""An image's index in the source, with its result."""


class SourceMismatchError(BirchlogError):
    """A path is not the source of the partial project."""


def embed_remaining_images(
    project: Project,
    source_path: Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    wait: bool = False,
    on_progress: ProgressCallback = ignore_progress,
    on_notice: NoticeCallback = ignore_notice,
) -> None:
    """Complete a partial `project`, and run a round. A complete project is left as it is.

    Args:
        project: A project on disk.
        source_path: Its source, which may have been moved.
        options: How to read the source and where to embed it.
        wait: Whether to wait while another process embeds for `project`.
        on_progress: Receives the progress.
        on_notice: Receives the unreadable images.

    Raises:
        SourceMismatchError: `source_path` is another source.
        BirchlogError: The source or the embedder is unavailable, or another process is embedding.
            The logged batches are kept.
    """
    assert project.path
    thumbnails = ThumbnailStore(project.path)
    with translate_write_errors(project.path), lock_for_embedding(thumbnails, wait=wait):
        project.refresh()
        if project.embedding_progress is None:
            return
        run = _EmbeddingRun(project, source_path, options, on_progress, on_notice)
        denied_bits = find_denied_bits(list_container_paths(run.locators), thumbnails.directory)
        restrict_access(thumbnails.directory, denied_bits)
        with closing(run.iterate_images()) as images:
            for batch in _divide_into_batches(images):
                thumbnails.put_many((item.record.fingerprint, item.thumbnail) for _, item in batch)
                thumbnails.append_file_records(item.record for _, item in batch)
                run.log_batch(batch)
        on_progress("Clustering")
        project.finish_embedding()


class _EmbeddingRun:
    """One listing of the source, and the images in it that the project lacks.

    Attributes:
        locators: Those images, in random order as far as their storage allows.
    """

    def __init__(
        self,
        project: Project,
        source_path: Path,
        options: ReadOptions,
        on_progress: ProgressCallback,
        on_notice: NoticeCallback,
    ) -> None:
        assert project.embedding_progress
        self._project, self._source_path, self._options = project, source_path, options
        self._on_progress, self._on_notice = on_progress, on_notice
        self._source = source = self._read_source()
        assert source.ids and source.image_paths
        stored_rows = find_stored_rows(project, source.ids)
        self._embedded_count = project.embedding_progress.embedded_count
        self._check_source_identity(stored_rows)
        self._positions = compute_source_positions(stored_rows, project.catalog.source_positions)
        shuffled = np.random.default_rng(project.setup.seed).permutation(len(source))
        indexes = shuffled[stored_rows[shuffled] == NONE].tolist()
        paths = source.image_paths
        self._indexes = sort_by_locality(paths, (index for index in indexes if paths[index]))
        self.locators = [paths[index] for index in self._indexes]
        self._source_count = self._embedded_count + len(self._indexes)
        self._done_count, self._total = self._embedded_count, self._source_count
        unlisted_rows = np.setdiff1d(np.arange(len(project.labels)), stored_rows)
        self._unlisted_fingerprints = set(project.catalog.fingerprints.take(unlisted_rows))

    def _read_source(self) -> Source:
        origin, options, path = self._project.origin, self._options, self._source_path
        if not (path.exists() or is_pattern(path)):
            raise BirchlogError(
                f"There is no file or directory {path}. If the source has moved, run: "
                f"birchlog label NEW_SOURCE --project {shlex.quote(str(self._project.path))}"
            )
        if options.images is None and "images" in origin.settings:
            options = replace(options, images=Path(origin.settings["images"]))
        options = replace(options, encoding=origin.settings.get("encoding", options.encoding))
        source = read_additional_source(path, origin, options, self._on_progress)
        if source.features is not None or not (source.ids and source.image_paths):
            raise SourceMismatchError(f"{path} does not list images with ids.")
        return source

    def _check_source_identity(self, stored_rows: Ints) -> None:
        """Batches cannot be undone, so another path must hold most of the embedded images.

        Reading their fingerprints also records their new paths, for zoom and tree exports.
        """
        project, paths = self._project, self._source.image_paths
        assert project.path and paths
        if escape_path(str(self._source_path.resolve())) == project.origin.source:
            return
        indexes = sort_by_locality(paths, np.flatnonzero(stored_rows != NONE).tolist())
        actual = compute_fingerprints(
            [paths[index] for index in indexes], ThumbnailStore(project.path), self._on_progress
        )
        expected = project.catalog.fingerprints.take(stored_rows[indexes])
        if 2 * sum(map(operator.eq, actual, expected, strict=True)) < self._embedded_count:
            raise SourceMismatchError(
                f"{project.path} was made from {project.origin.source}, and {self._source_path} "
                "lacks most of its images. Give the path that its source has now."
            )

    def iterate_images(self) -> Generator[IndexedImage]:
        """Embed the images of `locators`, and yield those that are readable and not moved."""
        embedder = restore_embedder(self._project.origin, self._options.weights)
        missing = yield from self._embed_images(self._indexes, embedder)
        if missing:
            # Files also go missing while their disk is unmounted. If it still is, the listing
            # raises and the project stays partial. If it is back, they are read again.
            self._read_source()
            restored = [index for index in missing if stat_locator(self._get_locator(index))]
            missing = {index: missing[index] for index in sorted(missing.keys() - restored)}
            self._total += len(restored)
            missing |= yield from self._embed_images(restored, embedder)
        for index, reason in missing.items():
            self._report_skipped(index, reason)

    def _embed_images(
        self, indexes: list[int], embedder: Embedder
    ) -> Generator[IndexedImage, None, dict[int, str]]:
        """Yield the images at `indexes`. Return the reason for each whose file is missing."""
        locators, missing = list(map(self._get_locator, indexes)), {}
        with closing(stream_images(locators, embedder, self._options.scheduler)) as results:
            for index, (locator, result) in zip(indexes, results, strict=True):
                if isinstance(result, str) and (
                    result == MISSING_FILE_REASON or not stat_locator(locator)
                ):
                    missing[index] = result
                    self._total -= 1
                    continue
                self._done_count += 1
                self._on_progress(EMBEDDING_STAGE, self._done_count, self._total)
                if isinstance(result, str):
                    self._report_skipped(index, result)
                elif result.record.fingerprint not in self._unlisted_fingerprints:
                    yield index, result
        return missing

    def _get_locator(self, index: int) -> str:
        assert self._source.image_paths
        return self._source.image_paths[index]

    def _report_skipped(self, index: int, reason: str) -> None:
        self._on_notice(
            PathSkipped(escape_path(describe_locator(self._get_locator(index))), reason)
        )

    def log_batch(self, batch: list[IndexedImage]) -> None:
        """Add the items of `batch` to the project."""
        source, indexes = self._source, [index for index, _ in batch]
        assert source.ids and source.image_paths
        catalog = Catalog.from_ids(
            [source.ids[index] for index in indexes],
            source.texts and [source.texts[index] for index in indexes],
            [source.image_paths[index] for index in indexes],
            [item.record.fingerprint for _, item in batch],
            self._positions[indexes],
        )
        features = np.array([item.vector for _, item in batch])
        self._project.add_embedded(features, catalog, self._source_count)


def _divide_into_batches(images: Iterator[IndexedImage]) -> Iterator[list[IndexedImage]]:
    start_time = time.monotonic()
    deadline = start_time + MIN_BATCH_SECONDS
    batch = []
    for image in images:
        batch.append(image)
        if (now := time.monotonic()) >= deadline or len(batch) == MAX_BATCH_SIZE:
            yield batch
            seconds = BATCH_TIME_FRACTION * (now - start_time)
            deadline = time.monotonic() + min(max(seconds, MIN_BATCH_SECONDS), MAX_BATCH_SECONDS)
            batch = []
    if batch:
        yield batch
