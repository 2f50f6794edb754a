"""A question at the bottom of the screen: a text input, and the choices that match its text."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.reactive import var
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from ...engine.text import escape_unprintable
from ..tasks import do_nothing
from ..widgets.bars import KEY_STYLE, MUTED_STYLE, Bar, BarItem
from ..widgets.text_layout import truncate_end

CANCEL_KEYS = ("escape", "ctrl+c")


class Choice(NamedTuple):
    label: str
    on_choose: Callable[[], object]
    key: str = ""
    completion: str = ""  # If set, choosing puts this text in the input, and the prompt stays.


class OrderedInput(Input):
    """An `Input` whose editing keys take effect before the next key is read."""

    BINDINGS: ClassVar[list[BindingType]] = [
        replace(binding, priority=True)
        for binding in Binding.make_bindings([*Input.BINDINGS, ("ctrl+h", "delete_left")])
    ]


class Prompt(ModalScreen[None], inherit_bindings=False):
    """Asks `question`.

    Args:
        question: The label before the input.
        get_choices: Maps the stripped text to its choices. Called after every edit.
        text: The input's initial text.
        on_cancel: Called if the prompt is closed without a choice.
    """

    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(",".join(CANCEL_KEYS), "cancel", priority=True),
        Binding("enter", "submit", priority=True),
        Binding("right,down,tab", "move_highlight(1)", priority=True),
        Binding("left,up,shift+tab", "move_highlight(-1)", priority=True),
    ]

    highlighted_index = var(0, init=False, always_update=True)

    def __init__(
        self,
        question: str,
        get_choices: Callable[[str], Sequence[Choice]],
        text: str = "",
        on_cancel: Callable[[], object] = do_nothing,
    ) -> None:
        super().__init__()
        self.input = OrderedInput(escape_unprintable(text), select_on_focus=False, compact=True)
        self.input.cursor_blink = False
        self.choices: Sequence[Choice] = ()
        self._question, self._get_choices, self._cancel_callback = question, get_choices, on_cancel
        self._choice_bar, self._hint = Bar(), Static()

    def compose(self) -> ComposeResult:
        question = truncate_end(self._question, self.app.size.width // 2)
        yield self._choice_bar
        yield Horizontal(
            Static(Content.styled(f" {question}: ", KEY_STYLE)), self.input, self._hint
        )

    def on_mount(self) -> None:
        self.set_focus(self.input)
        self.watch(self.input, "value", self.update_choices)

    def consume_input(self, event: events.Event) -> bool:
        """Insert typed or pasted text, and return whether `event` was such text."""
        if isinstance(event, events.Paste):
            text = escape_unprintable(" ".join(event.text.split()))
        elif isinstance(event, events.Key) and event.is_printable:
            text = event.character or ""
        else:
            return False
        self.input.replace(text, *self.input.selection)
        return True

    def update_choices(self) -> None:
        """Recompute the choices for the current text."""
        self.choices = self._get_choices(self.input.value.strip())
        self.highlighted_index = 0

    def get_hint(self) -> str:
        """Return the instructions at the end of the input line."""
        return "tab other choice · esc cancel" if len(self.choices) > 1 else "esc cancel"

    def is_choice_listed(self, index: int) -> bool:
        """Return whether the bar lists a choice, which it need not if it is shown elsewhere."""
        return True

    def watch_highlighted_index(self, highlighted_index: int) -> None:
        width = self.app.size.width
        items = [
            BarItem.from_key(
                choice.key,
                truncate_end(escape_unprintable(choice.label), width - 6),
                partial(self.submit_choice, index),
                index == highlighted_index,
            )
            for index, choice in enumerate(self.choices)
        ]
        first_index = 0
        while sum(item.width for item in items[first_index : highlighted_index + 1]) > width:
            first_index += 1
        listed = (i for i in range(first_index, len(items)) if self.is_choice_listed(i))
        self._choice_bar.set_items([items[index] for index in listed])
        hint = f" {self.get_hint()} "
        has_space = len(self._question) + len(self.input.value) + len(hint) + 4 < width
        self._hint.update(Content.styled(hint if has_space else "", MUTED_STYLE))

    def close_and_call(self, callback: Callable[[], object]) -> None:
        """Close the prompt if it is still open, and run `callback` before the next key."""
        if self.app.screen is self:
            self.dismiss()
            callback()

    def submit_choice(self, index: int) -> None:
        """Take the choice at `index`, if there is one."""
        if index >= len(self.choices):
            return
        choice = self.choices[index]
        if choice.completion:
            self.input.replace(escape_unprintable(choice.completion), 0, len(self.input.value))
        else:
            self.close_and_call(choice.on_choose)

    def action_submit(self) -> None:
        self.submit_choice(self.highlighted_index)

    def action_cancel(self) -> None:
        self.close_and_call(self._cancel_callback)

    def action_move_highlight(self, step: int) -> None:
        self.highlighted_index = (self.highlighted_index + step) % max(1, len(self.choices))

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_cancel()
