"""The three renderers, checked by decoding their output."""

import base64
import io
import re
from functools import partial

import numpy as np
import pyte
import pytest
from PIL import Image

from birchlog.tui.graphics import blocks, kitty, sixel
from birchlog.tui.graphics.bitmap import create_bitmap
from birchlog.tui.graphics.report import create_color_wheel
from birchlog.tui.graphics.scatter import draw_points
from birchlog.tui.graphics.terminal import Terminal

TERMINAL = Terminal(true_color=True, sixel_color_count=256, measured_cell_size=(10, 20))


@pytest.mark.parametrize("glyph", blocks.GLYPHS)
def test_a_cell_shaped_like_a_glyph_is_drawn_exactly(glyph):
    pixels = np.where(blocks.create_glyph_masks()[glyph][..., None], [250, 0, 100], [0, 50, 0])
    cells = blocks.encode_image(Image.fromarray(pixels.astype(np.uint8)), 1, 1, true_color=True)
    assert cells == [[(glyph, "38;2;250;0;100", "48;2;0;50;0", "")]]


def test_256_colours_are_the_nearest_in_the_palette():
    palette = np.array([list(bytes.fromhex(color)) for color in pyte.graphics.FG_BG_256[16:]])
    colors = np.random.default_rng(0).uniform(0, 255, (500, 3)).astype(np.float32)
    colors[:100] = colors[:100, :1] + colors[:100] / 50
    errors = ((colors[:, None] - palette) ** 2).sum(axis=2)
    assert np.allclose(
        errors[range(500), blocks.find_nearest_xterm_colors(colors) - 16], errors.min(axis=1)
    )


def decode_sixel(data):
    width, height, body = re.fullmatch(r'\x1bP0;1q"1;1;(\d+);(\d+)(.*)\x1b\\', data).groups()
    pixels, palette, x, y, color = np.full((int(height), int(width), 3), -999.0), {}, 0, 0, None
    tokens = r"#(\d+)(?:;2;(\d+);(\d+);(\d+))?|(?:!(\d+))?([?-~])|([$-])"
    for register, r, g, b, count, glyph, motion in re.findall(tokens, body):
        if r:
            palette[register] = [int(part) * 2.55 for part in (r, g, b)]
        elif register:
            color = palette[register]
        elif motion:
            x, y = 0, y + 6 * (motion == "-")
        else:
            for bit in (bit for bit in range(6) if ord(glyph) - 63 >> bit & 1):
                pixels[y + bit, x : x + int(count or 1)] = color
            x += int(count or 1)
    return pixels


def test_a_sixel_image_decodes_to_the_image():
    random = np.random.default_rng(0)
    colors = random.integers(4, size=(20, 3)).astype(np.uint8) * 85
    pixels = colors[random.integers(20, size=(25, 8))].repeat(5, axis=1)
    decoded = decode_sixel(sixel.encode_image(Image.fromarray(pixels), 40, 25, 256))
    assert np.abs(decoded - pixels).max() <= 2.55 / 2  # Sixel colours are percentages.


def test_on_a_fast_link_a_gradient_has_no_bands():
    ramp = Image.linear_gradient("L").convert("RGB")
    errors = {}
    for is_fast in (False, True):
        decoded = decode_sixel(sixel.encode_image(ramp, 256, 256, 256, is_fast))
        errors[is_fast] = np.abs((decoded - np.asarray(ramp)).mean(axis=(1, 2)))[8:-8].mean()
    assert errors[True] < 1.5 < errors[False]  # With 32 even levels it is 2.


@pytest.mark.parametrize("point_count", [2, 20_000])
def test_points_are_drawn_where_they_lie_in_their_colours(point_count):
    positions = np.tile(np.float32([[0.01, 0.9], [0.02, 0.9]]), point_count // 2)
    color_indexes = np.tile(np.uint8([2, 3]), point_count // 2)
    palette = [(0, 0, 0), (9, 9, 9), (255, 0, 0), (0, 0, 255)]
    draw = partial(draw_points, positions, color_indexes, palette, (20, 8), terminal=TERMINAL)
    pixels = np.zeros((160, 200, 3))
    for x, y, bitmap in draw(renderer="sixel"):
        patch = decode_sixel(bitmap.data)
        pixels[20 * y : 20 * y + len(patch), 10 * x : 10 * x + patch.shape[1]] = patch
    assert np.allclose(pixels[[3, 144, 80], [2, 180, 100]], [palette[2], palette[3], palette[0]])
    cells = draw(renderer="blocks")[0].bitmap.cells
    assert cells[0][0][:2] == ("▘", "38;2;255;0;0") and cells[7][18][:2] == ("▘", "38;2;0;0;255")
    assert sum(cell.text != " " for line in cells for cell in line) == 2


def test_a_grey_image_keeps_its_shades():
    ramp = Image.linear_gradient("L").convert("RGB")
    sent = Image.open(io.BytesIO(base64.b64decode(kitty.encode_image(ramp, 256, 256))))
    assert len(sent.convert("L").getcolors()) >= 40


def test_a_kitty_upload_decodes_to_the_image_and_passes_through_tmux():
    wheel = create_color_wheel()
    data = kitty.encode_image(wheel, 256, 256)
    direct = kitty.format_upload(20, data, 8, 4, in_tmux=False)
    chunks = re.findall(r"m=([01]);([^\x1b]{1,4096})\x1b", direct)
    assert [more for more, _ in chunks] == ["1"] * (len(chunks) - 1) + ["0"]
    sent = Image.open(io.BytesIO(base64.b64decode("".join(chunk for _, chunk in chunks))))
    assert np.abs(np.asarray(sent.convert("RGB"), float) - np.asarray(wheel)).mean() < 8
    wrapped = kitty.format_upload(20, data, 8, 4, in_tmux=True)
    unwrapped = re.findall(r"\x1bPtmux;((?:[^\x1b]|\x1b\x1b)*)\x1b\\", wrapped)
    assert "".join(unwrapped).replace("\x1b\x1b", "\x1b") == direct


@pytest.mark.parametrize(
    ("size", "cells"), [((300, 150), (20, 5)), ((100, 200), (10, 10)), ((5000, 1), (20, 1))]
)
def test_images_are_letterboxed(size, cells):
    bitmap = create_bitmap(Image.new("RGB", size), (20, 10), "blocks", TERMINAL)
    assert (bitmap.columns, bitmap.lines) == cells


@pytest.mark.parametrize("true_color", [True, False])
def test_kitty_ids_differ_between_panes_and_survive_placeholders(monkeypatch, true_color):
    used_ids = set()
    for pane, pid in enumerate([1, 300, 556, 65_836, 4_194_303, 7]):
        monkeypatch.setenv("TMUX_PANE", f"%{pane * 51}")
        monkeypatch.setattr("os.getpid", lambda pid=pid: pid)
        image_ids = kitty.get_image_ids(true_color)
        assert used_ids.isdisjoint(image_ids)
        used_ids.update(image_ids)
        ((cell,),) = kitty.create_placeholders(image_ids[0], 1, 1, "49")
        high_byte = kitty.DIACRITICS.index(cell.text[3]) if cell.text[3:] else 0
        color = int.from_bytes(bytes(map(int, cell.foreground.split(";")[2:])))
        assert high_byte << 24 | color == image_ids[0]
        assert true_color or cell.foreground.startswith("38;5;")


def test_a_zoomed_sixel_image_fits_the_sequence_limit_of_tmux():
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(600, 900, 3), dtype="u1"))
    terminal = Terminal(sixel_color_count=256, in_tmux=True)
    assert 300_000 < len(create_bitmap(noise, (90, 30), "sixel", terminal).data) < 1 << 20
