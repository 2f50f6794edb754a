"""File operations that are safe in an untrusted directory, and when the process is killed."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ...engine.errors import BirchlogError, create_damage_error
from .permissions import copy_access, find_denied_bits, restrict_access
from .process_identity import ProcessIdentity

STAGING_PREFIX = ".birchlog-draft-"
EMBEDDING_DIRECTORY = ".birchlog-embedding"
REMEDY_BY_ERRNO = {
    errno.ENOSPC: "Free some space, and try again.",
    errno.EDQUOT: "Free some space, and try again.",
    errno.EFBIG: "Raise the limit on the size of files (ulimit -f), and try again.",
    errno.ENOMEM: "Raise the memory limit (ulimit -v), and try again.",
    **dict.fromkeys(
        (errno.EROFS, errno.EACCES, errno.EPERM),
        "Choose a directory that you may write to; `birchlog fork` copies a project there.",
    ),
}


def create_write_error(
    path: Path, error_number: int | None, cause: str | None = None
) -> BirchlogError:
    """Return the error for a failed write to `path`, with the remedy for `error_number`."""
    return BirchlogError(
        f"Cannot write to {path}: {cause or os.strerror(error_number or errno.EIO)}. "
        f"Nothing that was "
        f"saved is lost. {REMEDY_BY_ERRNO.get(error_number or 0, 'Check the disk, and try again.')}"
    )


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError with a known remedy into a BirchlogError about `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in REMEDY_BY_ERRNO:
            raise
        raise create_write_error(path, error.errno) from error


def open_for_reading(path: Path) -> BinaryIO:
    """Open the regular file `path`. A pipe or a device could block, or never end.

    Raises:
        DamageError: It is missing.
        BirchlogError: The user may not read it.
    """
    if not path.is_file():
        raise create_damage_error(f"{path} is missing")
    try:
        return path.open("rb")
    except PermissionError as error:
        raise BirchlogError(f"You may not read {path}. Ask its owner for access.") from error


def open_for_writing(path: Path, flags: int = 0) -> BinaryIO:
    """Open or create the regular file `path`, without truncating it or following a link."""
    refuse_link(path)
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | flags, 0o666), "r+b")


def refuse_link(path: Path) -> None:
    """Raise BirchlogError if `path` is a link or a special file, which could lead a write
    elsewhere.
    """
    with suppress(FileNotFoundError):
        if stat.S_IFMT(path.lstat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise BirchlogError(
                f"{path} is a link or a special file, and birchlog does not write through those. "
                "`birchlog fork` makes a plain copy of the project."
            )


def sync_path(path: Path) -> None:
    """Flush the content of a file, or the entries of a directory, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def create_staging_path(parent: Path) -> Iterator[Path]:
    """Yield a hidden path in `parent`, which is deleted unless the block renames it.

    The name identifies this process, so the paths of dead processes are deleted first.
    """
    with suppress(OSError):
        for stale_path in parent.glob(f"{STAGING_PREFIX}*"):
            if (
                owner := ProcessIdentity.parse(stale_path.name.removeprefix(STAGING_PREFIX))
            ) and owner.is_dead():
                _delete_path(stale_path)
    staging_path = parent / f"{STAGING_PREFIX}{ProcessIdentity.from_current_process().create_tag()}"
    try:
        yield staging_path
    finally:
        _delete_path(staging_path)


def _delete_path(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)  # Follows no link, and ignores a file.
    with suppress(OSError):
        path.unlink()


@contextmanager
def create_file_atomically(path: Path, sources: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield an empty staging file, which replaces `path` if the block succeeds.

    It has the permissions of the file that it replaces, less those that `sources` deny.
    """
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with create_staging_path(path.parent) as staging_path:
            denied_bits = find_denied_bits(sources, path)
            is_replacing = path.is_file()
            staging_path.touch(0o600 if is_replacing else 0o666 & ~denied_bits, exist_ok=False)
            yield staging_path
            sync_path(staging_path)
            if is_replacing:
                copy_access(path, staging_path)
                restrict_access(staging_path, denied_bits)
            staging_path.replace(path)
        sync_path(path.parent)


@contextmanager
def create_directory_atomically(
    directory: Path, sources: Sequence[str | Path] = ()
) -> Iterator[Path]:
    """Yield an empty staging directory, whose content becomes `directory` if the block succeeds.

    An empty `directory` is filled in place: it may be a mount point or the working directory, and
    it keeps its group and mode. Permissions that `sources` deny are cleared, except the group's on
    a setgid directory, which was set up for sharing.
    """
    refuse_existing(directory)
    is_in_place = directory.is_dir()
    with translate_write_errors(directory):
        directory.parent.mkdir(parents=True, exist_ok=True)
        denied_bits = find_denied_bits(sources, directory)
        if is_in_place and directory.stat().st_mode & stat.S_ISGID:
            denied_bits &= ~stat.S_IRWXG
        with create_staging_path(directory if is_in_place else directory.parent) as staging_path:
            staging_path.mkdir(0o777 & ~denied_bits)
            try:
                yield staging_path
            except BirchlogError as error:  # The staging path means nothing to the user.
                error.args = (str(error).replace(str(staging_path), str(directory)),)
                raise
            sync_path(staging_path)
            refuse_existing(directory)
            if is_in_place:
                restrict_access(directory, denied_bits)
                # A project is recognized by its log, so that comes last.
                for entry in sorted(staging_path.iterdir(), key=lambda entry: entry.name == "log"):
                    entry.rename(directory / entry.name)
            else:
                staging_path.rename(directory)
        sync_path(directory if is_in_place else directory.parent)


def is_empty_directory(path: Path) -> bool:
    """Return whether `path` holds nothing but birchlog's unfinished work and `lost+found`."""
    ignored_prefixes = (STAGING_PREFIX, EMBEDDING_DIRECTORY, "lost+found")
    return path.is_dir() and all(
        entry.name.startswith(ignored_prefixes) for entry in path.iterdir()
    )


def refuse_existing(path: Path) -> None:
    """Raise BirchlogError unless `path` is free or an empty directory."""
    if path.is_symlink() or (path.exists() and not is_empty_directory(path)):
        raise BirchlogError(f"{path} already exists, and is left as it is. Choose another path.")


def list_private_parts(project: Path | None) -> list[Path]:
    """Return the paths whose permissions a copy of `project` must not exceed."""
    return [project, project / "thumbnails", project / "catalog"] if project else []
