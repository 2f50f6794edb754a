"""Read a text file with one item on each line."""

import re
from itertools import islice
from pathlib import Path

from ...engine.errors import BirchlogError
from ...store.progress import ProgressCallback, ignore_progress
from ..source import Source, check_size
from .image_directory import is_image_path
from .tables.text_files import read_lines

SAMPLE_LINES = 100
CELL_SEPARATOR = re.compile(r"[\s,;|]+")
NUMBER = re.compile(r"""[\["']*[-+]?\d*\.?\d+([eE][-+]?\d+)?[\]"']*""")


def is_prose(path: Path, encoding: str) -> bool:
    """Return whether most of the first lines of `path` are words, and not rows of a table."""
    lines = filter(None, map(str.strip, read_lines(path, encoding, ignore_progress)))
    sample = list(islice(lines, SAMPLE_LINES))
    return 2 * sum(map(_is_table_row, sample)) < len(sample)


def read_text_lines(path: Path, encoding: str, on_progress: ProgressCallback) -> Source:
    """Return an item for each line of `path` that is not blank.

    Raises:
        BirchlogError: The file cannot be decoded, or has no text.
    """
    texts = list(filter(None, map(str.strip, read_lines(path, encoding, on_progress))))
    if not texts:
        raise BirchlogError(f"{path} has no text.")
    check_size(path, len(texts))
    return Source(texts=texts)


def _is_table_row(line: str) -> bool:
    cells = CELL_SEPARATOR.split(line)
    number_count = sum(NUMBER.fullmatch(cell) is not None for cell in cells)
    return "\t" in line or 2 * number_count >= len(cells) or any(map(is_image_path, cells))
