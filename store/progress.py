"""How long operations report their progress."""

from typing import NamedTuple, Protocol


class ProgressCallback(Protocol):
    """Receives the name of a stage and, where it can be counted, the done and total counts."""

    def __call__(self, stage: str, done_count: int = 0, total: int | None = None) -> None:
        """Report that `done_count` of the `total` units of `stage` are complete."""


def ignore_progress(stage: str, done_count: int = 0, total: int | None = None) -> None:
    """Do nothing: the default `ProgressCallback`."""


class EmbeddingStatus(NamedTuple):
    """The progress of embedding in the background. `total` is 0 until the first image is done."""

    done_count: int = 0
    total: int = 0
    seconds_left: float | None = None
    error: str = ""
    """Why it has stopped before the end."""
