"""Duplicates among feature vectors and texts, and the groups that pairs of duplicates form."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from ..numerics.arrays import Floats, Ints, Pairs, create_empty_pairs, normalize_pairs
from .neighbors import Neighbors

MAX_DISTANCE_RATIO = 0.25
CHANCE_RATE = 1e-3  # The share of independent rows that may have so near a neighbor.
MIN_SCALE = 0.25  # As a fraction of the median, so that a group with many copies is found.
MAX_TEXT_DISTANCE_RATIO = 0.8
MIN_TRIGRAM_SIMILARITY = 0.85
SENTENCE_PUNCTUATION = re.compile(r"""(?<!\d)[.,:]|[.,:](?!\d)|[!?;"\u201c\u201d\u3001\u3002]""")
APOSTROPHE = re.compile("['\u2019]")
NUMBER = re.compile(r"\d+")


class DisjointSets:
    """Groups of rows, which start as single rows and are joined in pairs."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def find_root(self, row: int) -> int:
        """Return the row that represents the group of `row`."""
        while (parent := self._parents.get(row, row)) != row:
            self._parents[row] = self._parents[parent]
            row = parent
        return row

    def join(self, first: int, second: int) -> None:
        """Join the groups of `first` and `second`."""
        root = self.find_root(second)
        self._parents[root] = self._parents[self.find_root(first)] = root

    def list_groups(self) -> list[list[int]]:
        """Return the sorted rows of each group that was joined, by their lowest row."""
        groups: dict[int, list[int]] = {}
        for row in sorted(self._parents):
            groups.setdefault(self.find_root(row), []).append(row)
        return list(groups.values())


def find_first_occurrences(keys: Iterable[Hashable]) -> Ints:
    """Return, for each of `keys`, the index of the first key that equals it."""
    first_indexes: dict[Hashable, int] = {}
    return np.array([first_indexes.setdefault(key, i) for i, key in enumerate(keys)], np.int64)


def pair_with_first_occurrences(first_occurrences: Ints) -> Pairs:
    """Return (first occurrence, index) for each index that repeats an earlier one."""
    repeats = np.flatnonzero(first_occurrences != np.arange(len(first_occurrences)))
    return np.column_stack([first_occurrences[repeats], repeats])


def find_close_pairs(neighbors: Neighbors, max_ratio: float) -> Pairs:
    """Return the pairs within `max_ratio` of the distance from each to its farthest neighbor."""
    if len(neighbors.indexes) < 2:
        return create_empty_pairs()
    scales = _get_farthest_distances(neighbors)
    scales = np.maximum(scales, MIN_SCALE * np.median(scales))
    limits = max_ratio * np.minimum(scales[:, None], scales[neighbors.indexes])
    rows, ranks = np.nonzero(neighbors.distances < limits)
    return normalize_pairs(np.column_stack([rows, neighbors.indexes[rows, ranks]]))


def choose_distance_ratio(neighbors: Neighbors) -> float:
    """Return the distance ratio below which two feature vectors are duplicates.

    In m dimensions, a row has one of its k neighbors within r times the farthest's distance with a
    probability of about k r^m. The intrinsic dimension m is estimated from the median neighbor.
    """
    count = int(np.median(np.isfinite(neighbors.distances).sum(axis=1)))
    if count < 2:
        return 0.0
    middle = count // 2
    ratios = neighbors.distances[:, middle - 1] / _get_farthest_distances(neighbors).clip(1)
    inverse_dimension = np.log(np.median(ratios).clip(1e-9)) / np.log(middle / count)
    return float(min(MAX_DISTANCE_RATIO, (CHANCE_RATE / count) ** inverse_dimension))


def _get_farthest_distances(neighbors: Neighbors) -> Floats:
    distances = neighbors.distances
    result: Floats = distances.max(axis=1, where=np.isfinite(distances), initial=0)
    return result


def normalize_text(text: str) -> str:
    """Return `text` without differences of case, Unicode form, spacing or sentence punctuation."""
    folded = APOSTROPHE.sub("", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(SENTENCE_PUNCTUATION.sub(" ", folded).split()) or folded


def find_text_pairs(texts: Sequence[str], candidates: Pairs) -> Pairs:
    """Return the pairs of `texts` that are equal when normalized, and the similar `candidates`."""
    normalized = list(map(normalize_text, texts))
    is_similar = [_are_similar(normalized[a], normalized[b]) for a, b in candidates.tolist()]
    equal_pairs = pair_with_first_occurrences(find_first_occurrences(normalized))
    return np.concatenate([equal_pairs, candidates[np.array(is_similar, np.bool_)]])


def _are_similar(first: str, second: str) -> bool:
    if NUMBER.findall(first) != NUMBER.findall(second):
        return False
    first_trigrams, second_trigrams = (
        {text[start : start + 3] for start in range(len(text) - 2)} for text in (first, second)
    )
    shared_count = len(first_trigrams & second_trigrams)
    return shared_count > MIN_TRIGRAM_SIMILARITY * len(first_trigrams | second_trigrams)


def group_pairs(pairs: Pairs) -> list[list[int]]:
    """Return the sorted groups of rows that `pairs` connect."""
    groups = DisjointSets()
    for first, second in pairs.tolist():
        groups.join(first, second)
    return groups.list_groups()
