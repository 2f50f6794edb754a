"""Read new items for an existing project, to add them or to search for them."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from ..engine.errors import BirchlogError
from ..engine.numerics.arrays import NONE
from ..engine.text import format_count
from ..store.items.locators import is_plain_file
from ..store.items.thumbnails import ThumbnailStore, make_displaced_id
from ..store.progress import ProgressCallback, ignore_progress
from ..store.project import Project
from ..store.system.files import translate_write_errors
from ..store.view import ProjectView
from .embedding.pipeline import (
    compute_fingerprints,
    lock_for_embedding,
    process_images,
)
from .embedding.registry import restore_embedder
from .embedding.vector_cache import discard_vectors
from .identity import (
    ImageFile,
    compare_features,
    find_known_features,
    find_known_texts,
    find_removed_rows,
    find_rows_by_id,
    plan_renames,
)
from .loading import embed_additional_texts, read_additional_source
from .notices import EmptySourceError, ItemsCounted, Notice
from .readers.image_directory import escape_path, is_image_path
from .readers.shards import is_pattern
from .remaining_images import SourceMismatchError, embed_remaining_images
from .source import DEFAULT_OPTIONS, ReadOptions, Source


class AddResult(NamedTuple):
    """The new rows, and the number of items that the project already had."""

    rows: list[int]
    known_count: int
    notices: list[Notice]


def add_items(
    project: Project,
    path: Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    on_progress: ProgressCallback = ignore_progress,
) -> AddResult:
    """Add the items at `path` that `project` lacks, and rename those whose files have moved.

    If `path` is the source of a partial project, moved or not, its embedding is completed first.

    Raises:
        BirchlogError: The source is invalid, or uses a known id for other features.
    """
    first_row = len(project.labels)
    if project.embedding_progress and (path.exists() or is_pattern(path)):
        with suppress(SourceMismatchError):
            embed_remaining_images(project, path, options, on_progress=on_progress)
    embedded_rows = list(range(first_row, len(project.labels)))
    source = read_additional_source(path, project.origin, options, on_progress)
    offered = len(source)
    with _lock_thumbnails(project) as thumbnails:
        project.refresh()
        if source.needs_text_embedding:
            source.keep_rows(np.flatnonzero(~find_known_texts(project, source)).tolist())
            embed_additional_texts(source, project.origin, options, on_progress)
            if source.ids:
                _keep_new_ids(project, path, source)
        elif source.features is None:
            if renamed_count := _keep_new_files(project, path, source, thumbnails, on_progress):
                source.notices.append(ItemsCounted("renamed", renamed_count))
        else:
            _keep_new_ids(project, path, source)
        known = offered - len(source)
        if len(source) and source.image_paths:
            embedder = None
            if source.features is None:
                embedder = restore_embedder(project.origin, options.weights)
            process_images(source, thumbnails, embedder, options.scheduler, on_progress)
        rows = []
        if len(source) and source.features is not None:
            catalog = source.build_catalog(first_row=len(project.labels))
            rows = project.add(source.features, catalog=catalog, on_progress=on_progress)
        discard_vectors(thumbnails)
    return AddResult(embedded_rows + rows, known - len(embedded_rows), source.notices)


@contextmanager
def _lock_thumbnails(project: Project) -> Iterator[ThumbnailStore]:
    """Yield the locked thumbnail store of `project`, or a temporary one if that is in memory."""
    with nullcontext(project.path) if project.path else TemporaryDirectory() as directory:
        thumbnails = ThumbnailStore(Path(directory))
        with translate_write_errors(Path(directory)), lock_for_embedding(thumbnails):
            yield thumbnails


def read_queries(
    project: ProjectView, path: Path, options: ReadOptions, on_progress: ProgressCallback
) -> Source:
    """Return the items at `path` with features that are comparable to the project's."""
    source = read_additional_source(path, project.origin, options, on_progress)
    embed_queries(project, source, options, on_progress)
    if not len(source):
        raise EmptySourceError(f"{path} has nothing to search for.", source.notices)
    return source


def embed_queries(
    project: ProjectView, source: Source, options: ReadOptions, on_progress: ProgressCallback
) -> None:
    """Set the features of `source` if it has none, with the embedder of `project`."""
    embed_additional_texts(source, project.origin, options, on_progress)
    if source.features is None:
        embedder = restore_embedder(project.origin, options.weights)
        with TemporaryDirectory() as directory:
            process_images(
                source, ThumbnailStore(Path(directory)), embedder, options.scheduler, on_progress
            )


def _keep_new_files(
    project: Project,
    path: Path,
    source: Source,
    thumbnails: ThumbnailStore,
    on_progress: ProgressCallback,
) -> int:
    """Rename the items whose files have changed, and keep only new content in `source`.

    Returns:
        The number of items whose id changed.
    """
    assert source.image_paths
    source.ids = source.ids or list(map(escape_path, source.image_paths))
    catalog = project.catalog
    root = Path(project.origin.source)
    if (path.is_dir() or is_image_path(path)) and all(map(is_plain_file, source.image_paths)):
        source.ids = [
            escape_path(file.relative_to(root).as_posix()) if file.is_relative_to(root) else id_
            for id_, file in zip(source.ids, map(Path, source.image_paths), strict=True)
        ]
    fingerprints = compute_fingerprints(source.image_paths, thumbnails, on_progress)
    files = list(map(ImageFile, source.ids, source.image_paths, fingerprints, strict=True))
    offered = {value for file in files for value in file} - {""}
    live_rows = np.flatnonzero(project.labels != NONE).tolist()
    stored = list(
        map(ImageFile, catalog.ids, catalog.image_paths, catalog.fingerprints, strict=True)
    )
    affected_rows = [
        row for row in live_rows if stored[row].fingerprint and not offered.isdisjoint(stored[row])
    ]
    current = compute_fingerprints(
        [stored[row].path for row in affected_rows], thumbnails, on_progress
    )
    renames = plan_renames(project, files, dict(zip(affected_rows, current, strict=True)))
    project.rename_items(*renames)

    known = {stored[row].fingerprint for row in live_rows}
    if not is_image_path(path):
        removed_rows = np.flatnonzero(find_removed_rows(project))
        removed = {stored[row].fingerprint for row in removed_rows} - known - {""}
        if removed_count := sum(fingerprint in removed for fingerprint in fingerprints):
            source.notices.append(ItemsCounted("removed", removed_count))
        known |= removed
    new_indexes = [i for i, value in enumerate(fingerprints) if not value or value not in known]
    source.keep_rows(new_indexes)
    # Cameras use the same names again, in other directories.
    for index in np.flatnonzero(project.rows_of(source.ids) != NONE):
        source.ids[index] = make_displaced_id(source.ids[index], fingerprints[new_indexes[index]])
    return sum(id_ != stored[row].id for row, id_ in renames.ids.items())


def _keep_new_ids(project: Project, path: Path, source: Source) -> None:
    """Keep the rows that the project lacks. A known id with other features is refused."""
    assert source.features is not None
    if source.ids is None:
        if str(path.resolve()) == project.origin.source:
            source.keep_rows(
                np.flatnonzero(~find_known_features(project, source.features)).tolist()
            )
        return
    rows = find_rows_by_id(project, source.ids)
    conflicts = np.flatnonzero((rows != NONE) & ~compare_features(project, source.features, rows))
    if conflicts.size:
        raise BirchlogError(
            f"{path} uses {format_count(len(conflicts), 'id')}, "
            f"such as {source.ids[conflicts[0]]!r}, "
            "that the project has for other items. Nothing was added. Give the new items ids of "
            "their own, or number them with --id-column ''."
        )
    source.keep_rows(np.flatnonzero(rows == NONE).tolist())
