"""Find the archives or Parquet files that a directory or a pattern names."""

import glob
import os
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from braceexpand import braceexpand

from ...engine.errors import BirchlogError
from ...store.items.compressed_files import FileVersion
from ...store.items.image_access import stat_locator
from .image_directory import escape_path, is_shard_path, sort_naturally

MAX_SHARD_COUNT = 100_000
WILDCARD = re.compile(r"[*?\[{]")
BRACE_RANGE = re.compile(r"\{-?(\d+)\.\.-?(\d+)")


class Shard(NamedTuple):
    """An archive or Parquet file. `id_prefix` is its path and a slash, or "" if it is alone."""

    file: FileVersion
    id_prefix: str


def is_pattern(path: Path) -> bool:
    """Return whether `path` is a glob or brace pattern, and not the name of a file."""
    return bool(WILDCARD.search(str(path))) and not os.path.lexists(path)


def create_shard(path: Path, id_prefix: str = "") -> Shard:
    """Return the shard at `path`.

    Raises:
        BirchlogError: It is not a file.
    """
    # A link keeps its own name: in Hugging Face's cache, its target has no suffix.
    file = stat_locator(str(path.parent.resolve() / path.name))
    if file is None:
        raise BirchlogError(f"There is no file {path}.")
    return Shard(file, id_prefix)


def create_shards(root: Path, names: list[str]) -> list[Shard]:
    """Return the shards at the paths `names` within `root`, in natural order."""
    return [create_shard(root / name, f"{escape_path(name)}/") for name in sort_naturally(names)]


def expand_pattern(pattern: Path) -> list[Shard]:
    """Return the shards that `pattern` matches, such as `train-{000..099}.tar` or `*.parquet`.

    Raises:
        BirchlogError: It matches no shard or too many, or a file that braces name is missing.
    """
    root = next(parent for parent in pattern.absolute().parents if parent.is_dir())
    names: dict[str, None] = {}
    for name in _expand_braces(pattern, str(pattern.absolute().relative_to(root))):
        is_glob = is_pattern(root / name)
        matches = glob.glob(name, root_dir=root, recursive=True) if is_glob else [name]  # noqa: PTH207
        names |= dict.fromkeys(filter(is_shard_path, matches))
    if not names:
        raise BirchlogError(
            f"There is no file {pattern}, and no archive or Parquet file matches it."
        )
    return create_shards(root, list(names))


def _expand_braces(pattern: Path, text: str) -> list[str]:
    too_many = BirchlogError(f"{pattern} names more than {MAX_SHARD_COUNT:,} shards.")
    # The library holds each range in memory.
    if any(abs(int(b) - int(a)) >= MAX_SHARD_COUNT for a, b in BRACE_RANGE.findall(text)):
        raise too_many
    try:
        names = list(islice(braceexpand(text, escape=False), MAX_SHARD_COUNT + 1))
    except ValueError:
        raise BirchlogError(f"There is no file {pattern}, and its braces are unbalanced.") from None
    if len(names) > MAX_SHARD_COUNT:
        raise too_many
    return names
