"""CSV and TSV as people save them: any usual separator, with or without a title or a header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, filterfalse, islice
from pathlib import Path

import polars as pl

from ....engine.errors import BirchlogError
from ...source import check_size
from .column_roles import is_known_name
from .text_files import CELLS_PER_FRAME, LOCATION_COLUMN, MAX_EXTRA_COLUMNS, MAX_LINE_CHARACTERS

SEPARATORS = "\t;,| "  # Among equals the first wins: "1,5;2,5" has decimal commas.
SAMPLE_LINES = 50
MULTILINE_SAMPLE_LINES = 5000  # NumPy prints one embedding over hundreds of lines.
TYPE_CELL = re.compile(r"\[[tf]\]")  # EcoTaxa gives each column's type below the header.
NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
Row = tuple[int, list[str]]  # a line's number and its cells


def read_delimited_frames(path: Path, lines: Iterator[str]) -> Iterator[pl.DataFrame]:
    """Yield the rows in `lines` as frames of strings. `path` is for messages.

    Raises:
        BirchlogError: A quote is not closed, or a row has too many cells.
    """
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    head = list(islice(lines, SAMPLE_LINES))
    if any(line.count('"') % 2 for line in head):
        head += islice(lines, MULTILINE_SAMPLE_LINES)
    separator = _detect_separator(head)
    rows = _parse_rows(path, chain(head, lines), separator)
    sample = _drop_title(list(islice(rows, SAMPLE_LINES)))
    if not sample:
        return
    header = first = sample[0][1]
    check_size(path, columns=len(header) - MAX_EXTRA_COLUMNS)
    if _is_header(header, [cells for _, cells in sample[1:]]):
        del sample[0]
        if sample and all(map(TYPE_CELL.fullmatch, sample[0][1])):
            del sample[0]
        # A header comes again where files were joined.
        body: Iterator[Row] = filterfalse(lambda row: row[1] == first, chain(sample, rows))
    else:
        header = [""] * max(len(cells) for _, cells in sample)
        body = chain(sample, rows)
    if _has_row_names(header, [cells for _, cells in sample]):
        header = ["", *header]
    names = _make_column_names(header)
    while batch := list(islice(body, max(CELLS_PER_FRAME // len(names), 100))):
        cells = [_pad_row(path, row, len(names), separator) for row in batch]
        frame = pl.DataFrame(cells, dict.fromkeys(names, pl.String), orient="row")
        yield frame.with_columns(
            pl.Series(LOCATION_COLUMN, [f"line {number}" for number, _ in batch])
        )


def _detect_separator(head: list[str]) -> str:
    """Return the separator that gives most lines the same number of cells."""

    def score_separator(separator: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            for cells in csv.reader(head, delimiter=separator, skipinitialspace=True):
                is_numeric = separator != " " or all(map(NUMBER.fullmatch, filter(None, cells)))
                if is_numeric and len(cells) > 1:
                    widths[len(cells)] += 1 + sum(cell.count("\n") for cell in cells)
        return max(widths.values(), default=0)

    best = max(SEPARATORS, key=score_separator)
    return best if score_separator(best) else ","


def _parse_rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield the nonempty rows, without their trailing empty cells."""
    is_exhausted = False

    def iterate_lines() -> Iterator[str]:
        nonlocal is_exhausted
        yield from lines
        is_exhausted = True

    reader = csv.reader(iterate_lines(), delimiter=separator, skipinitialspace=True)
    start = 1
    with suppress(csv.Error):
        for cells in reader:
            if is_exhausted:  # Only an open quote makes the reader look past the end of a row.
                break
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield start, cells
            start = reader.line_num + 1
        else:
            return
    raise BirchlogError(
        f'{path}, line {start}: a quote (") opens here and never closes. '
        "Put the whole cell in quotes, and write each quote inside it twice."
    )


def _drop_title(sample: list[Row]) -> list[Row]:
    """Drop titles and comments from the top: lines that are narrower than the table."""
    if not sample:
        return []
    widths = Counter(len(cells) for _, cells in reversed(sample))
    min_width = max(widths.most_common(1)[0][0], min(2, max(widths)))
    for index, (number, cells) in enumerate(sample):
        below = sample[index + 1][1] if index + 1 < len(sample) else []
        if cells[0] == "#" and len(cells) == min_width + 1:  # numpy.savetxt's header, with spaces
            cells = cells[1:]
        elif cells[0].startswith("# "):
            if len(cells) != min_width or not any(map(_is_number, below)):
                continue
            cells = [cells[0][2:], *cells[1:]]
        # A row of data with its last cells empty is narrow too, but is no title.
        if len(cells) >= min_width or _is_narrow_row(cells, min_width):
            return [(number, cells), *sample[index + 1 :]]
    return sample


def _is_narrow_row(cells: list[str], width: int) -> bool:
    return (all(map(_is_number, cells)) and len(cells) > 1) or len(cells) == width - 1 > 2


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """A header has words where the rows below have numbers, or it counts 0, 1, 2 as pandas does."""
    if not below or any(map(is_known_name, first)):
        return not all(map(_is_number, first))
    above_numbers = [
        cell.strip()
        for cell, cell_below in zip(first, below[0], strict=False)
        if _is_number(cell_below)
    ]
    named = [cell for cell in above_numbers if cell]
    if not named or not all(map(_is_number, named)):
        return True
    is_counter = all(cell.isdecimal() for cell in named) and all(
        int(cell) == int(named[0]) + index for index, cell in enumerate(named)
    )
    return is_counter and (len(named) > 1 or len(first) == 1 or not first[0])


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.strip()))


def _has_row_names(header: list[str], below: list[list[str]]) -> bool:
    """R writes no name above its row names, so its header is one cell short."""
    is_distinct = len({cells[0] for cells in below}) == len(below) > 1
    is_one_short = all(len(cells) == len(header) + 1 for cells in below)
    return is_distinct and is_one_short and not is_known_name(header[0])


def _make_column_names(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"column {number}"
        names[name if name not in names else f"{name} (column {number})"] = None
    return list(names)


def _pad_row(path: Path, row: Row, width: int, separator: str) -> list[str]:
    number, cells = row
    if len(cells) > width:
        raise BirchlogError(
            f"{path}, line {number} has {len(cells)} cells, but the table has {width} columns. "
            f"Put quotes around a cell that holds {separator!r}, and give each column a name."
        )
    return cells + [""] * (width - len(cells))
