"""Progress, warnings and error messages for callers of the Python API."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from ...engine.errors import BirchlogError
from ...engine.text import escape_unprintable
from ...store.progress import ProgressCallback
from .. import notices

PROGRESS_DELAY_SECONDS = 2
OPTION = re.compile(
    r"(?<![\w/-])--(embedder|weights|images|encoding|features|force|split|probabilities"
    r"|partial|confirmed"
    r"|(?:id|image|text|label)-column)\b"
)


def emit_warning(message: str) -> None:
    """Issue a UserWarning that is attributed to the caller of the API."""
    # contextlib runs the API's decorators. A prefix must be shorter than the name that it matches.
    prefixes = str(Path(__file__).parents[1]), contextlib.__file__.removesuffix(".py")
    warnings.warn(escape_unprintable(message), skip_file_prefixes=prefixes)


def warn_about_notice(notice: notices.Notice) -> None:
    """Issue a warning if `notice` says that part of a source was left out."""
    match notice:
        case notices.PathSkipped(path, reason):
            emit_warning(f"Skipped {path}: {reason}.")
        case notices.SummaryRowSkipped(location):
            emit_warning(f"Skipped {location}, which sums up the others.")
        case notices.ImagesNotFound(source, directory):
            emit_warning(f"The images that {source} names are not in {directory}. Set images=.")


@contextlib.contextmanager
def report_progress(on_progress: ProgressCallback | None = None) -> Iterator[ProgressCallback]:
    """Yield `on_progress`, or else a callback that draws a bar on stderr during a long run."""
    if on_progress:
        yield on_progress
        return
    from tqdm import tqdm

    with tqdm(delay=PROGRESS_DELAY_SECONDS, leave=False, unit="", miniters=0) as bar:

        def update_bar(stage: str, done_count: int = 0, total: int | None = None) -> None:
            bar.desc, bar.total = stage, total
            bar.update(done_count - bar.n)

        yield update_bar


@contextlib.contextmanager
def translate_option_names(features_argument: str = "feature_columns") -> Iterator[None]:
    """Make error messages name keyword arguments in place of command-line options.

    `features_argument` is the keyword that stands for `--features`.
    """

    def translate_option(match: re.Match[str]) -> str:
        name = features_argument if match[1] == "features" else match[1].replace("-", "_")
        return f"{name}=True" if name in ("force", "partial", "confirmed") else f"{name}="

    try:
        yield
    except BirchlogError as error:
        error.args = (OPTION.sub(translate_option, str(error)),)
        raise
