"""The prompt that exports the labels."""

import os
from functools import partial
from pathlib import Path

from ..project_client import ProjectClient
from ..services import Services
from ..status_messages import describe_export
from .prompt import Choice, Prompt

FORMATS = ".csv .tsv .jsonl .parquet .npy, or no suffix for a directory of images"


def create_export_prompt(services: Services) -> Prompt:
    """Return a prompt for the output path, which says when it would replace a file."""
    progress = services.client.summary.embedding_progress
    default_path = (services.client.project.path or Path("labels")).with_suffix(".csv")
    if progress:
        default_path = default_path.with_stem(f"{default_path.stem}-partial")
    if default_path.is_relative_to(Path.cwd()):
        default_path = default_path.relative_to(Path.cwd())

    def get_choices(path: str) -> list[Choice]:
        if not path:
            return []
        exists = _expand_user(path).is_file()
        work = partial(_export_labels, services.client, path, exists, bool(progress))
        label = f"replace {path}" if exists else f"write it ({FORMATS})"
        return [Choice(label, partial(services.tasks.start, work, services.show_message))]

    return Prompt(
        "Export only the embedded part to" if progress else "Export to",
        get_choices,
        str(default_path),
    )


async def _export_labels(
    client: ProjectClient, path: str, overwrite: bool, is_partial: bool
) -> str:
    from ...store.export.exporter import (
        export_project,  # Imports Polars, which would slow the start.
    )
    from ...store.export.tables import ExportOptions

    output_path, options = _expand_user(path), ExportOptions(partial=is_partial)
    result = await client.export(
        lambda view: export_project(view, output_path, options, force=overwrite)
    )
    remark = " That is only the embedded part." if is_partial else ""
    return describe_export(result, path) + remark


def _expand_user(path: str) -> Path:
    """`Path.expanduser` raises for an unknown user, as in a half-typed "~ann"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
