"""The command `status`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...engine.quality.results import FindingCounts
from ...engine.text import escape_unprintable, format_count
from .. import options
from ..quality_text import convert_quality_report, describe_findings, format_class_quality

if TYPE_CHECKING:
    from ...store.view import ProjectView

commands = typer.Typer()


@commands.command("status", epilog="Example: birchlog status photos.birchlog --json")
def run_status(
    project: options.ProjectPath,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    at: options.At = None,
) -> None:
    """Show how far a project has come, its clusters, and each class's quality.

    On a large project, figures that are slow to compute appear after `birchlog check`.
    """
    from ...store import factory

    with factory.open(project) as opened:
        summary = collect_status(opened if at is None else opened.at(at))
    print(json.dumps(summary) if as_json else "\n".join(format_status(summary, project)))


def collect_status(view: ProjectView) -> dict[str, Any]:
    """Return the fields of `status --json` for `view`."""
    from ...store.history.descriptions import describe_audit_withdrawal

    clusters, accuracy, withdrawal = view.clusters(), view.accuracy, view.audit_withdrawal
    progress = view.embedding_progress
    report = view.estimate_class_quality() if view.is_class_quality_ready else None
    return {
        "items": sum(cluster.size for cluster in clusters),
        "complete": progress is None,
        "embedding": progress._asdict() if progress else None,
        "confirmed": sum(cluster.confirmed for cluster in clusters),
        "clusters": len(clusters),
        "named": len(view.names),
        "events": view.position,
        "rounds": view.rounds,
        "method": view.method,
        "digest": view.digest,
        "accuracy": accuracy._asdict() if accuracy else None,
        "audit_withdrawn": describe_audit_withdrawal(withdrawal) if withdrawal else None,
        "audit_waiting": sum(map(len, view.audit_rows().values())),
        "by_cluster": [cluster._asdict() for cluster in clusters],
        "findings": view.count_findings()._asdict(),
        **convert_quality_report(report, view.names),
    }


def format_status(summary: dict[str, Any], project: Path) -> list[str]:
    """Return the lines of `status` for the `summary` of `project`."""
    from ...engine.model.state import EmbeddingProgress

    if accuracy := summary["accuracy"]:
        audit = (
            "{share:.1%} of predictions right at the last audit, 95% interval {low:.1%} to "
            "{high:.1%} ({right} of {size})".format(**accuracy)
        )
    elif summary["audit_withdrawn"]:
        audit = f"unknown. {summary['audit_withdrawn']} Run another in `birchlog label`."
    elif summary["audit_waiting"]:
        audit = (
            f"unknown until the audit's last "
            f"{format_count(summary['audit_waiting'], 'item')} are marked"
        )
    elif summary["embedding"]:
        audit = "unknown: an audit needs the whole collection"
    else:
        audit = "unknown: run an audit in `birchlog label`"
    history = (
        f"{format_count(summary['events'], 'event')}, {format_count(summary['rounds'], 'round')}"
    )
    partial_lines = []
    if summary["embedding"]:
        progress = EmbeddingProgress(**summary["embedding"])
        partial_lines = [f"partial   only {progress}, and every figure below covers only those"]
    return [
        *partial_lines,
        f"items     {summary['items']:,}, of which {summary['confirmed']:,} confirmed",
        f"clusters  {summary['clusters']:,}, of which {summary['named']:,} named",
        f"accuracy  {audit}",
        f"findings  {describe_findings(FindingCounts(**summary['findings']), project)}",
        f"history   {history} of {escape_unprintable(summary['method'])}",
        f"digest    {summary['digest']}",
        "",
        "cluster      items  confirmed  name",
        *(
            f"{cluster['number']:7} {cluster['size']:10,} {cluster['confirmed']:10,}  "
            f"{escape_unprintable(cluster['name'] or '')}"
            for cluster in summary["by_cluster"]
        ),
        *format_class_quality(summary, project),
    ]
