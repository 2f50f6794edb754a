"""Create a project, or open one."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, SupportsIndex

from msgspec.structs import replace
from numpy.typing import ArrayLike

from ..engine.errors import BirchlogError
from ..engine.events import DEFAULT_SELECTOR, Origin, Quantization, Setup
from ..engine.model.event_validation import MAX_CLUSTERS, MAX_ENTRIES
from ..engine.model.feature_cache import FeatureCache
from ..engine.model.validation import validate_integer
from ..engine.registry import (
    DEFAULT_METHOD,
    DEFAULT_STRATEGY,
    choose_plugins,
    create_method,
    create_selector,
    create_strategy,
    get_parameters,
    get_plugin_name,
)
from .items.catalog import Catalog, resolve_ids
from .items.storage import DiskStorage, ItemStorage, MemoryStorage
from .log.base import Log, MemoryLog, Record
from .log.lmdb_log import LmdbLog
from .predictions import PredictionCache
from .progress import ProgressCallback, ignore_progress
from .project import Project
from .session import PluginOverrides, Session, resolve_author
from .system.files import create_directory_atomically
from .system.files import refuse_existing as refuse_existing
from .text_encoder import TextEncoderFactory

if TYPE_CHECKING:
    from ..engine.method import Method, Solution
    from ..engine.selection.query import Selector
    from ..engine.strategy import Strategy

DEFAULT_CLUSTERS = 10


def create(
    path: str | os.PathLike[str] | None,
    features: ArrayLike,
    ids: Iterable[object] | None = None,
    clusters: SupportsIndex | None = None,
    method: str | Method | type[Method] | None = DEFAULT_METHOD,
    strategy: int | str | Strategy | None = DEFAULT_STRATEGY,
    entries: SupportsIndex | None = None,
    seed: SupportsIndex = 0,
    *,
    selector: str | Selector | None = DEFAULT_SELECTOR,
    catalog: Catalog | None = None,
    origin: Origin | None = None,
    source_count: int = 0,
    quantization: Quantization | None = None,
    author: str | None = None,
    on_progress: ProgressCallback = ignore_progress,
    populate_directory: Callable[[Path], None] = lambda directory: None,
    sources: Sequence[str | Path] = (),
    create_text_encoder: TextEncoderFactory | None = None,
) -> Project:
    """Cluster `features` as a new project.

    Args:
        path: A new or empty directory, or None for a project in memory.
        features: One row of numbers for each item.
        ids: The id of each item. By default, a DataFrame's index or the row number.
        clusters: The initial number of clusters. By default 10.
        method: A built-in name, or a `Method` class or instance.
        strategy: 1 to 6, or a `Strategy`, for a method that uses one.
        entries: The maximum number of CF entries. By default it grows with the rows.
        seed: The seed of all random choices.
        selector: What chooses the rows to show: a built-in name, or a `Selector`.
        catalog: Ids with texts and image paths, instead of `ids`.
        origin: The source and embedder of `features`.
        source_count: The number of items in the source, if `catalog` is a sample of it.
        quantization: Another project's, so that equal features give equal points.
        author: The name for new events. By default $BIRCHLOG_AUTHOR, or else the login name.
        on_progress: Receives the progress.
        populate_directory: Adds files to the directory before it is renamed to `path`.
        sources: Files whose permissions the project must not exceed.
        create_text_encoder: Returns the text encoder for `origin`.

    Raises:
        BirchlogError: An argument is invalid, or `path` exists.
    """
    from ..engine.features.quantization import fit_quantization, validate_features
    from ..engine.rounds import Engine

    table = validate_features(features, len(quantization.centre) if quantization else None)
    selector = DEFAULT_SELECTOR if selector is None else selector
    selector_instance = create_selector(selector)
    overrides = PluginOverrides(*choose_plugins(method, strategy), create_text_encoder, selector)
    batch_catalog = Catalog.for_batch(len(table), resolve_ids(features, ids), catalog).parts[0]
    method_instance = create_method(overrides.method)
    cluster_count, entry_budget, seed = validate_sizes(len(table), clusters, entries, seed)
    quantization = quantization or fit_quantization(table)
    setup = Setup(
        method=get_plugin_name(overrides.method),
        strategy=get_plugin_name(overrides.strategy),
        pins=bool(method_instance.pins),
        clusters=cluster_count,
        entries=entry_budget,
        seed=seed,
        grid=quantization,
        origin=origin or Origin(),
        parameters=get_parameters(method_instance),
        selector=get_plugin_name(selector),
    )
    author = resolve_author(author)

    def report_indexed(row_count: int) -> None:
        if row_count < len(table):
            on_progress("Indexing", row_count, len(table))
        else:
            on_progress("Clustering")

    def write_first_event(items: ItemStorage, log: Log) -> tuple[FeatureCache, Solution]:
        cache = FeatureCache(items.load_points)
        batch = items.append((), table, batch_catalog, on_progress, quantization)
        report_indexed(0)
        engine = Engine(
            cache, method_instance, create_strategy(overrides.strategy), selector_instance
        )
        event, solution = engine.start(setup, batch, report_indexed)
        log.append(Record(1, time.time(), author, replace(event, source_count=source_count)))
        return cache, solution

    if path is None:
        memory, memory_log = MemoryStorage(quantization), MemoryLog()
        cache, solution = write_first_event(memory, memory_log)
        session = Session(None, memory_log, author, overrides, lambda _: memory, cache)
    else:
        directory = Path(path).absolute()
        with (
            create_directory_atomically(directory, sources) as staging_path,
            closing(LmdbLog.create(staging_path)) as first_log,
        ):
            disk = DiskStorage(quantization, staging_path)
            cache, solution = write_first_event(disk, first_log)
            populate_directory(staging_path)
        log = LmdbLog(directory)
        disk.directory, disk.check_writable = directory, log.lease.check
        session = Session(directory, log, author, overrides, lambda _: disk, cache)
    predictions = PredictionCache(session)
    predictions.add(1, 1, solution)
    predictions.save(1)
    return Project(session, predictions)


def validate_sizes(
    row_count: int,
    clusters: SupportsIndex | None,
    entries: SupportsIndex | None,
    seed: SupportsIndex,
) -> tuple[int, int | None, int]:
    """Return the validated cluster count, entry budget and seed for `row_count` rows."""
    count = _validate_cluster_count(clusters, row_count)
    if entries is not None:
        entries = validate_integer(entries, "The budget of entries", max(count, 2), MAX_ENTRIES)
    return count, entries, validate_integer(seed, "The seed", 0, (1 << 63) - 1)


def _validate_cluster_count(clusters: SupportsIndex | None, row_count: int) -> int:
    if row_count < 2:
        raise BirchlogError("The features have one row, and clustering needs at least two.")
    if clusters is None:
        return min(DEFAULT_CLUSTERS, row_count)
    count = validate_integer(clusters, "The number of clusters", 1, MAX_CLUSTERS)
    if count > row_count:
        raise BirchlogError(
            f"There are more clusters ({count}) than rows ({row_count}). Ask for fewer."
        )
    return count


def is_project(path: Path) -> bool:
    """Return whether `path` is a project, even a damaged one."""
    required_files = (path / "log" / "data.mdb", path / "points", path / "catalog")
    return required_files[0].is_file() or all(mark.is_file() for mark in required_files[1:])


def find_project_directory(path: str | os.PathLike[str]) -> Path:
    """Return the absolute `path`.

    Raises:
        BirchlogError: It is not a project.
    """
    directory = Path(path).absolute()
    if not is_project(directory):
        cause = "is not a birchlog project" if directory.exists() else "does not exist"
        command = "restore" if directory.suffix == ".zip" else "init"
        raise BirchlogError(f"{path} {cause}. `birchlog {command}` makes one.")
    return directory


def open_session(
    path: str | os.PathLike[str],
    author: str | None = None,
    overrides: PluginOverrides | None = None,
) -> Session:
    """Open the project at `path` as `author`, with the user's own `overrides`."""
    directory = find_project_directory(path)
    log = LmdbLog(directory)
    try:
        items = partial(DiskStorage, directory=directory, check_writable=log.lease.check)
        return Session(directory, log, author, overrides or PluginOverrides(), items)
    except BaseException:
        log.close()
        raise


def open(
    path: str | os.PathLike[str],
    *,
    author: str | None = None,
    method: object = None,
    strategy: object = None,
    selector: object = None,
    create_text_encoder: TextEncoderFactory | None = None,
) -> Project:
    """Open a project.

    Args:
        path: The project's directory.
        author: The name for new events. By default $BIRCHLOG_AUTHOR, or else the login name.
        method: Your own method, if the project uses one. Only rounds and replay need it.
        strategy: Your own strategy, likewise.
        selector: The selector to use while it is open, instead of the logged one.
        create_text_encoder: Returns the text encoder for the project's origin.

    Raises:
        BirchlogError: `path` is not a project, has a newer format, or is held by another host.
        DamageError: Its log is damaged.
    """
    if selector is not None:
        create_selector(selector)
    overrides = PluginOverrides(method, strategy, create_text_encoder, selector)
    session = open_session(path, author, overrides)
    return Project(session, PredictionCache(session))
