"""The data of the map, and its pictures. These functions run in worker threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.color import Color

from ..engine.numerics.arrays import Bools, Floats, Ints
from ..store.view import ProjectView
from .class_styles import CLASS_COLORS, ClassStyles
from .graphics.canvas import Placement
from .graphics.scatter import Rgb, draw_points
from .graphics.terminal import Renderer, Terminal

type Coloring = Literal["class", "confidence"]

# Brightness falls from the doubtful to the certain, so the scale needs no colour vision.
CONFIDENCE_COLORS = {
    "under 70%": "#FDE725",
    "70 to 90%": "#E69F00",
    "90 to 99%": "#35A0A0",
    "99% or more": "#3B6FB6",
    "confirmed": "#6A4C9C",
    "no evidence": "#8A8A8A",
}
CONFIDENCE_BOUNDS = (0.7, 0.9, 0.99)
FAINT_INDEX, FIRST_COLOR_INDEX = 1, 2
LABEL_SAMPLE_SIZE = 5000
MAX_LABEL_COUNT = 40
LABEL_REACH = (4, 2)  # In columns and lines.


class Rectangle(NamedTuple):
    """A part of the layout, whose items lie in the unit square."""

    left: float
    top: float
    width: float
    height: float

    def union(self, other: Rectangle) -> Rectangle:
        """Return the smallest rectangle that holds both."""
        left, top = min(self.left, other.left), min(self.top, other.top)
        right = max(self.left + self.width, other.left + other.width)
        bottom = max(self.top + self.height, other.top + other.height)
        return Rectangle(left, top, right - left, bottom - top)

    def find_inside(self, positions: Floats) -> Bools:
        """Return a mask of `positions`, a row of x and a row of y, that lie in this rectangle."""
        x, y = positions
        left, top, width, height = map(float, self)
        is_inside: Bools = (x >= left) & (x < left + width) & (y >= top) & (y < top + height)
        return is_inside


@dataclass(frozen=True, eq=False)
class MapPoints:
    """The live items in drawing order: those outside the filter first, and otherwise shuffled."""

    rows: Ints
    positions: Floats  # A row of x and a row of y.
    clusters: Ints
    color_indexes: NDArray[np.uint8]
    colors: Sequence[str]

    def find_rows(self, area: Rectangle) -> Ints:
        """Return the rows in `area` that match the filter, in random order."""
        indexes = np.flatnonzero(area.find_inside(self.positions))
        rows: Ints = self.rows[indexes[self.color_indexes[indexes] != FAINT_INDEX]]
        return rows


class ClusterLabel(NamedTuple):
    cluster_number: int
    x: int
    y: int


class MapFrame(NamedTuple):
    """A picture of `viewport` in `size` cells, with a cell for the title of each cluster."""

    viewport: Rectangle
    size: tuple[int, int]
    placements: list[Placement]
    labels: list[ClusterLabel]  # The largest cluster first.


def read_map_points(
    view: ProjectView, layout: Floats, is_match: Bools, coloring: Coloring, styles: ClassStyles
) -> MapPoints:
    """Return the rows of `view` that have a position in `layout`, with their colours."""
    labels = view.labels[: min(len(layout), len(is_match))]
    rows = np.random.default_rng(0).permutation(len(labels))
    rows = rows[labels[rows] >= 0]
    rows = np.append(rows[~is_match[rows]], rows[is_match[rows]])
    if coloring == "class":
        colors: Sequence[str] = CLASS_COLORS
        indexes = np.array(list(map(styles.get_color_index, range(labels.max() + 1))))[labels[rows]]
    else:
        colors, confidence = tuple(CONFIDENCE_COLORS.values()), view.confidence[rows]
        indexes = np.digitize(confidence, np.array(CONFIDENCE_BOUNDS, np.float32))
        indexes[view.confirmed[rows]] = list(CONFIDENCE_COLORS).index("confirmed")
        indexes[confidence == 0] = list(CONFIDENCE_COLORS).index("no evidence")
    color_indexes = np.where(is_match[rows], indexes + FIRST_COLOR_INDEX, FAINT_INDEX)
    positions = np.ascontiguousarray(layout[rows].T)
    return MapPoints(rows, positions, labels[rows], color_indexes.astype(np.uint8), colors)


def draw_map(
    points: MapPoints,
    viewport: Rectangle,
    size: tuple[int, int],
    theme_colors: tuple[Rgb, Rgb],
    renderer: Renderer,
    terminal: Terminal,
) -> MapFrame:
    """Return the picture of `viewport`. `theme_colors` are the background and the faint colour."""
    indexes = np.flatnonzero(viewport.find_inside(points.positions))
    positions = points.positions.take(indexes, axis=1)
    positions -= np.array([[viewport.left], [viewport.top]], np.float32)
    positions /= np.array([[viewport.width], [viewport.height]], np.float32)
    palette = [*theme_colors, *(Color.parse(color).get_truecolor() for color in points.colors)]
    color_indexes = points.color_indexes[indexes]
    placements = draw_points(positions, color_indexes, palette, size, renderer, terminal)
    sample = np.flatnonzero(color_indexes != FAINT_INDEX)[:LABEL_SAMPLE_SIZE]
    labels = _place_labels(positions[:, sample].T, points.clusters[indexes[sample]], size)
    return MapFrame(viewport, size, placements, labels)


def _place_labels(positions: Floats, clusters: Ints, size: tuple[int, int]) -> list[ClusterLabel]:
    """Put each label above the member nearest to the median, and above most members around it.

    The median itself may lie between two parts of a cluster.
    """
    numbers, counts = np.unique(clusters, return_counts=True)
    labels = []
    for number in numbers[np.argsort(-counts, kind="stable")][:MAX_LABEL_COUNT].tolist():
        members = positions[clusters == number] * size
        centre = members[np.abs(members - np.median(members, axis=0)).sum(axis=1).argmin()]
        is_near = (np.abs(members - centre) <= LABEL_REACH).all(axis=1)
        top = np.quantile(members[is_near, 1], 0.1)
        labels.append(ClusterLabel(number, int(centre[0]), max(0, int(top) - 1)))
    return labels
