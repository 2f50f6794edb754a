"""The sources of a `PageScreen`'s items: suggestions, a cluster, a search, and a map's region.

Sources are immutable, since worker threads use them. All their texts are templates, in which
`{move}` stands for that action's key.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, zip_longest
from operator import attrgetter
from statistics import fmean
from typing import ClassVar

import numpy as np

from ...engine.numerics.arrays import Bools, Ints
from ...engine.text import format_count
from ...store.filters import RowFilter
from ...store.project import Project
from ...store.view import ProjectView
from ..bindings import escape_template
from ..view_models import Cluster, Summary, Tile, Tiles, read_tiles

CLUSTER_SUBSETS = ("sample", "predicted", "confirmed")
SEARCH_GROWTH_FACTOR = 8
END_TEXT = "That was all\n{previous} shows the page before, and {back} goes back."


@dataclass(frozen=True)
class Page:
    tiles: Tiles = ()
    hint: str = ""
    empty_text: str = ""  # Shown if there are no tiles. Its first line is a title.
    total_count: int = 0  # The length of the whole list, where a source states it.


@dataclass(frozen=True)
class PageRequest:
    """Asks for at most `count` items."""

    count: int
    row_filter: RowFilter
    is_match: Bools  # The live rows that match the filter.
    seen_rows: frozenset[int]  # Those of earlier pages.
    skipped_rows: frozenset[int]
    dismissed_rows: frozenset[int]  # Findings that the user has chosen to keep.

    @cached_property
    def is_eligible(self) -> Bools:
        """The matching rows that were on no earlier page."""
        is_eligible = self.is_match.copy()
        is_eligible[[row for row in self.seen_rows if row < len(is_eligible)]] = False
        return is_eligible

    @property
    def asks_for_confirmed(self) -> bool:
        """Whether the filter names that status, or an author."""
        list_values = self.row_filter.list_values
        return "confirmed" in list_values("status") or bool(list_values("author"))

    def select_matches(self, rows: Sequence[int] | Ints) -> Ints:
        """Return those of `rows` that match the filter. Rows that were added since do not."""
        array = np.asarray(rows, np.int64)
        array = array[array < len(self.is_match)]
        return array[self.is_match[array]]

    def select_rows(self, rows: Sequence[int] | Ints) -> list[int]:
        """Return the first `count` of `rows` that are eligible."""
        matches = self.select_matches(rows)
        return list(matches[self.is_eligible[matches]][: self.count].tolist())

    def list_excluded_rows(self, excludes_skipped: bool = False) -> Ints:
        """Return the rows that are not eligible, and if so asked the skipped ones."""
        rows = np.flatnonzero(~self.is_eligible)
        if excludes_skipped and "skipped" not in self.row_filter.list_values("status"):
            return np.append(rows, np.fromiter(self.skipped_rows, np.int64))
        return rows


class PageSource:
    """Decides which items a page shows, and how the screen behaves around them."""

    help_text: ClassVar[str]
    footer_actions: ClassVar[tuple[str, ...]]
    empty_footer_actions: ClassVar[tuple[str, ...]] = ("previous", "undo", "back")
    footer_labels: ClassVar[dict[str, str]] = {}
    # Which of the actions in `page.OPTIONAL_ACTIONS` are available.
    optional_actions: ClassVar[tuple[str, ...]] = ("cluster", "select_all")
    # Whether leaving a page with new marks starts a round, and whether the next page waits for it.
    starts_rounds: ClassVar[bool] = True
    waits_for_round: ClassVar[bool] = True
    # Whether an item that was skipped is asked about again.
    repeats_skipped: ClassVar[bool] = False
    # Whether the pages follow the model: a marked item may return, and an untouched page is
    # replaced after work in another tab.
    follows_model: ClassVar[bool] = False
    # Whether a tile shows its second likeliest class, if some classes have no key.
    offers_runner_ups: ClassVar[bool] = True
    activity_label: ClassVar[str] = "Loading"

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        """Return the page that `request` asks for. Runs in a worker thread."""
        raise NotImplementedError

    def list_matches(self, view: ProjectView, request: PageRequest) -> Ints | None:
        """Return the rows of all pages that match the filter; None for a ranking without an end."""
        return None

    def get_hint(self, page: Page, page_number: int, summary: Summary) -> str:
        """Return the status line's hint, given the tiles that are visible now."""
        return page.hint


class SuggestionSource(PageSource):
    help_text = (
        "These are the items that birchlog can learn most from, each under the cluster that it "
        "would guess. Name a cluster with {name}, and it gets a key in the legend. Correct a wrong "
        "item with its class's key or with {move}, and skip what you can't tell with {skip}. Then "
        "{confirm} confirms the rest, and the whole collection is sorted again. Tab {progress} "
        "says when you can stop."
    )
    footer_actions = (
        *("confirm", "move", "reject", "skip", "name", "undo", "zoom", "filter", "select"),
        "similar",
    )
    empty_footer_actions = ("export", "next", "previous", "undo")
    follows_model = True

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        share, hint = (0, 1), "What would have been suggested then. {back} returns to the present."
        if isinstance(view, Project):
            share, hint = view.share(), ""
        if other_count := share[1] - 1:
            others = format_count(other_count, "other")
            hint = (
                f"Correct the wrong ones, then press {{confirm}}. You share the work with {others}."
            )
        count, excluded_rows = request.count, request.list_excluded_rows(excludes_skipped=True)
        # Once this user's share is done, the others' shares are offered.
        suggestions = view.suggest(count, excluded_rows, share) or view.suggest(
            count, excluded_rows
        )
        rows = list(chain.from_iterable(suggestions.values()))
        if request.asks_for_confirmed:
            rows += request.select_rows(np.flatnonzero(view.confirmed))  # Never suggested.
        return Page(
            read_suggestion_tiles(view, rows[:count]),
            hint,
            "Nothing is left to suggest\nTab {doubts} looks for wrong labels and duplicates. "
            "{export} exports, and {next} brings back what you skipped.",
        )

    def list_matches(self, view: ProjectView, request: PageRequest) -> Ints | None:
        if not request.row_filter:
            return None
        # A bulk label must not overwrite confirmed items, unless the filter asks for them.
        if request.asks_for_confirmed:
            return np.flatnonzero(request.is_match)
        return request.select_matches(np.flatnonzero(~view.confirmed))

    def get_hint(self, page: Page, page_number: int, summary: Summary) -> str:
        if page.hint:
            return page.hint
        if all(tile.cluster.name for tile in page.tiles):
            return "Correct a wrong item with its class's key. {confirm} confirms the rest."
        return "Name each cluster with {name}, move misfits with {move}, then press {confirm}."


@dataclass(frozen=True)
class ClassBoundarySource(PageSource):
    cluster_number: int

    help_text = (
        "The items that teach most about one class: doubtful ones in it, and those of other "
        "classes that may belong in it. Correct and confirm them as on any page."
    )
    footer_actions = ("confirm", "move", "reject", "skip", "undo", "zoom", "filter", "back")
    follows_model = True

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        excluded_rows = request.list_excluded_rows(excludes_skipped=True)
        suggestions = view.suggest_for_class(self.cluster_number, request.count, excluded_rows)
        tiles = read_suggestion_tiles(view, chain.from_iterable(suggestions.values()))
        return Page(tiles, empty_text=END_TEXT)

    def get_hint(self, page: Page, page_number: int, summary: Summary) -> str:
        cluster = summary.find_cluster(self.cluster_number) or Cluster(self.cluster_number)
        return f"Items in and near {escape_template(cluster.title)}, page {page_number}"


@dataclass(frozen=True)
class ClusterSource(PageSource):
    cluster_number: int
    subset: str = CLUSTER_SUBSETS[0]

    help_text = (
        "One cluster: its prototype, the most typical items that you have not seen yet, and the "
        "least typical, where mistakes hide. {view} changes to all its predicted items or to the "
        "confirmed ones, and {next} and {previous} page through them."
    )
    footer_actions = (
        *("confirm", "move", "reject", "view", "next", "name", "merge", "split", "undo", "back"),
    )
    empty_footer_actions = ("view", "previous", "undo", "back")
    optional_actions = ("view", "merge", "split", "select_all")

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        if self.subset == "sample":
            items = self._read_sample(view, request)
        else:
            rows = request.select_rows(self._list_members(view))
            items = [(row, self.cluster_number, self.subset) for row in rows]
        empty_text = "No more items in this view\n{view} changes the view, and {back} goes back."
        return Page(read_tiles(view, items, with_confidence=True), empty_text=empty_text)

    def _list_members(self, view: ProjectView) -> Ints:
        return view.members(self.cluster_number, confirmed=self.subset == "confirmed")

    def list_matches(self, view: ProjectView, request: PageRequest) -> Ints:
        return request.select_matches(self._list_members(view))

    def _read_sample(self, view: ProjectView, request: PageRequest) -> list[tuple[int, int, str]]:
        sample = view.sections(self.cluster_number, request.list_excluded_rows())
        prototypes = request.select_rows([] if sample.prototype is None else [sample.prototype])
        # On a small page, the two ends of the ranking get equal space.
        alternating = chain.from_iterable(zip_longest(sample.atypical, sample.typical))
        shown_rows = [*prototypes, *(row for row in alternating if row is not None)]
        shown_rows = shown_rows[: request.count]
        sections = {
            "prototype": prototypes,
            "most typical": sample.typical,
            "least typical": sample.atypical,
        }
        return [
            (row, self.cluster_number, section)
            for section, rows in sections.items()
            for row in rows
            if row in shown_rows
        ]

    def get_hint(self, page: Page, page_number: int, summary: Summary) -> str:
        cluster = summary.find_cluster(self.cluster_number) or Cluster(self.cluster_number)
        sizes = f"{format_count(cluster.size, 'item')}, {cluster.confirmed_count:,} confirmed"
        return f"{escape_template(cluster.title)}: {sizes} · {self.subset}, page {page_number}"


@dataclass(frozen=True)
class SimilarSource(PageSource):
    query: Tile

    help_text = (
        "The items nearest to the one that you chose, each under its present cluster. To gather a "
        "rare class, select its items with {select} and move them together with {move}."
    )
    footer_actions = (
        *("confirm", "move", "select", "select_group", "reject", "next", "zoom", "undo", "back"),
    )

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        query_row = self.query.row

        def search(count: int) -> dict[int, str]:
            return {query_row: "this one"} | dict.fromkeys(view.similar_to(query_row, count), "")

        return _read_ranked_page(view, search, request)

    def get_hint(self, page: Page, page_number: int, summary: Summary) -> str:
        return f"More like {escape_template(self.query.id)}, page {page_number}"


@dataclass(frozen=True)
class TextSearchSource(PageSource):
    query: str
    is_substring: bool

    help_text = (
        "The items that match your words, each under its present cluster. To label them, select "
        "them with {select} and move them together with {move}."
    )
    footer_actions = SimilarSource.footer_actions

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        def search(count: int) -> dict[int, str]:
            rows, scores = view.search_text_with_scores(self.query, count)
            return {int(row): f"score {score:.2f}" for row, score in zip(rows, scores, strict=True)}

        if not self.is_substring:
            return _read_ranked_page(view, search, request)
        rows = request.select_rows(self._find_substring(view))
        return Page(read_grouped_tiles(view, dict.fromkeys(rows, "")), empty_text=END_TEXT)

    def list_matches(self, view: ProjectView, request: PageRequest) -> Ints | None:
        if self.is_substring:
            return request.select_matches(self._find_substring(view))
        return None

    def _find_substring(self, view: ProjectView) -> list[int]:
        """Search the texts or, if the items have none, their ids."""
        if view.catalog.texts.has_stored_values:
            return view.search_substring(self.query)
        query = self.query.casefold()
        return [row for row, id_ in enumerate(view.catalog.ids) if query in id_.casefold()]

    def get_hint(self, page: Page, page_number: int, summary: Summary) -> str:
        return f"Search for {escape_template(self.query)}, page {page_number}"


@dataclass(frozen=True, eq=False)
class RegionSource(PageSource):
    rows: Ints

    help_text = (
        "The items in a region of the map, each under its present cluster, and the unconfirmed "
        "ones first. {select_all} selects those of all pages, so that one key labels them."
    )
    footer_actions = ("confirm", "select_all", "move", "reject", "next", "filter", "undo", "back")

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        rows = request.select_rows(self.rows[np.argsort(view.confirmed[self.rows], kind="stable")])
        return Page(read_grouped_tiles(view, dict.fromkeys(rows, "")), empty_text=END_TEXT)

    def list_matches(self, view: ProjectView, request: PageRequest) -> Ints:
        return request.select_matches(self.rows)

    def get_hint(self, page: Page, page_number: int, summary: Summary) -> str:
        return f"{format_count(len(self.rows), 'item')} from the map, page {page_number}"


def read_suggestion_tiles(view: ProjectView, rows: Iterable[int]) -> Tiles:
    """Return `rows` grouped by cluster. An unnamed cluster of texts shows its keywords.

    The least confident come first, within groups and among them. The tiles that need a correction
    then lie closer together, which saves cursor keys.
    """
    rows = list(rows)
    labels, keywords = view.labels, {}
    if view.embeds_texts:
        for cluster in set(labels[rows].tolist()) - view.names.keys():
            keywords[cluster] = ", ".join(view.keywords(cluster))
    tiles = read_grouped_tiles(view, {row: keywords.get(labels[row], "") for row in rows})
    get_confidence = attrgetter("confidence")
    groups = [sorted(run, key=get_confidence) for _, run in groupby(tiles, attrgetter("cluster"))]
    groups.sort(key=lambda group: fmean(map(get_confidence, group)))
    return tuple(chain.from_iterable(groups))


def read_grouped_tiles(view: ProjectView, section_by_row: dict[int, str]) -> Tiles:
    """Return the rows' tiles, grouped by cluster in the order of their first appearance."""
    labels, rows = view.labels, list(section_by_row)
    cluster_order = list(dict.fromkeys(labels[rows].tolist()))
    rows.sort(key=lambda row: cluster_order.index(labels[row]))
    items = [(row, labels[row], section_by_row[row]) for row in rows]
    return read_tiles(view, items, with_confidence=True)


def _read_ranked_page(
    view: ProjectView, search: Callable[[int], dict[int, str]], request: PageRequest
) -> Page:
    """`search` maps a count to that many results, best first, each with a note."""
    count = request.count + int((request.is_match & ~request.is_eligible).sum())
    while True:
        note_by_row = search(count)
        rows = request.select_rows(list(note_by_row))
        if len(rows) == request.count or len(note_by_row) < count:
            notes = {row: note_by_row[row] for row in rows}
            return Page(read_grouped_tiles(view, notes), empty_text=END_TEXT)
        count *= SEARCH_GROWTH_FACTOR
