"""Identify this process, user and host, and detect network file systems."""

import getpass
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import xxhash

LOCAL_FILE_SYSTEMS = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "jfs", "reiserfs"),
    *("tmpfs", "ramfs", "overlay", "squashfs", "ecryptfs", "vfat", "exfat", "ntfs3", "fuseblk"),
}


class ProcessIdentity(NamedTuple):
    """A process, distinguished from those of other hosts and from later ones with its pid."""

    machine: str
    pid: int
    start_time: str

    @classmethod
    def from_current_process(cls) -> Self:
        """Return the identity of this process."""
        return cls(_get_machine_id(), os.getpid(), _get_start_time(os.getpid()))

    @classmethod
    def parse(cls, tag: str) -> Self | None:
        """Return the identity in `tag`, or None if it is malformed."""
        match = re.match(r"([0-9a-f]+)-([1-9][0-9]{0,7})-([0-9a-f]+)-", tag)
        return cls(match[1], int(match[2]), match[3]) if match else None

    def create_tag(self) -> str:
        """Return a unique part for a file name, which `parse` can read."""
        return f"{self.machine}-{self.pid}-{self.start_time}-{os.urandom(4).hex()}"

    def is_dead(self) -> bool:
        """Return whether the process has ended. It is False for another machine's process."""
        if self.machine != _get_machine_id():
            return False
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:  # Another user's, whose details may be hidden.
            if not Path(f"/proc/{self.pid}").exists():
                return False
        return _get_start_time(self.pid) != self.start_time


def get_user_name() -> str:
    """Return the login name, or the user id if there is none."""
    try:
        return getpass.getuser()
    except KeyError, OSError:  # Containers often run under a number that has no name.
        return f"user {os.getuid()}"


def is_network_directory(directory: Path) -> bool:
    """Return whether other hosts may access `directory`. Unknown file systems count as shared."""
    directory, file_system, depth = directory.resolve(), "", -1
    for line in _read_text("/proc/self/mounts").splitlines():
        mount_point, mount_type = line.split(" ")[1:3]
        mount_point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), mount_point)
        if len(mount_point) >= depth and f"{directory}/".startswith(f"{mount_point.rstrip('/')}/"):
            file_system, depth = mount_type, len(mount_point)
    return file_system not in LOCAL_FILE_SYSTEMS


@cache
def _get_machine_id() -> str:
    """Return an id that survives a reboot. A container counts as a machine: it has its own pids."""
    pid_namespace = ""
    with suppress(OSError):
        pid_namespace = str(Path("/proc/self/ns/pid").readlink())
    return _hash_texts(os.uname().nodename, _read_text("/etc/machine-id"), pid_namespace)


def _get_start_time(pid: int) -> str:
    """Return a hash of the start time of process `pid`. A zombie has none."""
    fields = _read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
    ticks = fields[19] if fields and fields[0] != "Z" else ""
    return _hash_texts(_read_text("/proc/sys/kernel/random/boot_id"), ticks)


def _hash_texts(*texts: str) -> str:
    return xxhash.xxh3_64_hexdigest(os.fsencode("\0".join(texts)))[:12]


def _read_text(path: str) -> str:
    """Return the content of `path`, or "" on a system without that file."""
    with suppress(OSError):
        return os.fsdecode(Path(path).read_bytes())
    return ""
