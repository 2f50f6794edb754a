"""Read a list of classes, and declare them in a project."""

import csv
import os
from pathlib import Path

from ..engine.errors import BirchlogError
from ..engine.model.validation import validate_class_names
from ..store.progress import ignore_progress
from ..store.project import Project


def read_classes(argument: str, encoding: str = "utf-8") -> dict[str, str]:
    """Return the description of each class name. Without one, it is the name.

    Args:
        argument: Names with commas between them, or a file with one on each line. In a file,
            `name: description` gives a description.
        encoding: The file's encoding.

    Raises:
        BirchlogError: The file is missing or unreadable, or a name is repeated.
    """
    if os.path.isfile(argument):  # noqa: PTH113 (a long list is no valid path)
        from .readers.tables.text_files import read_lines

        lines = read_lines(Path(argument), encoding, ignore_progress)
        entries = [line.partition(": ")[::2] for line in lines if line.strip()]
    elif "," not in argument and Path(argument).suffix.lower() in (".txt", ".csv", ".tsv"):
        raise BirchlogError(f"There is no file {argument} of class names.")
    else:
        cells = next(csv.reader([argument.replace("\n", ",")], skipinitialspace=True))
        entries = [(cell, "") for cell in cells if cell.strip()]
    names = validate_class_names([name for name, _ in entries])
    return {
        name: description.strip() or name
        for name, (_, description) in zip(names, entries, strict=True)
    }


def declare_classes(project: Project, descriptions: dict[str, str]) -> int:
    """Declare those classes that no cluster is named after, and return their number."""
    existing_names = set(project.names.values())
    names = [name for name in descriptions if name not in existing_names]
    if names:
        project.add_classes(names, descriptions=[descriptions[name] for name in names])
    return len(names)
