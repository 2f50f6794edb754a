"""The built-in themes. Textual's own can be chosen too."""

from textual.theme import Theme

THEMES = (
    Theme(
        name="birch",
        primary="#A3C98A",
        accent="#A3C98A",
        warning="#E69F00",
        error="#E69F00",
        foreground="#E6E4DC",
        background="#16181A",
        surface="#202326",
        panel="#2C3034",
    ),
    Theme(
        name="birch-light",
        primary="#3F6F2A",
        accent="#3F6F2A",
        warning="#9A5B00",
        error="#9A5B00",
        foreground="#24262A",
        background="#F7F5EF",
        surface="#EAE7DE",
        panel="#DAD6CA",
        dark=False,
    ),
)
