"""Detection of the terminal's capabilities."""

import pytest

from birchlog.tui.graphics import probe, tmux
from birchlog.tui.graphics.report import get_advice, print_terminal_report

RGB, CELL_REPLY = "\x1bP1$r0;48:2::1:2:3m\x1b\\", "\x1b[6;19;9t"


def format_name_reply(name):
    return f"\x1bP>|{name}\x1b\\"


@pytest.mark.parametrize(
    ("replies", "renderer", "true_color"),
    [
        ("", "blocks", False),
        ("\x1b[?1;2c", "blocks", False),
        (format_name_reply("kitty(0.26.5)") + "\x1b[?62;c", "blocks", True),
        (format_name_reply("kitty(0.41.1)") + "\x1b[?62;c", "kitty", True),
        (format_name_reply("ghostty 1.1.3") + "\x1b[?62;22c", "kitty", True),
        (
            format_name_reply("WezTerm 20240203-110809") + CELL_REPLY + "\x1b[?65;4;6c",
            "sixel",
            True,
        ),
        (
            format_name_reply("XTerm(379)") + RGB + CELL_REPLY + "\x1b[?1;0;256S\x1b[?63;1;4c",
            "sixel",
            True,
        ),
        (
            format_name_reply("XTerm(379)") + RGB + CELL_REPLY + "\x1b[?1;0;16S\x1b[?63;1;4c",
            "blocks",
            True,
        ),
        (RGB + CELL_REPLY + "\x1b[?64;1;14;42c", "blocks", True),
        ("\x1bP1$r0;48;5;16m\x1b\\\x1b[?62;4c", "blocks", False),
    ],
)
def test_replies_decide_the_renderer(monkeypatch, replies, renderer, true_color):
    monkeypatch.delenv("COLORTERM", raising=False)
    terminal = probe.parse_replies(replies)
    assert (terminal.best_renderer, terminal.true_color) == (renderer, true_color)


@pytest.mark.parametrize(
    ("output", "renderer", "expected_advice"),
    [
        ("kitty(0.41.1)|256,RGB|on||7 1 0", "kitty", ""),
        ("kitty(0.41.1)|256,RGB|0||7 1 0", "blocks", "allow-passthrough"),
        ("XTerm(379)|256,sixel|1||7 1 0", "blocks", "terminal-features"),
        ("XTerm(379)|256,RGB|on|3.4|7 1 0", "blocks", "real pixels"),
        ("XTerm(379)|256,RGB,sixel|on|3.4|7 1 0", "sixel", ""),
    ],
)
def test_inside_tmux_its_client_decides(monkeypatch, output, renderer, expected_advice):
    monkeypatch.setattr(tmux, "measure_cell_size", lambda: (9, 19))
    terminal = tmux.parse_client(output, has_sixel="|3.4|" in output).terminal
    assert terminal.best_renderer == renderer
    assert expected_advice in " ".join(get_advice(terminal))


def test_the_report_sends_no_escape_codes_into_a_pipe(capsys):
    print_terminal_report()
    output = capsys.readouterr().out
    assert "block glyphs" in output and "\x1b" not in output


@pytest.mark.parametrize(("version", "expected_limit"), [("3.4", 9), ("3.6a", 9), ("next-3.7", 19)])
def test_the_limits_of_tmux_apply_also_where_it_cannot_be_queried(version, expected_limit):
    terminal = probe.parse_replies(format_name_reply(f"tmux {version}") + "\x1b[?1;2;4c")
    assert terminal.in_tmux and terminal.sixel_image_limit == expected_limit
    client = tmux.parse_client(f"XTerm(379)|sixel|on|{version}|7 1 0", has_sixel=True)
    assert client.terminal.sixel_image_limit == expected_limit
