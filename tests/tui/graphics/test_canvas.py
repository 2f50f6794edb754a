"""The frame-diffing canvas. pyte, a terminal emulator, interprets what it sends."""

import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rich.segment import Segment
from rich.style import Style

from birchlog.tui.graphics import kitty
from birchlog.tui.graphics.bitmap import create_bitmap
from birchlog.tui.graphics.canvas import IMAGE_MARKER, Canvas, Placement
from birchlog.tui.graphics.report import create_color_wheel
from birchlog.tui.graphics.terminal import Terminal

TERMINAL = Terminal(true_color=True, sixel_color_count=256, measured_cell_size=(10, 20))
STYLES = [
    Style.parse(s) for s in ("none", "bold #102030", "#ff0000 on #000080", "reverse on #000080")
]
segments = st.builds(Segment, st.sampled_from(["ab", "  ", "a ", "語"]), st.sampled_from(STYLES))
frames = st.lists(st.lists(segments, min_size=4, max_size=4), min_size=3, max_size=3)


def emulate_terminal(output):
    screen = pyte.Screen(9, 3)
    pyte.Stream(screen).feed(output)
    cells = [screen.buffer[y][x] for y in range(3) for x in range(8)]
    return [c._replace(fg="") if c.data == " " and not c.reverse else c for c in cells]


@given(st.lists(frames, min_size=1, max_size=4))
def test_the_changes_add_up_to_the_last_frame(sequence):
    canvas = Canvas(TERMINAL)
    sent = "".join(canvas.render_frame(frame, []) for frame in sequence)
    plain = "\r\n".join("".join(s.style.render(s.text) for s in line) for line in sequence[-1])
    assert emulate_terminal(sent) == emulate_terminal(plain)
    assert canvas.render_frame(sequence[-1], []) == ""


@pytest.mark.parametrize(("renderer", "is_resent"), [("kitty", False), ("sixel", True)])
def test_pixels_are_sent_again_only_when_the_terminal_has_lost_them(renderer, is_resent):
    bitmap = create_bitmap(create_color_wheel(), (4, 2), renderer, TERMINAL)
    canvas, placements = Canvas(TERMINAL), [Placement(0, 0, bitmap)]

    def sends_pixels(*lines):
        return bitmap.data[:99] in canvas.render_frame(
            [[Segment(line)] for line in lines], placements
        )

    assert sends_pixels(IMAGE_MARKER * 4, IMAGE_MARKER * 4, "name")
    assert not sends_pixels(IMAGE_MARKER * 4, IMAGE_MARKER * 4, "mark")
    assert not sends_pixels(IMAGE_MARKER * 4, "menu", "mark")
    assert sends_pixels(IMAGE_MARKER * 4, IMAGE_MARKER * 4, "mark") == is_resent
    canvas.reset()
    assert sends_pixels(IMAGE_MARKER * 4, IMAGE_MARKER * 4, "mark")


def test_kitty_ids_are_reused_but_never_that_of_an_image_in_view():
    canvas, image = Canvas(TERMINAL), Image.new("RGB", (1, 2))
    image_ids = kitty.get_image_ids(true_color=True)
    visible_bitmap = create_bitmap(image, (1, 1), "kitty", TERMINAL)
    for _ in range(2 * len(image_ids)):
        transient_bitmap = create_bitmap(image, (1, 1), "kitty", TERMINAL)
        canvas.render_frame(
            [[Segment(IMAGE_MARKER * 2)]],
            [Placement(0, 0, transient_bitmap), Placement(1, 0, visible_bitmap)],
        )
        assert (
            canvas.kitty_ids[visible_bitmap],
            len(set(canvas.kitty_ids.values())),
        ) == (
            image_ids[1],
            len(canvas.kitty_ids),
        )
    assert set(canvas.kitty_ids.values()) == set(image_ids)
