"""The list of clusters, with their sizes and confirmed shares."""

from collections.abc import Sequence

from textual.containers import Vertical
from textual.content import Content
from textual.widgets import OptionList, Static

from ..view_models import Cluster
from .bars import MUTED_STYLE
from .text_layout import format_meter, justify_text

METER_WIDTH = 8
MIN_WIDTH_WITH_METER = 40


class ClusterList(Vertical):
    """A header above an `OptionList`, whose cursor the screen moves."""

    def __init__(self, classes: str) -> None:
        self._header, self._option_list = Static(), OptionList(compact=True)
        self._option_list.can_focus = False
        super().__init__(self._header, self._option_list, classes=classes)
        self.clusters: Sequence[Cluster] = ()

    @property
    def cursor(self) -> int:
        return self._option_list.highlighted or 0

    @property
    def highlighted_cluster(self) -> Cluster | None:
        return self.clusters[self.cursor] if self.clusters else None

    @property
    def page_size(self) -> int:
        return max(1, self._option_list.size.height)

    def set_clusters(self, clusters: Sequence[Cluster], title: str) -> None:
        """Replace the list. The cursor stays on its cluster, or else at its index."""
        cursor, highlighted = self.cursor, self.highlighted_cluster
        self.clusters = clusters
        width = self.size.width
        meter_width = METER_WIDTH if width >= MIN_WIDTH_WITH_METER else 0
        columns = f"items {'confirmed' if meter_width else 'done':>{meter_width + 5}} "
        self._header.update(Content.styled(justify_text(f" {title}", columns, width), MUTED_STYLE))
        self._option_list.set_options([_format_line(c, width, meter_width) for c in clusters])
        self.highlight_index(cursor)
        if highlighted:
            self.highlight_cluster(highlighted.number)

    def highlight_index(self, index: int) -> None:
        """Move the cursor to `index`, clamped to the list."""
        if self.clusters:
            self._option_list.highlighted = max(0, min(len(self.clusters) - 1, index))

    def highlight_cluster(self, number: int) -> None:
        """Move the cursor to a cluster, if it is listed."""
        numbers = [cluster.number for cluster in self.clusters]
        if number in numbers:
            self.highlight_index(numbers.index(number))


def _format_line(cluster: Cluster, width: int, meter_width: int) -> Content:
    fraction = cluster.confirmed_count / max(1, cluster.size)
    text = justify_text(f" {cluster.title}", f" {cluster.size:,} ", width - meter_width - 6)
    return Content.assemble(
        (text, "" if cluster.name else f"italic {MUTED_STYLE}"),
        *format_meter(fraction, meter_width),
        (f"{fraction:>5.0%}", MUTED_STYLE),
    )
