"""All clusters: a searchable list beside the principal plane of their prototypes."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import ClassVar, Literal, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from ...engine.text import escape_unprintable, format_count
from ...store.view import ProjectView
from ..bindings import CURSOR_ACTIONS, create_bindings
from ..dialogs import cluster_editing
from ..dialogs.prompt import Choice, Prompt
from ..services import Services
from ..tasks import do_nothing
from ..view_models import Cluster, Tiles, filter_clusters, read_tiles
from ..widgets.cluster_list import ClusterList
from ..widgets.gallery import Gallery
from ..widgets.principal_plane import Point, PrincipalPlane
from .base import MainScreen
from .page import PageScreen
from .page_sources import ClusterSource

type Criterion = Literal["need", "closest", "random"]
CRITERION_LABELS: dict[Criterion, str] = {
    "need": "in need of review",
    "closest": "the most alike",
    "random": "chosen at random",
}
ORDER_LABELS = {"name": "from A to Z", "size": "largest first", "need": "least done first"}
SORT_KEYS: dict[str, Callable[[Cluster], tuple[float | str, ...]]] = {
    "name": lambda cluster: (not cluster.name, (cluster.name or "").casefold(), cluster.number),
    "size": lambda cluster: (-cluster.size,),
    "need": lambda cluster: (cluster.confirmed_count / max(1, cluster.size),),
}


class Projection(NamedTuple):
    tiles: Tiles
    points_by_cluster: dict[int, Point]
    explained_variance: float


def read_projection(
    view: ProjectView,
    cluster_numbers: list[int] | None,
    count: int,
    criterion: Criterion,
    seed: int,
) -> Projection:
    """Return the plane of `count` clusters: the first of `cluster_numbers`, or by `criterion`."""
    if cluster_numbers is None:
        cluster_numbers = view.choose(count, criterion, seed)
    plane = view.plane(cluster_numbers[:count])
    items = [(row, n, "") for row, n in zip(plane.prototypes, plane.clusters, strict=True)]
    points = {n: (x, y) for n, (x, y) in zip(plane.clusters, plane.positions, strict=True)}
    return Projection(read_tiles(view, items), points, plane.inertia)


class ClustersScreen(MainScreen):
    BINDINGS: ClassVar[list[BindingType]] = create_bindings(
        *(*CURSOR_ACTIONS, "next", "previous", "open", "search", "sort", "plane"),
        *("name", "merge", "split", "new"),
    )
    footer_actions = ("open", "search", "name", "merge", "split", "new", "plane", "sort", "undo")
    help_text = (
        "Each image is a cluster's most typical item. Clusters that are alike lie close, as far "
        "as two axes can show it. {up} and {down} move through the list, {left} and {right} "
        "through the plane. Drag one image onto another to merge the two clusters. Tab {map} "
        "shows every item."
    )

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self.cluster_list = ClusterList(classes="sidebar")
        self.plane = PrincipalPlane(
            services.bitmaps, services.class_styles, self.client.summary.has_images
        )
        self._search_text = ""
        self._list_order = "name"
        self._criterion: Criterion = "need"
        self._seed = 0
        self._explained_variance: float | None = None

    def compose_body(self) -> ComposeResult:
        yield Horizontal(self.cluster_list, self.plane)

    def on_mount(self) -> None:
        self._update_list()  # Keys that are typed ahead need the list before the first layout.

    def on_resize(self) -> None:
        self.call_after_refresh(self.handle_project_change)

    def get_hint(self) -> str:
        if self._explained_variance is None:
            return ""
        total = sum(cluster.size > 0 for cluster in self.client.summary.clusters)
        text = format_count(total, "cluster")
        if len(self.plane.tiles) != total:
            criterion = "found" if self._search_text else CRITERION_LABELS[self._criterion]
            text = f"{len(self.plane.tiles)} of {text}, {criterion}"
        return f"{text} · the axes show {self._explained_variance:.0%} of how they differ"

    def _update_list(self) -> None:
        clusters = sorted(self.client.summary.clusters, key=SORT_KEYS[self._list_order])
        title = ORDER_LABELS[self._list_order]
        if self._search_text:
            clusters = filter_clusters(clusters, self._search_text)
            title = f"{len(clusters):,} with “{escape_unprintable(self._search_text)}”"
        self.cluster_list.set_clusters(clusters, title)

    def handle_project_change(self) -> None:
        def handle_result(projection: Projection) -> None:
            self.plane.points_by_cluster |= projection.points_by_cluster
            self.preload_images(self.plane, projection.tiles, partial(self._show_plane, projection))

        self._update_list()
        listed_numbers = [cluster.number for cluster in self.cluster_list.clusters if cluster.size]
        reader = partial(
            read_projection,
            cluster_numbers=listed_numbers if self._search_text else None,
            count=self.plane.capacity,
            criterion=self._criterion,
            seed=self._seed,
        )
        self.services.start_read(reader, handle_result, (self, "load"))

    def _show_plane(self, projection: Projection) -> None:
        self.plane.tiles, self.plane.empty_text = projection.tiles, "No cluster to show"
        self.plane.refresh()  # The points may have moved, while the tiles are equal.
        self._explained_variance = projection.explained_variance
        self._sync_plane_cursor()

    # The cursor

    def _sync_plane_cursor(self) -> None:
        cluster = self.cluster_list.highlighted_cluster
        indexes = {tile.cluster.number: index for index, tile in enumerate(self.plane.tiles)}
        self.plane.cursor = indexes.get(cluster.number) if cluster else None

    def on_option_list_option_highlighted(self) -> None:
        self._sync_plane_cursor()

    def action_move_cursor(self, dx: int, dy: int) -> None:
        if dy:
            self.cluster_list.highlight_index(self.cluster_list.cursor + dy)
        elif tile := self.plane.find_adjacent_tile(dx):
            self.cluster_list.highlight_cluster(tile.cluster.number)
        self._sync_plane_cursor()

    def action_show_next_page(self) -> None:
        self.action_move_cursor(0, self.cluster_list.page_size)

    def action_show_previous_page(self) -> None:
        self.action_move_cursor(0, -self.cluster_list.page_size)

    def action_go_to_first(self) -> None:
        self.cluster_list.highlight_index(0)

    def action_go_to_last(self) -> None:
        self.cluster_list.highlight_index(len(self.cluster_list.clusters))

    # What is shown

    def action_cycle_order(self) -> None:
        self._list_order = _get_next_option(self._list_order, SORT_KEYS)
        self._update_list()

    def action_cycle_plane(self) -> None:
        self._criterion = _get_next_option(self._criterion, CRITERION_LABELS)
        self._seed += 1
        self.handle_project_change()

    def _set_search_text(self, text: str) -> None:
        self._search_text = text
        self.handle_project_change()
        if text:
            self.cluster_list.highlight_index(0)

    async def action_search_clusters(self) -> None:
        def get_choices(text: str) -> list[Choice]:
            self._set_search_text(text)
            return [Choice(f"keep these {len(self.cluster_list.clusters):,}", do_nothing)]

        clear_search = partial(self._set_search_text, "")
        await self.app.push_screen(Prompt("Search", get_choices, self._search_text, clear_search))

    async def action_go_back(self) -> None:
        if self._search_text:
            self._set_search_text("")
        else:
            await super().action_go_back()

    # Actions on a cluster

    async def action_open_cluster(self) -> None:
        if cluster := self.cluster_list.highlighted_cluster:
            await self.app.push_screen(PageScreen(self.services, ClusterSource(cluster.number)))

    async def action_name_cluster(self) -> None:
        if cluster := self.cluster_list.highlighted_cluster:
            await self.app.push_screen(cluster_editing.create_name_prompt(self.services, cluster))

    async def action_merge_cluster(self) -> None:
        if cluster := self.cluster_list.highlighted_cluster:
            await self.app.push_screen(cluster_editing.create_merge_prompt(self.services, cluster))

    def action_split_cluster(self) -> None:
        if cluster := self.cluster_list.highlighted_cluster:
            cluster_editing.split_cluster(self.services, cluster)

    async def action_create_cluster(self) -> None:
        await self.app.push_screen(cluster_editing.create_new_cluster_prompt(self.services))

    # The mouse

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and self.cluster_list.region.contains(*event.screen_offset):
            self.app.call_later(self.action_open_cluster)

    def on_gallery_clicked(self, message: Gallery.Clicked) -> None:
        self.cluster_list.highlight_cluster(self.plane.tiles[message.index].cluster.number)
        if message.is_double:
            self.app.call_later(self.action_open_cluster)

    def on_gallery_dropped(self, message: Gallery.Dropped) -> None:
        target_index, tiles = self.plane.find_tile_index(message.screen_offset), self.plane.tiles
        if (
            target_index is not None
            and target_index != message.index
            and self.is_action_enabled("merge")
        ):
            source, target = tiles[message.index].cluster, tiles[target_index].cluster
            cluster_editing.merge_clusters(self.services, source, target)


def _get_next_option[T](current: T, options: Iterable[T]) -> T:
    option_list = list(options)
    return option_list[(option_list.index(current) + 1) % len(option_list)]
