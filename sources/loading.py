"""Read any source, with the reader that its suffix selects."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.errors import BirchlogError
from ..engine.events import Origin
from ..store.items.image_access import stat_locator
from ..store.items.thumbnails import ThumbnailStore
from ..store.progress import ProgressCallback, ignore_progress
from .embedding.embedder import Embedder
from .embedding.pipeline import process_images
from .embedding.registry import (
    create_embedder,
    create_sentence_encoder,
    embeds_text_items,
    restore_sentence_encoder,
)
from .embedding.sentences import SENTENCE_MODELS
from .labels.reader import read_labels_for_ids
from .notices import ImagesNotFound
from .readers.collections import read_collection
from .readers.image_directory import escape_path, is_image_path
from .readers.image_roots import create_image_locator
from .readers.numpy_files import read_npy, read_npz
from .readers.tables import formats
from .readers.tables.reader import read_table
from .readers.text_lines import is_prose, read_text_lines
from .source import BOX_FORMAT_SETTING, DEFAULT_OPTIONS, ReadOptions, Source

RECORDED_OPTIONS = ("id_column", "image_column", "text_column")
SOURCE_KINDS = (
    "a directory of images or of shards, a ZIP or tar file, a COCO .json or a YOLO .yaml file, "
    "or a .npy, .npz, .parquet, .csv, .tsv, .jsonl or .txt file"
)


def read_source(
    path: Path, options: ReadOptions, on_progress: ProgressCallback = ignore_progress
) -> Source:
    """Return the items of the file, directory or pattern `path`, without decoding any image.

    Raises:
        BirchlogError: It is missing, of an unknown kind, or invalid.
    """
    suffix = path.suffix.lower()
    if options.frame is not None:
        source = read_table(path, options, on_progress)
        _locate_images(path, source, options)
        return source
    is_text_table = options.embedder in SENTENCE_MODELS and path.is_file()
    if not is_text_table and (collection := read_collection(path, options, on_progress)):
        return collection
    if not path.is_file():
        raise BirchlogError(f"There is no file or directory {path}. Give {SOURCE_KINDS}.")
    if is_image_path(path):
        return Source(ids=[escape_path(path.name)], image_paths=[str(path.resolve())])
    if suffix == ".npy":
        source = read_npy(path)
    elif suffix == ".npz":
        source = read_npz(path, options)
    elif suffix == ".txt" and not options.earlier_features and is_prose(path, options.encoding):
        source = read_text_lines(path, options.encoding, on_progress)
    elif suffix in formats.TABLE_SUFFIXES:
        source = read_table(path, options, on_progress)
    else:
        raise BirchlogError(f"birchlog cannot read {path}. Give {SOURCE_KINDS}.")
    _locate_images(path, source, options)
    return source


def embed_source(
    path: Path, source: Source, directory: Path, options: ReadOptions, on_progress: ProgressCallback
) -> Origin:
    """Store the thumbnails of `source` in `directory`, and embed it if it has no features.

    Returns:
        The origin to record in the project.
    """
    embedder: Embedder | None = None
    encoder = None
    if source.needs_text_embedding:
        encoder = create_sentence_encoder(options, on_progress)
        source.features = encoder.embed_items(source.texts or [], options.scheduler, on_progress)
    elif source.features is None:
        embedder = create_embedder(options, source.image_paths or [], on_progress)
    elif options.embedder:
        raise BirchlogError(f"{path} has its own features. Leave out --embedder.")
    if source.image_paths:
        process_images(source, ThumbnailStore(directory), embedder, options.scheduler, on_progress)
    source_path = escape_path(str(path.resolve())) if options.frame is None else ""
    settings = {
        name: value for name in RECORDED_OPTIONS if (value := getattr(options, name)) is not None
    }
    if source.box_format:
        settings[BOX_FORMAT_SETTING] = source.box_format
    if source.feature_names:
        settings["features"] = "\n".join(source.feature_names)
    if (model := embedder or encoder) is None:
        return Origin(source_path, settings=settings)
    return Origin(source_path, model.name, settings | model.settings)


def read_additional_source(
    path: Path, origin: Origin, options: ReadOptions, on_progress: ProgressCallback
) -> Source:
    """Return further items for a project, from the columns that its `origin` records."""
    recorded: dict[str, Any] = {
        name: origin.settings.get(name)
        for name in RECORDED_OPTIONS
        if getattr(options, name) is None
    }
    names = tuple(origin.settings.get("features", "").splitlines())
    recorded["detects_boxes"] = BOX_FORMAT_SETTING in origin.settings
    if embeds_text_items(origin):
        recorded["embedder"] = origin.embedder  # Columns of numbers are then not features.
    source = read_source(path, replace(options, earlier_features=names, **recorded), on_progress)
    if source.needs_text_embedding and not embeds_text_items(origin):
        raise BirchlogError(f"{path} holds only texts, and the project was not made from texts.")
    return source


def embed_additional_texts(
    source: Source, origin: Origin, options: ReadOptions, on_progress: ProgressCallback
) -> None:
    """Set the features of a `source` of texts, with the encoder that `origin` records."""
    if source.needs_text_embedding and source.texts:
        encoder = restore_sentence_encoder(origin, options.weights)
        source.features = encoder.embed_items(source.texts, options.scheduler, on_progress)


def read_labelled_source(
    path: Path,
    labels: Path | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    on_progress: ProgressCallback = ignore_progress,
) -> tuple[Source, NDArray[np.str_]]:
    """Return a source with features, and the true class of each row, for simulated users.

    Raises:
        BirchlogError: An item has no class in the source or in the file `labels`.
    """
    source = read_source(
        path, replace(options, label_column=None) if labels else options, on_progress
    )
    if labels is not None:
        ids = source.ids or list(map(str, range(len(source))))
        source.labels = read_labels_for_ids(ids, labels, options)
    if source.labels is None:
        raise BirchlogError(
            f"{path} has no true classes. Add an array y or a column label, name the column "
            "with --label-column, or give a file of labels."
        )
    if "" in source.labels:
        row = source.labels.index("")
        item = source.ids[row] if source.ids else f"row {row}"
        raise BirchlogError(f"{item} has no class in {labels or path}. Every item needs one.")
    if source.features is None:
        with TemporaryDirectory() as directory:
            source.origin = embed_source(path, source, Path(directory), options, on_progress)
        # They map a deleted file, which joblib's worker processes could not open.
        source.features = np.array(source.features)
    return source, np.array(source.labels, np.str_)


def _locate_images(path: Path, source: Source, options: ReadOptions) -> None:
    """Turn the file's names for its images into locators, from --images or from beside the file."""
    locate_image = create_image_locator(options.images or path.parent)
    names = source.image_paths or (source.ids if options.images else None)
    if names is None:
        if options.images:
            raise BirchlogError(
                f"{path} does not name its images, so --images cannot find them. Save the names "
                "too: numpy.savez(file, X=features, names=names), or as a column of a table."
            )
        return
    root = (options.images or path.parent).resolve()
    source.image_paths = [name and locate_image(name) for name in names]
    if not any(map(stat_locator, source.image_paths)):
        if options.images or options.image_column or source.features is None:
            raise BirchlogError(
                f"None of the images that {path} names is in {root}; the first is {names[0]}. "
                "Give their directory with --images."
            )
        source.image_paths = None
        source.notices.append(ImagesNotFound(path, root, names[0]))
