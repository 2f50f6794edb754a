"""Find the project of a source: by its default path, or by a link in the user's state directory."""

import os
import re
from contextlib import suppress
from pathlib import Path

import xxhash
from platformdirs import user_data_path, user_state_path

from ..store.factory import is_project
from ..store.view import ProjectView

PROJECT_SUFFIX = ".birchlog"


def get_default_project_path(source_path: Path) -> Path:
    """Return a path outside the source: in the working directory, beside it, or in user data."""
    source_path = source_path.resolve()
    name = _get_source_name(source_path) + PROJECT_SUFFIX
    for directory in (Path(), source_path.parent):
        if not directory.resolve().is_relative_to(source_path) and os.access(directory, os.W_OK):
            return directory / name
    return user_data_path("birchlog") / name


def get_project_path(source_path: Path) -> Path:
    """Return the path at which `birchlog label` resumes or creates the project of `source_path`."""
    default_path, link = get_default_project_path(source_path), _get_link_path(source_path)
    if is_project(link) and not is_project(default_path):
        return link.resolve()
    return default_path


def find_project_for_source(source_path: Path) -> Path | None:
    """Return the existing project of `source_path`, or None."""
    path = get_project_path(source_path)
    return path if is_project(path) else None


def find_source_to_resume(project: ProjectView, named_path: Path) -> Path | None:
    """Return the source of a partial `project`, which the user opened by giving `named_path`.

    A project may come from someone else, and could name any of this user's directories as its
    source. So the recorded source is returned only if this user created the project from it.
    """
    assert project.path
    if not is_project(named_path):
        return named_path
    source_path = Path(project.origin.source)
    if _get_link_path(source_path).resolve() == project.path.resolve():
        return source_path
    return None


def register_project(source_path: Path, project_path: Path) -> None:
    """Link `source_path` to its newest project, so that it is found from any working directory."""
    with suppress(OSError):  # With a read-only home, only the default path finds the project.
        link = _get_link_path(source_path)
        link.parent.mkdir(0o700, parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(project_path.resolve())


def _get_source_name(source_path: Path) -> str:
    """Return `photos` for `photos.tar.gz`, and `train` for `train-{0..9}.tar` or `train/*.tar`.

    A YOLO file with a conventional name, such as `signs/data.yaml`, gives that of its directory.
    """
    if source_path.is_dir():
        return source_path.name
    if source_path.name in ("data.yaml", "dataset.yaml") and source_path.parent.name:
        return source_path.parent.name
    if not source_path.exists() and (wildcard := re.search(r"[*?\[{]", str(source_path))):
        return Path(str(source_path)[: wildcard.start()].rstrip("/-_. ")).name or "shards"
    return source_path.stem.removesuffix(".tar")


def _get_link_path(source_path: Path) -> Path:
    name = xxhash.xxh3_128_hexdigest(os.fsencode(source_path.resolve()))
    return user_state_path("birchlog") / "projects" / name
