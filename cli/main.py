"""The `birchlog` command: gathers the groups of commands and turns errors into messages."""

import resource
import signal
import sys
from threading import Timer, main_thread
from typing import Annotated

import typer

from ..engine.errors import BirchlogError
from ..sources.notices import EmptySourceError
from .commands import (
    check,
    collection,
    exchange,
    export,
    history,
    labelling,
    repair,
    research,
    status,
)
from .notices import describe_notice
from .output import flush_results, print_message

app = typer.Typer(
    help="Sort a large collection of images, texts or embeddings from a terminal.",
    epilog="Try it: birchlog demo. Then: birchlog label ~/photos",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich would triple the time that --help takes.
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (labelling, status, check, collection, exchange, export, history, repair, research):
    for command in group.commands.registered_commands:
        # Left to itself, the list of commands cuts each summary off at the end of the line.
        command.short_help = (command.callback.__doc__ or "").partition("\n\n")[0]
    app.add_typer(group.commands)


def show_version(is_requested: bool) -> None:
    """Print the version and exit, if `is_requested`."""
    if is_requested:
        from importlib.metadata import version

        print(f"birchlog {version('birchlog')}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Hold the options that come before a command."""


def repeat_lost_interrupt(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops a Ctrl+C that lands in a callback from C, as it can while numba compiles."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        # Raised at once, it would land in this hook and be dropped again.
        Timer(0.01, signal.pthread_kill, (main_thread().ident, signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(unraisable)


def main() -> None:
    """Run the command line, and turn a user's error into a message and exit status 1."""
    sys.unraisablehook = repeat_lost_interrupt
    try:
        try:
            app(prog_name="birchlog")
        finally:
            flush_results()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        sys.exit(1)
    except Exception as error:
        if (message := explain_error(error)) is None:
            raise
        print_message(f"birchlog: {message}")
        sys.exit(1)


def explain_error(error: Exception) -> str | None:
    """Return the message for `error`, or None for a bug, which keeps its traceback."""
    if isinstance(error, EmptySourceError):
        return "\n".join([str(error), *map(describe_notice, error.notices)])
    if isinstance(error, BirchlogError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Every saved answer is safe. Free some, and run the command again."
    # Under a limit, libraries fail to load and threads fail to start, without saying why.
    has_memory_limit = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    if has_memory_limit and isinstance(error, OSError | ImportError | RuntimeError):
        return f"{error}\nA memory limit (ulimit -v) may be the cause. Every saved answer is safe."
    return str(error) if isinstance(error, OSError) else None
