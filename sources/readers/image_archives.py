"""List the images in ZIP and tar files, with labels from their directories or sidecar files."""

import os
from functools import lru_cache
from pathlib import Path

from ...store.items.archives import ArchiveMember, SkippedMember, is_archive_path, iterate_members
from ...store.items.images import UnreadableImageError
from ...store.items.locators import format_locator
from ...store.items.members import read_member
from ...store.progress import ProgressCallback
from ..notices import EmptySourceError, Notice, PathSkipped, RolesAssigned
from ..source import ReadOptions, Source, check_size
from .class_directories import derive_labels
from .image_directory import (
    IMAGE_ENDINGS,
    count_ignored_files,
    escape_path,
    escape_paths,
    is_ignored_name,
)
from .shards import Shard
from .sidecars import DIRECTORY_FIELD, MAX_SIDECAR_BYTES, SIDECAR_SUFFIXES, SidecarTable

MEMBERS_PER_PROGRESS_REPORT = 1000
MAX_LISTED_MEMBERS = 100  # Skipped members past this many are only counted.
NESTED_REASON = "archives inside archives are not read. Unpack the outer one"
DUPLICATE_REASON = "a later member has the same name, and replaces it"


def read_image_archives(
    path: Path, shards: list[Shard], options: ReadOptions, on_progress: ProgressCallback
) -> Source:
    """Return the images in the archives `shards`, in their stored order.

    Args:
        path: The file, directory or pattern that names them, for messages.
        shards: The archives. An item's id is its shard's prefix and its member's name.
        options: Which sidecar fields hold the label and the text.
        on_progress: Receives the progress.

    Raises:
        BirchlogError: An archive is damaged, encrypted or past a limit, or there is no image.
    """
    listing = _ArchiveListing(options)
    for done_count, shard in enumerate(shards):
        for index, member in enumerate(iterate_members(shard.file)):
            if index % MEMBERS_PER_PROGRESS_REPORT == 0:
                on_progress("Listing the archives", done_count, len(shards))
            listing.add(shard, member)
        check_size(path, rows=len(listing.members))
    notices = listing.list_notices(path)
    if not listing.members:
        raise EmptySourceError(f"There are no images in {path}.", notices)
    members = listing.members.values()
    names = _strip_common_directory(escape_paths([member.name for member in members]))
    columns = listing.sidecars.select_columns(path, list(listing.members), derive_labels(names))
    fields_by_role = {role: [field] for role, (field, _) in columns.items()}
    if any(field != DIRECTORY_FIELD for field, _ in columns.values()):
        notices.append(RolesAssigned("sidecars", fields_by_role))
    return Source(
        ids=escape_paths(list(listing.members)),
        image_paths=list(map(format_locator, members)),
        labels=columns["label"][1] if "label" in columns else None,
        texts=columns["text"][1] if "text" in columns else None,
        notices=notices,
    )


class _ArchiveListing:
    """Sorts members into images, sidecars and others. `members` holds the images by id."""

    def __init__(self, options: ReadOptions) -> None:
        self.members: dict[str, ArchiveMember] = {}
        self.sidecars = SidecarTable(options)
        self._other_names: list[str] = []
        self._skipped: list[Notice] = []
        self._skipped_count = 0

    def add(self, shard: Shard, member: ArchiveMember | SkippedMember) -> None:
        name = member.name
        directory, _, file_name = name.rpartition("/")
        if is_ignored_name(file_name) or _is_ignored_directory(directory):
            return
        if isinstance(member, SkippedMember):
            self._skip(shard, name, member.reason)
        elif name.lower().endswith(IMAGE_ENDINGS):
            if self.members.pop(shard.id_prefix + name, None):
                self._skip(shard, name, DUPLICATE_REASON)
            self.members[shard.id_prefix + name] = member
        elif name.lower().endswith(SIDECAR_SUFFIXES) and member.size <= MAX_SIDECAR_BYTES:
            try:
                self.sidecars.add(shard.id_prefix + name, read_member(member, shard.file))
            except UnreadableImageError as error:
                self._skip(shard, name, str(error))
        elif is_archive_path(name):
            self._skip(shard, name, NESTED_REASON)
        else:
            self._other_names.append(name)

    def list_notices(self, path: Path) -> list[Notice]:
        notices = list(self._skipped)
        if unlisted_count := self._skipped_count - len(notices):
            notices.append(PathSkipped(f"{unlisted_count:,} more members of {path}", "likewise"))
        if self._other_names:
            notices.append(count_ignored_files(self._other_names))
        return notices

    def _skip(self, shard: Shard, name: str, reason: str) -> None:
        self._skipped_count += 1
        if len(self._skipped) < MAX_LISTED_MEMBERS:
            subject = f"{name} in {shard.file.path}" if name else f"the end of {shard.file.path}"
            self._skipped.append(PathSkipped(escape_path(subject), reason))


@lru_cache(maxsize=1024)
def _is_ignored_directory(directory: str) -> bool:
    return any(is_ignored_name(part) for part in directory.split("/") if part != "..")


def _strip_common_directory(names: list[str]) -> list[str]:
    """Remove the directory that was packed, such as `photos/`, which names no class."""
    length = os.path.commonprefix([min(names), max(names)]).rfind("/") + 1  # noqa: RUF071
    return [name[length:] for name in names]
