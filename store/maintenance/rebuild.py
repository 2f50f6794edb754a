"""Build a project from records and item files, as fork, restore and salvage do."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from ...engine import events as ev
from ...engine.errors import BirchlogError, create_damage_error
from ..factory import open_session
from ..items.thumbnail_pack import INDEX_FILE, MAX_VALUE_BYTES, PACK_FILE
from ..items.thumbnails import ThumbnailStore
from ..log.base import Record
from ..log.lmdb_log import LmdbLog
from ..progress import ProgressCallback
from ..session import PluginOverrides, Session
from ..system.files import (
    create_directory_atomically,
    list_private_parts,
    open_for_reading,
    sync_path,
)

# A slot is written after its thumbnail, so a copy in this order is consistent while others append.
THUMBNAIL_FILES = tuple(f"thumbnails/{name}" for name in ("originals.jsonl", INDEX_FILE, PACK_FILE))
UNPACKED_THUMBNAIL = re.compile(r"thumbnails/[0-9a-f]{2}/[0-9a-f]{32}")  # Format 1.
RECORDS_PER_COMMIT = 256
CHUNK_BYTES = 1 << 22


class ProjectContents(NamedTuple):
    """The untrusted contents from which a project is built."""

    records: Iterable[Record]
    event_count: int
    open: Callable[[str], IO[bytes]]
    """Opens a file by its name in a project."""
    thumbnails: list[str]
    """The result of `select_thumbnail_files`."""
    sources: list[Path]
    """The copy is no more accessible than these."""


def collect_contents(
    directory: Path, records: Iterable[Record], event_count: int
) -> ProjectContents:
    """Return the contents of the project in `directory`, without links, which can lead anywhere."""
    root, names = directory.resolve(), []
    if not (root / "thumbnails").is_symlink():
        for parent, _, files in os.walk(root / "thumbnails"):
            for file in (Path(parent, name) for name in files):
                if not file.is_symlink() and file.is_file():
                    names.append(file.relative_to(root).as_posix())
    sources = list_private_parts(directory)
    return ProjectContents(
        records,
        event_count,
        lambda name: open_for_reading(directory / name),
        select_thumbnail_files(names),
        sources,
    )


def select_thumbnail_files(names: Iterable[str]) -> list[str]:
    """Return those of `names` that belong to a thumbnail store, in the order for copying."""
    distinct_names = set(names)
    unpacked_names = sorted(filter(UNPACKED_THUMBNAIL.fullmatch, distinct_names))
    return [name for name in THUMBNAIL_FILES if name in distinct_names] + unpacked_names


def copy_thumbnail_file(
    source: IO[bytes], target: IO[bytes], on_progress: ProgressCallback
) -> None:
    """Copy all of `source` to `target`."""
    while chunk := source.read(CHUNK_BYTES):
        on_progress("Copying the thumbnails")
        target.write(chunk)


def compute_file_sizes(
    quantization: ev.Quantization, batches: Sequence[ev.Batch]
) -> dict[str, int]:
    """Return how many bytes of the files `points` and `catalog` belong to `batches`."""
    return {
        "points": 2 * len(quantization.centre) * sum(batch.count for batch in batches),
        "catalog": sum(batch.catalog_bytes for batch in batches),
    }


def copy_bytes(
    source: IO[bytes], target: IO[bytes], size: int, name: str, on_progress: ProgressCallback
) -> None:
    """Copy `size` bytes of the file `name` from `source` to `target`.

    Raises:
        DamageError: `source` is shorter.
    """
    for start in range(0, size, CHUNK_BYTES):
        on_progress(f"Copying the {name}", start, size)
        chunk_size = min(CHUNK_BYTES, size - start)
        if target.write(source.read(chunk_size)) < chunk_size:
            raise create_damage_error(f"The file {name} is cut short")


@contextmanager
def rebuild_project(
    target: Path,
    contents: ProjectContents,
    on_progress: ProgressCallback,
    overrides: PluginOverrides | None = None,
) -> Iterator[Session]:
    """Yield a session on a verified copy of `contents`, which becomes `target` on success."""
    with create_directory_atomically(target.absolute(), contents.sources) as staging_path:
        for name, size in _write_log(staging_path, contents, on_progress).items():
            with contents.open(name) as source, (staging_path / name).open("xb") as file:
                copy_bytes(source, file, size, name, on_progress)
            sync_path(staging_path / name)
        _write_thumbnails(staging_path, contents, on_progress)
        on_progress("Checking the copy")
        with closing(open_session(staging_path, overrides=overrides)) as session:
            session.items.check(session.state.batches)
            yield session


def _write_thumbnails(
    staging_path: Path, contents: ProjectContents, on_progress: ProgressCallback
) -> None:
    """Copy the thumbnail store, and pack any thumbnails of format 1."""
    thumbnails = ThumbnailStore(staging_path)
    for name in contents.thumbnails:
        with contents.open(name) as source:
            if name in THUMBNAIL_FILES:
                with thumbnails.prepare_path(Path(name).name).open("xb") as file:
                    copy_thumbnail_file(source, file, on_progress)
            elif (fingerprint := Path(name).name) not in thumbnails:
                on_progress("Copying the thumbnails")
                thumbnails.put(fingerprint, source.read(MAX_VALUE_BYTES))


def _write_log(
    staging_path: Path, contents: ProjectContents, on_progress: ProgressCallback
) -> dict[str, int]:
    """Write the records, and return the sizes of the item files that they refer to."""
    records, batches = _check_positions(contents.records), []
    with closing(LmdbLog.create(staging_path)) as log:
        while chunk := tuple(islice(records, RECORDS_PER_COMMIT)):
            on_progress("Copying the events", chunk[0].position, contents.event_count)
            log.append(*chunk)
            batches += [
                record.event.batch for record in chunk if isinstance(record.event, ev.BatchEvent)
            ]
        if log.get_head() != contents.event_count:
            raise create_damage_error(
                f"There are {log.get_head():,} events of {contents.event_count:,}"
            )
        return compute_file_sizes(log.read_created().setup.grid, batches)


def _check_positions(records: Iterable[Record]) -> Iterator[Record]:
    for position, record in enumerate(records, 1):
        if record.position != position:
            raise create_damage_error(f"Event {position} is missing")
        yield record


def refuse_inside(target: Path, project: Path) -> None:
    """Raise BirchlogError if `target` is inside `project`."""
    if project.resolve() in target.resolve().parents:
        raise BirchlogError(f"{target} lies inside the project itself. Choose a path outside it.")
