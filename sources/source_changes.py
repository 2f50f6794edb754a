"""Find out how a project's source has changed since its items were read."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..engine.events import Created, ItemsAdded, ItemsRenamed
from ..engine.numerics.arrays import NONE
from ..store.progress import ProgressCallback
from ..store.view import ProjectView
from .source import ReadOptions

# Comparing a larger directory would delay each start by more than a second.
MAX_COMPARED_IMAGES = 50_000


class SourceChanges(NamedTuple):
    """How many items are new, hold other content under a known id, and are gone."""

    new_count: int = 0
    replaced_count: int = 0
    missing_count: int = 0


def find_source_changes(
    project: ProjectView, path: Path, options: ReadOptions, on_progress: ProgressCallback
) -> SourceChanges:
    """Compare the source at `path` with the project. A file is read only if it was modified.

    Raises:
        BirchlogError: The source can no longer be read, or has other columns.
    """
    if path.is_dir():
        if len(project.labels) > MAX_COMPARED_IMAGES:
            return SourceChanges()
    elif not _is_modified(project, path):
        return SourceChanges()
    # These load Polars and numba, which an unchanged file does not wait for.
    from ..store.items.thumbnails import ThumbnailStore
    from ..store.originals import find_replaced_rows
    from .identity import compare_features, find_known_features, find_known_texts, find_rows_by_id
    from .loading import read_additional_source

    source = read_additional_source(path, project.origin, options, on_progress)
    is_live = project.labels != NONE
    if source.needs_text_embedding:
        return SourceChanges(int((~find_known_texts(project, source)).sum()))
    if source.ids is None:
        assert source.features is not None
        known_count = int(find_known_features(project, source.features).sum())
        return SourceChanges(len(source) - known_count, 0, max(0, int(is_live.sum()) - known_count))
    rows = find_rows_by_id(project, source.ids)
    known_rows = rows[rows != NONE]
    new_count = len(rows) - len(known_rows)
    if source.features is None:
        replaced_count = len(find_replaced_rows(project, known_rows.tolist()))
        if project.path and source.image_paths:  # Copies and unreadable files never become items.
            seen = {sighting.path for sighting in ThumbnailStore(project.path).read_file_records()}
            new_count = sum(source.image_paths[i] not in seen for i in np.flatnonzero(rows == NONE))
    else:
        replaced_count = len(known_rows) - int(
            compare_features(project, source.features, rows).sum()
        )
    is_live[known_rows] = False
    is_from_source = np.isfinite(project.catalog.source_positions)  # Others were added later.
    is_from_source[: project.catalog.parts[0].ids.count] = True
    return SourceChanges(new_count, replaced_count, int((is_live & is_from_source).sum()))


def _is_modified(project: ProjectView, path: Path) -> bool:
    """The change time also moves when an older file is renamed over the source."""
    change_time = path.stat().st_ctime
    if change_time <= next(project.records(1, 1)).time:
        return False
    return not any(
        isinstance(record.event, Created | ItemsAdded | ItemsRenamed) and record.time > change_time
        for record in project.records()
    )
