"""Runs a command in a pseudo-terminal that replies to queries as a real terminal would."""

import fcntl
import math
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self

CELL_WIDTH, CELL_HEIGHT = 10, 20
COMMON_REPLIES = {
    b"\x1b[c": b"\x1b[?62;22c",
    b"\x1b[6n": b"\x1b[2;2R",
    b"\x1b[16t": b"\x1b[6;%d;%dt" % (CELL_HEIGHT, CELL_WIDTH),
    b"\x1bP$qm\x1b\\": b"\x1bP1$r0;48:2::1:2:3m\x1b\\",
}
REPLIES_BY_RENDERER = {
    "blocks": COMMON_REPLIES,
    "sixel": COMMON_REPLIES | {b"\x1b[c": b"\x1b[?62;4;22c"},
    "kitty": COMMON_REPLIES | {b"\x1b[>q": b"\x1bP>|kitty(0.41.1)\x1b\\"},
}


class Pseudoterminal:
    def __init__(
        self,
        command: Sequence[object],
        replies: Mapping[bytes, bytes] = COMMON_REPLIES,
        size: tuple[int, int] = (160, 40),
        bytes_per_second: float = math.inf,
        **environment: str,
    ) -> None:
        self.bytes_per_second = bytes_per_second
        self.replies = dict(replies)
        self.output = bytearray()
        self.scanned_length = 0  # The output up to here has been searched for queries.
        self.master, self.slave = os.openpty()
        columns, lines = size
        window_size = struct.pack("HHHH", lines, columns, columns * CELL_WIDTH, lines * CELL_HEIGHT)
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, window_size)
        excluded_names = {
            "TMUX",
            "COLUMNS",
            "LINES",
            "COLORTERM",
            "NO_COLOR",
            "SSH_TTY",
            "SSH_CONNECTION",
        }
        inherited = {
            name: value for name, value in os.environ.items() if name not in excluded_names
        }
        self.start_time = time.perf_counter()
        self.process = subprocess.Popen(
            [str(part) for part in command],
            env=inherited | {"TERM": "xterm-256color"} | environment,
            preexec_fn=lambda: os.login_tty(self.slave),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.disconnect()

    def disconnect(self) -> None:
        """Close the terminal, as a dropped connection does."""
        if self.master >= 0:
            os.close(self.master)
            os.close(self.slave)
            self.master = -1

    def send_keys(self, keys: str) -> int:
        """Send `keys`, and return the offset at which the following output will start."""
        os.write(self.master, keys.encode())
        return len(self.output)

    def read_output(self, timeout_seconds: float) -> bool:
        """Read any output that arrives within the timeout, and reply to its queries."""
        if not select.select([self.master], [], [], timeout_seconds)[0]:
            return False
        with suppress(OSError):
            chunk = os.read(self.master, 1 << 20)
            self.output += chunk
            time.sleep(len(chunk) / self.bytes_per_second)
        query_pattern = re.compile(b"|".join(map(re.escape, self.replies)) or b"(?!)")
        for query in query_pattern.finditer(bytes(self.output[self.scanned_length :])):
            os.write(self.master, self.replies[query[0]])
        # An escape sequence at the very end may be the first half of a query.
        partial_query = re.search(rb"\x1b(\[[>\d]*|P\$?q?m?\x1b?)?\Z", self.output[-8:])
        self.scanned_length = len(self.output) - (len(partial_query[0]) if partial_query else 0)
        return True

    def wait_until(
        self, condition: Callable[[bytes], object], start: int = 0, timeout_seconds: float = 120
    ) -> float:
        """Read until the output from `start` on satisfies `condition`, and return that time."""
        deadline = time.monotonic() + timeout_seconds
        while not condition(bytes(self.output[start:])):
            while not self.read_output(0.05):
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Timed out. The output ends with: {self.output[-1500:]!r}")
            self.wait_until_quiet(0)
        return time.perf_counter()

    def wait_until_quiet(self, timeout_seconds: float = 0.3) -> None:
        """Read until no output has arrived for `timeout_seconds`."""
        while self.read_output(timeout_seconds):
            pass
