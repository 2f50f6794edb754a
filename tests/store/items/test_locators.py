"""Reading through locators, which may be crafted, and the headers and blocks beneath them."""

import gzip
import json
import lzma
import os
import random
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.archives import encode_noise, write_archive

from birchlog.store.items import compressed_files
from birchlog.store.items.archives import iterate_members
from birchlog.store.items.image_access import (
    create_file_record,
    load_image,
    read_locator,
    stat_locator,
)
from birchlog.store.items.images import UnreadableImageError
from birchlog.store.items.locators import (
    Box,
    ParquetCell,
    TarMember,
    describe_locator,
    format_locator,
    sort_by_locality,
)


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_threads_read_a_compressed_tar_in_any_order(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(compressed_files, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(compressed_files, "MAX_SNAPSHOTS", 4)
    monkeypatch.setattr(compressed_files, "_blocks", compressed_files.LRUCache(3))
    contents = [random.Random(seed).randbytes(1 + 97 * seed) for seed in range(30)]
    path = write_archive(
        tmp_path / f"a.tar{suffix}", zip(map(str, range(30)), contents, strict=True)
    )
    if suffix == ".gz":  # Two streams, as `cat` or bgzip leave them.
        data = gzip.decompress(path.read_bytes())
        path.write_bytes(gzip.compress(data[:5000]) + gzip.compress(data[5000:]))
    locators = list(map(format_locator, iterate_members(stat_locator(str(path)))))
    order = random.Random(0).sample(range(30), 30)
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(read_locator, [locators[index] for index in order]))
    assert actual == [contents[index] for index in order]


def test_a_reader_behind_the_cache_does_not_restart_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed_files, "BLOCK_BYTES", 100)
    monkeypatch.setattr(compressed_files, "_blocks", compressed_files.LRUCache(2))
    data, path = random.Random(0).randbytes(10_000), tmp_path / "a.xz"
    path.write_bytes(lzma.compress(data))
    indexes, read_block = [], compressed_files._StreamDecompressor.read_block

    def record_block(self, index):
        indexes.append(index)
        return read_block(self, index)

    monkeypatch.setattr(compressed_files._StreamDecompressor, "read_block", record_block)
    file = stat_locator(str(path))
    for offset in (start + lead for start in range(0, 9000, 100) for lead in (1000, 0)):
        assert compressed_files.read_decompressed(file, "xz", offset, 9) == data[offset:][:9]
    assert len(indexes) <= 2 * 100


@pytest.mark.parametrize("format_", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_headers_are_read_as_tarfile_reads_them(tmp_path, format_):
    names = ["a.jpg", "größer/猫.png", "d" * 120 + "/" + "n" * 90, "BZh\udcff.jpg"]
    members = [(name, b"x" * size) for name, size in zip(names, (0, 1, 512, 513), strict=True)]
    path = write_archive(tmp_path / "a.tar", members[::-1], format=format_)
    path.write_bytes(2 * path.read_bytes())  # As `cat a.tar a.tar`.
    with tarfile.open(path, ignore_zeros=True) as archive:
        expected = [TarMember(str(path), m.name, m.offset_data, m.size, "") for m in archive]
    assert len(expected) == 8 and list(iterate_members(stat_locator(str(path)))) == expected


def test_a_crafted_locator_is_unreadable_and_nothing_worse(tmp_path):
    tar = str(write_archive(tmp_path / "a.tar.gz", [("a.png", encode_noise(0))]))
    photo, pipe = tmp_path / "a.png", str(tmp_path / "pipe")
    photo.write_bytes(encode_noise(0))
    os.mkfifo(pipe)
    box = format_locator(Box(str(photo), 0, 0, 1, 1, 1, 1))
    assert load_image(box).image.size == (16, 16)
    fields = [
        ["tar", tar, "a", 1 << 61, 1, "gz"],
        ["tar", tar, "a", 512, 1 << 40, "gz"],
        ["tar", tar, "a", -1, 1, ""],
        ["tar", tar, "a", 512, 5, "xz"],
        ["tar", tar, "a", 512, 5, "os"],
        ["tar", pipe, "a", 512, 5, ""],
        ["zip", str(photo), "a", 0, 10, 10, 0],
        ["zip", str(photo), "a", 1 << 62, 10, 10, 0],
        ["zip", "a\0b", "a", 0, 10, 10, 0],
        ["parquet", tar, "", "image.bytes", 0, 0],
        ["box", box, 0, 0, 1, 1, 1, 1],
        ["box", pipe, 0, 0, 1, 1, 1, 1],
        ["box", str(photo), 0, 0, 1e300, 1, 1, 1],
        ["other"],
    ]
    for locator in [*map(json.dumps, fields), '["', '["' + "[" * 100_000, pipe]:
        with pytest.raises(UnreadableImageError):
            load_image(locator)
        assert create_file_record(locator) is None and describe_locator(locator)


def test_sorting_by_locality_joins_each_group_at_its_first_index():
    locators = [
        format_locator(TarMember("/a.tgz", "x", 1024, 1, "gz")),
        "/plain.jpg",
        format_locator(ParquetCell("/a.parquet", "", "image", 0, 1)),
        format_locator(TarMember("/a.tgz", "y", 512, 1, "gz")),
        format_locator(ParquetCell("/a.parquet", "", "image", 1, 0)),
        format_locator(Box("/plain.jpg", 0, 0, 1, 1, 1, 1)),
        format_locator(ParquetCell("/a.parquet", "", "image", 0, 0)),
    ]
    assert sort_by_locality(locators, range(7)) == [3, 0, 1, 5, 6, 2, 4]
