"""The words that distinguish the texts of a cluster from the others."""

import math
import re
from collections import Counter
from collections.abc import Sequence

WORD = re.compile(r"[^\W\d_]{3,20}")
MAX_CHARACTERS = 1000
"""Only the start of each text is read, which bounds the cost."""


def find_keywords(texts: Sequence[str], background_texts: Sequence[str], count: int) -> list[str]:
    """Return up to `count` words that are frequent in `texts`, relative to `background_texts`.

    A word's score is its term of the Kullback-Leibler divergence between the document frequencies.
    """
    background_counts = _count_documents(background_texts)
    scores = {}
    for word, document_count in _count_documents(texts).items():
        frequency = document_count / len(texts)
        background_frequency = (background_counts[word] + 1) / (len(background_texts) + 1)
        if frequency > background_frequency:
            scores[word] = frequency * math.log(frequency / background_frequency)
    return sorted(scores, key=lambda word: (-scores[word], word))[:count]


def _count_documents(texts: Sequence[str]) -> Counter[str]:
    return Counter(
        word for text in texts for word in set(WORD.findall(text[:MAX_CHARACTERS].lower()))
    )
