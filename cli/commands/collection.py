"""A project's items: `init`, `add`, `remove` and `search`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ...engine.errors import BirchlogError
from ...engine.text import format_count
from .. import options, plugins
from ..notices import print_notice
from ..output import print_message, show_progress, warn_if_partial
from . import exchange

if TYPE_CHECKING:
    import polars as pl

    from ...engine.numerics.arrays import Points
    from ...store.view import ProjectView

commands = typer.Typer()

SOURCE_HELP = (
    "A directory of images, a ZIP or tar file, shards (a directory or a quoted pattern), a COCO "
    ".json or YOLO .yaml file, or a .npy, .npz, .parquet, .csv, .tsv, .jsonl or .txt file."
)


ALLOW_EXTRA_ARGUMENTS = {"allow_extra_args": True}
"""The context settings of a command that calls `reject_extra_arguments`."""


def reject_extra_arguments(context: typer.Context) -> None:
    """Fail if there are too many arguments, as after the shell has expanded a pattern."""
    if context.args:
        context.fail(
            f"Unexpected argument {context.args[0]!r}. Give one source. Several shards are one "
            "source as their directory, or as a pattern in quotes: 'shards/*.tar'."
        )


@commands.command(
    "init",
    epilog="Example: birchlog init ~/photos photos.birchlog -k 20",
    context_settings=ALLOW_EXTRA_ARGUMENTS,
)
def run_init(
    context: typer.Context,
    source: Annotated[Path, Argument(metavar="SOURCE", help=SOURCE_HELP)],
    project: Annotated[Path, Argument(metavar="PROJECT", help="The directory to make.")],
    clusters: options.Clusters = None,
    classes: options.Classes = None,
    method: options.Method = None,
    strategy: options.Strategy = None,
    selector: options.Selector = None,
    seed: options.Seed = 0,
    entries: Annotated[int | None, Option(metavar="N", help="The budget of CF entries.")] = None,
    images: options.Images = None,
    embedder: options.Embedder = None,
    weights: options.Weights = None,
    scheduler: options.Scheduler = None,
    id_column: options.IdColumn = None,
    image_column: options.ImageColumn = None,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    features: options.Features = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Make a project from images, texts or features.

    It never overwrites anything. If it is interrupted, the same command resumes.
    """
    from ...sources.classes import read_classes
    from ...sources.project_creation import create_project
    from ...sources.source import ReadOptions

    reject_extra_arguments(context)
    read_options = ReadOptions(
        images=images,
        embedder=embedder,
        weights=weights,
        scheduler=scheduler,
        id_column=id_column,
        image_column=image_column,
        text_column=text_column,
        label_column=label_column,
        features=features,
        encoding=encoding,
    )
    descriptions = {} if classes is None else read_classes(classes, encoding)
    with (
        show_progress() as on_progress,
        create_project(
            source,
            project,
            read_options,
            on_progress=on_progress,
            on_notice=print_notice,
            clusters=clusters,
            method=plugins.load_plugin(method),
            strategy=plugins.load_plugin(strategy),
            selector=plugins.load_plugin(selector),
            entries=entries,
            seed=seed,
        ) as created,
    ):
        exchange.apply_classes(created, descriptions, on_progress)


@commands.command("add", epilog="Example: birchlog add photos.birchlog ~/photos")
def run_add(
    project: options.ProjectPath,
    sources: Annotated[list[Path], Argument(metavar="SOURCE...", help=SOURCE_HELP)],
    recluster: options.Recluster = True,
    images: options.Images = None,
    weights: options.Weights = None,
    scheduler: options.Scheduler = None,
    id_column: options.IdColumn = None,
    image_column: options.ImageColumn = None,
    text_column: options.TextColumn = None,
    features: options.Features = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Add the items that a project does not have yet.

    An image is known by its content, so moved and renamed ones are found again, not added twice.
    """
    from ...sources.add_items import add_items
    from ...sources.source import ReadOptions
    from ...store import factory

    read_options = ReadOptions(
        images=images,
        weights=weights,
        scheduler=scheduler,
        id_column=id_column,
        image_column=image_column,
        text_column=text_column,
        features=features,
        encoding=encoding,
    )
    with factory.open(project) as opened, show_progress() as on_progress:
        position = opened.position
        for source in sources:
            result = add_items(opened, source, read_options, on_progress)
            for notice in result.notices:
                print_notice(notice)
            items = format_count(len(result.rows), "item")
            print_message(f"Added {items} from {source}; {result.known_count:,} known already.")
        if recluster and opened.position > position:
            exchange.update_predictions(opened, on_progress)


@commands.command(
    "remove", epilog="Example: birchlog remove photos.birchlog cats/12.jpg cats/13.jpg"
)
def run_remove(
    project: options.ProjectPath,
    items: Annotated[
        list[str],
        Argument(metavar="ITEM...", help="Ids or image paths; - reads one a line from stdin."),
    ],
) -> None:
    """Take items out of a project. Their files are not touched."""
    from ...store import factory

    if items == ["-"]:
        items = [line for line in sys.stdin.read().splitlines() if line]
    with factory.open(project) as opened:
        rows = _find_rows(opened, items)
        if -1 in rows:
            item = items[rows.index(-1)]
            raise BirchlogError(f"Nothing was removed. {_describe_unknown_id(opened, item)}")
        opened.remove(rows)
    print_message(f"Removed {format_count(len(set(rows)), 'item')}.")


@commands.command("search", epilog="Example: birchlog search photos.birchlog ~/new/cat.jpg -n 5")
def run_search(
    project: options.ProjectPath,
    query: Annotated[
        str | None, Argument(metavar="[QUERY]", help="An item's id, an image, or a file of items.")
    ] = None,
    text: Annotated[
        str | None, Option("--text", metavar="WORDS", help="Search by meaning, instead of QUERY.")
    ] = None,
    count: Annotated[int, Option("-n", "--count", min=1, metavar="N", help="How many.")] = 10,
    classify: Annotated[
        bool, Option("--classify", help="Label each item of a file or directory; add none.")
    ] = False,
    weights: options.Weights = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """List the items most like a query, nearest first, or label new items."""
    import numpy as np

    from ...sources import api
    from ...sources.add_items import read_queries
    from ...sources.readers.shards import is_pattern
    from ...sources.source import ReadOptions
    from ...store import factory
    from ...store.export.tables import build_items_table, build_labels_table

    if (query is None) == (text is None) or (classify and query is None):
        raise BirchlogError("Give either a QUERY, with --classify if you like, or --text WORDS.")
    create_encoder = partial(api.create_text_encoder, weights=weights)
    with (
        factory.open(project, create_text_encoder=create_encoder) as opened,
        show_progress() as on_progress,
    ):
        warn_if_partial(opened)
        on_progress("Searching")
        if query is None:
            rows, scores = opened.search_text_with_scores(text or "", count)
            table = build_items_table(opened, rows).with_columns(
                score=scores.astype(float).round(4)
            )
        elif not classify and (row := opened.rows_of([query])[0]) >= 0:
            table = _build_results_table(opened, opened.similar_to(row, count), opened.points[row])
        elif not (Path(query).exists() or (classify and is_pattern(Path(query)))):
            raise BirchlogError(f"There is no file {query}. {_describe_unknown_id(opened, query)}")
        else:
            read_options = ReadOptions(weights=weights, scheduler=scheduler, encoding=encoding)
            queries = read_queries(opened, Path(query), read_options, on_progress)
            assert queries.features is not None
            for notice in queries.notices:
                print_notice(notice)
            if len(queries) > 1 and not classify:
                raise BirchlogError(
                    f"{query} holds {len(queries):,} items. Give one, or --classify."
                )
            clusters, confidence = opened.classify(queries.features)
            ids = queries.ids or list(map(str, range(len(queries))))
            table = build_labels_table(
                opened, ids, clusters, np.zeros(len(queries), bool), confidence
            )
            if not classify:
                name = table["name"][0] or f"cluster {clusters[0]}"
                print_message(f"{query} would be {name}, with a confidence of {confidence[0]:.2f}.")
                vector = queries.features[0]
                table = _build_results_table(
                    opened, opened.similar(vector, count), opened.quantize(vector)[0]
                )
    exchange.print_table(table)


def _build_results_table(project: ProjectView, rows: list[int], query: Points) -> pl.DataFrame:
    """Return the export table of `rows`, with the distance of each from the point `query`."""
    import numpy as np

    from ...store.export.tables import build_items_table

    distances = project.compute_distances(rows, query)
    return build_items_table(project, np.array(rows, np.int64)).with_columns(
        distance=distances.round(4)
    )


def _find_rows(project: ProjectView, items: list[str]) -> list[int]:
    """The row of each id, or else of each image's path; -1 where there is none."""
    rows: list[int] = project.rows_of(items).tolist()
    if min(rows, default=0) >= 0:
        return rows
    labels = project.labels
    paths = {path: row for row, path in enumerate(project.catalog.image_paths) if labels[row] >= 0}
    return [
        row if row >= 0 else paths.get(str(Path(item).parent.resolve() / Path(item).name), -1)
        for item, row in zip(items, rows, strict=True)
    ]


def _describe_unknown_id(project: ProjectView, item: str) -> str:
    return f"No item has the id {item!r}; this project's ids look like {project.catalog.ids[0]!r}."
