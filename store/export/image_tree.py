"""Export an ImageFolder: one directory a cluster, as torchvision and `datasets` read it."""

import io
import json
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

import polars as pl
from pyarrow import parquet

from ...engine.errors import BirchlogError
from ..items.image_access import read_locator
from ..items.images import PORTABLE_SUFFIXES, UnreadableImageError, decode_image, is_portable
from ..items.locators import Box, get_file_name, parse_locator, sort_by_locality
from ..originals import find_original, read_thumbnail
from ..progress import ProgressCallback
from ..view import ProjectView
from .csv_escaping import write_csv

LABELS_FILE = "labels.csv"
# `datasets` guesses the types of a CSV file's columns. Parquet can declare a ClassLabel.
METADATA_FILE = "metadata.parquet"
MAX_NAME_BYTES = 150
# `datasets` takes a file or directory with such a word for a split, and drops all others. It is
# case-sensitive, so a capital letter is enough.
SPLIT_WORDS = re.compile(
    r"(?<![A-Za-z])(train|training|validation|valid|dev|val|test|testing|eval|evaluation|data)"
    r"(?![A-Za-z])"
)


class TreeSummary(NamedTuple):
    """How many items were written in all, as thumbnails, as conversions, and not at all."""

    item_count: int
    thumbnail_count: int
    converted_count: int
    missing_count: int


def write_tree(
    project: ProjectView,
    table: pl.DataFrame,
    root: Path,
    *,
    copy: bool,
    on_progress: ProgressCallback,
) -> TreeSummary:
    """Write the images of `table` into the empty directory `root`, with their metadata.

    Args:
        project: The project to export.
        table: The export table. With a column `split`, each split gets a subdirectory.
        root: The output directory.
        copy: Whether to copy plain files instead of linking to them. Others are always copied.
        on_progress: Receives the progress.

    Raises:
        BirchlogError: None of the items has an image.
    """
    table = table.with_columns(label=pl.coalesce("name", pl.format("cluster {}", "cluster")))
    writer = _ImageWriter(project, root, copy=copy)
    item_count = table.height
    file_names: list[str | None] = [None] * item_count
    split = pl.col("split") if "split" in table else pl.lit("")
    items = table.select("row", "id", "cluster", "label", split).rows()
    locators = project.catalog.image_paths.take(table["row"].to_numpy())
    for done_count, index in enumerate(sort_by_locality(locators, range(item_count))):
        on_progress("Exporting images", done_count, item_count)
        file_names[index] = writer.write(*items[index])
    table = table.select(
        pl.Series("file_name", file_names, pl.String), "label", pl.exclude("label")
    ).drop_nulls("file_name")
    if table.is_empty():
        cause = "None of these items has an image" if item_count else "No item passes the filter"
        raise BirchlogError(f"{cause}, so the directory would be empty. For a table, use .csv.")
    with (root / LABELS_FILE).open("wb") as file:
        write_csv(table, file)
    class_names = _list_class_names(table, writer.directories)
    for (split_name,), part in table.group_by(split):
        # torchvision numbers the classes by the directories, so every split needs all of them.
        for directory in writer.directories.values():
            (root / split_name / directory).mkdir(exist_ok=True)
        file_name = pl.col("file_name").str.strip_prefix(f"{split_name}/")
        _write_metadata(part.with_columns(file_name), class_names, root / split_name)
    missing_count = item_count - table.height
    return TreeSummary(table.height, writer.thumbnail_count, writer.converted_count, missing_count)


def _list_class_names(table: pl.DataFrame, directories: dict[int, str]) -> dict[int, str]:
    """Return a distinct name for each cluster, in torchvision's order: by sorted directory."""
    labels = dict(table.select("cluster", "label").unique().iter_rows())
    name_counts = Counter(labels.values())
    return {
        cluster: labels[cluster] if name_counts[labels[cluster]] == 1 else directories[cluster]
        for cluster in sorted(directories, key=directories.__getitem__)
    }


def _write_metadata(table: pl.DataFrame, class_names: dict[int, str], directory: Path) -> None:
    indexes = pl.col("cluster").replace_strict(
        list(class_names), range(len(class_names)), return_dtype=pl.Int64
    )
    features = {"label": {"_type": "ClassLabel", "names": list(class_names.values())}}
    # `datasets` reads the features from the Arrow schema, which polars cannot annotate.
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    arrow_table = table.with_columns(label=indexes).to_arrow()
    parquet.write_table(arrow_table.replace_schema_metadata(metadata), directory / METADATA_FILE)


class _ImageWriter:
    """Writes each item's image under a safe name that is unique whatever its letter case."""

    def __init__(self, project: ProjectView, root: Path, *, copy: bool) -> None:
        self.directories: dict[int, str] = {}
        self.thumbnail_count = self.converted_count = 0
        self._project, self._root, self._copy = project, root, copy
        self._used_names = {LABELS_FILE, METADATA_FILE}
        self._repeat_counts: Counter[str] = Counter()

    def write(self, row: int, id_: str, cluster: int, label: str, split: str) -> str | None:
        """Return the file's path within the tree, or None if the item has no image."""
        reserve_file = partial(self._reserve_file, split, cluster, label)
        with suppress(UnreadableImageError):
            if locator := find_original(self._project, row):
                return self._write_original(locator, reserve_file)
        thumbnail = read_thumbnail(self._project, row)
        if not thumbnail:
            return None
        name = reserve_file(PurePosixPath(id_).stem, _guess_suffix(thumbnail) or ".jpg")
        (self._root / name).write_bytes(thumbnail)
        self.thumbnail_count += 1
        return name

    def _write_original(self, locator: str, reserve_file: Callable[[str, str], str]) -> str:
        location, file_name = parse_locator(locator), PurePosixPath(get_file_name(locator))
        if isinstance(location, str):
            return self._write_file(Path(location), reserve_file)
        content = read_locator(locator)
        is_named = file_name.suffix.lower() in PORTABLE_SUFFIXES and not isinstance(location, Box)
        suffix = file_name.suffix if is_named else _guess_suffix(content)
        if not is_portable(io.BytesIO(content), suffix):
            return self._write_converted(io.BytesIO(content), file_name.stem, reserve_file)
        name = reserve_file(file_name.stem, suffix)
        (self._root / name).write_bytes(content)
        return name

    def _write_file(self, path: Path, reserve_file: Callable[[str, str], str]) -> str:
        with path.open("rb") as file:
            if not is_portable(file, path.suffix):
                return self._write_converted(file, path.stem, reserve_file)
        name = reserve_file(path.stem, path.suffix)
        if self._copy:
            shutil.copyfile(path, self._root / name)
        else:
            (self._root / name).symlink_to(path.absolute())
        return name

    def _write_converted(
        self, file: BinaryIO, stem: str, reserve_file: Callable[[str, str], str]
    ) -> str:
        image = decode_image(file)
        name = reserve_file(stem, ".png")
        image.save(self._root / name, "PNG", compress_level=1)
        self.converted_count += 1
        return name

    def _reserve_file(self, split: str, cluster: int, label: str, stem: str, suffix: str) -> str:
        if cluster not in self.directories:
            self.directories[cluster] = self._reserve_name(sanitize_file_name(label))
        directory = PurePosixPath(split, self.directories[cluster])
        (self._root / directory).mkdir(parents=True, exist_ok=True)
        return self._reserve_name(f"{directory}/{sanitize_file_name(stem)}", suffix)

    def _reserve_name(self, stem: str, suffix: str = "") -> str:
        name = stem + suffix
        while name.casefold() in self._used_names:
            self._repeat_counts[stem.casefold()] += 1
            name = f"{stem}-{self._repeat_counts[stem.casefold()] + 1}{suffix}"
        self._used_names.add(name.casefold())
        return name


def _guess_suffix(content: bytes) -> str:
    """Return the suffix of a JPEG or PNG image that has no usable name, or else ""."""
    if content.startswith(b"\xff\xd8"):
        return ".jpg"
    return ".png" if content.startswith(b"\x89PNG") else ""


def sanitize_file_name(name: str) -> str:
    """Return one visible path component that no shell, loader or spreadsheet interprets."""
    name = "".join(map(_sanitize_character, unicodedata.normalize("NFC", name)))
    name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    name = name.lstrip("_.+- ").rstrip(". ") or "unnamed"
    return SPLIT_WORDS.sub(lambda word: word[0].capitalize(), name)


def _sanitize_character(character: str) -> str:
    """Keep the letters, marks, joiners and symbols of every script."""
    if character.isascii():
        is_safe = character.isalnum() or character in "_ .,()+-"
    else:
        is_safe = character.isprintable() or character in "\u200c\u200d"
    return character if is_safe else "_"
