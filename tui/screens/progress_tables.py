"""The Progress tab's tables: the quality of each class, and the work of each author."""

import math
import time
from collections.abc import Sequence

from textual.content import Content

from ...engine.quality.results import ClassQuality, Confusion, Estimate
from ...engine.text import escape_unprintable
from ...store.history.authors import AuthorProgress
from ..class_styles import ClassStyles
from ..view_models import Cluster, Summary
from ..widgets.bars import MUTED_STYLE
from ..widgets.text_layout import justify_text

ESTIMATE_WIDTH, COUNT_WIDTH = 21, 9
MAX_NAME_WIDTH = 40


def get_title(summary: Summary, cluster_number: int) -> str:
    """Return the title of a cluster, which may have gone since it was rated."""
    return (summary.find_cluster(cluster_number) or Cluster(cluster_number)).title


def format_interval(estimate: Estimate) -> str:
    """Return the interval of `estimate` in percent, rounded outwards."""
    low, high = math.floor(round(estimate.low * 100, 6)), math.ceil(round(estimate.high * 100, 6))
    return f"{low}-{high}%"


def _format_estimate(estimate: Estimate) -> Content:
    source_style = "$text-primary" if estimate.source == "audit" else MUTED_STYLE
    return Content.assemble(
        (f"{estimate.value:>6.0%}", "bold"),
        (f" {format_interval(estimate):<9}", MUTED_STYLE),
        (estimate.source, source_style),
    )


def _get_name_width(width: int) -> int:
    return max(4, min(MAX_NAME_WIDTH, width - 2 * ESTIMATE_WIDTH - COUNT_WIDTH - 5))


def format_class_header(width: int) -> Content:
    """Return the first line of the table of classes."""
    name = justify_text(" class", "", _get_name_width(width))
    titles = f"{'   precision':<{ESTIMATE_WIDTH}}{'   recall':<{ESTIMATE_WIDTH}}"
    return Content.styled(f"    {name}{'items':>{COUNT_WIDTH}}{titles}", MUTED_STYLE)


def format_class_line(
    quality: ClassQuality, summary: Summary, styles: ClassStyles, width: int, has_cursor: bool
) -> Content:
    """Return a class's key, name, size, precision and recall."""
    cluster = summary.find_cluster(quality.cluster) or Cluster(quality.cluster)
    key_style = f"bold #101010 on {styles.get_color(cluster.number)}"
    name = justify_text(f" {cluster.title}", "", _get_name_width(width))
    return Content.assemble(
        "▐" if has_cursor else " ",
        (styles.get_key(cluster.number).center(3)[:3], key_style),
        (name, "bold reverse" if has_cursor else ""),
        f"{cluster.size:>{COUNT_WIDTH},}",
        _format_estimate(quality.precision),
        _format_estimate(quality.recall),
    )


def format_confusion(confusion: Confusion, summary: Summary, width: int) -> Content:
    """Return one pair of classes as a sentence that fits `width`."""
    count, source = f"About {confusion.item_count:,.0f}", f" ({confusion.source})"
    title_width = max(4, (width - len(count) - len(source) - len(" in  belong in ")) // 2)
    shown, true = (
        Content(get_title(summary, number)).truncate(title_width, ellipsis=True).stylize("bold")
        for number in (confusion.cluster, confusion.true_cluster)
    )
    return Content.assemble(count, " in ", shown, " belong in ", true, (source, MUTED_STYLE))


def format_author_table(authors: Sequence[AuthorProgress], width: int) -> list[Content]:
    """Return a line for each author, below a header."""
    name_width = max(6, min(24, width - 45))
    header = f"{'author':<{name_width}}{'items':>11}{'items a minute':>16}{'last mark':>18}"
    lines = [Content.styled(header, MUTED_STYLE)]
    for author, item_count, pace, last_time in authors:
        name = justify_text(escape_unprintable(author), "", name_width)
        pace_text = "-" if pace is None else f"{pace:,.0f}" if pace >= 10 else f"{pace:.1f}"
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(last_time))
        lines.append(Content(f"{name}{item_count:>11,}{pace_text:>16}{date:>18}"))
    return lines
