"""Turn the argument of `classify` or `similar` into features, one row for each of its items."""

import os
from pathlib import Path

from numpy.typing import ArrayLike

from ...engine.errors import BirchlogError
from ...store.view import ProjectView
from ..add_items import embed_queries
from ..loading import read_additional_source
from ..notices import PathSkipped
from ..readers.image_directory import is_image_path
from ..source import ReadOptions, Source
from . import inputs
from .reporting import report_progress


def compute_query_features(
    project: ProjectView, items: inputs.Items, weights: Path | None
) -> ArrayLike:
    """Return the features of `items`, which are embedded as the items of `project` were.

    A string is a text in a project of texts, and a path in any other.

    Raises:
        BirchlogError: An item is unreadable, or is of a kind that `project` cannot embed.
    """
    options = ReadOptions(weights=weights, id_column="")
    with report_progress() as on_progress:
        if isinstance(items, str) and project.embeds_texts:
            source = Source(texts=[items])
        elif inputs.is_string_list(items):
            source = _read_strings(project, items)
        else:
            path, options = inputs.resolve_source(items, None, options)
            if path.is_dir():
                raise BirchlogError(
                    f"{path} is a directory. Give a list of image paths, so that the order of the "
                    "results is known."
                )
            source = read_additional_source(path, project.origin, options, on_progress)
        item_count = len(source)
        embed_queries(project, source, options, on_progress)
    if len(source) < item_count:  # The results of all later items would be shifted.
        skipped = [notice for notice in source.notices if isinstance(notice, PathSkipped)]
        cause = (
            f"{skipped[0].path}: {skipped[0].reason}" if skipped else "an image whose path is empty"
        )
        raise BirchlogError(f"Cannot read {cause}.")
    assert source.features is not None
    return source.features


def is_search_phrase(project: ProjectView, query: inputs.Items) -> bool:
    """Return whether `query` is words to search the images of `project` for, and not a path."""
    return (
        isinstance(query, str)
        and not project.embeds_texts
        and not is_image_path(query)
        and not os.path.isfile(inputs.expand_path(query))  # noqa: PTH113 (it may be no valid path)
    )


def _read_strings(project: ProjectView, items: inputs.Items) -> Source:
    strings = inputs.list_strings(items)
    if project.embeds_texts and all(isinstance(item, str) for item in items):
        return Source(texts=strings)
    if not project.origin.embedder:
        raise BirchlogError(
            "This project was made from ready features, so it cannot embed texts or images. "
            "Embed them with your own model, and give the features."
        )
    return Source(image_paths=[str(inputs.expand_path(string).absolute()) for string in strings])
