"""The commands that read a history: `log`, `replay`, `diff` and `fork`."""

import json
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ...engine.text import escape_unprintable, format_count
from .. import options, plugins
from ..output import print_message, show_progress

if TYPE_CHECKING:
    from ...store.history.diff import Diff
    from ...store.history.event_history import HistoryEntry
    from ...store.session import Session
    from ...store.view import ProjectView

commands = typer.Typer()

MAX_SHOWN_FLOWS = 20
OtherMethod = Annotated[
    str | None, Option("--method", metavar="NAME", help="guided, paper, hmrf or module:name.")
]
OtherStrategy = Annotated[
    str | None, Option("--strategy", metavar="NAME", help="1 to 6, or module:name.")
]


@commands.command("log", epilog="Example: birchlog log photos.birchlog --item cats/17.jpg")
def run_log(
    project: options.ProjectPath,
    item: Annotated[
        str | None, Option(metavar="ID", help="Why is this item here? Show what touched it.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="NAME", help="Show what this cluster won and lost.")
    ] = None,
    author: Annotated[str | None, Option(metavar="NAME", help="Only this person's events.")] = None,
    limit: Annotated[
        int | None, Option("-n", "--limit", min=0, metavar="N", help="Only the newest N.")
    ] = None,
    reverse: Annotated[bool, Option("--reverse", help="Oldest first.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Show a project's events, one a line, newest first."""
    from ...store.factory import open_session

    with closing(open_session(project)) as session:
        history, reason = _select_history(session, item, cluster)
        lines = islice((line for line in history if author in (None, line.record.author)), limit)
        ordered = reversed(list(lines)) if reverse else lines
        if as_json:
            _print_lines(map(_encode_entry, ordered))
        else:
            texts = (_format_entry(line, session.state.position) for line in ordered)
            _print_lines(chain([reason, ""] if reason else [], texts), paged=sys.stdout.isatty())


def _print_lines(lines: Iterable[str], *, paged: bool = False) -> None:
    """Without a pager, a long log would scroll its newest events off the screen."""
    if paged and len(lines := list(lines)) >= shutil.get_terminal_size().lines:
        from pydoc import pager

        pager("\n".join(lines) + "\n")
    else:
        sys.stdout.writelines(f"{line}\n" for line in lines)


def _select_history(
    session: Session, item: str | None, cluster: str | None
) -> tuple[Iterable[HistoryEntry], str]:
    from ...store.history import event_history

    if item is None and cluster is None:
        return event_history.read_history(session), ""
    histories, reason = [], ""
    with show_progress() as on_progress:
        if item is not None:
            row = event_history.find_row(session, item)
            histories.append(event_history.read_item_history(session, row, on_progress))
            reason = event_history.explain_label(session, row, histories[0])
        if cluster is not None:
            number = event_history.find_cluster(session.state, cluster)
            histories.append(event_history.read_cluster_history(session, number, on_progress))
    shared_positions = {line.record.position for line in histories[-1]}
    return [line for line in histories[0] if line.record.position in shared_positions], reason


def _format_entry(line: HistoryEntry, head: int) -> str:
    record = line.record
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.time))
    text = f"(undone) {line.text}" if line.undone else line.text
    return (
        f"{record.position:{len(str(head))}}  {when}  {escape_unprintable(record.author)}  {text}"
    )


def _encode_entry(line: HistoryEntry) -> str:
    from ...store.log.json_codec import summarize_record

    return json.dumps({**summarize_record(line.record), "text": line.text, "undone": line.undone})


@commands.command("replay", epilog="Example: birchlog replay photos.birchlog --to 120")
def run_replay(
    project: options.ProjectPath,
    to: Annotated[int | None, Option(metavar="N", help="Stop after this event.")] = None,
    method: OtherMethod = None,
    strategy: OtherStrategy = None,
    selector: options.Selector = None,
    out: Annotated[
        Path | None, Option("-o", "--out", metavar="FILE", help="Write the score, for `compare`.")
    ] = None,
    seeds: Annotated[
        list[str] | None,
        Option("--seeds", metavar="LIST", help="Score with each of these seeds, such as 0-9."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Write over any file.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the score as JSON.")] = False,
) -> None:
    """Compute a project again from its first event, and check every recorded digest.

    With another method or strategy, or with --seeds, --out or --json, score the history instead:
    what share of each round's marks does the method predict before they are given?
    """
    from ...store import factory

    own_method, own_strategy = plugins.load_plugin(method), plugins.load_plugin(strategy)
    own_selector = plugins.load_plugin(selector)
    with factory.open(
        project, method=own_method, strategy=own_strategy, selector=own_selector
    ) as opened:
        view = opened if to is None else opened.at(to)
        if out or as_json or seeds or _is_other_plugin_requested(view, own_method, own_strategy):
            _print_score(
                view,
                own_method,
                own_strategy,
                own_selector,
                seeds,
                out,
                force=force,
                as_json=as_json,
            )
        else:
            _verify_replay(view)


def _is_other_plugin_requested(view: ProjectView, *choices: object) -> bool:
    """Return whether any of `choices` is more than a user's own plugin that `view` needs."""
    from ...engine.registry import is_defined_as

    required_names = [name for name in (view.setup.method, view.setup.strategy) if ":" in name]
    return any(
        not any(is_defined_as(choice, name) for name in required_names)
        for choice in choices
        if choice is not None
    )


def _print_score(
    view: ProjectView,
    method: object,
    strategy: object,
    selector: object,
    seeds: list[str] | None,
    out: Path | None,
    *,
    force: bool,
    as_json: bool,
) -> None:
    from ...simulator.backtest.history import score_history
    from ...simulator.results import check_writable
    from ...simulator.sweep_config import SweepConfig
    from ..results_chart import print_results

    if out:
        check_writable(out)
    with show_progress() as on_progress:
        results = score_history(
            view,
            method,
            strategy,
            selector=selector,
            seeds=SweepConfig(seeds=[*seeds] if seeds else None).to_settings().get("seeds"),
            on_progress=on_progress,
        )
    if out:
        results.check_target(out, force)
        results.save(out)
    if as_json:
        print(results.to_json())
    else:
        print_results(results)


def _verify_replay(view: ProjectView) -> None:
    with show_progress() as on_progress:
        result = view.replay(on_progress)
    print(
        f"Replayed {format_count(result.events, 'event')} and "
        f"{format_count(result.rounds, 'round')}: "
        f"every digest holds.\ndigest {result.digest}"
    )
    if result.older_events:
        print(
            f"{format_count(result.older_events, 'event')} with "
            f"{format_count(result.older_rounds, 'round')} "
            "came from another revision of the engine. Of those, only the knowledge was checked."
        )


@commands.command("diff", epilog="Example: birchlog diff photos.birchlog --from 40 --to 55")
def run_diff(
    project: options.ProjectPath,
    other: Annotated[
        Path | None, Argument(metavar="[OTHER]", help="A second project to compare it with.")
    ] = None,
    start: Annotated[
        int | None,
        Option("--from", metavar="N", help="Take PROJECT as it was after this event."),
    ] = None,
    to: Annotated[
        int | None, Option(metavar="N", help="Take the second side as it was after this event.")
    ] = None,
    items: Annotated[bool, Option("--items", help="List each item that moved.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Compare two points of a history, or two projects.

    With one project and no --from, show what the event at --to, or else the last one, changed.
    """
    from ...store import factory
    from ...store.history import diff

    with ExitStack() as stack:
        old: ProjectView = stack.enter_context(factory.open(project))
        new: ProjectView = old if other is None else stack.enter_context(factory.open(other))
        new = new if to is None else new.at(to)
        if start is None and other is None:
            start = max(new.position - 1, 1)
        old = old if start is None else old.at(start)
        summary = _summarize_diff(old, new, diff.compute_diff(old, new), items)
    print(json.dumps(summary) if as_json else "\n".join(_format_diff(summary)))


def _summarize_diff(
    old: ProjectView, new: ProjectView, difference: Diff, items: bool
) -> dict[str, Any]:
    from ...store.history.descriptions import get_cluster_title

    old_names, new_names = old.names, new.names
    summary = {
        "events": [old.position, new.position],
        "digests": [old.digest, new.digest],
        "clusters": [len(old.clusters()), len(new.clusters())],
        "confirmed": [int(old.confirmed.sum()), int(new.confirmed.sum())],
        "shared": difference.shared,
        "added": difference.added,
        "removed": difference.removed,
        "moved": len(difference.new_rows),
        "renamed": [{"cluster": c, "from": a, "to": b} for c, a, b in difference.renamed],
        "flows": [
            {
                "items": n,
                "from": get_cluster_title(a, old_names),
                "to": get_cluster_title(b, new_names),
            }
            for a, b, n in difference.flows
        ],
    }
    if items:
        ids, rows = new.catalog.ids, difference.new_rows
        moves = zip(rows, old.labels[difference.old_rows], new.labels[rows], strict=True)
        summary["items"] = [
            {
                "id": ids[row],
                "from": get_cluster_title(a, old_names),
                "to": get_cluster_title(b, new_names),
            }
            for row, a, b in moves
        ]
    return summary


def _format_diff(summary: dict[str, Any]) -> Iterator[str]:
    is_same = summary["digests"][0] == summary["digests"][1]
    remark = ", with the same digest" if is_same else ""
    yield "events     {:,} -> {:,}".format(*summary["events"]) + remark
    yield "clusters   {:,} -> {:,}".format(*summary["clusters"])
    yield "confirmed  {:,} -> {:,}".format(*summary["confirmed"])
    yield "items      {moved:,} of {shared:,} moved, {added:,} added, {removed:,} removed".format(
        **summary
    )
    for name in summary["renamed"]:
        old_names, new_names = (
            escape_unprintable(name[side] or "(no name)") for side in ("from", "to")
        )
        yield f"name       cluster {name['cluster']}: {old_names} -> {new_names}"
    if flows := summary["flows"]:
        yield ""
        yield from ("{items:9,}  {from} -> {to}".format(**flow) for flow in flows[:MAX_SHOWN_FLOWS])
    if rest := flows[MAX_SHOWN_FLOWS:]:
        yield f"{sum(flow['items'] for flow in rest):9,}  between other clusters"
    if moves := summary.get("items"):
        yield ""
        yield from (
            f"{escape_unprintable(move['id'])}\t{move['from']}\t{move['to']}" for move in moves
        )


@commands.command("fork", epilog="Example: birchlog fork photos.birchlog retry.birchlog --at 120")
def run_fork(
    project: options.ProjectPath,
    new: Annotated[Path, Argument(metavar="NEW", help="The directory to make.")],
    at: Annotated[
        int | None, Option("--at", "--to", metavar="N", help="Keep the events up to this one.")
    ] = None,
    method: OtherMethod = None,
    strategy: OtherStrategy = None,
    selector: options.Selector = None,
) -> None:
    """Make a new project from any point of a history.

    With another method or strategy, the marks and names stay and a round runs at once.
    """
    from ...store.maintenance.fork import fork

    own_method, own_strategy = plugins.load_plugin(method), plugins.load_plugin(strategy)
    with show_progress() as on_progress:
        fork(
            project,
            new,
            at,
            method=own_method,
            strategy=own_strategy,
            selector=plugins.load_plugin(selector),
            on_progress=on_progress,
        )
    print_message(f"Made {new}. Go on with: birchlog label {new}")
