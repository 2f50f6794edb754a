"""The commands that keep a project safe: `backup`, `restore` and `doctor`."""

import os
import platform
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ...engine.errors import BirchlogError, DamageError
from ...engine.text import escape_unprintable, format_count
from .. import options
from ..output import print_message, show_progress

commands = typer.Typer()

LIBRARIES = ("birchlog", "numpy", "numba", "lmdb", "textual")


@commands.command("backup", epilog="Example: birchlog backup photos.birchlog photos.zip")
def run_backup(
    project: options.ProjectPath,
    file: Annotated[Path, Argument(metavar="FILE", help="The ZIP file to write.")],
) -> None:
    """Write a project to one portable file. Others may go on labelling meanwhile."""
    from ...store.maintenance import backup

    with show_progress() as on_progress:
        saved = backup.backup(project, file, on_progress=on_progress)
    print_message(
        f"Wrote {format_count(saved.events, 'event')} to {file}, "
        f"with the digest {saved.digests.combined}."
    )


@commands.command("restore", epilog="Example: birchlog restore photos.zip photos.birchlog")
def run_restore(
    file: Annotated[Path, Argument(metavar="FILE", help="A file that `birchlog backup` wrote.")],
    project: Annotated[Path, Argument(metavar="PROJECT", help="The directory to make.")],
) -> None:
    """Make a project from a backup, with its whole history."""
    from ...store.maintenance import backup

    with show_progress() as on_progress:
        saved = backup.restore(file, project, on_progress=on_progress)
    events = format_count(saved.events, "event")
    print_message(f"Restored {events} to {project}, with the digest {saved.digests.combined}.")


@commands.command("doctor", epilog="Example: birchlog doctor photos.birchlog")
def run_doctor(
    project: Annotated[
        Path | None, Argument(metavar="[PROJECT]", help="A project to check in full.")
    ] = None,
    unlock: Annotated[
        bool, Option("--unlock", help="Take the project from another host, which stops writing.")
    ] = False,
    salvage_path: Annotated[
        Path | None,
        Option(
            "--salvage",
            metavar="NEW",
            help="Where a damaged project's sound part goes; else beside it.",
        ),
    ] = None,
) -> None:
    """Check a project, or without one, this installation and the terminal.

    The sound part of a damaged project is copied into a new one, and the exit status is 1.
    The original is left as it is.
    """
    if project is None:
        if unlock or salvage_path:
            raise BirchlogError("Name the project too: birchlog doctor PROJECT")
        _check_installation()
        return
    from ...store.factory import find_project_directory
    from ...store.log.lmdb_log import check_format
    from ...store.system import host_lease

    directory = find_project_directory(project)
    check_format(directory)
    if unlock:
        for holder in [str(claim) for claim in host_lease.take_over_lease(directory)] or ["nobody"]:
            _print_finding("taken from", holder)
    _check_project(directory, salvage_path)


def _check_project(directory: Path, salvage_path: Path | None) -> None:
    from ...engine.errors import DAMAGE_REMEDY
    from ...store.maintenance import salvage
    from ...store.system import process_identity

    shared = process_identity.is_network_directory(directory)
    _print_finding("disk", "shared, so one host at a time may open it" if shared else "local")
    _print_finding(
        "access", "read and write" if os.access(directory / "log", os.W_OK) else "read only"
    )
    try:
        with show_progress() as on_progress:
            events = salvage.verify_project(directory, on_progress)
    except DamageError as error:
        _print_finding("damage", str(error).removesuffix(DAMAGE_REMEDY).strip())
    else:
        _print_finding(
            "project", f"sound: {format_count(events, 'event')}, with all pages, points and ids"
        )
        return
    resolved = directory.resolve()
    target = salvage_path or resolved.with_name(f"{resolved.stem}-salvaged{resolved.suffix}")
    if salvage_path is None and target.exists():
        raise BirchlogError(f"{target} is there already. For a new copy, add --salvage NEW.")
    with show_progress() as on_progress:
        saved = salvage.salvage_project(directory, target, on_progress)
    if saved.event_count:
        _print_finding("salvaged", f"{format_count(saved.event_count, 'event')}, into {target}")
    else:
        _print_finding(
            "salvaged", "nothing: the first event or its items are damaged. Restore a backup."
        )
    if saved.unapplied_count:
        later = format_count(saved.unapplied_count, "later answer")
        _print_finding(
            "stranded", f"{later}, kept to be read in {target / salvage.UNAPPLIED_EVENTS_FILE}"
        )
        _print_finding(
            "", "If the original still opens, `export --confirmed` and `import` carry them over."
        )
    raise typer.Exit(1)


def _check_installation() -> None:
    from importlib.metadata import version

    from ...engine.numerics.jit import prepare_cache_directory
    from ...tui.graphics.report import print_terminal_report

    _print_finding("python", f"{platform.python_version()} on {platform.platform()}")
    _print_finding("libraries", ", ".join(f"{name} {version(name)}" for name in LIBRARIES))
    advice = (
        "none is writable, so each start compiles. Set NUMBA_CACHE_DIR to a directory of yours."
    )
    _print_finding("numba cache", str(prepare_cache_directory() or advice))
    print_terminal_report()


def _print_finding(heading: str, text: str) -> None:
    print(f"{heading:<12}{escape_unprintable(text)}")
