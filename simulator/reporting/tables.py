"""The summary of a sweep as cells of text, for the terminal and for the HTML report alike."""

from collections.abc import Sequence

import numpy as np

from ...engine.text import escape_unprintable
from ..results import Results, Run, get_curves
from ..statistics import PREDICTED

Table = list[list[str]]
"""The headings, then the rows."""

FRACTION_COLUMNS = {"ARI": "ari", "accuracy": "accuracy", "unseen": "unseen_accuracy"}
COUNT_COLUMNS = {
    "shown": "shown",
    "actions": "actions",
    "asked": "questions",
    "rechecked": "rechecks",
    "links": "constraints",
}


def build_summary_table(results: Results, scenario: str) -> Table:
    """Return a row for each variant in `scenario`: means over the seeds, after the last round."""
    cells = _format_history_cells if results.is_history else _format_cells
    with_selector = results.has_other_selector
    rows = [
        {"": variant.format_name(with_selector=with_selector)} | cells(runs)
        for (run_scenario, variant), runs in results.group_runs().items()
        if run_scenario == scenario
    ]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _format_cells(runs: list[Run]) -> dict[str, str]:
    v_measures = get_curves(runs, "v_measure")
    return {
        "start": _format_fraction(v_measures[:, 0]),
        "V-measure": _format_fraction(v_measures[:, -1], with_deviation=True),
        **{
            title: _format_fraction(get_curves(runs, name)[:, -1])
            for title, name in FRACTION_COLUMNS.items()
        },
        **{
            title: f"{get_curves(runs, name)[:, -1].mean():,.0f}"
            for title, name in COUNT_COLUMNS.items()
            if name in runs[0].measures
        },
        # The median, as a process's first rounds pay for loading the compiled kernels.
        "ms": f"{1000 * np.median(get_curves(runs, 'solver_seconds')[:, 1:]):,.1f}",
    }


def _format_history_cells(runs: list[Run]) -> dict[str, str]:
    marks = get_curves(runs, "marks")[0].sum()
    return {
        "marks": f"{marks:,.0f}",
        "predicted": _format_fraction(PREDICTED.evaluate(runs), with_deviation=True),
    }


def _format_fraction(values: np.ndarray, with_deviation: bool = False) -> str:
    if not len(values := values[~np.isnan(values)]):
        return "-"
    deviation = f" ± {values.std(ddof=1):.3f}" if with_deviation and len(values) > 1 else ""
    return f"{values.mean():.3f}{deviation}"


def align_table(table: Sequence[Sequence[str]], left_aligned: Sequence[int] = (0,)) -> list[str]:
    """Return `table` as lines. Columns are right-aligned, except those in `left_aligned`."""
    table = [[escape_unprintable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[index]) if index in left_aligned else cell.rjust(widths[index])
            for index, cell in enumerate(row)
        ).rstrip()
        for row in table
    ]
