"""Read NumPy's .npy and .npz files, without ever unpickling."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ...engine.errors import BirchlogError
from ...engine.text import format_names
from ..notices import RolesAssigned
from ..source import ReadOptions, Source, check_size
from .tables.column_roles import (
    FILE_NAMES,
    ID_NAMES,
    LABEL_NAMES,
    TEXT_NAMES,
    VECTOR_NAMES,
    find_column,
)

Header = tuple[tuple[int, ...], np.dtype[Any]]  # an array's shape and type


def read_npy(path: Path) -> Source:
    """Return the memory-mapped features at `path`.

    Raises:
        BirchlogError: The file is damaged, or is not a 2-D array of numbers.
    """
    features = map_array(path)
    _check_features(path, (features.shape, features.dtype))
    return Source(features)


def map_array(path: Path) -> NDArray[Any]:
    """Return the array at `path`, memory-mapped.

    Raises:
        BirchlogError: The file is damaged, or holds Python objects.
    """
    with _translate_read_errors(path):
        with path.open("rb") as file:
            _refuse_objects(f"{path}", _read_header(file))
        return npy.open_memmap(path, mode="r")


def read_npz(path: Path, options: ReadOptions) -> Source:
    """Return the features at `path`, with any ids, texts, image paths and labels.

    Raises:
        BirchlogError: The file is damaged, or an array is missing or has the wrong shape.
    """
    with _translate_read_errors(path), zipfile.ZipFile(path) as file:
        archive = NpzArchive(path, file)
        matrix = archive.find_features(options.features)
        row_count = archive.headers[matrix][0][0]
        ids = archive.find_array(options.id_column, ID_NAMES + FILE_NAMES[::-1])
        images = archive.find_array(options.image_column, FILE_NAMES) or ids
        texts = archive.find_array(options.text_column, TEXT_NAMES)
        labels = archive.find_array(options.label_column, ("y", *LABEL_NAMES))
        if not options.label_column and labels and not archive.is_column(labels, row_count):
            labels = None  # Labels that nobody asked for are no reason to refuse the file.
        roles = {"features": matrix, "id": ids, "text": texts, "label": labels}
        names_by_role = {role: [name] for role, name in roles.items() if name}
        return Source(
            features=archive.read_array(matrix),
            ids=archive.read_column(ids, row_count),
            texts=archive.read_column(texts, row_count),
            image_paths=archive.read_column(images, row_count)
            if options.images or options.image_column
            else None,
            labels=archive.read_labels(labels, row_count),
            notices=[RolesAssigned("arrays", names_by_role)],
        )


def read_npz_columns(path: Path, names: Sequence[str], row_count: int) -> dict[str, list[str]]:
    """Return, as strings, those of the arrays `names` at `path` that have `row_count` values."""
    with _translate_read_errors(path), zipfile.ZipFile(path) as file:
        archive = NpzArchive(path, file)
        return {
            name: convert_to_strings(archive.read_array(name))
            for name in names
            if name in archive.headers and archive.is_column(name, row_count)
        }


def convert_to_strings(array: NDArray[Any]) -> list[str]:
    """Return each element of `array` as a string."""
    if array.dtype.kind == "S":
        return [cell.decode(errors="backslashreplace") for cell in array.ravel().tolist()]
    return list(map(str, array.ravel().tolist()))


class NpzArchive:
    """An .npz file, whose arrays are validated by their headers before any is read."""

    def __init__(self, path: Path, file: zipfile.ZipFile) -> None:
        self.path, self.file = path, file
        self.headers: dict[str, Header] = {}
        for member in file.namelist():
            if member.endswith(".npy"):
                with file.open(member) as stream:
                    self.headers[member.removesuffix(".npy")] = _read_header(stream)

    def find_array(self, given: str | None, usual_names: tuple[str, ...]) -> str | None:
        """Return the array named `given`, or else the first in `usual_names`. "" selects none."""
        return (
            None if given == "" else find_column(self.path, list(self.headers), given, usual_names)
        )

    def find_features(self, given: str | None) -> str:
        """Return the name of the feature matrix: `given`, a usual name, or the only 2-D array."""
        matrices = [name for name, (shape, _) in self.headers.items() if len(shape) == 2]
        name = self.find_array(given, ("x", *VECTOR_NAMES))
        if name is None and len(matrices) != 1:
            raise BirchlogError(
                f"{self.path} has no array X. It has: "
                f"{format_names(self.headers, 20) or 'nothing'}. "
                "Save it with numpy.savez(file, X=features), or name the array with --features."
            )
        name = name or matrices[0]
        _check_features(self.path, self.headers[name])
        return name

    def is_column(self, name: str, row_count: int) -> bool:
        """Return whether the array `name` has one value for each of `row_count` rows."""
        shape, dtype = self.headers[name]
        return shape in ((row_count,), (row_count, 1)) and not dtype.hasobject

    def read_array(self, name: str) -> NDArray[Any]:
        """Return the array `name`."""
        _refuse_objects(f"{name} in {self.path}", self.headers[name])
        with self.file.open(f"{name}.npy") as stream:
            return npy.read_array(stream, allow_pickle=False)

    def read_column(self, name: str | None, row_count: int) -> list[str] | None:
        """Return the array `name` as `row_count` strings, or None if `name` is None."""
        if name is None:
            return None
        if (shape := self.headers[name][0]) not in ((row_count,), (row_count, 1)):
            raise BirchlogError(
                f"{name} in {self.path} has the shape {shape}, but the features have {row_count:,} "
                "rows. It needs one value for each row."
            )
        return convert_to_strings(self.read_array(name))

    def read_labels(self, name: str | None, row_count: int) -> list[str] | None:
        """Return the labels in `name`. If the file has `classes`, they are indexes into it."""
        labels = self.read_column(name, row_count)
        shape, dtype = self.headers.get("classes", ((), np.dtype(object)))
        if labels is None or len(shape) != 1 or dtype.hasobject:
            return labels
        classes = {
            str(index): text
            for index, text in enumerate(convert_to_strings(self.read_array("classes")))
        }
        if not set(labels) <= {"-1", *classes}:
            return labels
        return [classes.get(label, "") for label in labels]


def _read_header(stream: Any) -> Header:
    major, _ = npy.read_magic(stream)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def _check_features(path: Path, header: Header) -> None:
    shape, dtype = header
    _refuse_objects(f"{path}", header)
    if len(shape) != 2:
        raise BirchlogError(
            f"The features in {path} are {len(shape)}-D, with the shape {shape}. They must "
            "be 2-D, one row an item: save features.reshape(number_of_items, -1)."
        )
    if dtype.kind not in "biuf":
        raise BirchlogError(f"The features in {path} are of type {dtype}. Save real numbers.")
    check_size(path, *shape)


def _refuse_objects(description: str, header: Header) -> None:
    if header[1].hasobject:
        raise BirchlogError(
            f"{description} holds pickled Python objects, and loading those could run code. "
            "Save text with .astype(str) and numbers with numpy.stack(...).astype('float32')."
        )


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        EOFError,
        TokenError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise BirchlogError(
            f"{path} is cut short, damaged, or not a {path.suffix} file ({error}). Save it again."
        ) from error
