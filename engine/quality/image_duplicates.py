"""Find edited copies among images: candidate pairs are aligned, and then compared in detail."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Floats, Ints, Pairs, RaggedArray, normalize_pairs
from ..numerics.parallel import run_in_chunks
from . import alignment
from .alignment import PREVIEW_SIDE, Preview
from .duplicates import DisjointSets
from .image_comparison import (
    DETAIL_SIDE,
    DetailImage,
    are_copies,
    convert_to_grey,
    find_overlap,
)
from .neighbor_search import ProgressReporter, find_neighbors
from .warping import warp_images

PIXEL_NEIGHBOR_COUNT, SCENE_NEIGHBOR_COUNT = 3, 6
MIN_CORRELATION = 0.85
MAX_FAILED_COMPARISONS = 3  # For each image. Its best-aligned candidates are compared first.
MIN_SCENE_SIZE = 3  # An image that matches this many others unwarped has a shared background.
MAX_IDENTITY_OFFSET = 0.03
MIN_ROTATION_SINE = 0.015
CACHED_IMAGE_COUNT = 1024
SOURCES_PER_REPORT = 128


class AlignedPair(NamedTuple):
    """Two images whose previews correlate, and the warp from `target` to `source`."""

    correlation: float
    source: int
    target: int
    warp: Floats


class ImageMatches(NamedTuple):
    """Pairs of indexes that connect each group of copies."""

    pairs: Pairs
    rotated: set[int]
    """The copies whose corners were filled in after a rotation."""


def find_image_pairs(
    load_image: Callable[[int], DetailImage],
    image_count: int,
    candidates: Pairs,
    on_progress: ProgressReporter,
) -> ImageMatches:
    """Return the images that are copies of each other.

    Args:
        load_image: Returns the image at an index.
        image_count: The number of images.
        candidates: Pairs with near features. Pairs with similar pixels are added to them.
        on_progress: Receives the progress.
    """
    matcher = _ImageMatcher(load_image, image_count, on_progress)
    aligned_pairs = matcher.align(np.concatenate([candidates, matcher.find_pixel_candidates()]))
    matcher.compare(aligned_pairs)
    matcher.compare(matcher.align(matcher.find_scene_candidates(aligned_pairs)))
    return ImageMatches(np.array(matcher.matches, np.int64).reshape(-1, 2), matcher.rotated)


class _ImageMatcher:
    """The previews of all images, and the copies that were found so far."""

    def __init__(
        self, load_image: Callable[[int], DetailImage], count: int, on_progress: ProgressReporter
    ) -> None:
        self._load_image = lru_cache(CACHED_IMAGE_COUNT)(load_image)
        self._on_progress = on_progress
        self._pixels = np.empty((count, PREVIEW_SIDE, PREVIEW_SIDE), np.uint8)
        self._aspect_ratios = np.empty(count)
        self._templates = np.empty((count, *alignment.TEMPLATE_SHAPE), np.float16)
        self._groups = DisjointSets()
        self.matches: list[tuple[int, int]] = []
        self.rotated: set[int] = set()
        for index in range(count):
            on_progress(index, 2 * count)
            image = self._load_image(index)
            grey = convert_to_grey(image.pixels.astype(np.float32))
            self._pixels[index] = _downsample(grey, DETAIL_SIDE // PREVIEW_SIDE).round()
            self._aspect_ratios[index] = image.size[0] / image.size[1]
            self._templates[index] = alignment.compute_templates(self._get_preview(index))

    def _get_preview(self, index: int) -> Preview:
        return Preview(self._pixels[index].astype(np.float32), self._aspect_ratios[index])

    def find_pixel_candidates(self) -> Pairs:
        """Return pairs with similar pixels. An embedding can move far under a quarter turn."""
        indexes = np.arange(len(self._pixels))
        descriptors = alignment.compute_invariant_descriptors(self._templates)
        return find_neighbors(descriptors, indexes, PIXEL_NEIGHBOR_COUNT).list_pairs()

    def find_scene_candidates(self, aligned_pairs: list[AlignedPair]) -> Pairs:
        """Return candidates for crops and rotations of images that share a background.

        Such a copy is as near to every image of the scene as to its original. So it is warped into
        the scene's frame, where its nearest image is the one with the same object.
        """
        scene_sizes = Counter(pair.source for pair in aligned_pairs if _is_identity(pair.warp))
        owners = list(scene_sizes)
        images: list[Floats] = [self._get_preview(index).pixels for index in owners]
        for index, frame, chained in _connect_to_scenes(aligned_pairs, scene_sizes):
            if not _is_identity(chained):
                pixels = self._get_preview(index).pixels
                warp = alignment.refine_warp(pixels, self._get_preview(frame).pixels, chained).warp
                warped = warp_images(pixels[None], warp[None], PREVIEW_SIDE)[0, 0]
                mask = find_overlap(warp, PREVIEW_SIDE, 2 / PREVIEW_SIDE)
                owners.append(index)
                images.append(np.where(mask, warped, self._pixels[frame]))
        descriptors = np.array([_downsample(image, 2).ravel() - 128 for image in images])
        pairs = find_neighbors(
            descriptors, np.arange(len(owners)), SCENE_NEIGHBOR_COUNT
        ).list_pairs()
        return np.array(owners, np.int64)[pairs[pairs[:, 0] >= len(scene_sizes)]]

    def align(self, candidates: Pairs) -> list[AlignedPair]:
        """Return the `candidates` that a crop, a rotation or a reflection makes similar."""
        pairs, count = normalize_pairs(candidates), len(self._pixels)
        targets_by_source = RaggedArray.from_keys(pairs.ravel(), pairs[:, ::-1].ravel(), count)
        pairs_by_source: dict[int, list[AlignedPair]] = {}

        def align_chunk(sources: Ints, chunk: slice) -> None:
            for source in sources[chunk].tolist():
                pairs_by_source[source] = self._align_with(source, targets_by_source[source])

        all_sources = np.flatnonzero(targets_by_source.sizes)
        for start in range(0, len(all_sources), SOURCES_PER_REPORT):
            sources = all_sources[start : start + SOURCES_PER_REPORT]
            self._on_progress(count + int(sources[0]), 2 * count)
            run_in_chunks(partial(align_chunk, sources), len(sources), 1)
        return [pair for source in all_sources.tolist() for pair in pairs_by_source[source]]

    def _align_with(self, source: int, targets: Ints) -> list[AlignedPair]:
        preview, previews = self._get_preview(source), [self._get_preview(i) for i in targets]
        templates = self._templates[targets].astype(np.float32)
        best: dict[int, AlignedPair] = {}
        for index, proposal in alignment.propose_warps(preview, previews, templates):
            warp, correlation = alignment.refine_warp(
                preview.pixels, previews[index].pixels, proposal
            )
            threshold = best[index].correlation if index in best else MIN_CORRELATION
            if correlation > threshold and alignment.is_plausible_warp(
                warp, preview, previews[index]
            ):
                best[index] = AlignedPair(correlation, source, int(targets[index]), warp)
        return list(best.values())

    def compare(self, aligned_pairs: list[AlignedPair]) -> None:
        """Add those of `aligned_pairs` that are copies, and join new groups, to `matches`."""
        failure_counts: Counter[int] = Counter()
        for _, source, target, warp in sorted(aligned_pairs, key=lambda pair: -pair.correlation):
            is_joined = self._groups.find_root(source) == self._groups.find_root(target)
            failure_count = min(failure_counts[source], failure_counts[target])
            if is_joined or failure_count >= MAX_FAILED_COMPARISONS:
                continue
            if are_copies(self._load_image(source), self._load_image(target), warp):
                self._groups.join(source, target)
                self.matches.append((source, target))
                if np.abs(warp[:2, :2]).min() > MIN_ROTATION_SINE:
                    self.rotated.add(min(source, target, key=self._measure_corner_spread))
            else:
                failure_counts.update((source, target))

    def _measure_corner_spread(self, index: int) -> float:
        return float(
            self._load_image(index).pixels[:, :: DETAIL_SIDE - 1, :: DETAIL_SIDE - 1].std()
        )


def _connect_to_scenes(
    aligned_pairs: list[AlignedPair], scene_sizes: Counter[int]
) -> Iterator[tuple[int, int, Floats]]:
    """Yield (image, frame, warp from the frame to the image) for the images of each scene.

    The frame is the image with most unwarped matches. Warps are chained by breadth-first search.
    """
    links: dict[int, list[tuple[int, Floats]]] = defaultdict(list)
    for _, source, target, warp in sorted(aligned_pairs, key=lambda pair: -pair.correlation):
        links[target].append((source, warp))
        links[source].append((target, np.linalg.inv(warp)))
    visited: set[int] = set()
    for frame, size in scene_sizes.most_common():
        if size < MIN_SCENE_SIZE or frame in visited:
            continue
        visited.add(frame)
        queue: deque[tuple[int, Floats]] = deque([(frame, np.eye(3))])
        while queue:
            index, warp = queue.popleft()
            yield index, frame, warp
            for other, link in links[index]:
                if other not in visited:
                    visited.add(other)
                    queue.append((other, warp if _is_identity(link) else link @ warp))


def _is_identity(warp: Floats) -> bool:
    return bool(np.abs(warp - np.eye(3)).max() < MAX_IDENTITY_OFFSET)


def _downsample(image: Floats, factor: int) -> Floats:
    side = len(image) // factor
    result: Floats = image.reshape(side, factor, side, factor).sum(axis=1).sum(axis=2) / factor**2
    return result
