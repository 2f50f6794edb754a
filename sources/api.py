"""`birchlog.create` and `birchlog.open`."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex

from ..engine.errors import BirchlogError
from ..engine.events import Origin
from ..engine.registry import DEFAULT_METHOD, DEFAULT_STRATEGY
from ..store import factory
from ..store.progress import ProgressCallback, ignore_progress
from .notebook import inputs
from .notebook.project import Project
from .notebook.reporting import report_progress, translate_option_names, warn_about_notice
from .source import DEFAULT_OPTIONS, ReadOptions
from .text_encoders import create_text_encoder as create_text_encoder

if TYPE_CHECKING:
    from ..engine.method import Method
    from ..engine.strategy import Strategy

type PathArgument = str | os.PathLike[str]


@translate_option_names()
def create(
    path: PathArgument | None,
    features: inputs.Items,
    ids: Iterable[object] | None = None,
    clusters: SupportsIndex | None = None,
    method: str | Method | type[Method] | None = DEFAULT_METHOD,
    strategy: int | str | Strategy | None = DEFAULT_STRATEGY,
    entries: SupportsIndex | None = None,
    seed: SupportsIndex = 0,
    *,
    embedder: str | None = None,
    weights: PathArgument | None = None,
    images: PathArgument | None = None,
    scheduler: str | None = None,
    id_column: str | None = None,
    image_column: str | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    feature_columns: str | Iterable[str] | None = None,
    encoding: str = "utf-8",
    on_progress: ProgressCallback | None = None,
    **settings: Any,
) -> Project:
    """Cluster items as a new project.

    Args:
        path: A new or empty directory, or None for a project in memory.
        features: An array with one row for each item, the path of any source, a pandas or Polars
            DataFrame, or a list of texts or of image paths.
        ids: The id of each item, except for a path. By default, a DataFrame's id column or index,
            or the row number.
        clusters: The initial number of clusters. By default 10.
        method: A built-in name, or a `Method` class or instance.
        strategy: 1 to 6, or a `Strategy`, for a method that uses one.
        entries: The maximum number of CF entries. By default it grows with the rows.
        seed: The seed of all random choices.
        embedder: The name of the embedder of images or texts.
        weights: The directory of its weights. By default they are downloaded.
        images: The directory that a table's image paths are relative to.
        scheduler: The address of a Dask scheduler, to embed on a cluster.
        id_column: A table's column of ids. Like the other columns, it is inferred by default.
        image_column: Its column of image paths.
        text_column: Its column of texts.
        label_column: Its column of labels to confirm. By default none is confirmed.
        feature_columns: Its feature columns: names, or patterns such as "emb_*".
        encoding: The encoding of a text file.
        on_progress: Receives the progress. By default, reading a source shows a progress bar.
        **settings: `selector`, `author` and the other keywords of `store.factory.create`.

    Raises:
        BirchlogError: An argument or the source is invalid, or `path` exists.
    """
    settings |= {"clusters": clusters, "method": method, "strategy": strategy}
    settings |= {"entries": entries, "seed": seed}
    if not isinstance(feature_columns, str | None):
        feature_columns = ",".join(map(str, feature_columns))
    options = ReadOptions(
        images=_convert_to_path(images),
        embedder=embedder,
        weights=_convert_to_path(weights),
        scheduler=scheduler,
        id_column=id_column,
        image_column=image_column,
        text_column=text_column,
        label_column=label_column,
        features=feature_columns,
        encoding=encoding,
    )
    features = inputs.collect_items(features)
    if inputs.is_source(features) or (inputs.is_frame(features) and options != DEFAULT_OPTIONS):
        from .project_creation import create_project

        source_path, options = inputs.resolve_source(features, ids, options)
        with report_progress(on_progress) as report:
            project = create_project(
                source_path,
                _convert_to_path(path),
                options,
                on_progress=report,
                on_notice=warn_about_notice,
                **settings,
            )
        return Project.from_store(project, options.weights)
    if options != DEFAULT_OPTIONS:
        raise BirchlogError(
            "features is an array, which has no embedder, images or named columns. "
            "Leave out those arguments, or give a DataFrame or the path of a source."
        )
    if inputs.is_frame(features):
        column_names = "\n".join(inputs.list_column_names(features))
        settings.setdefault("origin", Origin(settings={"features": column_names}))
        features = inputs.prepare_features(features, Origin())
    settings.setdefault("create_text_encoder", create_text_encoder)
    on_progress = on_progress or ignore_progress
    return Project.from_store(
        factory.create(_convert_to_path(path), features, ids, on_progress=on_progress, **settings)
    )


def open(
    path: PathArgument,
    *,
    author: str | None = None,
    method: object = None,
    strategy: object = None,
    selector: object = None,
    weights: PathArgument | None = None,
) -> Project:
    """Open a project.

    Args:
        path: The project's directory.
        author: The name for new events. By default $BIRCHLOG_AUTHOR, or else the login name.
        method: Your own method, if the project uses one. Only rounds and replay need it.
        strategy: Your own strategy, likewise.
        selector: The selector to use while it is open, instead of the logged one.
        weights: The directory of the embedder's weights, if they are not where they were.

    Raises:
        BirchlogError: `path` is not a project, has a newer format, or is held by another host.
        DamageError: Its log is damaged.
    """
    weights_directory = _convert_to_path(weights)
    project = factory.open(
        inputs.expand_path(path),
        author=author,
        method=method,
        strategy=strategy,
        selector=selector,
        create_text_encoder=partial(create_text_encoder, weights=weights_directory),
    )
    return Project.from_store(project, weights_directory)


def _convert_to_path(path: PathArgument | None) -> Path | None:
    return None if path is None else inputs.expand_path(path)
