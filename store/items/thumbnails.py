"""A project's thumbnails, and the index of where each original file was seen.

Both are keyed by fingerprint, and no label depends on either.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...engine.errors import BirchlogError
from ..system.files import refuse_link
from .thumbnail_pack import has_value, read_value, write_values

FINGERPRINT = re.compile(r"[0-9a-f]{32}")


class FileRecord(NamedTuple):
    """An image as it was when read. While its file's size and time are unchanged, it is not reread.

    `path` is the image's locator, and `size` and `modified_ns` are those of the file that holds it.
    """

    path: str
    size: int
    modified_ns: int
    fingerprint: str


class ThumbnailStore:
    """The directory `thumbnails` of a project. Any number of processes may use it at once.

    Thumbnails are written to a pack. Those of format 1, one file each, are read where they are.
    """

    def __init__(self, project_directory: Path) -> None:
        self.directory = project_directory.resolve() / "thumbnails"

    def __contains__(self, fingerprint: str) -> bool:
        if not self._is_readable(fingerprint):
            return False
        is_packed = has_value(self.directory, bytes.fromhex(fingerprint))
        return is_packed or self._find_unpacked_file(fingerprint) is not None

    def get(self, fingerprint: str) -> bytes | None:
        """Return the encoded thumbnail for `fingerprint`, or None if it is missing or damaged."""
        if not self._is_readable(fingerprint):
            return None
        if encoded := read_value(self.directory, bytes.fromhex(fingerprint)):
            return encoded
        file = self._find_unpacked_file(fingerprint)
        return file.read_bytes() if file else None

    def put(self, fingerprint: str, encoded: bytes) -> None:
        """Store the `encoded` thumbnail under `fingerprint`."""
        self.put_many([(fingerprint, encoded)])

    def put_many(self, pairs: Iterable[tuple[str, bytes]]) -> None:
        """Store each (fingerprint, encoded thumbnail) of `pairs`. The files are opened once."""
        self._prepare_directory()
        write_values(self.directory, ((bytes.fromhex(key), encoded) for key, encoded in pairs))

    def read_file_records(self) -> Iterator[FileRecord]:
        """Yield the file records, oldest first."""
        file = self.directory / "originals.jsonl"
        if file.is_file():
            with file.open("rb") as lines:
                for line in lines:
                    with suppress(ValueError, TypeError):  # A kill may cut a line short.
                        path, size, modified_ns, fingerprint = json.loads(line)
                        yield FileRecord(str(path), int(size), int(modified_ns), str(fingerprint))

    def append_file_records(self, records: Iterable[FileRecord]) -> None:
        """Append `records` to the index."""
        if text := "".join(f"\n{json.dumps(record)}" for record in records):
            with self.prepare_path("originals.jsonl").open("a", encoding="ascii") as file:
                file.write(text)

    def get_known_paths(self) -> dict[str, list[str]]:
        """Return the paths at which each fingerprint was seen."""
        file = self.directory / "originals.jsonl"
        return (
            _load_known_paths(self.directory.parent, file.stat().st_size) if file.is_file() else {}
        )

    def prepare_path(self, name: str) -> Path:
        """Return the path of the file `name` in the directory, which is created if need be.

        Raises:
            BirchlogError: The path leads through a link, and so perhaps out of the project.
        """
        self._prepare_directory()
        path = self.directory / name
        refuse_link(path)
        return path

    def _prepare_directory(self) -> None:
        if self.directory.is_symlink():
            raise BirchlogError(f"{self.directory} leads through a link. Delete it and try again.")
        if not self.directory.is_dir():
            self.directory.mkdir(parents=True, exist_ok=True)

    def _is_readable(self, fingerprint: str) -> bool:
        return bool(FINGERPRINT.fullmatch(fingerprint)) and not self.directory.is_symlink()

    def _find_unpacked_file(self, fingerprint: str) -> Path | None:
        file = self.directory / f"{fingerprint[:2]}/{fingerprint}"
        return file if file.is_file() and file.resolve() == file else None


@lru_cache(maxsize=1)
def _load_known_paths(project_directory: Path, _size: int) -> dict[str, list[str]]:
    """Cached until the file grows."""
    paths: dict[str, list[str]] = {}
    for record in ThumbnailStore(project_directory).read_file_records():
        paths.setdefault(record.fingerprint, []).append(record.path)
    return paths


def make_displaced_id(id_: str, fingerprint: str) -> str:
    """Return the id of an item whose path now belongs to a file with other content."""
    return f"{id_}#{fingerprint[:8]}"
