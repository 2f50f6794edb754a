"""Turn a text into token ids, at a bounded cost."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tokenizers

from ...engine.errors import BirchlogError

MAX_CHARACTERS_PER_TOKEN = 32
"""A longer text is cut before it is tokenized, so that its cost is bounded."""


def shorten_text(text: str, max_length: int) -> str:
    """Return enough of `text` for `max_length` tokens, with any lone surrogate replaced."""
    return text[: max_length * MAX_CHARACTERS_PER_TOKEN].encode(errors="replace").decode()


def load_tokenizer(path: Path, max_length: int, *, pad: bool) -> Callable[[str], list[int]]:
    """Return a function from a text to 1 to `max_length` token ids; with `pad`, to exactly that.

    Raises:
        BirchlogError: The file at `path` is not a tokenizer.
    """
    library: Any = tokenizers  # The `torch` extra installs a version with another interface.
    try:
        tokenizer = library.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises no narrower type.
        raise BirchlogError(f"{path} is not a tokenizer. Copy that file again.") from error
    if library.__version__.startswith("0."):
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_length)
        encode = tokenizer.encode
    else:
        truncation = library.Truncation(max_length)
        encode = partial(tokenizer.compile().encode, padding=None, truncation=truncation)

    def tokenize_text(text: str) -> list[int]:
        # A tokenizer without special tokens can return none.
        ids = list(encode(shorten_text(text, max_length)).ids) or [0]
        return ids + [0] * (max_length - len(ids)) if pad else ids

    return tokenize_text
