"""Choose the column of a label table that identifies the items. A doubtful choice is refused."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ...engine.errors import BirchlogError
from ...engine.numerics.arrays import NONE, Ints
from ..readers.tables.column_profiles import IMAGE_PATH
from ..readers.tables.column_roles import INDEX_NAMES, normalize_name
from .id_matching import match_ids


class IdMatch(NamedTuple):
    """The id column, and the row that each of its cells means, or NONE."""

    column: str
    rows: Ints


def select_id_column(path: Path, candidates: pl.DataFrame, ids: Mapping[int, str]) -> IdMatch:
    """Return the candidate column that identifies the items.

    Task numbers and saved indexes can equal an item's number or file stem by chance. So a column
    of text that matches is preferred, and a column of image paths rules numbers out.

    Args:
        path: The table's file, for messages.
        candidates: The columns that may hold ids, the likeliest first.
        ids: The id of each row of the project.

    Raises:
        BirchlogError: Two columns name different items, or only a doubtful one matches.
    """
    matches = [
        IdMatch(column.name, np.array(match_ids(column.to_list(), ids))) for column in candidates
    ]
    matching = [match for match in matches if (match.rows != NONE).any()]
    textual = [match for match in matching if not _is_numeric(candidates[match.column])]
    if not matching:
        return matches[0]
    best = max(textual or matching, key=lambda match: int((match.rows != NONE).sum()))
    for other in textual:
        if ((other.rows != best.rows) & (other.rows != NONE) & (best.rows != NONE)).any():
            raise BirchlogError(
                f"In {path}, the columns {best.column} and {other.column} name different items. "
                "Choose one with --id-column."
            )
    if not textual:
        _check_numeric_match(path, candidates, best, ids)
    return best


def _check_numeric_match(
    path: Path, candidates: pl.DataFrame, match: IdMatch, ids: Mapping[int, str]
) -> None:
    index = int((match.rows != NONE).argmax())
    number, id_ = candidates[match.column][index], ids[int(match.rows[index])]
    if _is_numeric(pl.Series([id_])):
        return
    has_paths = any(column.str.contains(f"(?i){IMAGE_PATH}").any() for column in candidates)
    if has_paths or normalize_name(match.column) in INDEX_NAMES:
        raise BirchlogError(
            f"In {path}, only the numbers in the column {match.column} match items, such as "
            f"{number} for {id_}, which may be chance. If they are the ids, add --id-column."
        )


def _is_numeric(column: pl.Series) -> bool:
    return bool(column.str.contains(r"^\d*(\.0)?$").all())
