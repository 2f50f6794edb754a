"""Results as one HTML file that needs no other: no script, no font, no network."""

import io
from base64 import b64encode
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from matplotlib import rc_context

from ...engine.text import escape_unprintable
from ..results import Results
from .figures import Plot, draw_plot, list_plots
from .tables import Table, build_summary_table


def render_html_report(results: Results) -> str:
    """Return `results` as a self-contained HTML page."""
    page = Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    tables = (
        _render_table(f"scenario {name}", build_summary_table(results, name))
        for name in results.scenarios
    )
    return page.substitute(
        name=_escape_text(results.data.name),
        description=_escape_text(results.describe()),
        figures="\n".join(_render_figure(results, plot) for plot in list_plots(results)),
        tables="\n".join(tables),
        revision=results.revision,
        digest=_escape_text(results.data.digest),
    )


def is_report(path: Path) -> bool:
    """Return whether the file at `path` is a report of birchlog's."""
    with path.open("rb") as file:
        return b'<meta name="generator" content="birchlog">' in file.read(200)


def _render_figure(results: Results, plot: Plot) -> str:
    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "birchlog"}):  # The same results then give the same file.
        draw_plot(results, plot).savefig(buffer, format="svg", metadata={"Date": None})
    title, source = _escape_text(plot.title), b64encode(buffer.getvalue()).decode()
    return f'<h2>{title}</h2>\n<img alt="{title}" src="data:image/svg+xml;base64,{source}">'


def _render_table(caption: str, table: Table) -> str:
    rows = (
        "".join(f"<{tag}>{_escape_text(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * (len(table) - 1), table, strict=True)
    )
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table>\n<caption>{_escape_text(caption)}</caption>\n{body}\n</table>"


def _escape_text(text: str) -> str:
    return escape(escape_unprintable(text))
