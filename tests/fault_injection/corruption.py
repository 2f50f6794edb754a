"""corrupt N copies of a project: truncate files, flip bits, and zero or overwrite pages"""

import random
import shutil
from collections import Counter
from functools import partial

from support.files import read_files

import birchlog
from birchlog import DamageError
from birchlog.store.maintenance.salvage import salvage_project, verify_project

from . import users
from .processes import call_in_child_process

PAGE_SIZE = 4096


def corrupt_bytes(data, rng, header_offsets=()):
    """Return `data` with random corruption, which sometimes targets `header_offsets`."""
    data, offset = bytearray(data), rng.randrange(len(data))
    page = slice(
        offset - offset % PAGE_SIZE, min(offset - offset % PAGE_SIZE + PAGE_SIZE, len(data))
    )
    match rng.choice(["truncate", "flip", "flip", "header", "zero", "noise", "duplicate"]):
        case "truncate":
            del data[rng.choice([offset, page.start, max(len(data) - PAGE_SIZE, 0), 0]) :]
        case "header" if header_offsets:
            data[min(rng.choice(header_offsets), len(data) - 1)] ^= 1 << rng.randrange(8)
        case "zero":
            data[page] = bytes(len(data[page]))
        case "noise":
            data[page] = rng.randbytes(len(data[page]))
        case "duplicate" if len(data) > PAGE_SIZE:
            source_offset = rng.randrange(len(data) // PAGE_SIZE) * PAGE_SIZE
            data[page] = data[source_offset : source_offset + len(data[page])]
        case _:
            for _ in range(rng.choice([1, 1, 8])):
                data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data)


def run_trial(seed, directory, reference):
    rng, path = random.Random(seed), directory / "project"
    shutil.copytree(reference.path, path)
    if rng.random() < 0.5:  # Checkpoints must not hide damage, so half the copies have them.
        birchlog.open(path).close()
    if rng.random() < 0.5:
        (path / "log" / "head").unlink()
    files = sorted(file for file in path.rglob("*") if file.is_file() and file.stat().st_size)
    file = path / "log" / "data.mdb" if rng.random() < 0.7 else rng.choice(files)
    data = file.read_bytes()
    header_offsets = [
        start + offset for start in range(0, len(data), PAGE_SIZE) for offset in range(24)
    ]
    header_offsets += 4 * [start + offset for start in (0, PAGE_SIZE) for offset in range(16, 152)]
    file.write_bytes(corrupt_bytes(data, rng, header_offsets))
    return Counter(
        ["damages", call_in_child_process(partial(check_corrupt_project, path, reference))]
    )


def check_corrupt_project(path, reference):
    """Assert that every read matches `reference`, and that writes succeed only on a valid log."""
    before = read_files(path)
    try:
        assert verify_project(path) == len(reference.records)
    except DamageError:
        outcome = check_salvage(path, reference)
    else:
        outcome = "harmless"
    assert read_files(path) == before, "Verifying or salvaging modified the project."
    try:
        with birchlog.open(path) as project:
            assert project.digest == reference.digests[-1]
            project.rename(project.clusters()[0].number, "written afterwards")
            assert list(project.records())[:-1] == reference.records
            assert (
                users.read_visible_state(project.at(project.position - 1))
                == reference.visible_state
            )
    except DamageError:
        assert outcome != "harmless", "verify_project missed the corruption."
    return outcome


def check_salvage(path, reference):
    salvage_result = salvage_project(path, path.with_name("salvaged"))
    if not salvage_result.event_count:
        return "found in the first event or its items"
    with birchlog.open(path.with_name("salvaged")) as project:
        assert list(project.records()) == reference.records[: salvage_result.event_count]
        assert project.digest == reference.digests[salvage_result.event_count]
    if salvage_result.event_count == len(reference.records):
        return "found, and all was salvaged"
    return "found, and a part was salvaged"
