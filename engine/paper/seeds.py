"""Seeds, the questions about them, and CF splits (section 3.4).

A seed is the part of an entry that lies in one neighborhood.
"""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..clustering.cf import ClusteringFeatures
from ..distances import compute_distance, compute_distances_to
from ..model.neighborhoods import Neighborhoods
from ..numerics.arrays import (
    NONE,
    Ints,
    Points,
    RaggedArray,
    decode_pairs,
    encode_pairs,
    freeze_array,
)
from ..numerics.jit import kernel

MAX_COMPARED_SEEDS = 16
"""The number of seeds of one entry that are compared, which gives 120 questions."""


class Seeds(NamedTuple):
    """The seeds of the entries that must be split, in order of entry."""

    entries: Ints
    neighborhoods: Ints
    members: RaggedArray
    centres: Points


def find_impure_seeds(points: Points, entries: Ints, neighborhood_index: Neighborhoods) -> Seeds:
    """Return the seeds of the `entries` that conflict with the neighborhoods."""
    rows = neighborhood_index.members.rows
    keys, seed_by_member = np.unique(
        encode_pairs(entries[rows], neighborhood_index.index[rows]), return_inverse=True
    )
    seed_entries, neighborhood = decode_pairs(keys).T
    is_shared = np.bincount(seed_entries)[seed_entries] > 1
    neighborhoods_by_entry: dict[int, set[int]] = defaultdict(set)
    for entry, part in zip(
        seed_entries[is_shared].tolist(), neighborhood[is_shared].tolist(), strict=True
    ):
        neighborhoods_by_entry[entry].add(part)
    is_impure = np.isin(
        seed_entries, _find_impure_entries(neighborhoods_by_entry, neighborhood_index)
    )
    members = RaggedArray.from_keys(seed_by_member, rows, len(keys)).take(is_impure)
    seed, rows = members.flatten()
    return Seeds(
        seed_entries[is_impure],
        neighborhood[is_impure],
        members,
        ClusteringFeatures.from_assignment(points[rows], seed).means,
    )


def _find_impure_entries(
    neighborhoods_by_entry: dict[int, set[int]], neighborhood_index: Neighborhoods
) -> list[int]:
    """Return those of the entries with several neighborhoods that must be split."""
    pinned = set(np.flatnonzero(neighborhood_index.pinned != NONE).tolist())
    impure, avoided = [], {}
    for entry, parts in neighborhoods_by_entry.items():
        if len(parts & pinned) < 2:
            avoids = {other for part in parts for other in neighborhood_index.avoids[part].tolist()}
            if not avoids & parts:
                avoided[entry] = avoids
                continue
        impure.append(entry)  # It holds a cannot-link.
    # Two entries that share a neighborhood are must-linked, and may not be cannot-linked as well.
    entry_mates: dict[int, set[int]] = defaultdict(set)
    for entry in avoided:
        for part in neighborhoods_by_entry[entry]:
            entry_mates[part] |= neighborhoods_by_entry[entry]
    conflicting = [
        entry
        for entry, avoids in avoided.items()
        if any(avoids & entry_mates[part] for part in neighborhoods_by_entry[entry])
    ]
    return impure + conflicting


def list_questions(
    points: Points, entries: Ints, neighborhood_index: Neighborhoods
) -> list[tuple[int, int]]:
    """Return pairs of rows to ask about: seeds of an impure entry whose relation is unknown.

    Each seed is represented by the row closest to its centre. Larger neighborhoods come first,
    because an answer about them affects more rows.
    """
    seeds = find_impure_seeds(points, entries, neighborhood_index)
    largest_first = np.argsort(
        -neighborhood_index.members.sizes[seeds.neighborhoods], kind="stable"
    )
    impure_entries, seed_entries = np.unique(seeds.entries, return_inverse=True)
    seeds_by_entry = RaggedArray.from_keys(
        seed_entries[largest_first], largest_first, len(impure_entries)
    )
    compared = (sorted(part[:MAX_COMPARED_SEEDS].tolist()) for part in seeds_by_entry)
    pairs = np.array([pair for part in compared for pair in combinations(part, 2)], np.int64)
    pairs = pairs.reshape(-1, 2)
    first_neighborhoods, second_neighborhoods = seeds.neighborhoods[pairs].T
    is_known = neighborhood_index.are_cannot_linked(first_neighborhoods, second_neighborhoods) | (
        (neighborhood_index.pinned[first_neighborhoods] != NONE)
        & (neighborhood_index.pinned[second_neighborhoods] != NONE)
    )
    first = np.unique(encode_pairs(first_neighborhoods, second_neighborhoods), return_index=True)[1]
    first = first[~is_known[first]]
    affected_counts = (
        neighborhood_index.members.sizes[first_neighborhoods[first]]
        + neighborhood_index.members.sizes[second_neighborhoods[first]]
    )
    asked = pairs[first[np.argsort(-affected_counts, kind="stable")]]

    def find_representative(seed: int) -> int:
        rows = seeds.members[seed]
        return int(rows[compute_distances_to(points, rows, seeds.centres, seed).argmin()])

    representatives = {seed: find_representative(seed) for seed in np.unique(asked).tolist()}
    return [(representatives[a], representatives[b]) for a, b in asked.tolist()]


def split_entries(points: Points, entries: Ints, neighborhood_index: Neighborhoods) -> Ints:
    """Return `entries` with each seed of an impure entry in an entry of its own.

    The other rows of that entry join the nearest seed.
    """
    seeds = find_impure_seeds(points, entries, neighborhood_index)
    if not len(seeds.entries):
        return entries
    count = int(entries.max()) + 1
    is_additional_seed = np.append(False, seeds.entries[1:] == seeds.entries[:-1])
    numbers = np.where(is_additional_seed, count - 1 + np.cumsum(is_additional_seed), seeds.entries)
    starts = np.searchsorted(seeds.entries, np.arange(count + 1))
    split = entries.copy()
    _assign_to_nearest_seed(points, starts, seeds.centres, numbers, split)
    seed, rows = seeds.members.flatten()
    split[rows] = numbers[seed]
    return freeze_array(split)


@kernel
def _assign_to_nearest_seed(
    points: Points, starts: Ints, centres: Points, numbers: Ints, entries: Ints
) -> None:
    """Move each row whose entry has seeds, `starts[entry]` onwards, to the closest one's number."""
    for row in range(len(entries)):
        entry, min_distance = entries[row], 1 << 30
        if entry != NONE:
            for seed in range(starts[entry], starts[entry + 1]):
                distance = compute_distance(points, row, centres, seed)
                if distance < min_distance:
                    entries[row], min_distance = numbers[seed], distance
