"""Detects capabilities by queries, since SSH drops the environment variables that state them."""

import os
import re
import select
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from . import tmux
from .terminal import Terminal, measure_cell_size

CURSOR_POSITION_QUERY = "\x1b[6n"
QUERIES = (
    "\x1b[>q"  # Name and version.
    "\x1b[48;2;1;2;3m\x1bP$qm\x1b\\\x1b[m"  # Whether an RGB colour reads back unchanged.
    "\x1b[16t"  # Cell size in pixels.
    "\x1b[?1;1;0S"  # Number of sixel colour registers.
    f"{CURSOR_POSITION_QUERY}"
    "\x1b[c"  # Device attributes. Every terminal replies to this, so its reply ends the wait.
    "\r\x1b[K"  # Erases any query that the terminal printed instead of replying.
)
ATTRIBUTES_PATTERN = re.compile(r"\x1b\[\?([\d;]*)c")
LOCAL_TIMEOUT_SECONDS = 0.5
REMOTE_TIMEOUT_SECONDS = 4.0
# These have true colour, although some of their versions cannot read a colour back.
TRUE_COLOR_NAMES = ("foot", "ghostty", "iterm2", "kitty", "konsole", "rio", "vte", "wezterm")


@contextmanager
def probe_terminal() -> Iterator[Callable[[], Terminal]]:
    """Send the queries, and yield a function that waits for the replies.

    Work that is done before calling that function overlaps with the round trip.
    """
    if not (os.isatty(0) and os.isatty(2)):
        yield lambda: parse_replies("")
        return
    tty_attributes = termios.tcgetattr(0)
    timeout = REMOTE_TIMEOUT_SECONDS if "SSH_TTY" in os.environ else LOCAL_TIMEOUT_SECONDS
    deadline = time.monotonic() + timeout
    try:
        tty.setcbreak(0)
        os.write(2, QUERIES.encode())
        yield lambda: _read_terminal(deadline)
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, tty_attributes)


def _read_terminal(deadline: float) -> Terminal:
    replies = ""
    while not ATTRIBUTES_PATTERN.search(replies):
        readable, _, _ = select.select([0], [], [], max(0.0, deadline - time.monotonic()))
        if not readable or not (chunk := os.read(0, 1024)):
            break
        replies += chunk.decode("latin-1")
    terminal = parse_replies(replies, measure_cell_size())
    # Inside tmux the replies describe tmux, and are the only sign of a sixel build before 3.6.
    client = tmux.query_client(has_sixel=terminal.sixel_color_count > 0)
    return client.terminal if client else terminal


def parse_replies(replies: str, cell_size: tuple[int, int] | None = None) -> Terminal:
    """Return the terminal that sent `replies`. `cell_size` is used if they state none."""
    name_match = re.search(r"\x1bP>\|([^\x1b]*)", replies)
    name = name_match[1] if name_match else ""
    true_color = (
        bool(re.search(r"48[:;]2[:;](\d*:)?1[:;]2[:;]3", replies))
        or name.lower().startswith(TRUE_COLOR_NAMES)
        or os.environ.get("COLORTERM") in ("truecolor", "24bit")
    )
    if cell_match := re.search(r"\x1b\[6;([1-9]\d*);([1-9]\d*)t", replies):
        cell_size = int(cell_match[2]), int(cell_match[1])
    reports_cursor = bool(re.search(r"\x1b\[\d+;\d+R", replies))
    terminal = Terminal(name, reports_cursor, true_color, measured_cell_size=cell_size)
    if name.startswith("tmux"):  # Its limits also apply over SSH, where it cannot be queried.
        limit = tmux.get_sixel_image_limit(name)
        terminal = replace(terminal, in_tmux=True, sixel_image_limit=limit)
    attributes = ATTRIBUTES_PATTERN.search(replies)
    if attributes and "4" in attributes[1].split(";")[1:]:
        color_match = re.search(r"\x1b\[\?1;0;(\d+)S", replies)
        return replace(terminal, sixel_color_count=int(color_match[1]) if color_match else 256)
    return terminal
