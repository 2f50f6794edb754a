"""The catalog: the id, text, image path and fingerprint of each item.

Strings are stored in one byte array for each batch, not as millions of Python objects.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self, SupportsIndex

import msgspec
import numpy as np
import xxhash
import zstandard
from numpy.typing import ArrayLike, NDArray

from ...engine.errors import BirchlogError
from ...engine.events import ItemsRenamed
from ...engine.numerics.arrays import NONE, Floats, Ints

ENCODING_ERRORS = "surrogatepass"
"""The error handler that preserves file names that are not valid UTF-8."""


class StringSegment(msgspec.Struct, frozen=True, dict=True):
    """The NUL-terminated strings of one batch. `data` is empty if all of them are."""

    count: int
    data: bytes = b""

    @classmethod
    def from_strings(cls, texts: Sequence[str] | None, count: int) -> Self:
        """Encode `texts`. None stands for `count` empty strings."""
        if texts is None or not any(texts):
            return cls(count)
        if len(texts) != count:
            raise BirchlogError(f"There are {len(texts):,} texts or paths for {count:,} items.")
        joined = "\0".join(text.replace("\0", "\ufffd") for text in texts) + "\0"
        return cls(count, joined.encode(errors=ENCODING_ERRORS))

    @cached_property
    def bounds(self) -> Ints:
        """The offset of each NUL, after a leading -1."""
        return np.append(-1, np.flatnonzero(np.frombuffer(self.data, np.uint8) == 0))

    def get(self, index: int) -> str:
        """Return the string at `index`."""
        if not self.data:
            return ""
        return self.data[self.bounds[index] + 1 : self.bounds[index + 1]].decode(
            errors=ENCODING_ERRORS
        )

    def tolist(self) -> list[str]:
        """Return all strings."""
        return self.data.decode(errors=ENCODING_ERRORS).split("\0")[:-1] or [""] * self.count


class BatchCatalog(msgspec.Struct, frozen=True, omit_defaults=True):
    """One batch's catalog. `keys` are the sorted hashes of the ids, and `order` their indexes.

    A sample of a source has `source_positions`: float64 values that sort its items in the source's
    order, among those of the other samples.
    """

    ids: StringSegment
    texts: StringSegment
    image_paths: StringSegment = msgspec.field(name="pictures")
    fingerprints: StringSegment = msgspec.field()
    keys: bytes = b""
    order: bytes = b""
    source_positions: bytes = b""


class StringColumn:
    """One string for each row. If `is_numbered`, a missing one is the row number."""

    def __init__(
        self,
        segments: list[StringSegment],
        overrides: Mapping[int, str] | None = None,
        *,
        is_numbered: bool = False,
    ) -> None:
        self._segments, self._overrides, self._is_numbered = segments, overrides or {}, is_numbered
        self._starts = list(accumulate((segment.count for segment in segments), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: SupportsIndex) -> str:
        row = range(len(self))[row]
        if row in self._overrides:
            return self._overrides[row]
        index = bisect_right(self._starts, row) - 1
        text = self._segments[index].get(row - self._starts[index])
        return str(row) if self._is_numbered and not text else text

    @property
    def has_stored_values(self) -> bool:
        """Whether any batch stores a string that is not empty."""
        return any(segment.data for segment in self._segments)

    def take(self, rows: Ints) -> list[str]:
        """Return the strings of `rows`. For many rows, decoding the whole column is faster."""
        strings = self.tolist() if 10 * len(rows) > len(self) else self
        return [strings[row] for row in rows.tolist()]

    def __iter__(self) -> Iterator[str]:
        if not self._overrides:
            return self._iterate_stored()
        return (self._overrides.get(row, text) for row, text in enumerate(self._iterate_stored()))

    def _iterate_stored(self) -> Iterator[str]:
        for start, segment in zip(self._starts, self._segments, strict=False):
            if self._is_numbered and not segment.data:
                yield from map(str, range(start, start + segment.count))
            else:
                yield from segment.tolist()

    def tolist(self) -> list[str]:
        """Return all strings."""
        return list(self)


class SortedIds(NamedTuple):
    """The ascending id hashes of the first `part_count` batches, with the row of each."""

    part_count: int
    keys: NDArray[np.uint64]
    rows: Ints
    is_numbered: NDArray[np.bool_]
    """For each row, whether its id is its number. Such a row has no key."""


class IdIndex:
    """One index for all batches of a project, so that a lookup does not visit each batch.

    Batches are only ever appended, so the catalogs of all positions can share it.
    """

    def __init__(self) -> None:
        self._ids = SortedIds(0, np.empty(0, "<u8"), np.empty(0, "<i4"), np.empty(0, np.bool_))

    def extend(self, parts: Sequence[BatchCatalog]) -> SortedIds:
        """Add those of `parts` that the index lacks, and return it."""
        old = self._ids
        if not (new_parts := parts[old.part_count :]):
            return old
        counts = [part.ids.count for part in new_parts]
        starts = accumulate(counts, initial=len(old.is_numbered))
        keys = np.concatenate([old.keys, *(np.frombuffer(part.keys, "<u8") for part in new_parts)])
        new_rows = (np.frombuffer(part.order, "<i4") + next(starts) for part in new_parts)
        order = np.argsort(keys, kind="stable")  # It merges the sorted runs.
        is_numbered = np.repeat([not part.keys for part in new_parts], counts)
        self._ids = extended = SortedIds(
            len(parts),
            keys[order],
            np.concatenate([old.rows, *new_rows])[order],
            np.append(old.is_numbered, is_numbered),
        )
        return extended


@dataclass(frozen=True)
class Catalog:
    """The catalogs of all batches, with later renames applied."""

    parts: tuple[BatchCatalog, ...] = ()
    renames: tuple[ItemsRenamed, ...] = ()
    id_index: IdIndex = field(default_factory=IdIndex, compare=False, repr=False)

    @classmethod
    def from_ids(
        cls,
        ids: Iterable[object],
        texts: Sequence[str] | None = None,
        image_paths: Sequence[str] | None = None,
        fingerprints: Sequence[str] | None = None,
        source_positions: ArrayLike = (),
    ) -> Self:
        """Return the catalog of one batch. Each sequence has one element for each item.

        Raises:
            BirchlogError: An id is empty or repeated, or the lengths differ.
        """
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            raise BirchlogError(f"Give a list with one id for each item, not {ids!r}.")
        names = [
            id_.decode(errors="surrogateescape") if isinstance(id_, bytes) else str(id_)
            for id_ in ids
        ]
        if not all(names):
            raise BirchlogError(f"The id in row {names.index('')} is empty.")
        keys = _hash_ids(names)
        order = np.argsort(keys, kind="stable")
        for index in np.flatnonzero(np.diff(keys[order]) == 0):
            first, second = order[index : index + 2]
            if names[first] == names[second]:
                raise BirchlogError(
                    f"Rows {first} and {second} have the same id, {names[first]!r}."
                )
        part = BatchCatalog(
            StringSegment.from_strings(names, len(names)),
            StringSegment.from_strings(texts, len(names)),
            StringSegment.from_strings(image_paths, len(names)),
            StringSegment.from_strings(fingerprints, len(names)),
            keys[order].tobytes(),
            order.astype("<i4").tobytes(),
            np.asarray(source_positions, "<f8").tobytes(),
        )
        return cls((part,))

    @classmethod
    def for_batch(cls, count: int, ids: Iterable[object] | None, given: Self | None) -> Self:
        """Return `given`, or else a catalog of `ids`, or else one of row numbers.

        Raises:
            BirchlogError: It does not have `count` items.
        """
        if given is None:
            empty = StringSegment(count)
            given = (
                cls((BatchCatalog(empty, empty, empty, empty),))
                if ids is None
                else cls.from_ids(ids)
            )
        if len(given) != count:
            raise BirchlogError(f"There are {len(given):,} ids for {count:,} rows of features.")
        return given

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _renamed_ids(self) -> dict[int, str]:
        return {
            row: id_
            for event in self.renames
            for row, id_ in zip(event.rows, event.ids, strict=True)
        }

    @cached_property
    def ids(self) -> StringColumn:
        """The id of each item."""
        return StringColumn([part.ids for part in self.parts], self._renamed_ids, is_numbered=True)

    @cached_property
    def texts(self) -> StringColumn:
        """The text of each item, or ""."""
        return StringColumn([part.texts for part in self.parts])

    @cached_property
    def image_paths(self) -> StringColumn:
        """The path of each item's original image."""
        renamed_paths = {
            row: path
            for event in self.renames
            for row, path in zip(event.rows, event.paths, strict=True)
            if path
        }
        return StringColumn([part.image_paths for part in self.parts], renamed_paths)

    @cached_property
    def fingerprints(self) -> StringColumn:
        """A hash of each image's content, which is the key of its thumbnail."""
        return StringColumn([part.fingerprints for part in self.parts])

    @cached_property
    def source_positions(self) -> Floats:
        """A sort key for each item. It is infinite outside the samples, where rows are in order."""
        return np.concatenate(
            [
                np.frombuffer(part.source_positions, "<f8")
                if part.source_positions
                else np.full(part.ids.count, np.inf)
                for part in self.parts
            ]
        )

    def find_rows(self, ids: Sequence[str], live: NDArray[np.bool_]) -> Ints:
        """Return the row that has each of `ids` among the rows in the mask `live`, or NONE."""
        if not self.renames:
            return self._find_stored_ids(ids, live)
        renamed_rows = {id_: row for row, id_ in self._renamed_ids.items() if live[row]}
        has_stored_id = live.copy()
        has_stored_id[list(self._renamed_ids)] = False
        stored_rows = self._find_stored_ids(ids, has_stored_id).tolist()
        return np.array(list(map(renamed_rows.get, ids, stored_rows, strict=True)), np.int64)

    def _find_stored_ids(self, ids: Sequence[str], live: NDArray[np.bool_]) -> Ints:
        index, keys = self.id_index.extend(self.parts), _hash_ids(ids)
        rows = np.full(len(ids), NONE)
        if index.is_numbered.any():
            numbers = np.array([_parse_row_number(id_) for id_ in ids], np.int64)
            is_match = (numbers >= 0) & (numbers < len(live))
            is_match[is_match] = (live & index.is_numbered[: len(live)])[numbers[is_match]]
            rows[is_match] = numbers[is_match]
        # An id has several rows if it was removed and added again. The newest live one is taken.
        starts, stops = (np.searchsorted(index.keys, keys, side) for side in ("left", "right"))
        while len(unsearched := np.flatnonzero(starts < stops)):
            candidates = index.rows[starts[unsearched]]
            is_match = (candidates < len(live)) & live.take(candidates, mode="clip")
            rows[unsearched[is_match]] = candidates[is_match]
            starts += 1
        return rows


def resolve_ids(features: object, ids: Iterable[object] | None) -> Iterable[object] | None:
    """Return `ids` or, by default, the index of a pandas DataFrame unless it only counts rows."""
    index = getattr(features, "index", None)
    if ids is not None or index is None or not hasattr(features, "columns"):
        return ids
    if index.dtype.kind in "iu" and index.name is None:
        is_row_counter = np.array_equal(index, np.arange(len(index)))
        if is_row_counter or not index.is_unique:  # pandas.concat repeats the counters.
            return None
    return list(index)


def encode_batch_catalog(part: BatchCatalog) -> bytes:
    """Return `part` as one zstd frame of MessagePack."""
    return zstandard.compress(msgspec.msgpack.encode(part), 1)


def decode_batch_catalog(data: bytes) -> BatchCatalog:
    """Return the batch catalog in `data`."""
    return msgspec.msgpack.decode(zstandard.decompress(data), type=BatchCatalog)


def _hash_ids(ids: Sequence[str]) -> NDArray[np.uint64]:
    hashes = (xxhash.xxh3_64_intdigest(id_.encode(errors=ENCODING_ERRORS)) for id_ in ids)
    return np.fromiter(hashes, "<u8", len(ids))


def _parse_row_number(id_: str) -> int:
    """Return the row number that `id_` spells exactly, or NONE."""
    return int(id_) if id_.isdecimal() and len(id_) < 12 and str(int(id_)) == id_ else NONE
