"""corrupt the bytes or the events of N backups, and restore each"""

import random
import re
from collections import Counter
from functools import partial
from zipfile import ZipFile

import birchlog
from birchlog import BirchlogError
from birchlog.store.maintenance.backup import restore

from . import users
from .corruption import corrupt_bytes
from .forgeries import forge_log_lines
from .processes import call_in_child_process


def run_trial(seed, directory, reference):
    rng, file, data = random.Random(seed), directory / "backup", reference.backup.read_bytes()
    if is_byte_corruption := rng.random() < 0.7:
        header_offsets = [
            match.start() + offset
            for match in re.finditer(rb"PK[\1\3\5]", data)
            for offset in range(64)
        ]
        for _ in range(rng.randint(1, 2)):
            if data:
                data = corrupt_bytes(data, rng, header_offsets)
        file.write_bytes(data)
    else:
        write_corrupt_members(reference, file, rng)
    return Counter(
        [
            "backups",
            call_in_child_process(partial(check_restore, file, reference, is_byte_corruption)),
        ]
    )


def write_corrupt_members(reference, file, rng):
    """Write a valid ZIP archive to `file` in which one member is corrupt."""
    with ZipFile(reference.backup) as source, ZipFile(file, "w") as target:
        members = {name: source.read(name) for name in source.namelist()}
        name = rng.choice(["birchlog.json", "events.jsonl", "points", "catalog", None, None])
        if name:
            members[name] = corrupt_bytes(members[name], rng)
        else:
            lines = forge_log_lines(reference.records, rng)
            lines += members["events.jsonl"].splitlines(keepends=True)[len(lines) :]
            members["events.jsonl"] = b"".join(lines)
        for name, data in members.items():
            target.writestr(name, data)


def check_restore(file, reference, is_byte_corruption):
    """Assert that `restore` either refuses `file` cleanly or restores `reference`."""
    path = file.with_name("restored")
    try:
        restore(file, path)
    except BirchlogError:
        assert list(file.parent.iterdir()) == [file], "A refused restore left files."
        return "refused"
    with birchlog.open(path) as project:
        assert project.digest == reference.digests[-1]
        if is_byte_corruption:
            assert list(project.records()) == reference.records
    assert users.has_thumbnail(path)
    return "restored with the same digest"
