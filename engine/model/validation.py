"""Validate and normalize the arguments that callers pass."""

import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import SupportsIndex

import numpy as np

from ..commands import RowsLike
from ..errors import BirchlogError
from ..numerics.arrays import NONE, Ints
from .state import State

MAX_CLASSES = 5000
MAX_NAME_LENGTH = 1000
SPACES = re.compile("[ \u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]+")
# Joiners are not listed, because they change how Persian, Indic scripts and emoji are drawn.
INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def validate_integer(
    value: SupportsIndex, description: str, minimum: int = 0, maximum: int = (1 << 31) - 1
) -> int:
    """Return `value` as an int.

    Raises:
        BirchlogError: It is not an integer from `minimum` to `maximum`. The message starts with
            `description`.
    """
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool):
        raise BirchlogError(f"{description} must be a whole number, not {value!r}.")
    if not minimum <= number <= maximum:
        bound = f"at least {minimum}" if number < minimum else f"at most {maximum:,}"
        raise BirchlogError(f"{description} must be {bound}, not {number}.")
    return number


def convert_rows(rows: RowsLike) -> Ints:
    """Return `rows` as an int64 array in the given order, without duplicates.

    Raises:
        BirchlogError: `rows` is not a flat collection of integers.
    """
    try:
        array = rows if isinstance(rows, np.ndarray) else np.array(list(rows))
    except TypeError, ValueError:
        raise BirchlogError(f"Give a list of row numbers, not {rows!r}.") from None
    if not array.size:
        return np.empty(0, np.int64)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise BirchlogError(
            f"Rows must be a flat list of whole numbers, not {array.ndim}-D {array.dtype} values."
        )
    if len(array) > 1:
        array = array[np.sort(np.unique(array, return_index=True)[1])]
    return array.astype(np.int64, copy=False)


def validate_rows(state: State, rows: RowsLike) -> Ints:
    """Return `rows` as an array.

    Raises:
        BirchlogError: A row does not exist in `state`.
    """
    array = convert_rows(rows)
    unknown_rows = array[(array < 0) | (array >= state.row_count)]
    if unknown_rows.size:
        raise BirchlogError(
            f"There is no row {unknown_rows[0]}: rows run from 0 to {state.row_count - 1}."
        )
    return array


def validate_live_rows(state: State, rows: RowsLike) -> Ints:
    """Return `rows` as an array.

    Raises:
        BirchlogError: A row does not exist in `state`, or was removed.
    """
    array = validate_rows(state, rows)
    removed_rows = array[state.labels[array] == NONE]
    if removed_rows.size:
        raise BirchlogError(f"Row {removed_rows[0]} was removed.")
    return array


def validate_cluster(state: State, cluster: SupportsIndex) -> int:
    """Return `cluster` as an int.

    Raises:
        BirchlogError: It does not exist in `state`, or was merged.
    """
    number = validate_integer(cluster, "A cluster's number")
    if number >= state.next_cluster:
        raise BirchlogError(f"There is no cluster {number}.")
    if number in state.merged_into:
        raise BirchlogError(f"Cluster {number} was merged into {state.resolve_cluster(number)}.")
    return number


def validate_name(name: str) -> str:
    """Return `name` with normalized spaces and accents, and without invisible characters.

    Raises:
        BirchlogError: It is blank, too long, or not a string.
    """
    if not isinstance(name, str) or not _normalize_name(name):
        raise BirchlogError(f"A name must be text that is not blank, not {name!r}.")
    if len(name) > MAX_NAME_LENGTH:
        raise BirchlogError(f"A name may have {MAX_NAME_LENGTH:,} characters, not {len(name):,}.")
    return _normalize_name(name)


def find_named_clusters(state: State) -> dict[str, int]:
    """Return the cluster of each name, keyed by the normalized name."""
    return {_normalize_name(name): cluster for cluster, name in state.knowledge.names.items()}


def _normalize_name(name: str) -> str:
    name = SPACES.sub(" ", INVISIBLE_CHARACTERS.sub("", name)).strip()
    return unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()


def validate_unused_name(state: State, name: str, cluster: int) -> str:
    """Return the normalized `name`.

    Raises:
        BirchlogError: It is invalid, or belongs to a cluster other than `cluster`.
    """
    name = validate_name(name)
    other = find_named_clusters(state).get(name, cluster)
    if other != cluster:
        raise BirchlogError(
            f"Cluster {other} is already named {name!r}. Merge the two, or choose another name."
        )
    return name


def validate_class_names(names: Iterable[str]) -> list[str]:
    """Return the normalized `names`.

    Raises:
        BirchlogError: There is none, one is invalid, or one is repeated.
    """
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        raise BirchlogError(f"Give a list of class names, not {names!r}.")
    class_names = [validate_name(name) for name in names]
    if not 1 <= len(class_names) <= MAX_CLASSES:
        raise BirchlogError(
            f"Give from 1 to {MAX_CLASSES:,} class names, not {len(class_names):,}."
        )
    name, count = Counter(class_names).most_common(1)[0]
    if count > 1:
        raise BirchlogError(f"The class {name!r} is given {count} times. Give each class once.")
    return class_names
