"""Support for tmux, which replies to queries itself and so hides the outer terminal."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .terminal import Terminal, measure_cell_size

MAX_SEQUENCE_BYTES = 1_000_000  # tmux discards an escape sequence that is longer than 1 MiB.
CLIENT_FORMAT = (
    "#{client_termtype}|#{client_termfeatures}|#{allow-passthrough}|#{version}|"
    "#{client_pid} #{window_active} #{window_layout} #{window_zoomed_flag} #{pane_in_mode}"
)


class TmuxClient(NamedTuple):
    """The attached terminal. `pane_state` changes when tmux redraws the pane and loses images."""

    terminal: Terminal
    pane_state: str


def run_command(command: str, *arguments: str) -> str | None:
    """Return the output of a tmux command for this pane, or None if tmux cannot be reached."""
    if not (os.environ.get("TMUX") and (pane := os.environ.get("TMUX_PANE"))):
        return None
    try:
        command_line = ["tmux", command, "-t", pane, *arguments]
        output = subprocess.check_output(command_line, stderr=subprocess.DEVNULL, timeout=2)
    except OSError, subprocess.SubprocessError:
        return None
    return output.decode(errors="replace").strip()


def query_client(has_sixel: bool) -> TmuxClient | None:
    """Return the attached client, or None outside tmux. `has_sixel` describes tmux's build."""
    output = run_command("display-message", "-p", CLIENT_FORMAT)
    return parse_client(output, has_sixel) if output else None


def get_sixel_image_limit(version: str) -> int:
    """Return the number of sixel images that a `version` of tmux keeps for redraws."""
    return 19 if tuple(map(int, re.findall(r"\d+", version))) >= (3, 7) else 9


def parse_client(output: str, has_sixel: bool) -> TmuxClient:
    """Return the client that `output`, an expansion of `CLIENT_FORMAT`, describes."""
    name, feature_list, passthrough, version, pane_state = output.rsplit("|", 4)
    features = feature_list.split(",")
    terminal = Terminal(
        name,
        reports_cursor=True,
        true_color="RGB" in features,
        sixel_color_count=256 if "sixel" in features and has_sixel else 0,
        measured_cell_size=measure_cell_size(),
        in_tmux=True,
        # Before 3.3 the option does not exist, and passthrough is always on.
        tmux_passthrough=passthrough not in ("0", "off"),
        tmux_has_sixel=has_sixel,
        sixel_image_limit=get_sixel_image_limit(version),
    )
    return TmuxClient(terminal, pane_state)


@contextmanager
def allow_passthrough() -> Iterator[None]:
    """Turn on `allow-passthrough` for this pane during the block, unless the pane sets it."""
    is_unset = run_command("show-options", "-pqv", "allow-passthrough") == ""
    is_changed = is_unset and run_command("set-option", "-p", "allow-passthrough", "on") is not None
    try:
        yield
    finally:
        if is_changed:
            run_command("set-option", "-pu", "allow-passthrough")


def wrap_passthrough(sequence: str) -> str:
    """Return an escape `sequence` addressed to the terminal outside tmux."""
    return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"
