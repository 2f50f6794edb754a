"""Restrict a project on a network file system to one host at a time.

LMDB's lock is in shared memory, which hosts do not share, so two hosts would acknowledge appends
that overwrite each other. A process that opens such a project therefore creates a claim, an empty
file in `lease/`, and then lists the other claims. Of two simultaneous processes, at least one sees
the other. A claim's content is its name, so it needs no disk space.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from ...engine.errors import BirchlogError
from .files import (
    create_staging_path,
    create_write_error,
    open_for_reading,
    refuse_link,
    sync_path,
    translate_write_errors,
)
from .process_identity import ProcessIdentity, get_user_name, is_network_directory


class Claim(NamedTuple):
    """One process's claim on a project."""

    file: Path
    process: ProcessIdentity
    mount: str
    """Two mounts of one directory do not share their memory either, even on one host."""
    owner: str
    since: str

    def __str__(self) -> str:
        return f"{self.owner} (process {self.process.pid}, since {self.since})"


class HostLease:
    """This process's right to write to a project. If no claim can be written, it may only read.

    A local disk needs no claim, unless other hosts have opened the project over the network.
    """

    def __init__(self, project: Path) -> None:
        self._project, self._directory, self._pid = project, project / "lease", os.getpid()
        self._claim: Path | None = None
        self._write_error: BirchlogError | None = None
        if is_network_directory(project) or self._directory.is_dir():
            self._acquire()

    def check(self) -> None:
        """Raise BirchlogError unless this process may write."""
        if self._write_error:
            raise self._write_error
        if self._claim is None and not self._directory.is_dir():
            return
        # Listing a directory asks the server, where a file's status may come from a cache.
        with suppress(FileNotFoundError):
            if self._claim and self._claim in self._directory.iterdir():
                return
        raise BirchlogError(
            f"{self._project} was taken over by another host, or moved, so this process has "
            "stopped writing. Earlier answers are saved. Open the project again."
        )

    def release(self) -> None:
        """Delete this process's claim."""
        if self._claim and os.getpid() == self._pid:  # Not from a forked child.
            with suppress(OSError):
                self._claim.unlink()

    def _acquire(self) -> None:
        own, mount = ProcessIdentity.from_current_process(), str(self._project.stat().st_dev)
        try:
            self._claim = _create_claim(self._directory, mount)
        except BirchlogError as error:
            self._write_error = error
        except OSError as error:
            cause = f"{error.strerror} when it was opened, so open it again afterwards"
            self._write_error = create_write_error(self._project, error.errno, cause)
        for other in list_claims(self._project):
            if other.process.is_dead():
                with suppress(OSError):
                    other.file.unlink()
            elif (other.process.machine, other.mount) != (own.machine, mount):
                self.release()
                raise BirchlogError(
                    f"{self._project} is on a network file system, where only one host at a time "
                    f"may open it, and {other} holds it. Close it there. If that process is gone, "
                    f"take over with: birchlog doctor --unlock {self._project}"
                )


def _create_claim(directory: Path, mount: str) -> Path:
    owner = quote(f"{get_user_name()}@{os.uname().nodename}", "@", errors="replace")[:150]
    claim = directory / f"{ProcessIdentity.from_current_process().create_tag()},{mount},{owner}"
    refuse_link(directory)
    directory.mkdir(exist_ok=True)
    claim.touch(exist_ok=False)
    return claim


def list_claims(project: Path) -> list[Claim]:
    """Return the claims on `project`."""
    directory, result = project / "lease", []
    files = [] if directory.is_symlink() else sorted(directory.glob("*,*,*"))
    for file in files:
        tag, mount, owner = file.name.split(",", 2)
        with suppress(OSError, OverflowError):
            since = time.strftime("%Y-%m-%d %H:%M", time.localtime(file.lstat().st_mtime))
            if process := ProcessIdentity.parse(tag):
                result.append(Claim(file, process, mount, unquote(owner), since))
    return result


def take_over_lease(project: Path) -> list[Claim]:
    """Delete all claims on `project`, and return them.

    A holder checks its claim before and after each commit, but may be suspended during one. So the
    log file is replaced by a copy, and such a commit goes to a deleted file.
    """
    if not list_claims(project):
        return []
    with translate_write_errors(project):
        # No process has this mount, so nobody opens the old file meanwhile.
        own = _create_claim(project / "lease", "unlocking")
        try:
            previous_claims = [claim for claim in list_claims(project) if claim.file != own]
            for claim in previous_claims:
                claim.file.unlink(missing_ok=True)
            _replace_log_file(project / "log")
        finally:
            own.unlink(missing_ok=True)
    return previous_claims


def _replace_log_file(log: Path) -> None:
    refuse_link(log)
    with create_staging_path(log) as staging_path:
        with open_for_reading(log / "data.mdb") as old, staging_path.open("xb") as new:
            shutil.copyfileobj(old, new)
        staging_path.chmod((log / "data.mdb").stat().st_mode & 0o666)
        sync_path(staging_path)
        for name in ("lock.mdb", "head"):
            (log / name).unlink(missing_ok=True)
        staging_path.replace(log / "data.mdb")
    sync_path(log)
