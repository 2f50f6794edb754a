"""Immutable values that screens display, and the functions that read them in a worker thread."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..engine.model.state import EmbeddingProgress
from ..engine.text import escape_unprintable
from ..store.history.descriptions import get_cluster_title
from ..store.view import ProjectView

RUNNER_UP_CANDIDATE_COUNT = 3
MAX_TEXT_LENGTH = 8000  # More characters than a zoomed tile can show.
# Direction marks and overrides could reorder a whole line. Joiners belong to Persian and emoji.
DIRECTION_CONTROLS = dict.fromkeys(
    [0x061C, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
)
JOINER_PATTERN = re.compile("([\u200c\u200d])")


@dataclass(frozen=True)
class Cluster:
    number: int
    name: str | None = None
    size: int = 0
    confirmed_count: int = 0

    @property
    def title(self) -> str:
        """The name, or "cluster N", safe to print."""
        return get_cluster_title(self.number, {self.number: self.name} if self.name else {})

    @property
    def is_class(self) -> bool:
        """Whether it has a name or a confirmed item, either of which keeps it across rounds."""
        return bool(self.name or self.confirmed_count)

    def has_title(self, text: str) -> bool:
        """Return whether `text` equals the title, ignoring case."""
        return self.title.casefold() == text.casefold()


@dataclass(frozen=True)
class Proposal:
    """What the take key does to a finding. A move has its target in `cluster`."""

    text: str
    action: Literal["move", "reject", "remove"]
    cluster: Cluster | None = None


@dataclass(frozen=True)
class Tile:
    """An item, shown as a member of `cluster`, with the marks that are on disk."""

    row: int
    cluster: Cluster
    id: str
    text: str = ""
    section: str = ""  # Shown after the cluster's title.
    confidence: float = 0.0  # 0 means no evidence, and is not shown.
    accepted_cluster: Cluster | None = None
    is_rejected: bool = False
    is_removed: bool = False
    runner_up: Cluster | None = None  # The second likeliest class, where it is offered.
    proposal: Proposal | None = None  # Set on a finding, which confirming a page leaves alone.
    group: int | None = None  # Adjacent tiles of one group are kept side by side.

    @property
    def header_key(self) -> tuple[int, str, int | None]:
        """Adjacent tiles with equal keys share a header. A group has one, whatever its classes."""
        return self.cluster.number if self.group is None else -1, self.section, self.group

    @property
    def file_name(self) -> str:
        """The id without its directories."""
        return self.id.rpartition("/")[2]

    @property
    def is_marked(self) -> bool:
        return self.is_rejected or self.is_removed or self.accepted_cluster is not None

    @property
    def current_cluster(self) -> Cluster:
        """The cluster that the item was moved to, or else the one that it is shown in."""
        return self.accepted_cluster or self.cluster


type Tiles = tuple[Tile, ...]


@dataclass(frozen=True)
class Summary:
    position: int
    round_count: int
    clusters: tuple[Cluster, ...]
    item_count: int
    confirmed_count: int
    has_images: bool
    has_texts: bool
    has_embedder: bool
    embedding_progress: EmbeddingProgress | None

    def find_cluster(self, number: int) -> Cluster | None:
        """Return the cluster with this number, or None if it no longer exists."""
        return next((cluster for cluster in self.clusters if cluster.number == number), None)


def read_summary(view: ProjectView) -> Summary:
    """Return the counts and clusters of `view`."""
    position = view.position
    clusters = tuple(Cluster(*cluster_info) for cluster_info in view.clusters())
    row_count = len(view.catalog.ids)
    sample_rows = range(0, row_count, 1 + row_count // 50)
    return Summary(
        position,
        view.rounds,
        clusters,
        item_count=sum(cluster.size for cluster in clusters),
        confirmed_count=sum(cluster.confirmed_count for cluster in clusters),
        has_images=any(view.catalog.fingerprints[row] for row in sample_rows),
        has_texts=view.catalog.texts.has_stored_values,
        has_embedder=bool(view.origin.embedder),
        embedding_progress=view.embedding_progress,
    )


def format_item_text(text: str) -> str:
    """Return the start of a user's `text` as one line that is safe to print."""
    line = " ".join(text[:MAX_TEXT_LENGTH].translate(DIRECTION_CONTROLS).split())
    parts = JOINER_PATTERN.split(line)
    parts[::2] = map(escape_unprintable, parts[::2])
    return "".join(parts)


def read_tiles(
    view: ProjectView, items: Iterable[tuple[int, int, str]], with_confidence: bool = False
) -> Tiles:
    """Return a tile for each (row, cluster, section) in `items`.

    `with_confidence` is slow at a past position, where that round must be solved again.
    """
    catalog = view.catalog
    confidence = view.confidence if with_confidence else None
    tiles = [
        Tile(
            int(row),
            Cluster(int(cluster)),
            escape_unprintable(catalog.ids[row]),
            format_item_text(catalog.texts[row]),
            section,
            0.0 if confidence is None else float(confidence[row]),
        )
        for row, cluster, section in items
    ]
    return refresh_tiles(view, tiles)


def refresh_tiles(view: ProjectView, tiles: Sequence[Tile]) -> Tiles:
    """Return `tiles` with current marks and names.

    A tile stays under a cluster that a round has emptied, so that a page means what it showed. If
    a merge or an undo removed the cluster, the item's present one is used.
    """
    names, labels = view.names, view.labels
    live_numbers = {cluster.number for cluster in view.clusters()}
    refreshed = []
    for tile, marks in zip(tiles, view.marks([tile.row for tile in tiles]), strict=True):
        is_valid = view.is_valid_cluster(tile.cluster.number)
        number = tile.cluster.number if is_valid else int(labels[tile.row])
        accepted, runner_up = marks.accepted, tile.runner_up
        if runner_up and runner_up.number in live_numbers:
            runner_up = Cluster(runner_up.number, names.get(runner_up.number))
        refreshed.append(
            replace(
                tile,
                cluster=Cluster(number, names.get(number)),
                accepted_cluster=None
                if accepted is None
                else Cluster(accepted, names.get(accepted)),
                runner_up=runner_up,
                is_rejected=number in marks.rejected,
                is_removed=bool(labels[tile.row] < 0),
            )
        )
    return tuple(refreshed)


def read_prototypes(view: ProjectView, cluster_numbers: Sequence[int]) -> Tiles:
    """Return the prototype of each non-empty cluster, in the order of `cluster_numbers`."""
    plane = view.plane(cluster_numbers)
    rows = dict(zip(plane.clusters, plane.prototypes, strict=True))
    return read_tiles(view, [(rows[n], n, "") for n in cluster_numbers if n in rows])


def rank_other_clusters(view: ProjectView, tile: Tile, count: int) -> list[Cluster]:
    """Return the `count` likeliest clusters for an item, other than its current one."""
    names, numbers = view.names, view.likeliest(tile.row, count + 1)
    other_numbers = [number for number in numbers if number != tile.current_cluster.number]
    return [Cluster(number, names.get(number)) for number in other_numbers[:count]]


def add_runner_ups(view: ProjectView, tiles: Tiles, summary: Summary) -> Tiles:
    """Return `tiles`, each with its likeliest other class, unless it has a proposal."""
    class_numbers = {cluster.number for cluster in summary.clusters if cluster.is_class}

    def add_runner_up(tile: Tile) -> Tile:
        if tile.proposal or tile.is_removed or tile.group is not None:
            return tile
        ranking = rank_other_clusters(view, tile, RUNNER_UP_CANDIDATE_COUNT)
        return replace(
            tile, runner_up=next((c for c in ranking if c.number in class_numbers), None)
        )

    return tuple(map(add_runner_up, tiles))


def rank_merge_targets(view: ProjectView, cluster: Cluster, count: int) -> list[Cluster]:
    """Return the `count` other clusters that are likeliest for the prototype of `cluster`."""
    tiles = read_prototypes(view, [cluster.number])
    if not tiles:
        return []
    return rank_other_clusters(view, replace(tiles[0], accepted_cluster=None), count)


def filter_clusters(clusters: Iterable[Cluster], text: str) -> list[Cluster]:
    """Return the clusters whose title contains `text`: equal ones first, then prefix matches."""
    query = text.casefold()
    return sorted(
        (cluster for cluster in clusters if query in cluster.title.casefold()),
        key=lambda cluster: (
            cluster.title != text,
            not cluster.has_title(text),
            not cluster.title.casefold().startswith(query),
        ),
    )
