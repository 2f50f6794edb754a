"""The command `check`."""

import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...engine.text import escape_unprintable, format_count
from ...store.progress import ProgressCallback
from .. import options
from ..notices import format_command
from ..output import print_message, show_progress, warn_if_partial
from ..quality_text import FINDING_NOUNS, convert_quality_report, format_cluster

if TYPE_CHECKING:
    from ...store.view import ProjectView

FINDING_KEYS = ("label_errors", "duplicates", "outliers")
MAX_TEXT_LENGTH = 80

commands = typer.Typer()


@commands.command("check", epilog="Example: birchlog check photos.birchlog --json")
def run_check(
    project: options.ProjectPath,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    at: options.At = None,
) -> None:
    """List suspected label errors, duplicates and outliers.

    It changes no label and no file. Review the findings in `birchlog label`.
    """
    from ...store import factory

    with factory.open(project) as opened, show_progress() as on_progress:
        view = opened if at is None else opened.at(at)
        warn_if_partial(view)
        findings = collect_findings(view, on_progress)
    lines = [json.dumps(findings)] if as_json else format_findings(findings)
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.flush()
    if not findings["confirmed"]:
        command = format_command("import", project)
        print_message(f"No label is confirmed, so none was checked. To load some: {command} LABELS")
    if any(findings[key] for key in FINDING_KEYS):
        print_message(f"To review them: {format_command('label', project)}")


def collect_findings(view: ProjectView, on_progress: ProgressCallback) -> dict[str, Any]:
    """Return the fields of `check --json` for `view`."""
    groups, outliers = view.find_duplicates(on_progress), view.find_outliers()
    on_progress("Checking the labels")
    errors, report = view.find_label_errors(), view.estimate_class_quality()
    labels, names, catalog, embeds_texts = view.labels, view.names, view.catalog, view.embeds_texts

    def describe_row(row: int, **fields: object) -> dict[str, Any]:
        cluster = int(labels[row])
        text = {"text": catalog.texts[row]} if embeds_texts else {}
        item = {"row": row, "id": catalog.ids[row], "cluster": cluster, "name": names.get(cluster)}
        return item | fields | text

    return {
        "confirmed": int(view.confirmed.sum()),
        "label_errors": [
            describe_row(
                error.row,
                score=1 - error.quality,
                suggested_cluster=error.suggested_cluster,
                suggested_name=names.get(error.suggested_cluster),
            )
            for error in errors
        ],
        "duplicates": [list(map(describe_row, group)) for group in groups],
        "outliers": [describe_row(row, score=score) for row, score in outliers],
        **convert_quality_report(report, names),
    }


def format_findings(findings: dict[str, Any]) -> Iterator[str]:
    """Yield the three tables of `check` for the fields from `collect_findings`."""
    errors = [
        [
            f"{item['score']:.3f}",
            _format_label(item),
            _format_label(item, "suggested_"),
            _format_item(item),
        ]
        for item in findings["label_errors"]
    ]
    copies = [
        [str(number), "copy" if index else "keep", _format_label(item), _format_item(item)]
        for number, group in enumerate(findings["duplicates"], 1)
        for index, item in enumerate(group)
    ]
    outliers = [
        [f"{item['score']:.2f}", _format_label(item), _format_item(item)]
        for item in findings["outliers"]
    ]
    tables = (
        [["score", "label", "likelier", "item"], *errors],
        [["group", "role", "label", "item"], *copies],
        [["score", "label", "item"], *outliers],
    )
    for key, noun, table in zip(FINDING_KEYS, FINDING_NOUNS, tables, strict=True):
        if key != FINDING_KEYS[0]:
            yield ""
        yield format_count(len(findings[key]), noun)
        if findings[key]:
            yield from _align_columns(table)


def _format_label(item: dict[str, Any], prefix: str = "") -> str:
    return format_cluster(item[f"{prefix}cluster"], item[f"{prefix}name"])


def _format_item(item: dict[str, Any]) -> str:
    """Return the id, followed by the start of the text if the item is one."""
    text = item.get("text", "")
    excerpt = text if len(text) <= MAX_TEXT_LENGTH else f"{text[: MAX_TEXT_LENGTH - 3]}..."
    return escape_unprintable(f"{item['id']}  {excerpt}" if text else item["id"])


def _align_columns(table: list[list[str]]) -> Iterator[str]:
    from rich.cells import cell_len, set_cell_size

    widths = [max(map(cell_len, column)) for column in list(zip(*table, strict=True))[:-1]]
    for *cells, last in table:
        yield "  ".join([*map(set_cell_size, cells, widths, strict=True), last])
