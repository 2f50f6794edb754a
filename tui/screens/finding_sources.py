"""The sources of the Recheck tab. Each tile has a proposal, which one key takes."""

from dataclasses import replace
from functools import lru_cache
from typing import ClassVar

from ...engine import events as ev
from ...engine.model.audit import MAX_MARKED_ROWS
from ...engine.text import escape_unprintable, format_count
from ...store.history.authors import Disagreement, find_disagreements
from ...store.view import ProjectView
from ..view_models import Cluster, Proposal, Tile, read_tiles
from .page_sources import Page, PageRequest, PageSource

MAX_EVENTS_AFTER_IMPORT = 3  # It may be followed by a round, and by the embedding of its names.
DECISION_HELP = (
    " {take_page} and {keep_page} do the same for the whole page, except for what you skip with "
    "{skip}. {confirm} shows the next page and decides nothing. {view} shows the next list."
)


class FindingSource(PageSource):
    """A list of findings. `Page.total_count` is its length."""

    title: ClassVar[str]
    # Whether an item that is kept may be dismissed for this author, outside the log.
    dismisses: ClassVar[bool] = False

    footer_actions: ClassVar[tuple[str, ...]] = (
        *("take", "accept", "take_page", "keep_page", "view", "confirm", "zoom", "undo"),
        *("move", "remove"),
    )
    empty_footer_actions = ("view", "next", "undo", "export", "back")
    optional_actions = ("cluster", "view")
    offers_runner_ups = waits_for_round = False
    activity_label = "Checking"

    def is_kept_by_accepting(self, tile: Tile) -> bool:
        """Return whether keeping `tile` accepts it in its cluster, which takes it off the list."""
        return not self.dismisses

    def describe_end(self, remaining_count: int, noun: str, clean_title: str) -> str:
        """Return the text after the last page."""
        if remaining_count:
            remaining = format_count(remaining_count, noun)
            return f"{remaining} left undecided\n{{next}} starts again, and {{view}} goes on."
        again = " {next} brings back those that you dismissed." if self.dismisses else ""
        return f"{clean_title}\n{{view}} shows the next list.{again}"


class SuspectSource(FindingSource):
    title = "Wrong labels"
    help_text = (
        "These labels disagree with the other labels, so they may be mistakes. Each item is under "
        "its label, with the probability that the label is right. {take} moves it to the "
        "suggested class. {accept} keeps the label, and it is not listed again." + DECISION_HELP
    )
    footer_labels: ClassVar[dict[str, str]] = {
        "take": "take",
        "accept": "keep",
        "view": "next list",
        "confirm": "decide later",
    }

    def __init__(self) -> None:
        # Each label that changes needs a new fit, so one list is used until it is started again.
        self._find_errors = lru_cache(1)(lambda view: view.find_label_errors())

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        names, labels, is_confirmed = view.names, view.labels, view.confirmed
        error_by_row = {
            error.row: error
            for error in self._find_errors(view)
            if labels[error.row] == error.cluster
            and is_confirmed[error.row]
            and error.row not in request.dismissed_rows
        }
        errors = [error_by_row[row] for row in request.select_rows(list(error_by_row))]
        cluster_order = list(dict.fromkeys(error.cluster for error in errors))
        errors.sort(key=lambda error: (cluster_order.index(error.cluster), error.suggested_cluster))
        tiles = []
        for tile in read_tiles(view, [(error.row, error.cluster, "") for error in errors]):
            error = error_by_row[tile.row]
            target = Cluster(error.suggested_cluster, names.get(error.suggested_cluster))
            proposal = Proposal(f"→ {target.title}", "move", target)
            # A confidence of 0 would stand for no evidence.
            tiles.append(replace(tile, proposal=proposal, confidence=max(error.quality, 1e-6)))
        return Page(
            tuple(tiles),
            empty_text=self.describe_end(
                len(error_by_row), "label", "No label looks like a mistake"
            ),
            total_count=len(error_by_row),
        )


class DuplicateSource(FindingSource):
    title = "Duplicates"
    dismisses = True
    help_text = (
        "Each group holds copies of one item, and the one to keep comes first. {take} removes a "
        "copy from the project, and never touches its file. {accept} keeps it, and you are not "
        "asked again. {remove} removes any item, also the first." + DECISION_HELP
    )
    footer_labels: ClassVar[dict[str, str]] = SuspectSource.footer_labels | {
        "take": "remove copy",
        "take_page": "remove all copies",
    }
    footer_actions = tuple(a for a in FindingSource.footer_actions if a != "remove")

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        groups = list_duplicate_groups(view, request.dismissed_rows)
        tiles: list[Tile] = []
        for group in groups:
            original, *copies = group
            # A filter that matches any member shows the group.
            if len(request.select_matches(group)):
                free_count = request.count - len(tiles) - 1
                unseen = [row for row in copies if row not in request.seen_rows]
                if tiles and len(unseen) > free_count:
                    break
                if unseen:
                    rows = [original, *unseen[: max(1, free_count)]]
                    tiles += self._read_group(view, rows, len(group))
        return Page(
            tuple(tiles),
            empty_text=self.describe_end(len(groups), "group", "No duplicates"),
            total_count=len(groups),
        )

    def _read_group(self, view: ProjectView, rows: list[int], group_size: int) -> list[Tile]:
        labels, section = view.labels, f"({group_size} copies)"
        first, *copies = read_tiles(view, [(row, labels[row], section) for row in rows])
        tiles = [replace(first, group=first.row)]
        for tile in copies:
            text = "remove" if tile.cluster == first.cluster else f"remove ({tile.cluster.title})"
            tiles.append(replace(tile, group=first.row, proposal=Proposal(text, "remove")))
        return tiles


def list_duplicate_groups(view: ProjectView, dismissed_rows: frozenset[int]) -> list[list[int]]:
    """Return the groups of duplicates, without the copies that the user has chosen to keep."""
    groups = (
        [first, *(row for row in copies if row not in dismissed_rows)]
        for first, *copies in view.find_duplicates()
    )
    return [group for group in groups if len(group) > 1]


class OutlierSource(FindingSource):
    title = "Outliers"
    dismisses = True
    help_text = (
        "These items are far from all others, so they may not belong in the collection. {take} "
        "removes one from the project, and never touches its file. {accept} keeps it, and you are "
        "not asked again." + DECISION_HELP
    )
    footer_labels: ClassVar[dict[str, str]] = SuspectSource.footer_labels | {
        "take": "remove",
        "take_page": "remove all",
    }
    footer_actions = DuplicateSource.footer_actions

    def is_kept_by_accepting(self, tile: Tile) -> bool:
        """A predicted class must not be confirmed by an answer to another question."""
        return tile.accepted_cluster == tile.cluster

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        rows = list_outlier_rows(view, request.dismissed_rows)
        labels = view.labels
        tiles = read_tiles(view, [(row, labels[row], "") for row in request.select_rows(rows)])
        return Page(
            tuple(replace(tile, proposal=Proposal("remove", "remove")) for tile in tiles),
            empty_text=self.describe_end(len(rows), "outlier", "No outliers"),
            total_count=len(rows),
        )


def list_outlier_rows(view: ProjectView, dismissed_rows: frozenset[int]) -> list[int]:
    """Return the outliers that the user has not chosen to keep, worst first."""
    return [outlier.row for outlier in view.find_outliers() if outlier.row not in dismissed_rows]


class DisagreementSource(FindingSource):
    title = "Disagreements"
    help_text = (
        "Two authors gave these items different answers. Each is under its present class, with "
        "the later author. {take} goes back to the earlier answer, {accept} keeps the present "
        "class, and any other mark settles it too." + DECISION_HELP
    )
    footer_labels: ClassVar[dict[str, str]] = SuspectSource.footer_labels | {"take": "take earlier"}

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        by_row = {disagreement.row: disagreement for disagreement in find_disagreements(view)}
        labels, names = view.labels, view.names
        rows = sorted(request.select_rows(list(by_row)), key=lambda row: labels[row])
        items = [(row, labels[row], _describe_later_answer(by_row[row])) for row in rows]
        return Page(
            tuple(
                replace(tile, proposal=_propose_earlier_answer(by_row[tile.row], names))
                for tile in read_tiles(view, items)
            ),
            empty_text=self.describe_end(len(by_row), "disagreement", "No two authors disagree"),
            total_count=len(by_row),
        )


def _describe_later_answer(disagreement: Disagreement) -> str:
    author = escape_unprintable(disagreement.later.author)
    return f"({author})" if disagreement.later.is_accepted else f"({author} rejected)"


def _propose_earlier_answer(disagreement: Disagreement, names: dict[int, str]) -> Proposal:
    author, number, is_accepted = disagreement.earlier
    cluster, author = Cluster(number, names.get(number)), escape_unprintable(author)
    if is_accepted:
        return Proposal(f"→ {cluster.title} ({author})", "move", cluster)
    return Proposal(f"reject ({author})", "reject")


FINDING_SOURCES: tuple[type[FindingSource], ...] = (
    SuspectSource,
    DuplicateSource,
    OutlierSource,
    DisagreementSource,
)


def count_findings(view: ProjectView, dismissed_rows: frozenset[int]) -> list[int | None]:
    """Return the length of each list in `FINDING_SOURCES`, or None where that would be slow."""
    counts = view.count_findings()
    return [
        counts.label_errors,
        counts.duplicates and len(list_duplicate_groups(view, dismissed_rows)),
        counts.outliers and len(list_outlier_rows(view, dismissed_rows)),
        len(find_disagreements(view)),
    ]


def has_findings_of_import(view: ProjectView, dismissed_rows: frozenset[int]) -> bool:
    """Return whether the last action was an import, and a list is not known to be empty."""
    events = [record.event for record in view.records(view.position - MAX_EVENTS_AFTER_IMPORT)]
    actions = [event for event in events if isinstance(event, ev.Action | ev.Undone)]
    if not (actions and isinstance(actions[-1], ev.Reviewed)):
        return False
    if len({row for mark in actions[-1].marks for row in mark.rows}) <= MAX_MARKED_ROWS:
        return False
    return any(count != 0 for count in count_findings(view, dismissed_rows))
