"""The help dialog: a screen's purpose, and every key that works on it."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.screen import ModalScreen

from ..bindings import ACTIONS, ARROW_ACTIONS, GLOBAL_ACTIONS, Keymap, create_bindings
from ..widgets.bars import KEY_STYLE, MUTED_STYLE, style_text
from ..widgets.text_panel import TextPanel

MOUSE_HELP = (
    "Mouse: click to point, right-click to reject, Ctrl+click to select, double-click to zoom or "
    "open, and drag a tile onto another cluster to move it."
)
MAX_COLUMN_WIDTH = 54
MIN_WIDTH_FOR_TWO_KEYS = 46


class HelpDialog(ModalScreen[None], inherit_bindings=False):
    """Shows the template `description`, and the keys of `action_ids`."""

    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *create_bindings("up", "down", "next", "previous"),
        *create_bindings("back", "help", "quit", "confirm", command="dismiss"),
    ]

    def __init__(self, keymap: Keymap, description: str, action_ids: Sequence[str]) -> None:
        super().__init__()
        self._keymap, self._description, self._action_ids = keymap, description, action_ids
        self._panel = TextPanel()

    def compose(self) -> ComposeResult:
        subtitle = self._keymap.format_template("{down} {up} scroll · {back} close")
        self._panel.border_title, self._panel.border_subtitle = "Help", style_text(subtitle)
        yield self._panel

    def on_mount(self) -> None:
        width = min(MAX_COLUMN_WIDTH, (self.app.size.width - 5) // 2)
        local_ids = [action_id for action_id in self._action_ids if action_id not in GLOBAL_ACTIONS]
        global_ids = [action_id for action_id in self._action_ids if action_id in GLOBAL_ACTIONS]
        line_pairs = zip_longest(
            self._format_column("Here", local_ids, width),
            self._format_column("Everywhere", global_ids, width),
            fillvalue=Content(" " * width),
        )
        description = style_text(self._keymap.format_template(self._description))
        table = [left + right for left, right in line_pairs]
        mouse_help = Content.styled(MOUSE_HELP, MUTED_STYLE)
        self._panel.set_lines([description, Content(), *table, Content(), mouse_help])

    def _format_column(self, title: str, action_ids: list[str], width: int) -> list[Content]:
        key_count, key_width = (2, 13) if width >= MIN_WIDTH_FOR_TWO_KEYS else (1, 6)
        entries = [
            (self._format_keys(action_id, key_count), ACTIONS[action_id].help)
            for action_id in action_ids
            if action_id not in ARROW_ACTIONS
        ]
        arrow_keys = [
            self._keymap.format_keys(a, key_count).split() for a in action_ids if a in ARROW_ACTIONS
        ]
        if arrow_keys:  # They share one line, as in "←↓↑→ hjkl".
            keys = " ".join(map("".join, zip_longest(*arrow_keys, fillvalue="")))
            entries.insert(0, (keys, "Move the cursor"))
        lines = [Content.styled(title, "bold")]
        lines += [
            Content.assemble((f"{keys:<{key_width}} ", KEY_STYLE), text) for keys, text in entries
        ]
        return [line.truncate(width, ellipsis=True, pad=True) for line in lines]

    def _format_keys(self, action_id: str, key_count: int) -> str:
        return (
            "legend"
            if action_id == "class_keys"
            else self._keymap.format_keys(action_id, key_count)
        )

    def action_move_cursor(self, dx: int, dy: int) -> None:
        self._panel.scroll_lines(dy)

    def action_show_next_page(self) -> None:
        self._panel.scroll_lines(self._panel.size.height)

    def action_show_previous_page(self) -> None:
        self._panel.scroll_lines(-self._panel.size.height)
