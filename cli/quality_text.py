"""Word the findings and the class quality, for `check`, `status` and `import`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..engine.quality.results import FindingCounts, QualityReport
from ..engine.text import escape_unprintable, format_count
from .notices import format_command

FINDING_NOUNS = ("suspected label error", "duplicate group", "outlier")
MAX_LISTED_CONFUSIONS = 5


def format_cluster(cluster: int, name: str | None) -> str:
    """Return the printable `name` of `cluster`, or its number if it has none."""
    return escape_unprintable(name or f"cluster {cluster}")


def describe_findings(counts: FindingCounts, project: Path) -> str:
    """Return a sentence with the known `counts`, and the command that lists or completes them."""
    command = escape_unprintable(format_command("check", project))
    known = [
        format_count(count, noun)
        for count, noun in zip(counts, FINDING_NOUNS, strict=True)
        if count is not None
    ]
    missing = [
        f"{noun}s" for count, noun in zip(counts, FINDING_NOUNS, strict=True) if count is None
    ]
    summary = f"{', '.join(known) or 'unknown'}."
    if missing:
        return f"{summary} To look for {', '.join(missing)}: {command}"
    return f"{summary} To list them: {command}" if any(counts) else summary


def convert_quality_report(
    report: QualityReport | None, names: Mapping[int, str]
) -> dict[str, Any]:
    """Return the JSON fields `class_quality` and `confusions`. They are None without `report`."""
    if report is None:
        return {"class_quality": None, "confusions": None}
    classes = [
        {
            "cluster": cluster,
            "name": names.get(cluster),
            "precision": precision._asdict(),
            "recall": recall._asdict(),
        }
        for cluster, precision, recall in report.classes
    ]
    confusions = [
        pair._asdict()
        | {"name": names.get(pair.cluster), "true_name": names.get(pair.true_cluster)}
        for pair in report.confusions
    ]
    return {"class_quality": classes, "confusions": confusions}


def format_class_quality(fields: Mapping[str, Any], project: Path) -> Iterator[str]:
    """Yield the tables for the `fields` from `convert_quality_report`, each after a blank line."""
    if fields["class_quality"] is None:
        command = escape_unprintable(format_command("check", project))
        yield from ("", f"To compute each class's precision and recall: {command}")
    if fields["class_quality"]:
        yield from (
            "",
            f"{'precision (95% interval)':27}{'recall (95% interval)':27}class, weakest first",
        )
        for item in fields["class_quality"]:
            figures = (_format_estimate(item[key]) for key in ("precision", "recall"))
            yield f"{''.join(figures)}{format_cluster(item['cluster'], item['name'])}"
    if fields["confusions"]:
        yield from ("", "    items  source  most confused")
        for pair in fields["confusions"][:MAX_LISTED_CONFUSIONS]:
            given = format_cluster(pair["cluster"], pair["name"])
            true = format_cluster(pair["true_cluster"], pair["true_name"])
            count = f"~{max(1, round(pair['item_count'])):,}"
            yield f"{count:>9}  {pair['source']}   labelled {given}, belong in {true}"


def _format_estimate(estimate: Mapping[str, Any]) -> str:
    interval = "({low:.0%} to {high:.0%})".format(**estimate)
    return f"{estimate['value']:4.0%} {interval:15}{estimate['source']:7}"
