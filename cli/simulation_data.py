"""Load the data set of `simulate`: the digits, a source, or an existing project."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..engine.errors import BirchlogError
from ..engine.events import Origin
from ..engine.numerics.arrays import NONE
from ..engine.text import escape_unprintable
from ..simulator.dataset import Dataset
from ..simulator.sweep_config import SweepConfig
from ..sources.api import create_text_encoder
from ..sources.demo import open_digits
from ..sources.embedding.pipeline import compute_fingerprints
from ..sources.labels.true_classes import read_true_classes
from ..sources.loading import read_labelled_source
from ..sources.source import ReadOptions
from ..store import factory
from ..store.items.catalog import Catalog
from ..store.progress import ProgressCallback
from ..store.text_encoder import embed_class_names
from .notices import print_notice
from .output import warn_if_partial

NO_ENCODER_MESSAGE = "--class-names needs raw texts, or images and the default embedder."


def load_dataset(
    config: SweepConfig,
    options: ReadOptions,
    keep: Path | None,
    use_class_names: bool,
    on_progress: ProgressCallback,
) -> Dataset:
    """Return the data set that `config` names.

    Args:
        config: Holds the paths of the data and of its labels.
        options: How to read them.
        keep: The directory of kept runs. If given, they get the items' ids, texts and images.
        use_class_names: Whether to embed the names of the classes.
        on_progress: Receives the progress.

    Raises:
        BirchlogError: A file is invalid, an item has no class, or names cannot be embedded.
    """
    if config.data is None:
        if use_class_names:
            raise BirchlogError(NO_ENCODER_MESSAGE)
        if config.labels or config.label_column:
            raise BirchlogError(
                "The digits have their own classes. Name the data for these labels."
            )
        return replace(Dataset.digits(), project_factory=open_digits if keep else None)
    path, labels = Path(config.data), Path(config.labels) if config.labels else None
    load = _load_project if factory.is_project(path) else _load_source
    data, origin = load(path, labels, options, keep is not None, on_progress)
    data = replace(data, name=escape_unprintable(path.resolve().name))
    if not use_class_names:
        return data
    encoder = create_text_encoder(origin, options.weights) if origin and origin.embedder else None
    if encoder is None:
        raise BirchlogError(NO_ENCODER_MESSAGE)
    return replace(data, class_vectors=embed_class_names(encoder, data.class_names))


def _load_source(
    path: Path,
    labels: Path | None,
    options: ReadOptions,
    with_catalog: bool,
    on_progress: ProgressCallback,
) -> tuple[Dataset, Origin | None]:
    source, classes = read_labelled_source(path, labels, options, on_progress)
    for notice in source.notices:
        print_notice(notice)
    assert source.features is not None
    data = Dataset.of(source.features, classes, escape_unprintable(path.resolve().name))
    if not with_catalog:
        return data, source.origin
    if source.image_paths and not source.fingerprints:  # A project shows a file that it recognises.
        source.fingerprints = compute_fingerprints(source.image_paths, None, on_progress)
    return _attach_catalog(data, source.build_catalog(), path), source.origin


def _load_project(
    path: Path,
    labels: Path | None,
    options: ReadOptions,
    with_catalog: bool,
    on_progress: ProgressCallback,
) -> tuple[Dataset, Origin]:
    if labels is None:
        raise BirchlogError(
            f"{path} is a project. Give its items' true classes with --labels FILE."
        )
    if options.embedder or options.features or options.images:
        raise BirchlogError(
            f"{path} is a project, whose stored features and images are used. Leave out "
            "--embedder, --features and --images."
        )
    on_progress("Reading the project")
    with factory.open(path) as project:
        warn_if_partial(project)
        data = Dataset.from_project(project, read_true_classes(project, labels, options))
        if with_catalog:
            catalog, rows = project.catalog, np.flatnonzero(project.labels != NONE)
            columns = catalog.ids, catalog.texts, catalog.image_paths, catalog.fingerprints
            live_catalog = Catalog.from_ids(*(column.take(rows) for column in columns))
            data = _attach_catalog(data, live_catalog, path)
        return data, project.origin


def _attach_catalog(data: Dataset, catalog: Catalog | None, source: Path) -> Dataset:
    create = partial(factory.create, features=data.features, catalog=catalog, sources=[source])
    return replace(data, project_factory=create)
