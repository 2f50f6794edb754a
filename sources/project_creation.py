"""Create a project from a source, or resume the one that was created from it.

Readers and embedders are imported on use: resuming needs neither Polars nor numba.
"""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from msgspec.structs import replace

from ..engine.errors import BirchlogError
from ..engine.events import Origin
from ..engine.numerics.arrays import NONE
from ..engine.registry import choose_plugins, create_selector
from ..engine.text import format_count
from ..store import factory
from ..store.items.catalog import Catalog
from ..store.items.locators import list_container_paths
from ..store.items.thumbnails import ThumbnailStore
from ..store.progress import ProgressCallback, ignore_progress
from ..store.project import Project
from ..store.system.files import EMBEDDING_DIRECTORY, refuse_existing, translate_write_errors
from . import notices
from .notices import NoticeCallback, ignore_notice
from .project_lookup import (
    PROJECT_SUFFIX,
    get_default_project_path,
    get_project_path,
    register_project,
)
from .readers.image_directory import escape_path
from .sampling import draw_first_sample
from .source import DEFAULT_OPTIONS, ReadOptions, Source
from .text_encoders import create_text_encoder

LONG_RUN_SECONDS = 120
MIN_RETAINED_IMAGES = 200
"""After an error, the work directory is deleted if it holds fewer embedded images."""


def open_or_create(
    source_path: Path,
    project_path: Path | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    on_progress: ProgressCallback = ignore_progress,
    on_notice: NoticeCallback = ignore_notice,
    **settings: Any,
) -> Project:
    """Open `source_path` if it is a project. Otherwise open or create the project of that source.

    The arguments are those of `create_project`. Without `project_path`, the project is looked up.

    Raises:
        BirchlogError: The project that was found has another source or embedder.
    """
    if factory.is_project(source_path) or source_path.suffix == PROJECT_SUFFIX:
        return _open_project(source_path, options, settings)
    path = project_path or get_project_path(source_path)
    if not factory.is_project(path):
        return create_project(
            source_path, path, options, on_progress=on_progress, on_notice=on_notice, **settings
        )
    project = _open_project(path, options, settings)
    if project_path is None and project.origin.source != escape_path(str(source_path.resolve())):
        project.close()
        raise BirchlogError(
            f"{path} was made from {project.origin.source or 'other data'}. To go on with it, run "
            f"`birchlog label {shlex.quote(str(path))}`. To start afresh, "
            f"give --project a new path."
        )
    if project.embedding_progress is None:
        on_notice(notices.ProjectResumed(path, source_path))
    return project


def create_project(
    source_path: Path,
    project_path: Path | None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    on_progress: ProgressCallback = ignore_progress,
    on_notice: NoticeCallback = ignore_notice,
    sample_first: bool = False,
    **settings: Any,
) -> Project:
    """Create a project from a file, a directory of images, or `options.frame`.

    A partial project at `project_path` is completed instead, if it has this source.

    Args:
        source_path: The file or directory.
        project_path: A new or empty directory, or None for a project in memory.
        options: How to read the source.
        on_progress: Receives the progress.
        on_notice: Receives what was inferred, skipped and done.
        sample_first: Whether to embed only a sample of a large source of images. The project is
            then partial, until `embed_remaining_images` has run.
        **settings: Keyword arguments of `birchlog.create`.

    Raises:
        BirchlogError: An argument or the source is invalid. Most causes are found before embedding.
    """
    on_progress("Starting")
    from .labels.importer import import_labels
    from .loading import embed_source, read_source

    if project_path and _is_partial_project(project_path):
        return _complete_project(
            source_path, project_path, options, on_progress, on_notice, settings
        )
    if project_path:
        _check_project_path(source_path, project_path)
    choose_plugins(settings.get("method"), settings.get("strategy"))
    if settings.get("selector") is not None:
        create_selector(settings["selector"])
    source = read_source(source_path, options, on_progress)
    _validate_sizes(source_path, source, settings)
    _announce_long_embedding(source, options, on_notice)
    source_count, position_by_id = len(source), None
    if sample_first and not options.label_column:  # Labels are imported for the whole source.
        position_by_id = draw_first_sample(
            source, settings.get("clusters") or 0, settings.get("seed", 0)
        )

    with (
        translate_write_errors(project_path or Path(gettempdir())),
        _use_work_directory(project_path, source, on_notice) as work_directory,
    ):
        try:
            origin = embed_source(source_path, source, work_directory, options, on_progress)
        finally:
            for notice in source.notices:
                on_notice(notice)
        # Unreadable images were dropped.
        subject = f"A sample of {source_path}" if position_by_id else source_path
        _validate_sizes(subject, source, settings)
        assert source.features is not None
        catalog = source.build_catalog()
        if position_by_id and source.ids:
            positions = [position_by_id[id_] for id_ in source.ids]
            catalog = Catalog.from_ids(
                source.ids, source.texts, source.image_paths, source.fingerprints, positions
            )
            origin = _record_read_options(origin, options)
        project = factory.create(
            project_path,
            source.features,
            catalog=catalog,
            origin=origin,
            source_count=source_count if position_by_id else 0,
            on_progress=on_progress,
            populate_directory=lambda staging_path: _move_thumbnails(work_directory, staging_path),
            sources=[source_path, *list_container_paths(source.image_paths or ())],
            create_text_encoder=create_text_encoder,
            **settings,
        )
    if project_path:
        if not position_by_id:
            on_notice(notices.ProjectCreated(project_path, len(source), len(project.clusters())))
        if origin.source:
            register_project(source_path, project_path)
    if source.labels and options.label_column:
        result = import_labels(project, source_path, options, on_progress)
        on_notice(notices.LabelsConfirmed(result.item_count, options.label_column))
    elif project_path and source.labels and any(source.labels):
        on_notice(notices.LabelsAvailable(project_path, source_path, bool(position_by_id)))
    return project


def _record_read_options(origin: Origin, options: ReadOptions) -> Origin:
    """Return `origin` with the options that are needed to list a table's images again."""
    settings = origin.settings | {"encoding": options.encoding}
    if options.images:
        settings["images"] = escape_path(str(options.images.resolve()))
    return replace(origin, settings=settings)


def _is_partial_project(path: Path) -> bool:
    if not factory.is_project(path):
        return False
    with suppress(BirchlogError), factory.open(path) as project:
        return project.embedding_progress is not None
    return False


def _complete_project(
    source_path: Path,
    project_path: Path,
    options: ReadOptions,
    on_progress: ProgressCallback,
    on_notice: NoticeCallback,
    settings: dict[str, Any],
) -> Project:
    from .remaining_images import embed_remaining_images

    project = _open_project(project_path, options, settings)
    try:
        assert project.embedding_progress
        on_notice(notices.ItemsCounted("resumed", project.embedding_progress.embedded_count))
        embed_remaining_images(
            project, source_path, options, on_progress=on_progress, on_notice=on_notice
        )
    except BaseException:
        project.close()
        raise
    item_count = int((project.labels != NONE).sum())
    on_notice(notices.ProjectCreated(project_path, item_count, len(project.clusters())))
    return project


def _open_project(path: Path, options: ReadOptions, settings: dict[str, Any]) -> Project:
    """Open `path` with the plugins in `settings`, unless `options` names another embedder."""
    plugins: dict[str, Any] = {
        name: settings.get(name) for name in ("method", "strategy", "selector")
    }
    create_encoder = partial(create_text_encoder, weights=options.weights)
    project = factory.open(path, create_text_encoder=create_encoder, **plugins)
    if options.embedder not in (None, project.origin.embedder):
        project.close()
        raise BirchlogError(
            f"{path} was not made with {options.embedder}. Leave out --embedder to go on with it, "
            "or name a new project."
        )
    return project


def _check_project_path(source_path: Path, project_path: Path) -> None:
    refuse_existing(project_path)
    if source_path.is_dir() and project_path.resolve().is_relative_to(source_path.resolve()):
        raise BirchlogError(
            f"{project_path} is inside the photo directory, where birchlog never writes. "
            f"Choose another path, such as {get_default_project_path(source_path)}."
        )


def _announce_long_embedding(
    source: Source, options: ReadOptions, on_notice: NoticeCallback
) -> None:
    from .embedding.devices import may_use_gpu
    from .embedding.registry import choose_embedder_name
    from .embedding.siglip import SECONDS_PER_IMAGE, SiglipDinov2

    is_local_run = source.features is None and source.image_paths and not options.scheduler
    seconds = len(source) * SECONDS_PER_IMAGE / (os.process_cpu_count() or 1)
    if (
        is_local_run
        and not may_use_gpu()
        and choose_embedder_name(options) == SiglipDinov2.name
        and seconds >= LONG_RUN_SECONDS
    ):
        on_notice(notices.LongEmbeddingExpected(seconds))


def _validate_sizes(subject: Path | str, source: Source, settings: dict[str, Any]) -> None:
    clusters = settings.get("clusters")
    if len(source) < max(clusters or 0, 2):
        purpose = f"{clusters} clusters. Ask for fewer" if len(source) > 1 else "clustering"
        raise BirchlogError(
            f"{subject} has {format_count(len(source), 'usable row')}, too few for {purpose}."
        )
    factory.validate_sizes(len(source), clusters, settings.get("entries"), settings.get("seed", 0))


@contextmanager
def _use_work_directory(
    project_path: Path | None, source: Source, on_notice: NoticeCallback
) -> Iterator[Path]:
    """Yield a hidden directory in which an interrupted run keeps its thumbnails and vectors."""
    from .embedding.pipeline import lock_for_embedding

    if project_path is None:
        with TemporaryDirectory() as temporary_directory:
            yield Path(temporary_directory)
        return
    project_path = project_path.absolute()
    if project_path.is_dir():  # It may be a mount point, which a rename cannot cross.
        directory = project_path / EMBEDDING_DIRECTORY
    else:
        directory = project_path.with_name(f".{project_path.name[:100]}.embedding")
    if not source.image_paths:
        yield directory
        return
    directory.parent.mkdir(parents=True, exist_ok=True)
    directory.mkdir(0o700, exist_ok=True)
    thumbnails = ThumbnailStore(directory)
    with lock_for_embedding(thumbnails):
        try:
            yield directory
        except KeyboardInterrupt:
            on_notice(notices.EmbeddingInterrupted())
            raise
        except BirchlogError:
            if sum(1 for _ in thumbnails.read_file_records()) < MIN_RETAINED_IMAGES:
                shutil.rmtree(directory, ignore_errors=True)
            raise
    shutil.rmtree(directory, ignore_errors=True)


def _move_thumbnails(work_directory: Path, staging_path: Path) -> None:
    from .embedding.vector_cache import discard_vectors

    thumbnails = ThumbnailStore(work_directory)
    if thumbnails.directory.exists():
        thumbnails.directory.rename(ThumbnailStore(staging_path).directory)
        discard_vectors(ThumbnailStore(staging_path))
