"""Type-ahead safety: a key never marks a page that the user has not seen."""

from functools import partial
from typing import Any

from textual import events
from textual.screen import Screen

from ..services import Services


class InputGuard:
    """Tracks since when the page of `screen` has been visible.

    The screen calls `block` when it starts to replace its page, `watch_page` once it holds the new
    one, and `allow_input` before it marks anything.
    """

    def __init__(self, screen: Screen[Any], services: Services) -> None:
        self._screen, self._services = screen, services
        self._visible_since: float | None = None
        self._request_token: object | None = None  # Set while an acknowledgement is awaited.
        self._discard_deadline = 0.0

    @property
    def is_page_visible(self) -> bool:
        return self._visible_since is not None

    def block(self) -> None:
        """Refuse input until a new page is visible."""
        self._visible_since = self._request_token = None

    def unblock(self) -> None:
        """Allow input on the old page again, after replacing it has failed."""
        if self._request_token is None:
            self._visible_since = self._services.input_time

    def watch_page(self) -> None:
        """Allow input once the terminal has drawn the page that the screen now holds."""
        self._visible_since, self._request_token = None, object()
        callback = partial(self._handle_acknowledgement, self._request_token)
        self._services.acknowledgements.request(callback)

    def handle_screen_resume(self) -> None:
        """Watch again for a page that arrived while another screen covered it."""
        if self._request_token:
            self.watch_page()

    def _handle_acknowledgement(self, token: object, time: float) -> None:
        if token is self._request_token and self._screen.app.screen is self._screen:
            self._visible_since, self._request_token = time, None

    def allow_input(self, is_for_whole_page: bool = False) -> bool:
        """Return whether the current key was pressed with the page visible, and say so if not.

        A key `is_for_whole_page` also needs the page to have been visible for `min_view_seconds`.
        """
        input_time = self._services.input_time
        if self._visible_since is not None:
            delay = self._services.timing.min_view_seconds if is_for_whole_page else 0.0
            if input_time >= self._visible_since + delay:
                return True
            if is_for_whole_page:
                # Restart the delay, so that a key that is held down never passes.
                self._visible_since = max(self._visible_since, input_time)
        self._services.show_message(
            "That key came before you could see this page, so it marked nothing."
        )
        return False

    def discard_typing(self) -> None:
        """Discard the text that follows a key whose prompt did not open, up to a pause or Enter."""
        pause_seconds = self._services.timing.typing_pause_seconds
        self._discard_deadline = self._services.input_time + pause_seconds

    def consume_input(self, event: events.Event) -> bool:
        """Return whether `event` belongs to discarded typing."""
        if not isinstance(event, events.Key) or event.time >= self._discard_deadline:
            return False
        if event.is_printable:
            self.discard_typing()
        elif event.key == "enter":
            self._discard_deadline = 0.0
        else:
            return False
        self._services.show_message(
            "There was no item to ask about yet, so that typing was dropped."
        )
        return True
