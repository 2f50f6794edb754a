"""Read the lines of a text table, and the limits that all table readers share."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from ....engine.errors import BirchlogError
from ....store.progress import ProgressCallback

LOCATION_COLUMN = (
    "\0place"  # The column that holds "line 7", under a name that no user's column has.
)
CELLS_PER_FRAME = 400_000
MAX_EXTRA_COLUMNS = 100  # Columns that a table may have beyond the limit for features.
MAX_LINE_CHARACTERS = 16_000_000


def read_lines(path: Path, encoding: str, on_progress: ProgressCallback) -> Iterator[str]:
    """Yield the lines of `path`.

    Raises:
        BirchlogError: The `encoding` is unknown or wrong, or a line exceeds the limit.
    """
    stage, size, done_count = f"Reading {path.name}", path.stat().st_size, 0
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with path.open(encoding=codec, newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise BirchlogError(
                        f"{path}, line {number} is longer than {MAX_LINE_CHARACTERS:,} "
                        "characters. Each line should hold one item."
                    )
                if number == 1 and "\0" in line:  # UTF-16 can pass for UTF-8 with NULs between.
                    raise UnicodeError
                done_count += len(line)
                if number % 1000 == 0:
                    on_progress(stage, done_count, size)
                yield line
    except LookupError:
        raise BirchlogError(f"There is no encoding {encoding!r}. Try utf-16 or cp1252.") from None
    except UnicodeError:
        raise BirchlogError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding: "
            "--encoding cp1252 for Excel's CSV, --encoding utf-16 for its Unicode text."
        ) from None
