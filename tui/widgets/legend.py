"""The legend: the key, colour, name and size of each class."""

from collections.abc import Callable, Sequence
from itertools import batched
from math import ceil

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.geometry import Offset
from textual.widget import Widget

from ..class_styles import ClassStyles
from ..view_models import Cluster
from .bars import MUTED_STYLE, style_text
from .text_layout import isolate_direction, truncate_middle

KEY_WIDTH, COUNT_WIDTH = 3, 5
MIN_ENTRY_WIDTH, MIN_WIDTH_WITH_COUNT, PREFERRED_ENTRY_WIDTH, MAX_ENTRY_WIDTH = 13, 15, 26, 40
MAX_LINE_COUNT = 4


class Legend(Widget):
    """Equal columns of classes, in the order in which they got their keys.

    Args:
        class_styles: The keys and colours.
        empty_text: Shown while there is no class.
        on_pick: Called with a class that is clicked.
    """

    ALLOW_SELECT = False

    def __init__(
        self,
        class_styles: ClassStyles,
        empty_text: str,
        on_pick: Callable[[Cluster], object],
    ) -> None:
        super().__init__()
        self._class_styles, self._pick_callback = class_styles, on_pick
        self._empty_text = empty_text
        self._clusters: Sequence[Cluster] = ()
        self._keyed_classes: list[Cluster] = []
        self._class_count = 0
        self._line_count = 1

    def set_clusters(self, clusters: Sequence[Cluster]) -> None:
        """List the classes among `clusters`."""
        if clusters is self._clusters:
            return
        classes = {cluster.number: cluster for cluster in clusters if cluster.is_class}
        self._clusters, self._class_count = clusters, len(classes)
        self._keyed_classes = [
            classes[n] for n in self._class_styles.key_by_cluster if n in classes
        ]
        self.refresh()

    def fit_height(self) -> bool:
        """Take the lines that the classes need, and return whether that changed the height.

        The screen calls this between pages only, since it moves the tiles.
        """
        width, height = self.app.size
        column_count = max(1, width // min(self._get_natural_width(), PREFERRED_ENTRY_WIDTH))
        max_line_count = min(height // 8, MAX_LINE_COUNT, height // 10 + 1)
        line_count = max(1, min(max_line_count, ceil(self._count_entries() / column_count)))
        is_changed = line_count != self._line_count
        self.styles.height = self._line_count = line_count
        return is_changed

    def _count_entries(self) -> int:
        """The number of keyless classes takes one entry."""
        return min(self._class_count, len(self._keyed_classes) + 1)

    def _get_natural_width(self) -> int:
        name_width = max((cell_len(cluster.title) for cluster in self._keyed_classes), default=0)
        return min(MAX_ENTRY_WIDTH, KEY_WIDTH + name_width + COUNT_WIDTH + 2)

    def _layout_entries(self) -> tuple[list[Cluster], int, int]:
        """Return the classes that fit, the number of columns, and the width of each."""
        width = self.size.width
        column_count = ceil(self._count_entries() / self._line_count)
        column_count = max(
            1, min(column_count, width // min(MIN_ENTRY_WIDTH, self._get_natural_width()))
        )
        slot_count = column_count * self._line_count
        shown_count = slot_count if self._class_count <= slot_count else slot_count - 1
        entry_width = max(1, min(width // column_count, self._get_natural_width()))
        return self._keyed_classes[:shown_count], column_count, entry_width

    def render(self) -> Content:
        if not self._class_count:
            return style_text(f" {self._empty_text}", MUTED_STYLE)
        classes, column_count, entry_width = self._layout_entries()
        entries = [self._format_entry(cluster, entry_width) for cluster in classes]
        if hidden_count := self._class_count - len(classes):
            entries.append(style_text(f" +{hidden_count:,} more", MUTED_STYLE))
        lines = (Content("").join(line) for line in batched(entries, column_count, strict=False))
        return Content("\n").join(line.truncate(self.size.width, ellipsis=True) for line in lines)

    def _format_entry(self, cluster: Cluster, width: int) -> Content:
        styles = self._class_styles
        key = styles.get_key(cluster.number)
        has_count = width >= min(MIN_WIDTH_WITH_COUNT, self._get_natural_width())
        count = f" {format_compact_count(cluster.size)}" if has_count else ""
        name = truncate_middle(cluster.title, width - max(KEY_WIDTH, len(key)) - len(count) - 2)
        return Content.assemble(
            (key.center(KEY_WIDTH), f"bold #101010 on {styles.get_color(cluster.number)}"),
            f" {isolate_direction(name)}",
            (count, MUTED_STYLE),
        ).truncate(width, pad=True)

    def on_click(self, event: events.Click) -> None:
        self.click_at(event.screen_offset)

    def click_at(self, screen_offset: Offset) -> None:
        """Pick the class at `screen_offset`, if there is one."""
        if not self.region.contains(*screen_offset):
            return
        x, y = screen_offset - self.region.offset
        classes, column_count, entry_width = self._layout_entries()
        column = x // entry_width
        index = y * column_count + column
        if column < column_count and index < len(classes):
            self.app.call_later(self._pick_callback, classes[index])


def format_compact_count(count: int) -> str:
    """Return `count` in at most four characters, rounded down: 9999, 12k, 1.2M."""
    if count < 10_000:
        return str(count)
    if count < 1_000_000:
        return f"{count // 1000}k"
    if count < 10_000_000:
        return f"{count // 100_000 / 10}M"
    return f"{count // 1_000_000}M"
