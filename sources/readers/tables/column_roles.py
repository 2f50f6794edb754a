"""Decide which columns of a table hold the features, the id, the image, the text and the label."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import polars as pl

from ....engine.errors import BirchlogError
from ....engine.text import format_names
from ...notices import RolesAssigned
from ...source import ReadOptions
from ..image_directory import is_image_path
from .column_profiles import ColumnProfile, profile_columns

# The usual names, best first, as `plain` writes them.
ID_NAMES = ("id", "ids", "uid", "uuid", "key", "itemid", "imageid", "docid", "sampleid")
FILE_NAMES = (
    *("path", "paths", "filepath", "filename", "filenames", "file", "files", "image"),
    *("imagepath", "imagename", "img", "imgpath", "picture", "photo", "name", "names"),
)
TEXT_NAMES = ("text", "texts", "sentence", "sentences", "content", "document", "body", "caption")
LABEL_NAMES = (
    *("label", "labels", "labelname", "labeltext", "class", "classname", "category"),
    *("target", "targets", "groundtruth", "truelabel", "labelid", "classid", "y"),
)
VECTOR_NAMES = ("embedding", "embeddings", "emb", "vector", "vectors", "features", "x")
INDEX_NAMES = ("index", "idx", "row", "rownr", "rownumber", "level0", "indexlevel0", "unnamed0")
KNOWN_NAMES = {*ID_NAMES, *FILE_NAMES, *TEXT_NAMES, *LABEL_NAMES, *VECTOR_NAMES, *INDEX_NAMES}

# Words that mark a column of numbers as bookkeeping, wherever they stand in its name.
METADATA_WORDS = {"id", "index", "idx", "unnamed", "label", "labels", "class", "category", "target"}
METADATA_WORDS |= {"cluster", "fold", "split"}
MIN_SERIES_LENGTH = 8
MAX_RECORD_COLUMNS = 20

Columns = dict[str, ColumnProfile]


@dataclass(frozen=True)
class ColumnRoles:
    """The names of the columns in each role."""

    id: str | None
    image: str | None
    label: str | None
    texts: list[str]
    features: list[str]
    is_list_column: bool  # The features are one column of lists.
    unused: list[str]

    def create_notice(self) -> RolesAssigned:
        """Return the columns of each role that has any."""
        parts: dict[str, Sequence[str | None]] = {
            "features": self.features,
            "id": [self.id],
            "image": [self.image],
            "text": [name for name in self.texts if name not in self.features],
            "label, kept out of the features": [self.label],
            "not used": self.unused,
        }
        names_by_role = {
            role: [name for name in names if name] for role, names in parts.items() if any(names)
        }
        return RolesAssigned("columns", names_by_role)


def normalize_name(name: str) -> str:
    """Return a key under which File_Name, "file name" and meta.filename are equal."""
    return re.sub(r"[\W_]", "", name.rpartition(".")[2].lower())


def is_known_name(name: str) -> bool:
    """Return whether `name` is a usual column name."""
    return normalize_name(name) in KNOWN_NAMES and not is_image_path(name)


def has_id_or_label(names: Sequence[str]) -> bool:
    """Return whether one of `names` is a usual name for an id or a label column."""
    keys = set(map(normalize_name, names))
    if "x" in keys:  # y is then a coordinate.
        keys.discard("y")
    return not keys.isdisjoint((*ID_NAMES, *LABEL_NAMES))


def has_evident_features(frame: pl.DataFrame) -> bool:
    """Return whether `frame` has a list column named as an embedding, or a series f0, f1, ..."""
    schema = frame.schema
    list_columns = [name for name, dtype in schema.items() if dtype in (pl.List, pl.Array)]
    stems = Counter(_mask_digits(name) for name, dtype in schema.items() if dtype.is_numeric())
    has_series = max(stems.values(), default=0) >= MIN_SERIES_LENGTH
    return has_series or find_column(Path(), list_columns, None, VECTOR_NAMES) is not None


def find_column(
    path: Path, names: Sequence[str], given: str | None, usual_names: Sequence[str] = ()
) -> str | None:
    """Return the column of `names` that is `given`, or else the first in `usual_names`, or None.

    Raises:
        BirchlogError: The table at `path` has no column `given`.
    """
    if not given:
        name_by_key = {normalize_name(name): name for name in reversed(names)}
        return next((name_by_key[word] for word in usual_names if word in name_by_key), None)
    for name in (given, *(name for name in names if normalize_name(name) == normalize_name(given))):
        if name in names:
            return name
    raise BirchlogError(f"{path} has no column {given!r}. It has: {format_names(names, 20)}.")


def find_roles(path: Path, frame: pl.DataFrame, options: ReadOptions) -> ColumnRoles:
    """Return the roles of the columns of `frame`, where `options` does not set them.

    Raises:
        BirchlogError: A named column is missing, or the embedding column is ambiguous.
    """
    columns = profile_columns(frame)
    names = list(columns)
    given = (options.id_column, options.image_column, options.text_column, options.label_column)
    id_, image, text, label = (find_column(path, names, name) for name in given)
    chosen = [name for name in _resolve_feature_option(path, names, options) if name != label]
    assigned = {id_, image, text, label, *chosen}
    unassigned = {name: column for name, column in columns.items() if name not in assigned}
    text_columns = [name for name, column in unassigned.items() if column.has_text]

    label = label or _find_label_column(path, unassigned)
    image = image or next((name for name in text_columns if unassigned[name].has_image_paths), None)
    text = text or find_column(path, text_columns, None, TEXT_NAMES)
    if options.id_column is None:
        id_ = (
            find_column(path, list(unassigned), None, ID_NAMES)
            or image
            or _find_fallback_id_column(path, unassigned)
        )
    taken = {id_, image, text, label}
    unassigned = {name: column for name, column in unassigned.items() if name not in taken}

    features = chosen
    if not chosen and not ((image or text) and options.embedder):
        features = _find_embedding_column(path, frame, unassigned) or _find_numeric_features(
            unassigned, bool(image)
        )
    is_list_column = len(features) == 1 and columns[features[0]].has_lists

    # Without a text or an image, an item is shown as a record of its other columns.
    record = [name for name in text_columns if name in unassigned and not _is_metadata_name(name)]
    record += features if len(features) <= MAX_RECORD_COLUMNS and not is_list_column else []
    texts = [text] if text else [] if image else record
    used = {*taken, *texts, *features}
    return ColumnRoles(
        id_,
        image,
        label,
        texts,
        features,
        is_list_column,
        [name for name in names if name not in used],
    )


def _resolve_feature_option(path: Path, names: list[str], options: ReadOptions) -> list[str]:
    if not options.features:
        return list(options.earlier_features) if {*options.earlier_features} <= {*names} else []
    chosen: list[str] = []
    for pattern in filter(None, map(str.strip, options.features.split(","))):
        matches = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
        chosen += matches or [str(find_column(path, names, pattern))]
    return list(dict.fromkeys(chosen))


def _find_label_column(path: Path, unassigned: Columns) -> str | None:
    """Beside a column x of numbers, y is a coordinate."""
    x = find_column(path, list(unassigned), None, ["x"])
    usual_names = [
        name for name in LABEL_NAMES if name != "y" or not (x and unassigned[x].has_numbers)
    ]
    return find_column(path, list(unassigned), None, usual_names)


def _find_fallback_id_column(path: Path, unassigned: Columns) -> str | None:
    """A name, a saved index or a first column of codes is the id, if it tells the rows apart."""
    named = find_column(path, list(unassigned), None, FILE_NAMES + INDEX_NAMES)
    if (
        named
        and unassigned[named].is_unique
        and (unassigned[named].has_text or _is_index(named, unassigned[named]))
    ):
        return named
    for name, column in list(unassigned.items())[:1]:
        is_code = column.has_text and column.is_unique and not column.has_spaces
        if normalize_name(name) not in TEXT_NAMES + LABEL_NAMES + VECTOR_NAMES[:-1] and (
            is_code or _is_index(name, column)
        ):
            return name
    return None


def _find_embedding_column(path: Path, frame: pl.DataFrame, unassigned: Columns) -> list[str]:
    list_columns = [name for name, column in unassigned.items() if column.has_lists]
    if name := find_column(path, list_columns, None, VECTOR_NAMES):
        return [name]
    # In a form that is not recognized, it must be refused when read, and not passed over.
    others = [name for name, column in unassigned.items() if not column.has_numbers]
    if name := find_column(path, others, None, ("embedding", "embeddings", "emb", "vector")):
        if frame[name].dtype == pl.String:
            return [name]
        raise BirchlogError(
            f"{path}, column {name} has the type {frame[name].dtype}. Save it as lists of numbers, "
            "or name other columns with --features."
        )
    # Token numbers, masks and boxes are lists too, but of whole numbers.
    fractional = [
        name for name in list_columns if re.search(r"\.\d*[1-9]", str(frame[name][:5].to_list()))
    ]
    if len(fractional or list_columns) > 1:
        raise BirchlogError(
            f"{path} has several columns of lists: {format_names(list_columns)}. "
            f"Choose one with --features."
        )
    return fractional or list_columns


def _find_numeric_features(unassigned: Columns, has_images: bool) -> list[str]:
    """The columns of numbers, without those that look like a label or an index."""
    numbers = [
        name
        for name, column in unassigned.items()
        if column.has_numbers and not _is_metadata_name(name) and not _is_index(name, column)
    ]
    stems = Counter(map(_mask_digits, numbers))
    series = [name for name in numbers if stems[_mask_digits(name)] >= MIN_SERIES_LENGTH]
    if 2 * len(series) > len(numbers):  # f0, f1, f2, ... and a few others
        numbers = series
    integer_columns = {name for name in numbers if unassigned[name].has_integers}
    if len(numbers) - len(integer_columns) < 2:
        # A width or a year describes an image, but does not stand in for it.
        return [] if has_images and not series else numbers
    if not integer_columns <= {numbers[0], numbers[-1]}:
        return numbers
    # A column of whole numbers at the edge of a table of fractions is a class, whatever its name.
    classes = {
        name
        for name in integer_columns
        if stems[_mask_digits(name)] == 1 or name.startswith("column ")
    }
    return [name for name in numbers if name not in classes]


def _mask_digits(name: str) -> str:
    return re.sub(r"\d+", "#", name.lower())


def _is_metadata_name(name: str) -> bool:
    text_columns = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    is_usual = normalize_name(name) in INDEX_NAMES + LABEL_NAMES and normalize_name(name) != "y"
    return is_usual or not METADATA_WORDS.isdisjoint(text_columns)


def _is_index(name: str, column: ColumnProfile) -> bool:
    is_nameless = name == "column 1" or _is_metadata_name(name)
    return column.is_counter or (
        is_nameless and column.has_numbers and column.has_integers and column.is_unique
    )
