"""Listing the images of a directory, and deriving classes from its subdirectories."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birchlog.sources.notices import FilesIgnored
from birchlog.sources.readers.class_directories import derive_labels
from birchlog.sources.readers.image_directory import read_image_directory, sort_naturally


def test_a_directory_lists_each_image_once_in_natural_order(tmp_path):
    root = tmp_path / "photos"
    expected = ["a/2.jpg", "a/10.JPG", "b.heic", "train/cat/1.png"]
    ignored_files = [
        ".DS_Store",
        "a/._2.jpg",
        "Thumbs.db",
        "@eaDir/1.jpg",
        ".cache/1.jpg",
        "notes.txt",
    ]
    for name in [*expected, *ignored_files, "../outside/far.jpg", "../beside.jpg"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    links = {"a/up": "..", "self": "self", "0": "a", "parent": "..", "z": "../outside"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    source = read_image_directory(root)
    assert source.ids == [*expected, "z/far.jpg"]
    assert source.labels == ["a", "a", "", "cat", "z"]
    assert source.notices == [FilesIgnored({".txt": 1})]


@given(st.lists(st.text("0019a/.é\udcff", min_size=1, max_size=24), max_size=12))
def test_the_natural_order_is_that_of_paths_with_padded_numbers(paths):
    def get_key(path):
        return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path), path

    assert sort_naturally(paths) == sorted(paths, key=get_key)


@pytest.mark.parametrize(
    "expected",
    [
        {"Train/cat": "cat", "validation/cat": "cat", "testing/train": "train"},
        {"cat": "cat", "dog": "dog", "test": ""},
        {"bus": "bus", "train": "train"},
        {"cat/train": "cat", "cat/test": "cat", "vehicle/train": "vehicle/train"},
        {"train2017/cat": "cat", "test_set": ""},
    ],
)
def test_a_split_directory_is_no_class(expected):
    assert derive_labels([f"{name}/1.jpg" for name in expected]) == list(expected.values())
