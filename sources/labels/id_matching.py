"""Find the items that another file's ids mean, although it may spell them differently."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from ...engine.numerics.arrays import NONE
from ..readers.image_directory import is_image_path

ABSOLUTE_PATH = re.compile(r"[/~]|\.\./|[A-Za-z][\w+.-]*:/")
UPLOAD_PREFIX = re.compile(
    r"(?<![^/])[0-9a-f]{8}(-[0-9a-f]{4}){0,3}([0-9a-f]{24}|-[0-9a-f]{12})?[-_]"
)
UPLOAD_SUFFIX = re.compile(r"_(\w{3,4})\.rf\.[0-9A-Za-z]{20,}\.\w+$")


def match_ids(given_ids: Sequence[str], ids: Mapping[int, str]) -> list[int]:
    """Return the row that each of `given_ids` means, or NONE.

    `C:\\photos\\cats\\1.jpg`, `1.jpg` and `cats/1` all mean `cats/1.jpg`, provided that no other
    item could be meant and no other id means that item.

    Args:
        given_ids: The ids in the other file.
        ids: The id of each row. Of two rows with one id, the later in this mapping is meant.
    """
    row_by_id = {id_: row for row, id_ in ids.items()}
    rows = {id_: row_by_id.get(id_, NONE) for id_ in given_ids}
    has_exact_matches = any(row != NONE for row in rows.values())
    for respell in (str, _decode_url, _remove_upload_hash):
        spellings = {
            id_: _normalize_id(respell(id_))
            for id_, row in rows.items()
            if row == NONE and id_ and (respell is str or respell(id_) != id_)
        }
        if not spellings:
            continue
        candidates = _find_candidates(spellings, row_by_id, has_exact_matches)
        claim_counts = Counter(candidates.values()) + Counter(rows.values())
        rows |= {id_: row for id_, row in candidates.items() if claim_counts[row] == 1}
    return [rows[id_] for id_ in given_ids]


def _find_candidates(
    spellings: Mapping[str, str], row_by_id: Mapping[str, int], has_exact_matches: bool
) -> dict[str, int]:
    """Return the only row that each id can mean, or NONE. `spellings` holds the normalized ids."""
    requested = {suffix for path in spellings.values() for suffix in _list_path_suffixes(path)}
    row_by_path: dict[str, int] = {}
    row_by_suffix: dict[str, int] = {}
    for id_, row in row_by_id.items():
        path = _normalize_id(id_)
        if path in requested:
            row_by_path[path] = NONE if path in row_by_path else row
        suffixes = set(_list_path_suffixes(path))
        if is_image_path(path):
            suffixes.update(_list_path_suffixes(_normalize_id(path.rpartition(".")[0])))
        for suffix in suffixes & requested:
            row_by_suffix[suffix] = NONE if suffix in row_by_suffix else row

    def find_row(path: str) -> int:
        if path in row_by_path:
            return row_by_path[path]
        if path in row_by_suffix:
            return row_by_suffix[path]
        # If the file shares the project's root, a longer relative path is another item.
        if has_exact_matches and not ABSOLUTE_PATH.match(path):
            return NONE
        matches = (row_by_path[tail] for tail in _list_path_suffixes(path) if tail in row_by_path)
        return next(matches, NONE)

    return {id_: find_row(path) for id_, path in spellings.items()}


def _normalize_id(id_: str) -> str:
    """Undo what Windows, macOS or a spreadsheet does to an id, such as turning 007 into 7."""
    path = unicodedata.normalize("NFC", id_.strip()).replace("\\", "/").removeprefix("./")
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", path)


def _decode_url(id_: str) -> str:
    """Return the path in a URL. Label Studio gives a local file as `/?d=path`."""
    return unquote(re.sub(r"\?d=", "/", id_).partition("?")[0])


def _remove_upload_hash(id_: str) -> str:
    """Remove the hash that Label Studio puts before a name, or Roboflow after it."""
    return UPLOAD_SUFFIX.sub(r".\1", UPLOAD_PREFIX.sub("", _decode_url(id_)))


def _list_path_suffixes(path: str) -> Iterator[str]:
    """Yield a/b/c, b/c and c."""
    while path:
        yield path
        path = path.partition("/")[2]
