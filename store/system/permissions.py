"""What birchlog derives from private files is no more accessible than they are."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def find_denied_bits(sources: Iterable[str | Path], target: Path) -> int:
    """Return the group's and others' permission bits that `target` must not have.

    A class of users is denied if it cannot read one of `sources`, or cannot enter a directory on
    the way to one. A directory that holds `target` too protects both, so it is not counted.
    """
    target = target.resolve()
    visited = set(map(str, target.parents))
    target_group = _find_group(target)
    denied_bits = 0
    for source in sources:
        with suppress(OSError):
            path = os.path.realpath(source, strict=True)
            denied_bits |= _get_denied_bits(path, stat.S_IROTH, target_group)
            # Strings, because a Path for each of a million files takes seconds.
            while (path := path.rpartition(os.sep)[0] or os.sep) not in visited:
                visited.add(path)
                denied_bits |= _get_denied_bits(path, stat.S_IXOTH, target_group)
    return denied_bits


def restrict_access(path: Path, denied_bits: int) -> None:
    """Clear `denied_bits` in the mode of `path`, if this user owns it."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & denied_bits:
        with suppress(PermissionError):
            path.chmod(mode & ~denied_bits)


def copy_access(source: Path, target: Path) -> None:
    """Give `target` the group and the mode of `source`, which it is about to replace."""
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.chown(target, -1, status.st_gid)
    except PermissionError:
        mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # Some file systems have no modes.
        target.chmod(mode)


def _get_denied_bits(path: str, required_bit: int, target_group: int) -> int:
    """`required_bit` is the one for others; that for the group lies three bits higher."""
    status = os.stat(path)  # noqa: PTH116
    if status.st_mode & required_bit:
        return 0
    if status.st_mode & required_bit << 3 and status.st_gid == target_group:
        return stat.S_IRWXO
    return stat.S_IRWXG | stat.S_IRWXO


def _find_group(path: Path) -> int:
    """Return the group that `path` has, or will have once it is created."""
    existing = next(candidate for candidate in (path, *path.parents) if candidate.exists())
    status = existing.stat()
    if existing == path or status.st_mode & stat.S_ISGID:
        return status.st_gid
    return os.getegid()
