"""Read the true class of every item of a project, for simulated users."""

from pathlib import Path

import numpy as np

from ...engine.errors import BirchlogError
from ...engine.numerics.arrays import NONE
from ...engine.text import format_count, format_names
from ...store.view import ProjectView
from ..source import ReadOptions
from .reader import read_labels_for_ids


def read_true_classes(project: ProjectView, path: Path, options: ReadOptions) -> list[str]:
    """Return the class that the table or array at `path` gives to each live row of `project`.

    Raises:
        BirchlogError: The file is invalid, or lacks the class of an item.
    """
    if path.is_dir():
        raise BirchlogError(f"{path} is a directory. Give a table with the columns id and label.")
    # Removed rows take part, as a file without ids has a label for each row of the source.
    ids = project.catalog.ids.tolist()
    source_ids = [ids[row] for row in project.sort_rows(np.arange(len(ids))).tolist()]
    labels = read_labels_for_ids(source_ids, path, options)
    label_by_id = {id_: label for id_, label in zip(source_ids, labels, strict=True) if label}
    live_ids = [ids[row] for row in np.flatnonzero(project.labels != NONE).tolist()]
    if missing_ids := [id_ for id_ in live_ids if id_ not in label_by_id]:
        raise BirchlogError(
            f"{path} has no class for {format_count(len(missing_ids), 'item')} of the project: "
            f"{format_names(missing_ids, 4)}. Every item needs one."
        )
    return [label_by_id[id_] for id_ in live_ids]
