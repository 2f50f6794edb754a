"""The packed thumbnail store. Version 0.1 made `format_1_photos` from four red squares."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from fault_injection.processes import run_processes
from support.files import flip_bit, read_files

import birchlog
from birchlog import BirchlogError
from birchlog.store.items.thumbnails import ThumbnailStore
from birchlog.store.originals import load_item_image

FORMAT_1_DIRECTORY = Path(__file__).parent / "format_1_photos"


def make_pair(number):
    return f"{number:032x}", b"thumbnail %d" % number * (1 + number % 7)


def test_thousands_of_thumbnails_take_two_files(tmp_path):
    pairs = list(map(make_pair, range(6000)))
    ThumbnailStore(tmp_path).put_many(pairs)
    store = ThumbnailStore(tmp_path)
    assert sorted(file.name for file in store.directory.iterdir()) == ["index", "pack"]
    assert all(key in store and store.get(key) == value for key, value in pairs)
    for key in (f"{6000:032x}", "", "../pack"):
        assert key not in store and store.get(key) is None


def test_put_replaces_other_content_and_does_not_repeat_the_same(tmp_path):
    store = ThumbnailStore(tmp_path)
    for content in (b"old", b"new", b"new"):
        store.put("ab" * 16, content)
    assert store.get("ab" * 16) == b"new"
    assert (store.directory / "pack").read_bytes() == b"oldnew"


def test_damage_affects_only_its_own_thumbnails_until_they_are_put_again(tmp_path):
    store, pairs = ThumbnailStore(tmp_path), list(map(make_pair, range(10)))
    store.put_many(pairs)
    pack = store.directory / "pack"
    flip_bit(pack, 0)
    os.truncate(pack, pack.stat().st_size - 1)
    assert pairs[-1][0] not in store
    assert [store.get(key) for key, _ in pairs] == [None, *dict(pairs[1:-1]).values(), None]
    store.put_many(pairs)
    assert {key: store.get(key) for key, _ in pairs} == dict(pairs)


def test_killed_concurrent_writers_lose_only_their_tails(tmp_path):
    def write_until_killed(first_number):
        ThumbnailStore(tmp_path).put(*make_pair(first_number))
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        for number in range(first_number + 2, 1 << 30, 2):
            ThumbnailStore(tmp_path).put(*make_pair(number))
            key, value = make_pair(number - 1)  # The other process writes this one.
            assert ThumbnailStore(tmp_path).get(key) in (None, value)

    statuses = run_processes(lambda: write_until_killed(0), lambda: write_until_killed(1))
    assert statuses == [-signal.SIGALRM] * 2
    store = ThumbnailStore(tmp_path)
    for first_number in (0, 1):
        pairs = map(make_pair, range(first_number, 10_000, 2))
        is_stored = [store.get(key) == value for key, value in pairs]
        assert is_stored[0] and is_stored == sorted(is_stored, reverse=True)


@pytest.mark.parametrize("name", ["pack", "index"])
def test_links_and_pipes_are_neither_read_nor_written(tmp_path, name):
    store, (key, value) = ThumbnailStore(tmp_path), make_pair(1)
    store.put(key, value)
    file = store.directory / name
    file.symlink_to(file.rename(tmp_path / "outside"))
    assert store.get(key) is None
    with pytest.raises(BirchlogError, match="is a link"):
        store.put(key, value)
    file.unlink()
    os.mkfifo(file)
    assert store.get(key) is None


def read_red_levels(path):
    with birchlog.open(path) as project:
        return [load_item_image(project, row).getpixel((0, 0))[0] for row in range(4)]


def test_format_1_thumbnails_are_read_in_place_and_packed_by_copies(tmp_path):
    project = shutil.copytree(FORMAT_1_DIRECTORY / "project", tmp_path / "p")
    before = read_files(project)
    assert read_red_levels(project) == [0, 60, 120, 180]
    birchlog.fork(project, tmp_path / "fork")
    assert read_files(project) == before  # So a read-only project works too.

    key, value = make_pair(1)
    ThumbnailStore(project).put(key, value)
    birchlog.backup(project, tmp_path / "mixed.zip")
    birchlog.restore(tmp_path / "mixed.zip", tmp_path / "mixed")
    assert ThumbnailStore(tmp_path / "mixed").get(key) == value
    birchlog.restore(FORMAT_1_DIRECTORY / "backup.zip", tmp_path / "restored")
    for copy in (tmp_path / "fork", tmp_path / "mixed", tmp_path / "restored"):
        assert read_red_levels(copy) == [0, 60, 120, 180]
        names = sorted(file.name for file in (copy / "thumbnails").iterdir())
        assert names == ["index", "originals.jsonl", "pack"]
