"""Small text functions that every layer may import without loading NumPy."""

from collections.abc import Iterable


def escape_unprintable(text: str) -> str:
    """Return `text` with control characters escaped, so that it cannot control a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the regular plural."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_names(names: Iterable[str], max_count: int = 6) -> str:
    """Return `names` as a list for a message, with an ellipsis if there are over `max_count`."""
    names = list(names)
    return ", ".join(
        names if len(names) <= max_count else [*names[: max_count - 2], "...", names[-1]]
    )
