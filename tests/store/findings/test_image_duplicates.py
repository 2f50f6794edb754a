import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images

import birchlog
from benchmarks.image_copies import EDITS
from birchlog.store.items.catalog import Catalog
from birchlog.store.items.images import encode_thumbnail
from birchlog.store.items.thumbnails import ThumbnailStore


@pytest.fixture(scope="module")
def photos():
    """Six parts of scikit-learn's two photos that do not overlap."""
    china, flower = map(Image.fromarray, load_sample_images().images)
    boxes = [(0, 0, 300, 200), (0, 220, 300, 420), (320, 220, 620, 420)]
    return [photo.crop(box) for photo in (china, flower) for box in boxes]


@pytest.fixture
def create_image_project(tmp_path):
    """A function that makes a project of `images`. Their features are random, so pixels decide."""

    def create(images):
        paths = [str(tmp_path / f"{row}.png") for row in range(len(images))]
        fingerprints = [f"{row:032x}" for row in range(len(images))]
        catalog = Catalog.from_ids(paths, None, paths, fingerprints)
        features = np.random.default_rng(0).standard_normal((len(images), 32))
        project = birchlog.create(tmp_path / "p", features, clusters=1, catalog=catalog)
        for image, path, fingerprint in zip(images, paths, fingerprints, strict=True):
            if image:
                image.save(path, compress_level=1)
                ThumbnailStore(project.path).put(fingerprint, encode_thumbnail(image))
        return project

    return create


@pytest.mark.parametrize("edit", EDITS)
def test_edited_copies_are_grouped_with_their_originals(create_image_project, photos, edit):
    generator = np.random.default_rng(0)
    images = [*photos, *(EDITS[edit](photo, generator) for photo in photos[:4])]
    with create_image_project(images) as project:
        assert list(map(sorted, project.find_duplicates())) == [[0, 6], [1, 7], [2, 8], [3, 9]]


def test_the_largest_image_is_first(create_image_project, photos):
    with create_image_project([photos[0].reduce(2), photos[0], photos[0].reduce(3)]) as project:
        assert project.find_duplicates() == [[1, 0, 2]]


@pytest.mark.parametrize("expand", [False, True])
def test_an_original_goes_before_its_rotation(create_image_project, photos, expand):
    with create_image_project([photos[0].rotate(-8, expand=expand), photos[0]]) as project:
        assert project.find_duplicates() == [[1, 0]]


def test_different_objects_on_one_background_are_not_copies(create_image_project, photos):
    images = []
    for side_count in (3, 4, 5):
        for colour in ("red", "blue", "white", "yellow"):
            images.append(photos[2].copy())
            ImageDraw.Draw(images[-1]).regular_polygon((150, 100, 30), side_count, fill=colour)
    images += [images[4].crop((40, 30, 280, 190)), images[9].rotate(12)]
    with create_image_project(images) as project:
        assert list(map(sorted, project.find_duplicates())) == [[4, 12], [9, 13]]


def test_pages_with_different_words_are_not_copies(create_image_project):
    generator, images = np.random.default_rng(0), []
    for _ in range(5):
        images.append(Image.new("RGB", (600, 800), "white"))
        letters = generator.choice(list("abcdefghijklmnop   "), (25, 60))
        ImageDraw.Draw(images[-1]).text(
            (30, 30), "\n".join(map("".join, letters)), "black", font_size=18
        )
    with create_image_project([*images, images[2].reduce(2)]) as project:
        assert project.find_duplicates() == [[2, 5]]


def test_flat_missing_and_damaged_images_match_only_equal_ones(create_image_project, photos):
    flat_images = [Image.new("RGB", (80, 60), colour) for colour in ("red", "blue", "red")]
    with create_image_project([*flat_images, None, None, *photos[:2]]) as project:
        ThumbnailStore(project.path).put(f"{5:032x}", b"not an image")
        assert project.find_duplicates() == [[0, 2]]
