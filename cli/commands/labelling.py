"""The commands that open the TUI: `demo` and `label`."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ...engine.errors import BirchlogError
from ...engine.text import format_count
from ...sources.notices import Notice, PathSkipped, ProjectResumed
from ...store.progress import ProgressCallback
from .. import options
from ..notices import format_command, print_notice
from ..output import print_message, show_progress
from ..plugins import load_plugin
from .collection import ALLOW_EXTRA_ARGUMENTS, SOURCE_HELP, reject_extra_arguments
from .exchange import apply_classes

if TYPE_CHECKING:
    import polars as pl

    from ...sources.source import ReadOptions
    from ...store.project import Project
    from ...store.view import ProjectView
    from ..embedding_process import EmbeddingProcess, EmbeddingRequest

commands = typer.Typer()

RendererChoice = Literal["auto", "kitty", "sixel", "blocks"]
RendererOption = Annotated[
    RendererChoice,
    typer.Option("--pictures", envvar="BIRCHLOG_PICTURES", help="How to draw images."),
]
ProjectOption = Annotated[
    Path | None, typer.Option("--project", metavar="PATH", help="Where to keep the project.")
]


@commands.command("demo", epilog="Example: birchlog demo")
def run_demo(project: ProjectOption = None, renderer: RendererOption = "auto") -> None:
    """Label scikit-learn's handwritten digits. Needs no network."""
    from ...sources.demo import open_digits

    require_terminal()
    with show_progress_lazily(" (a first run also compiles)") as on_progress:
        opened = open_digits(project, on_progress=on_progress)
    run_tui(opened, renderer)


@commands.command(
    "label", epilog="Example: birchlog label ~/photos", context_settings=ALLOW_EXTRA_ARGUMENTS
)
def run_label(
    context: typer.Context,
    source: Annotated[
        Path,
        typer.Argument(metavar="SOURCE_OR_PROJECT", help=f"{SOURCE_HELP} Or a project."),
    ],
    project: ProjectOption = None,
    at: Annotated[
        int | None,
        typer.Option("--at", min=1, metavar="N", help="Look at the project as it was at event N."),
    ] = None,
    renderer: RendererOption = "auto",
    clusters: options.Clusters = None,
    classes: options.Classes = None,
    method: options.Method = None,
    strategy: options.Strategy = None,
    selector: options.Selector = None,
    seed: options.Seed = 0,
    images: options.Images = None,
    embedder: options.Embedder = None,
    weights: options.Weights = None,
    scheduler: options.Scheduler = None,
    id_column: options.IdColumn = None,
    image_column: options.ImageColumn = None,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    features: options.Features = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Label a collection. Makes its project the first time, and resumes it after that.

    The first page opens after a sample of the images is embedded. The rest join in the background.
    """
    from ...sources.classes import read_classes
    from ...sources.project_creation import open_or_create
    from ...sources.project_lookup import find_source_to_resume
    from ...sources.source import ReadOptions

    reject_extra_arguments(context)
    if at is not None and classes is not None:
        raise BirchlogError("--at only shows the past, so it cannot be combined with --classes.")
    require_terminal()
    read_options = ReadOptions(
        images=images,
        embedder=embedder,
        weights=weights,
        scheduler=scheduler,
        id_column=id_column,
        image_column=image_column,
        text_column=text_column,
        label_column=label_column,
        features=features,
        encoding=encoding,
    )
    plugin_names = {"method": method, "strategy": strategy, "selector": selector}
    settings: dict[str, Any] = {key: load_plugin(name) for key, name in plugin_names.items()}
    settings |= {"clusters": clusters, "seed": seed, "sample_first": True}
    descriptions = {} if classes is None else read_classes(classes, encoding)
    notices: list[Notice] = []

    def handle_notice(notice: Notice) -> None:
        notices.append(notice)
        print_notice(notice)

    message = ""
    with show_progress_lazily() as on_progress:
        opened = open_or_create(
            source,
            project,
            read_options,
            on_progress=on_progress,
            on_notice=handle_notice,
            **settings,
        )
        apply_classes(opened, descriptions, on_progress)
        if any(isinstance(notice, ProjectResumed) for notice in notices):
            message = _describe_source_changes(opened, source, read_options, on_progress)
    if message:
        print_message(message)
    # The TUI covers what was printed, so it repeats what matters most.
    if skipped_count := sum(isinstance(notice, PathSkipped) for notice in notices):
        files = format_count(skipped_count, "unreadable file")
        message = f"Skipped {files}; the list shows when you quit."
    request = None
    if opened.embedding_progress and at is None:
        from ..embedding_process import EmbeddingRequest

        assert opened.path
        if source_path := find_source_to_resume(opened, source):
            request = EmbeddingRequest(opened.path, source_path, read_options, plugin_names)
        else:
            command = format_command("label", Path(opened.origin.source))
            project_option = shlex.join(["--project", str(opened.path)])
            message = f"To embed the rest, name the source: {command} {project_option}"
    run_tui(opened, renderer, at, message, encoding, request, printed_notices=notices)


def _describe_source_changes(
    project: Project, source: Path, read_options: ReadOptions, on_progress: ProgressCallback
) -> str:
    """Return what has changed in `source` since the project read it, or "" if nothing has."""
    from ...sources.source_changes import find_source_changes

    if not source.exists():
        return ""
    try:
        changes = find_source_changes(project, source, read_options, on_progress)
    except BirchlogError as error:
        return f"{source} has changed, and the project holds its earlier items. {error}"
    kinds = ("new", "replaced", "gone")
    counts = [f"{count:,} {kind}" for count, kind in zip(changes, kinds, strict=True) if count]
    if not counts:
        return ""
    command = format_command("add", project.path, source)
    return f"{source} has changed: {', '.join(counts)}. To update the project, run: {command}"


def require_terminal() -> None:
    """Raise BirchlogError unless standard input and standard error are terminals."""
    if not (os.isatty(0) and os.isatty(2)):
        raise BirchlogError(
            "Labelling needs a terminal. Over SSH, use `ssh -t`. In a script, use `birchlog init`."
        )


def run_tui(
    project: Project,
    renderer: RendererChoice,
    at: int | None = None,
    notice: str = "",
    encoding: str = "utf-8",
    embedding_request: EmbeddingRequest | None = None,
    printed_notices: Sequence[Notice] = (),
) -> None:
    """Run the TUI on `project`, print how to go on, and exit.

    Args:
        project: The project to label.
        renderer: How to draw images.
        at: A past position to show, or None.
        notice: The status line's first message.
        encoding: That of the source table.
        embedding_request: What to embed in the background meanwhile.
        printed_notices: Notices that are not printed again if the background process repeats them.
    """
    from ...store.history.descriptions import describe_embedding_command
    from ...tui.launch import run_app

    def read_columns(view: ProjectView) -> pl.DataFrame:
        from ...sources.source_columns import read_source_columns

        return read_source_columns(view, encoding)

    chosen_renderer = None if renderer == "auto" else renderer
    with project:
        with _start_embedding(embedding_request) as process:
            read_status = (lambda: process.status) if process else None
            try:
                status = run_app(
                    project, chosen_renderer, at, show_spinner, notice, read_columns, read_status
                )
            except KeyboardInterrupt:
                os._exit(130)
        if process:
            project.refresh()
            _print_embedding_report(process, printed_notices)
        confirmed, items = int(project.confirmed.sum()), int((project.labels >= 0).sum())
        progress = project.embedding_progress
    if progress:
        items += progress.source_count - progress.embedded_count
    print_message(f"{confirmed:,} of {items:,} items are confirmed, and saved in {project.path}")
    if progress:
        print_message(f"Only {progress}. {describe_embedding_command(project)}")
    else:
        command = format_command("export", project.path, Path("labels.csv"))
        print_message(f"To get the labels: {command}")
    sys.stderr.flush()
    os._exit(status)  # A round cannot be stopped, and to abandon one loses nothing.


def _start_embedding(
    request: EmbeddingRequest | None,
) -> AbstractContextManager[EmbeddingProcess | None]:
    if request is None:
        return nullcontext()
    from ..embedding_process import EmbeddingProcess

    return EmbeddingProcess(request)


def _print_embedding_report(process: EmbeddingProcess, printed_notices: Sequence[Notice]) -> None:
    for notice in process.notices:
        if notice not in printed_notices:
            print_notice(notice)
    if process.status.error:
        print_message(f"Embedding stopped. {process.status.error}")


@contextmanager
def show_progress_lazily(remark: str = "") -> Iterator[ProgressCallback]:
    """Yield a progress callback that sets up its bar, which takes 40 ms, only when called."""
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(show_progress()))
        yield lambda stage, done_count=0, total=None: bar()(stage + remark, done_count, total)


@contextmanager
def show_spinner(message: str) -> Iterator[None]:
    """Show `message` with a spinner while the block runs."""
    with show_progress() as on_progress:
        on_progress(message)
        yield
