"""Verify a whole project, and salvage the valid part of a damaged one."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ...engine import events as ev
from ...engine.errors import DamageError
from ..cache.checkpoints import Timeline
from ..cache.file_cache import FileCache
from ..items.storage import DiskStorage, get_points_size
from ..log.base import (
    CHAIN_ROOT,
    HASH_BYTES,
    Log,
    MemoryLog,
    Record,
    decode_record,
    is_next_in_chain,
)
from ..log.json_codec import encode_record
from ..log.lmdb_log import LmdbLog, check_format, read_head_marker
from ..log.page_reader import Overflow, PageReader
from ..progress import ProgressCallback, ignore_progress
from ..system.files import create_directory_atomically
from .rebuild import collect_contents, rebuild_project, refuse_inside

UNAPPLIED_EVENTS_FILE = "stranded.jsonl"


class SalvageResult(NamedTuple):
    """How many events were salvaged."""

    event_count: int
    """0, and no project is written, if the first event or its items are damaged."""
    unapplied_count: int
    """Later answers that can be read, but not applied. They are kept as lines of JSON."""


def verify_project(directory: Path, on_progress: ProgressCallback = ignore_progress) -> int:
    """Check every page, event and item in `directory`, without caches. Return the event count.

    Raises:
        DamageError: Any of them is damaged.
    """
    with closing(LmdbLog(directory)) as log:
        events = sum(1 for _ in _iterate_valid_positions(directory, log, on_progress))
        on_progress("Checking the pages")
        log.check_pages()
    return events


def salvage_project(
    directory: Path, target: Path, on_progress: ProgressCallback = ignore_progress
) -> SalvageResult:
    """Copy the events before the first damaged one from `directory` to the new project `target`."""
    check_format(directory)
    refuse_inside(target, directory)
    on_progress("Searching the pages")
    count, log = 0, MemoryLog()
    values: dict[int, set[bytes]] = {}
    with suppress(DamageError), closing(PageReader(directory / "log" / "data.mdb")) as reader:
        values = _scan_values(reader)
        log = MemoryLog(_find_longest_chain(values, read_head_marker(directory / "log")[1]))
        for _ in _iterate_valid_positions(directory, log, on_progress):
            count += 1
    unapplied = list(_recover_later_answers(values, count + 1))

    def write_unapplied(staging_path: Path) -> None:
        if unapplied:
            (staging_path / UNAPPLIED_EVENTS_FILE).write_bytes(b"".join(unapplied))

    if count:
        with rebuild_project(
            target, collect_contents(directory, log.iterate_forwards(1, count), count), on_progress
        ) as copy:
            assert copy.path
            write_unapplied(copy.path)
    elif unapplied:
        with create_directory_atomically(target.absolute(), [directory]) as staging_path:
            write_unapplied(staging_path)
    return SalvageResult(count, len(unapplied))


def _iterate_valid_positions(
    directory: Path, log: Log, on_progress: ProgressCallback
) -> Iterator[int]:
    """Yield the positions from the first on, until one raises DamageError."""
    timeline = Timeline(log, FileCache(log, None), lambda: get_points_size(directory))
    items, head = DiskStorage(log.read_created().setup.grid, directory), log.get_head()
    for record, state in timeline.iterate_states(head):
        on_progress("Checking the events", record.position, head)
        if isinstance(record.event, ev.BatchEvent):
            items.check(state.batches)
        yield record.position


def _scan_values(reader: PageReader) -> dict[int, set[bytes]]:
    """Return every value that any page holds for each position, including stale copies."""
    locations: dict[int, set[bytes | Overflow]] = defaultdict(set)
    for leaf in reader.scan_leaves():
        for position, location in leaf.items():
            locations[position].add(location)
    values: dict[int, set[bytes]] = defaultdict(set)
    remaining_bytes = (
        8 * reader.get_file_status().st_size
    )  # Crafted pages could all point at one large value.
    for position in sorted(locations):
        for location in locations[position]:
            with suppress(DamageError):
                if remaining_bytes > 0:
                    values[position].add(value := reader.read_value(location))
                    remaining_bytes -= len(value)
    return values


def _find_longest_chain(values: dict[int, set[bytes]], marker_hash: bytes) -> list[bytes]:
    """Return the longest valid hash chain.

    A killed writer may have left another value for a position. That one has no successor or head
    marker.
    """
    previous: dict[bytes, bytes] = {}
    chain_ends, position = [CHAIN_ROOT], 1
    while links := {
        value: end
        for value in values.get(position, ())
        for end in chain_ends
        if is_next_in_chain(end, value)
    }:
        previous |= links
        chain_ends, position = sorted(links), position + 1
    chain = [max(chain_ends, key=lambda value: value[:HASH_BYTES] == marker_hash)]
    while chain[-1] in previous:
        chain.append(previous[chain[-1]])
    return chain[::-1]


def _recover_later_answers(values: dict[int, set[bytes]], start: int) -> Iterator[bytes]:
    """Yield the answers from `start` on whose hashes are valid, as JSON lines."""
    for position in sorted(key for key in values if key >= start):
        for value in values[position]:
            if any(is_next_in_chain(previous, value) for previous in values.get(position - 1, ())):
                with suppress(DamageError):
                    if _is_answer(record := decode_record(value, position)):
                        yield encode_record(record)


def _is_answer(record: Record) -> bool:
    """Return whether `record` is usable without the events before it: it has no computed labels."""
    return not hasattr(record.event, "update")
