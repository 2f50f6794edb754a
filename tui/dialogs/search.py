"""The prompt that searches the items by words."""

from collections.abc import Callable
from functools import partial

from ..view_models import Summary
from .prompt import Choice, Prompt


def create_search_prompt(summary: Summary, on_search: Callable[[str, bool], object]) -> Prompt:
    """Return a prompt that calls `on_search` with the query, and whether it is a substring."""
    substring_label = "texts that contain it" if summary.has_texts else "paths that contain it"

    def get_choices(query: str) -> list[Choice]:
        if not query:
            return []
        choices = [Choice(substring_label, partial(on_search, query, True))]
        if summary.has_embedder:
            choices.insert(0, Choice("by meaning", partial(on_search, query, False)))
        return choices

    return Prompt("Search for", get_choices)
