"""The kitty renderer: an image is uploaded once, and shown wherever its placeholders are.

Placeholders are ordinary text, so tmux stores and redraws them.
"""

import base64
import io
import os

from PIL import Image

from . import tmux
from .cell import Cell, CellGrid
from .palette import MAX_TILE_PIXELS, quantize_colors

PLACEHOLDER = "\U0010eeee"
# The protocol encodes a number as the combining character at that index of this list.
DIACRITIC_RANGES = """
305 30D-30E 310 312 33D-33F 346 34A-34C 350-352 357 35B 363-36F 483-487 592-595 597-599 59C-5A1
5A8-5A9 5AB-5AC 5AF 5C4 610-617 657-65B 65D-65E 6D6-6DC 6DF-6E2 6E4 6E7-6E8 6EB-6EC 730 732-733
735-736 73A 73D 73F-741 743 745 747 749-74A 7EB-7F1 7F3 816-819 81B-823 825-827 829-82D 951 953-954
F82-F83 F86-F87 135D-135F 17DD 193A 1A17 1A75-1A7C 1B6B 1B6D-1B73 1CD0-1CD2 1CDA-1CDB 1CE0
1DC0-1DC1 1DC3-1DC9 1DCB-1DCC 1DD1-1DE6 1DFE 20D0-20D1 20D4-20D7 20DB-20DC 20E1 20E7 20E9 20F0
2CEF-2CF1 2DE0-2DFF A66F A67C-A67D A6F0-A6F1 A8E0-A8F1
"""
DIACRITICS = [
    chr(code)
    for ends in (span.split("-") for span in DIACRITIC_RANGES.split())
    for code in range(int(ends[0], 16), int(ends[-1], 16) + 1)
]
ID_LOW_BYTES = range(16, 256)  # tmux rewrites the first sixteen of the 256 colours.
CHUNK_BYTES = 4096
TILE_COLOR_COUNT = 96


def get_image_ids(true_color: bool) -> range:
    """Return this process's image ids. All panes of tmux share the ids of one terminal.

    A placeholder holds an id's highest byte in a diacritic, and the others in its colour. With
    true colour there is room for the process id; without, for the number of the tmux pane.
    """
    if true_color:
        prefix = os.getpid() << 8
    else:
        pane = os.environ.get("TMUX_PANE", "").removeprefix("%")
        prefix = (int(pane) if pane.isdecimal() else os.getpid()) % 256 << 24
    return range(prefix + ID_LOW_BYTES.start, prefix + ID_LOW_BYTES.stop)


def encode_image(image: Image.Image, width: int, height: int) -> str:
    """Return `image` as a base64 PNG of at most `width` x `height`, which the terminal scales."""
    scale = min(1.0, max(image.width / width, image.height / height, 256 / max(width, height)))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    scaled = image.resize(size, Image.Resampling.BICUBIC)
    if size[0] * size[1] <= MAX_TILE_PIXELS:
        scaled = quantize_colors(scaled, TILE_COLOR_COUNT)
    return encode_png(scaled)


def encode_png(image: Image.Image) -> str:
    """Return `image` as a base64 PNG."""
    png = io.BytesIO()
    image.save(png, "PNG")
    return base64.standard_b64encode(png.getvalue()).decode()


def format_upload(image_id: int, data: str, columns: int, lines: int, in_tmux: bool) -> str:
    """Return the commands that replace image `image_id`. q=2 suppresses replies."""
    commands = [format_delete(image_id, in_tmux)]
    for start in range(0, len(data), CHUNK_BYTES):
        header = "" if start else f"a=T,U=1,f=100,i={image_id},c={columns},r={lines},"
        has_more = int(start + CHUNK_BYTES < len(data))
        chunk = data[start : start + CHUNK_BYTES]
        commands.append(_format_command(f"{header}q=2,m={has_more};{chunk}", in_tmux))
    return "".join(commands)


def format_delete(image_id: int, in_tmux: bool) -> str:
    """Return the command that frees image `image_id`."""
    return _format_command(f"a=d,d=I,i={image_id},q=2", in_tmux)


def _format_command(body: str, in_tmux: bool) -> str:
    sequence = f"\x1b_G{body}\x1b\\"
    return tmux.wrap_passthrough(sequence) if in_tmux else sequence


def create_placeholders(image_id: int, columns: int, lines: int, background: str) -> CellGrid:
    """Return the cells that show an image. Each encodes its position, so it can be sent alone."""
    high, red, green, blue = image_id.to_bytes(4)
    foreground = f"38;2;{red};{green};{blue}" if red or green else f"38;5;{blue}"
    suffix = DIACRITICS[high] if high else ""
    endings = [column + suffix for column in DIACRITICS[:columns]]
    return [
        [Cell(PLACEHOLDER + line + ending, foreground, background) for ending in endings]
        for line in DIACRITICS[:lines]
    ]
