"""Back up a project to one ZIP file, and restore it."""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import msgspec

from ...engine import events as ev
from ...engine.errors import DAMAGE_REMEDY, BirchlogError, DamageError
from ...engine.model.digest import compute_digests
from ..factory import open_session
from ..log.base import Record
from ..log.format_version import FORMAT, refuse_newer
from ..log.json_codec import decode_json_record, encode_record
from ..progress import ProgressCallback, ignore_progress
from ..session import Session
from ..system.files import create_file_atomically, list_private_parts, refuse_existing
from .rebuild import (
    UNPACKED_THUMBNAIL,
    ProjectContents,
    collect_contents,
    compute_file_sizes,
    copy_bytes,
    copy_thumbnail_file,
    rebuild_project,
    refuse_inside,
    select_thumbnail_files,
)

MANIFEST = "birchlog.json"
MAX_COMPRESSION_RATIO = 20
"""birchlog does not compress a backup, but a user may unpack one and pack it again."""
ARCHIVE_ERRORS = (
    BadZipFile,
    EOFError,
    OverflowError,
    RuntimeError,
    ValueError,
    struct.error,
    zlib.error,
)


class Header(msgspec.Struct):
    """What the manifest of every format holds."""

    format: int


class Manifest(Header):
    """The counts and digests that a restored project must match."""

    revision: int
    events: int
    thumbnails: int
    digests: ev.Digests


def backup(
    project: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    on_progress: ProgressCallback = ignore_progress,
) -> Manifest:
    """Write `project` to the new file `out`, and return its manifest. Others may go on writing.

    Raises:
        BirchlogError: `out` exists or is unwritable.
        DamageError: The project is damaged.
    """
    file = Path(out).absolute()
    if file.is_dir():
        raise BirchlogError(f"{out} is a directory. Name the file to write, such as photos.zip.")
    refuse_existing(file)
    refuse_inside(file, Path(project))
    with closing(open_session(project)) as session:
        on_progress("Checking the items")
        session.items.check(session.state.batches)
        with create_file_atomically(file, list_private_parts(Path(project))) as staging_path:
            with ZipFile(staging_path, "w") as archive:
                manifest = _write_archive(session, Path(project), archive, on_progress)
            refuse_existing(file)
    return manifest


def _write_archive(
    session: Session, directory: Path, archive: ZipFile, on_progress: ProgressCallback
) -> Manifest:
    def open_member(name: str) -> IO[bytes]:
        info = ZipInfo(name)
        info.external_attr = 0o644 << 16
        return archive.open(info, "w", force_zip64=not UNPACKED_THUMBNAIL.fullmatch(name))

    state = session.state
    contents = collect_contents(
        directory, session.log.iterate_forwards(1, state.position), state.position
    )
    manifest = Manifest(
        FORMAT, ev.REVISION, state.position, len(contents.thumbnails), compute_digests(state)
    )
    with open_member(MANIFEST) as file:
        file.write(msgspec.json.encode(manifest) + b"\n")
    with open_member("events.jsonl") as file:
        for record in contents.records:
            on_progress("Copying the events", record.position, contents.event_count)
            file.write(encode_record(record))
    with open_member("ids.json") as file:
        file.write(json.dumps(session.items.load_catalog(state).ids.tolist()).encode())
    for name, size in compute_file_sizes(state.setup.grid, state.batches).items():
        with contents.open(name) as source, open_member(name) as file:
            copy_bytes(source, file, size, name, on_progress)
    for name in contents.thumbnails:
        with contents.open(name) as source, open_member(name) as file:
            copy_thumbnail_file(source, file, on_progress)
    return manifest


def restore(
    file: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    on_progress: ProgressCallback = ignore_progress,
) -> Manifest:
    """Create the project `target` from the backup `file`, and return its manifest.

    Raises:
        BirchlogError: `target` exists, or the backup has a newer format.
        DamageError: The backup is damaged, or does not lead to its digest.
    """
    path = Path(file)
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise BirchlogError(f"{file} {cause}. Give a file that `birchlog backup` wrote.")
    with _translate_archive_errors(path), ZipFile(path) as archive:
        manifest = _read_manifest(archive, path)
        # No other name is ever written to, so none can lead out of the directory.
        thumbnails = select_thumbnail_files(archive.namelist())
        if len(thumbnails) != manifest.thumbnails:
            raise ValueError(
                f"It has {len(thumbnails):,} of {manifest.thumbnails:,} thumbnail files"
            )
        contents = ProjectContents(
            _read_records(archive), manifest.events, archive.open, thumbnails, [path]
        )
        with rebuild_project(Path(target), contents, on_progress) as session:
            actual, recorded = compute_digests(session.state), manifest.digests
            if actual.knowledge != recorded.knowledge or (
                manifest.revision == ev.REVISION and actual != recorded
            ):
                raise ValueError("Its events do not lead to its digest")
    return manifest


def _read_manifest(archive: ZipFile, path: Path) -> Manifest:
    """Validate the archive before anything is extracted, and return its manifest."""
    members, size = archive.infolist(), path.stat().st_size
    if sum(member.file_size for member in members) > MAX_COMPRESSION_RATIO * size:
        raise ValueError(f"It would unpack to over {MAX_COMPRESSION_RATIO} times its size")
    for member in members:
        # zipfile keeps to the stated size only under these two methods.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise ValueError(f"{member.filename} is packed by a method other than deflate")
        if not 0 <= member.header_offset <= size - member.compress_size:
            raise ValueError(f"{member.filename} lies outside the file")
    if MANIFEST not in archive.namelist():
        raise ValueError(f"It lacks {MANIFEST}")
    with archive.open(MANIFEST) as file:
        text = file.read(1 << 16)
    refuse_newer(path, msgspec.json.decode(text, type=Header).format)
    if missing_names := {"events.jsonl", "points", "catalog"} - set(archive.namelist()):
        raise ValueError(f"It lacks {min(missing_names)}")
    return msgspec.json.decode(text, type=Manifest)


def _read_records(archive: ZipFile) -> Iterator[Record]:
    with archive.open("events.jsonl") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield decode_json_record(line)
            except ValueError as error:
                raise ValueError(f"Line {number} of events.jsonl: {error}") from error


@contextmanager
def _translate_archive_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (DamageError, *ARCHIVE_ERRORS) as error:
        cause = str(error).removesuffix(DAMAGE_REMEDY).rstrip(". ") or "It is cut short"
        raise DamageError(
            f"{path} is damaged, or is no backup of birchlog. {cause}. Nothing was restored; "
            "try another copy."
        ) from error
