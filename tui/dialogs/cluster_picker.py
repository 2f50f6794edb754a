"""The prompt that chooses a cluster: one of the likeliest by its digit, or any by its name."""

from collections.abc import Callable, Sequence
from functools import partial
from string import digits
from typing import NamedTuple

from textual import events
from textual.app import ComposeResult

from ...store.view import ProjectView
from ..services import Services
from ..view_models import Cluster, Tiles, filter_clusters, read_prototypes
from ..widgets.gallery import Gallery
from ..widgets.prototype_row import MIN_TILE_WIDTH, PrototypeRow
from ..widgets.text_layout import truncate_end
from .prompt import CANCEL_KEYS, Choice, Prompt

RANK_KEYS = tuple("123456789")
MAX_TITLE_WIDTH = 28


class Ranking(NamedTuple):
    clusters: list[Cluster]
    labels_by_cluster: dict[int, str]  # For the unnamed ones, whose numbers would look like keys.


def _describe_ranking(view: ProjectView, clusters: list[Cluster], has_images: bool) -> Ranking:
    """Describe an unnamed cluster by its keywords or its prototype, unless an image will."""
    numbers = [cluster.number for cluster in clusters if not cluster.name]
    labels = dict.fromkeys(numbers, "unnamed")
    if view.embeds_texts:
        labels |= {n: f"“{', '.join(view.keywords(n, 2))}”" for n in numbers}
    elif numbers and not has_images:
        prototypes = read_prototypes(view, numbers)
        labels |= {tile.cluster.number: f"like “{tile.text or tile.id}”" for tile in prototypes}
    return Ranking(clusters, labels)


class ClusterPicker(Prompt):
    """Asks for one of `clusters`.

    Args:
        rank_clusters: Returns the likeliest clusters, best first. Runs in a worker thread.
        on_pick: Called with the chosen cluster.
        on_create: Called with a new cluster's name. Without it, none is offered.
        prototypes_at_top: Whether prototypes are shown at the top of the screen.
    """

    def __init__(
        self,
        services: Services,
        question: str,
        clusters: Sequence[Cluster],
        rank_clusters: Callable[[ProjectView], list[Cluster]],
        on_pick: Callable[[Cluster], object],
        on_create: Callable[[str], object] | None = None,
        prototypes_at_top: bool = False,
    ) -> None:
        super().__init__(question, self._build_choices)
        self._services, self._clusters, self._rank_clusters = services, clusters, rank_clusters
        self._pick_callback, self._create_callback = on_pick, on_create
        self._ranking: list[Cluster] | None = None  # None until it is loaded.
        self._labels_by_cluster: dict[int, str] = {}
        self._queued_keys: list[events.Key] = []
        self._prototypes = PrototypeRow(services.bitmaps, services.class_styles, prototypes_at_top)
        self._prototypes.display = False
        # If most names are numbers, a digit means a name and not a rank.
        names = [cluster.name for cluster in services.client.summary.clusters if cluster.name]
        self._has_numeric_names = 2 * sum(name[0].isdigit() for name in names) > len(names)
        self._has_digit_names = self._has_numeric_names and all(len(name) == 1 for name in names)

    def compose(self) -> ComposeResult:
        yield self._prototypes
        yield from super().compose()

    def on_mount(self) -> None:
        def read_ranking(view: ProjectView) -> Ranking:
            return _describe_ranking(view, self._rank_clusters(view), has_images)

        has_images = self._services.client.summary.has_images
        on_error = partial(self._set_ranking, Ranking([], {}))
        self._services.start_read(read_ranking, self._set_ranking, (self, "ranking"), on_error)

    def on_unmount(self) -> None:
        self._services.tasks.cancel(self)

    def _set_ranking(self, result: Ranking) -> None:
        ranking = result.clusters
        self._ranking, self._labels_by_cluster = result
        self.update_choices()
        self.app.call_next(self._replay_queued_keys)
        if self._services.client.summary.has_images and not all(c.name for c in ranking):
            # A cluster without a name is recognised by its prototype.
            reader = partial(read_prototypes, cluster_numbers=[c.number for c in ranking])
            self._services.start_read(reader, self._show_prototypes, (self, "prototypes"))

    async def _replay_queued_keys(self) -> None:
        keys, self._queued_keys = self._queued_keys, []
        if self.app.screen is self:
            for key in keys:
                await self.app.on_event(key)

    def _show_prototypes(self, tiles: Tiles) -> None:
        """The prototypes take the place of their choices in the bar."""
        self._prototypes.captions_by_cluster = {
            cluster.number: f" {key} {self._get_label(cluster)}"
            for key, cluster in self._get_keyed_ranking()
        }
        shown_count = self.app.size.width // MIN_TILE_WIDTH
        self._prototypes.tiles, self._prototypes.display = tiles[:shown_count], True
        self.highlighted_index = self.highlighted_index

    def is_choice_listed(self, index: int) -> bool:
        if self.input.value or not self._ranking:
            return True
        return all(t.cluster.number != self._ranking[index].number for t in self._prototypes.tiles)

    def watch_highlighted_index(self, highlighted_index: int) -> None:
        super().watch_highlighted_index(highlighted_index)
        numbers = [tile.cluster.number for tile in self._prototypes.tiles]
        self._prototypes.cursor = None
        if self.choices and self._ranking and not self.is_choice_listed(highlighted_index):
            self._prototypes.cursor = numbers.index(self._ranking[highlighted_index].number)

    def _get_label(self, cluster: Cluster) -> str:
        return self._labels_by_cluster.get(cluster.number, cluster.title)

    def _get_keyed_ranking(self) -> list[tuple[str, Cluster]]:
        ranking = zip(RANK_KEYS, self._ranking or (), strict=False)
        return [("" if self._has_numeric_names else key, cluster) for key, cluster in ranking]

    def _create_choice(self, key: str, cluster: Cluster) -> Choice:
        label = truncate_end(self._get_label(cluster) if key else cluster.title, MAX_TITLE_WIDTH)
        return Choice(label, partial(self._pick_callback, cluster), key)

    def _build_choices(self, text: str) -> list[Choice]:
        if not text:
            return [self._create_choice(key, cluster) for key, cluster in self._get_keyed_ranking()]
        ranks = {cluster.number: rank for rank, cluster in enumerate(self._ranking or ())}
        # "cluster 12" matches its number or its whole title, and not each of its letters.
        candidates = [
            c for c in self._clusters if c.name or c.has_title(text) or text == str(c.number)
        ]
        candidates.sort(key=lambda cluster: ranks.get(cluster.number, len(ranks)))
        matches = filter_clusters(candidates, text)
        choices = [self._create_choice("", cluster) for cluster in matches]
        if self._create_callback and not (matches and matches[0].has_title(text)):
            has_prefix_match = any(c.title.casefold().startswith(text.casefold()) for c in matches)
            new_choice = Choice(f"new: {text}", partial(self._create_callback, text))
            choices.insert(1 if has_prefix_match else 0, new_choice)
        return choices

    def consume_input(self, event: events.Event) -> bool:
        """Handle digits. Keys that depend on the ranking are queued until it is loaded."""
        if not isinstance(event, events.Key) or event.key in CANCEL_KEYS:
            return super().consume_input(event)
        is_empty = not self.input.value
        is_rank_key = is_empty and event.key in RANK_KEYS and not self._has_numeric_names
        needs_ranking = is_rank_key or (is_empty and event.key == "enter")
        if self._queued_keys or (needs_ranking and self._ranking is None):
            self._queued_keys.append(event)
        elif is_rank_key:
            self.submit_choice(RANK_KEYS.index(event.key))
        elif is_empty and self._is_digit_name(event.key):
            self.input.value = event.key
            self.submit_choice(0)
        else:
            return super().consume_input(event)
        return True

    def _is_digit_name(self, key: str) -> bool:
        is_digit = self._has_digit_names and key in tuple(digits)
        return is_digit and any(cluster.name == key for cluster in self._clusters)

    def get_hint(self) -> str:
        if self.input.value:
            return super().get_hint()
        if self._has_numeric_names:
            return "type a name, or tab and enter"
        return "press a digit, or type a name"

    def on_gallery_clicked(self, message: Gallery.Clicked) -> None:
        cluster = self._prototypes.tiles[message.index].cluster
        self.close_and_call(partial(self._pick_callback, cluster))
