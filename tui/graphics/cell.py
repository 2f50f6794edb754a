"""One character cell of the terminal."""

from typing import NamedTuple


class Cell(NamedTuple):
    """A glyph with its SGR parameters.

    `text` is empty if a wide glyph or a sixel image covers the cell. `foreground` is empty if it
    has no visible effect, as on a space.
    """

    text: str
    foreground: str
    background: str
    effects: str = ""


type CellGrid = list[list[Cell]]
