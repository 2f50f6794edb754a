"""Convert constraints between items into constraints between their entries (section 3.4)."""

import numpy as np

from ..clustering.penalties import UnitLinks
from ..errors import BirchlogError
from ..model.neighborhoods import Neighborhoods
from ..numerics.arrays import (
    NONE,
    Ints,
    Pairs,
    RaggedArray,
    decode_pairs,
    encode_pairs,
    normalize_pairs,
    sort_unique,
)
from ..strategy import Constraints
from .pairs import list_all_pairs


def link_units(
    constraints: Constraints, neighborhood_index: Neighborhoods, unit_by_row: Ints
) -> UnitLinks:
    """Return links between units. Two units are linked if any two of their rows are.

    Args:
        constraints: The result of a strategy. Pairs that contradict the knowledge are dropped.
        neighborhood_index: The knowledge. Every unit with a row in a neighborhood is listed.
        unit_by_row: The unit of each row.

    Raises:
        BirchlogError: `constraints` is malformed, or names an unknown row.
    """
    if not isinstance(constraints, Constraints):
        raise BirchlogError(
            f"A strategy must return Constraints, not {type(constraints).__name__}."
        )
    if constraints.closure:
        return _link_closure(neighborhood_index, unit_by_row)
    must, cannot = (
        _validate_pairs(constraints.must, unit_by_row),
        _validate_pairs(constraints.cannot, unit_by_row),
    )
    first, second = neighborhood_index.index[must].T
    across = np.flatnonzero(first != second)
    must = np.delete(
        must, across[neighborhood_index.are_cannot_linked(first[across], second[across])], axis=0
    )
    first, second = neighborhood_index.index[cannot].T
    cannot = cannot[(first != second) | (first == NONE)]

    must, cannot = normalize_pairs(unit_by_row[must]), normalize_pairs(unit_by_row[cannot])
    units = sort_unique(
        np.concatenate([unit_by_row[neighborhood_index.members.rows], must.ravel(), cannot.ravel()])
    )
    indexes = np.empty(int(units.max(initial=0)) + 1, np.int64)
    indexes[units] = np.arange(len(units))
    return UnitLinks(units, np.arange(len(units)), indexes[must], indexes[cannot])


def _validate_pairs(pairs: Pairs, unit_by_row: Ints) -> Pairs:
    pairs = np.asarray(pairs)
    if not pairs.size:
        return np.empty((0, 2), np.int64)
    if pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,):
        raise BirchlogError("A strategy must give its constraints as pairs of row numbers.")
    if pairs.min() < 0 or pairs.max() >= len(unit_by_row) or unit_by_row[pairs].min() == NONE:
        raise BirchlogError("A strategy gave a constraint on a row that the project does not have.")
    return pairs


def _link_closure(neighborhood_index: Neighborhoods, unit_by_row: Ints) -> UnitLinks:
    """Strategy 1. Units that hold the same neighborhoods have the same links, and form a group."""
    rows = neighborhood_index.members.rows
    holding_units, neighborhoods = decode_pairs(
        sort_unique(encode_pairs(unit_by_row[rows], neighborhood_index.index[rows]))
    ).T
    units, sizes = np.unique(holding_units, return_counts=True)
    unit_neighborhoods = RaggedArray.from_sizes(neighborhoods, sizes)
    groups = neighborhoods[unit_neighborhoods.starts]
    mixed_groups: dict[bytes, int] = {}
    for index in np.flatnonzero(sizes > 1).tolist():
        groups[index] = mixed_groups.setdefault(
            unit_neighborhoods[index].tobytes(), len(neighborhood_index) + len(mixed_groups)
        )
    groups = np.unique(groups, return_inverse=True)[1]

    neighborhoods, owning_groups = decode_pairs(
        sort_unique(encode_pairs(neighborhoods, np.repeat(groups, sizes)))
    ).T
    groups_by_neighborhood = RaggedArray.from_keys(
        neighborhoods, owning_groups, len(neighborhood_index)
    )
    all_groups = sort_unique(groups)
    must = [
        normalize_pairs(list_all_pairs(groups_by_neighborhood, groups_by_neighborhood)),
        np.column_stack([all_groups, all_groups]),
    ]
    cannot = list_all_pairs(
        groups_by_neighborhood.take(neighborhood_index.cannot[:, 0]),
        groups_by_neighborhood.take(neighborhood_index.cannot[:, 1]),
    )
    return UnitLinks(units, groups, np.concatenate(must), normalize_pairs(cannot))
