"""Figures like the paper's 3 to 5: a panel for each scenario, with means and spreads over seeds."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ...engine.registry import DEFAULT_STRATEGY
from ...engine.text import escape_unprintable
from ..results import Results, Run, Variant, get_curves

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#222222", "#56B4E9")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
LINE_STYLES: Final = ("-", "--", ":", "-.")
MAX_PANEL_COLUMNS = 4
LETTERS_PER_INCH = 13
AXIS_LABELS = {
    "round": "round",
    "effort": "effort, in glances",
    "v_measure": "V-measure",
    "ari": "adjusted Rand index",
    "accuracy": "accuracy",
    "unseen_accuracy": "accuracy on items never shown",
    "predicted": "share of marks predicted",
    "objective": "global objective",
    "constraints": "constraints",
    "entries": "CF entries",
}


class Plot(NamedTuple):
    """The measures on the two axes of a figure, and the variants to draw."""

    title: str
    variants: Sequence[Variant]
    y: str = "v_measure"
    x: str = "round"


def list_plots(results: Results) -> Iterator[Plot]:
    """Yield the plots of `results`: strategies or selectors by method, methods, other measures."""
    if results.is_history:
        yield Plot("Marks predicted before they were given", results.variants, "predicted")
        return
    variants_by_method: dict[str, list[Variant]] = {}
    for variant in results.variants:
        variants_by_method.setdefault(variant.method, []).append(variant)
    leading: list[Variant] = []
    for method, variants in variants_by_method.items():
        strategies = list(dict.fromkeys(variant.strategy for variant in variants))
        if len(variants) > 1:
            axis_name = "Strategies" if len(strategies) > 1 else "Selectors"
            yield Plot(f"{axis_name} under {method}", variants)
        strategy = max(strategies, key=lambda name: name == str(DEFAULT_STRATEGY))
        leading += [variant for variant in variants if variant.strategy == strategy]
    if len(variants_by_method) > 1:
        yield Plot("Methods", leading)
    else:
        leading = results.variants
        if len(leading) == 1:
            yield Plot("V-measure", leading)
    yield Plot("Accuracy for the effort spent", leading, "accuracy", "effort")
    for measure in ("unseen_accuracy", "ari", "objective", "constraints", "entries"):
        yield Plot(AXIS_LABELS[measure][0].upper() + AXIS_LABELS[measure][1:], leading, measure)


def draw_plot(results: Results, plot: Plot) -> Figure:
    """Return the figure of `plot`, with a panel for each scenario of `results`."""
    scenarios, groups = results.scenarios, results.group_runs()
    column_count = min(len(scenarios), MAX_PANEL_COLUMNS)
    row_count = -(-len(scenarios) // column_count)
    with rc_context({"text.parse_math": False, "font.size": 9}):  # A name may hold a $.
        figure = Figure((max(8, 3.2 * column_count), 2.9 * row_count + 0.4), layout="constrained")
        panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False)
        for axes, scenario in zip(panels.flat, scenarios, strict=False):
            for index, variant in enumerate(plot.variants):
                if runs := groups.get((scenario, variant)):
                    _draw_curve(axes, runs, plot, _get_line_style(index))
            axes.set(title=escape_unprintable(f"scenario {scenario}"), xlabel=AXIS_LABELS[plot.x])
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
        for axes in panels.flat[len(scenarios) :]:
            axes.set_visible(False)
        for axes in panels[:, 0]:
            axes.set_ylabel(AXIS_LABELS[plot.y])
        with_selector = results.has_other_selector
        names = (variant.format_name(with_selector=with_selector) for variant in plot.variants)
        _draw_legend(figure, list(map(escape_unprintable, names)))
    return figure


def _draw_legend(figure: Figure, names: list[str]) -> None:
    max_columns = int(LETTERS_PER_INCH * figure.get_figwidth()) // (8 + max(map(len, names)))
    styles = [_get_line_style(index) for index in range(len(names))]
    figure.legend(
        styles, names, loc="outside lower center", ncols=max(1, max_columns), frameon=False
    )


def _get_line_style(index: int) -> Line2D:
    dashes, colour = divmod(index, len(COLOURS))
    return Line2D([], [], color=COLOURS[colour], linestyle=LINE_STYLES[dashes % len(LINE_STYLES)])


def _draw_curve(axes: Axes, runs: list[Run], plot: Plot, style: Line2D) -> None:
    """The mean, in a band of one standard deviation. It ends where any seed has no value."""
    x, values = get_curves(runs, plot.x).mean(axis=0), get_curves(runs, plot.y)
    if plot.y.endswith("accuracy"):  # It is 0 until the expert has named something.
        x, values = x[1:], values[:, 1:]
    mean = values.mean(axis=0)
    marker = "o" if np.isfinite(mean).sum() == 1 else ""
    axes.plot(x, mean, color=style.get_color(), linestyle=style.get_linestyle(), marker=marker)
    if len(runs) > 1:
        deviation = values.std(axis=0, ddof=1)
        axes.fill_between(
            x, mean - deviation, mean + deviation, color=style.get_color(), alpha=0.12, lw=0
        )
