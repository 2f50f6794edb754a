"""The real command in a pseudo-terminal."""

import re
import signal
import subprocess
import sys
import termios
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyte
import pytest
from PIL import Image

import birchlog
from benchmarks.pseudoterminal import REPLIES_BY_RENDERER, Pseudoterminal
from birchlog.tui.graphics.terminal import Terminal
from birchlog.tui.services import FrameAcknowledgements

COMMAND = [sys.executable, "-m", "birchlog"]
CURSOR_QUERY = b"\x1b[6n"


@pytest.fixture
def path(project):
    project.close()
    return project.path


def shows_text(text):
    def condition(output):
        screen = pyte.Screen(160, 40)
        pyte.ByteStream(screen).feed(re.sub(rb"\x1b[P_].*?\x1b\\", b"", output))
        return text in "".join(screen.display)

    return condition


def wait_for_page(terminal):
    terminal.wait_until(lambda output: output.count(CURSOR_QUERY) > 1)


def wait_for_exit(terminal):
    terminal.wait_until(lambda output: b"are confirmed, and saved" in output)
    return terminal.process.wait()


@pytest.mark.parametrize(
    ("renderer", "image_sequence", "count"),
    [("kitty", b"a=T,U=1", 21), ("sixel", b"\x1bP0;1q", 21), ("blocks", b"48;2;200;40;40", 7 * 2)],
)
def test_images_are_sent_once_and_keys_cost_little(path, renderer, image_sequence, count):
    with Pseudoterminal([*COMMAND, "label", path], REPLIES_BY_RENDERER[renderer]) as terminal:
        wait_for_page(terminal)
        assert terminal.output.count(image_sequence) == count
        start = terminal.send_keys("a")
        terminal.wait_until(shows_text("accepted"))
        # The status line's spinner depends on the clock, not on the key.
        assert len(re.sub(rb"\x1b\[39;\d+H[^H]*", b"", terminal.output[start:])) < 1000
        terminal.send_keys("q")
        assert wait_for_exit(terminal) == 0


def test_a_partial_project_is_completed_while_keys_work(create_partial_project, photo_directory):
    (photo_directory / "broken.jpg").write_bytes(b"not an image")
    project_path = create_partial_project(photo_directory)
    with Pseudoterminal([*COMMAND, "label", project_path]) as terminal:
        wait_for_page(terminal)
        terminal.send_keys("a")
        terminal.wait_until(shows_text("1 of 12 confirmed"))
        assert b"Embedding " in terminal.output
        terminal.send_keys("q")
        assert wait_for_exit(terminal) == 0
        assert b"broken.jpg" in terminal.output
    with birchlog.open(project_path) as project:
        assert project.embedding_progress is None and project.confirmed.sum() == 1


def test_resuming_needs_no_numba(path):
    command = [sys.executable, "-X", "importtime", "-m", "birchlog", "label", path]
    with Pseudoterminal(command) as terminal:
        wait_for_page(terminal)
        assert b"textual.app" in terminal.output
        # The warm-up thread may have begun this import, but the page must not wait for its end.
        assert not re.search(rb"\| +numba\r?\n", terminal.output.rpartition(CURSOR_QUERY)[0])


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_terminal(path, signal_number):
    with Pseudoterminal([*COMMAND, "label", path]) as terminal:
        wait_for_page(terminal)
        terminal.process.send_signal(signal_number)
        assert wait_for_exit(terminal) == 128 + signal_number
        for reset_sequence in (b"\x1b[?1049l", b"\x1b[?25h", b"\x1b[?1003l"):
            assert reset_sequence in terminal.output
        assert termios.tcgetattr(terminal.master)[3] & termios.ECHO


def test_a_dropped_connection_ends_the_process_and_keeps_the_marks(path):
    with Pseudoterminal([*COMMAND, "label", path]) as terminal:
        wait_for_page(terminal)
        terminal.send_keys("a")
        terminal.wait_until(shows_text("accepted"))
        terminal.disconnect()
        terminal.process.wait(60)
    with birchlog.open(path) as project:
        assert project.marks([0]) == [(0, ())]


def test_a_key_counts_only_after_the_terminal_has_drawn_the_page(path):
    with Pseudoterminal([*COMMAND, "label", path]) as terminal:
        terminal.wait_until(lambda output: CURSOR_QUERY in output)
        reply = terminal.replies.pop(CURSOR_QUERY)
        wait_for_page(terminal)
        terminal.send_keys("a")
        terminal.wait_until(shows_text("marked nothing"))
        terminal.send_keys(reply.decode() + "la")
        terminal.wait_until(shows_text("accepted"))
    with birchlog.open(path) as project:
        assert project.confirmed.nonzero()[0].tolist() == [3]


def test_the_demo_runs_in_a_silent_terminal_without_colour(tmp_path):
    command = [*COMMAND, "demo", "--project", tmp_path / "digits"]
    with Pseudoterminal(command, {}, (80, 24), NO_COLOR="1") as terminal:
        terminal.wait_until(shows_text("Name each cluster"))
        terminal.send_keys("q")
        assert wait_for_exit(terminal) == 0
        assert b"0 of 1,797 items" in terminal.output


def test_skipped_files_are_not_hidden_by_the_first_page(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "good.png")
    (tmp_path / "empty.png").touch()
    np.savez(source := tmp_path / "two.npz", X=np.eye(2), names=["good.png", "empty.png"])
    command = [*COMMAND, "label", source, "--images", tmp_path, "--project", tmp_path / "two"]
    with Pseudoterminal(command) as terminal:
        terminal.wait_until(shows_text("Skipped 1 unreadable file;"))
        terminal.send_keys("q")
        assert wait_for_exit(terminal) == 0
        assert b"it is empty" in terminal.output


def test_labelling_without_a_terminal_is_refused(path):
    result = subprocess.run(
        [*COMMAND, "label", path], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == 1 and b"ssh -t" in result.stderr


@pytest.mark.parametrize(("seconds", "is_fast"), [(0.1, True), (0.3, None), (0.8, False)])
def test_a_link_is_fast_or_slow_by_the_time_that_a_page_takes(seconds, is_fast):
    """Between the two limits, which `None` stands for, the earlier verdict stays."""
    for was_fast in (False, True):
        screen = SimpleNamespace(call_after_refresh=lambda function, callback: function(callback))
        app = SimpleNamespace(screen=screen, write_sequence=lambda sequence: None)
        bitmaps = SimpleNamespace(terminal=Terminal(reports_cursor=True), is_fast_link=was_fast)
        acknowledgements = FrameAcknowledgements(app, bitmaps, timeout_seconds=1000)
        with patch("time.monotonic", return_value=0):
            acknowledgements.count_output(1_000_000)
            acknowledgements.request(lambda time: None)
        acknowledgements.handle_reply(seconds)
        assert bitmaps.is_fast_link == (was_fast if is_fast is None else is_fast)
