"""Results in the terminal: a table and a chart of Braille dots for each scenario."""

from collections.abc import Sequence
from string import ascii_letters

import numpy as np
from rich.console import Console
from rich.text import Text

from ..engine.numerics.arrays import Floats
from ..engine.text import escape_unprintable
from ..simulator.reporting.tables import Table, align_table, build_summary_table
from ..simulator.results import Results, get_curves
from ..simulator.statistics import get_scores

COLOURS = ("cyan", "yellow", "magenta", "green", "red", "blue")
CHART_LINES = 12
CHART_COLUMNS = 72
MARGIN = 8
BRAILLE = 0x2800
DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
"""The bit of each dot of a Braille character, by line and column."""


def print_results(results: Results) -> None:
    """Print a table and a chart for each scenario of `results`."""
    console = Console(soft_wrap=True)
    columns = max(20, min(CHART_COLUMNS, console.width - MARGIN - 8))
    console.print(Text(escape_unprintable(results.describe())))
    measure, rounds = get_scores(results)[0].measure, get_curves(results.runs[:1], "round")[0]
    for scenario in results.scenarios:
        heading, *rows = align_table(_fit_table(build_summary_table(results, scenario), console))
        lines = [
            Text(),
            Text(escape_unprintable(f"scenario {scenario}"), "bold"),
            Text(f"  {heading}"),
        ]
        lines += [Text.assemble(_render_key(index), " ", row) for index, row in enumerate(rows)]
        groups = (
            runs
            for (run_scenario, _), runs in results.group_runs().items()
            if run_scenario == scenario
        )
        means = [np.nan_to_num(get_curves(runs, measure)).mean(axis=0) for runs in groups]
        title = "share of marks predicted" if results.is_history else "V-measure"
        lines += [
            Text(),
            Text(f"{'':{MARGIN}}{title}, by round"),
            *draw_chart(rounds, means, columns),
        ]
        console.print(Text("\n").join(lines))


def _fit_table(table: Table, console: Console) -> Table:
    """A narrow terminal goes without the last columns, as wrapped lines cannot be read."""
    while (
        console.is_terminal and len(table[0]) > 3 and len(align_table(table)[0]) + 2 > console.width
    ):
        table = [row[:-1] for row in table]
    return table


def draw_chart(
    rounds: Floats, series: Sequence[Floats], columns: int = CHART_COLUMNS
) -> list[Text]:
    """Return the lines of a chart of `series` over `rounds`. Each curve ends in its letter."""
    low, high = float(np.min(series)), float(np.max(series))
    low, high = (low, high) if high - low > 0.01 else (low - 0.005, high + 0.005)
    bits, owners = np.zeros((2, CHART_LINES, columns), np.int64)
    ends: list[list[Text]] = [[] for _ in range(CHART_LINES)]
    x_values = np.linspace(rounds[0], rounds[-1], 2 * columns)
    for index, values in enumerate(series):
        depths = (high - np.interp(x_values, rounds, values)) / (high - low) * (4 * CHART_LINES - 1)
        dots = depths.round().astype(int).tolist()
        for x, (y, previous_y) in enumerate(zip(dots, [dots[0], *dots], strict=False)):
            for dot in range(
                min(y, previous_y + 1), max(y, previous_y - 1) + 1
            ):  # A steep line is whole.
                bits[dot // 4, x // 2] |= DOTS[dot % 4][x % 2]
                owners[dot // 4, x // 2] = index
        ends[dots[-1] // 4].append(_render_key(index))
    ticks = {0: f"{high:.3f}", CHART_LINES - 1: f"{low:.3f}"}
    lines = [
        Text.assemble(
            f"{ticks.get(line, ''):>{MARGIN - 2}} │",
            *map(_render_cell, bits[line].tolist(), owners[line].tolist(), strict=False),
            " ",
            *ends[line],
        )
        for line in range(CHART_LINES)
    ]
    for line_text in lines:
        line_text.rstrip()
    first, last = f"{rounds[0]:.0f}", f"{rounds[-1]:.0f}"
    axis = f"{'└':>{MARGIN}}{'─' * columns}", f"{'':{MARGIN}}{first}{last:>{columns - len(first)}}"
    return [*lines, *map(Text, axis)]


def _render_cell(bits: int, owner: int) -> Text:
    return Text(chr(BRAILLE + bits), COLOURS[owner % len(COLOURS)]) if bits else Text(" ")


def _render_key(index: int) -> Text:
    return Text(ascii_letters[index % len(ascii_letters)], f"bold {COLOURS[index % len(COLOURS)]}")
