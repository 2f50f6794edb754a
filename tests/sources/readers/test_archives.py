"""ZIP and tar files, and WebDataset shards."""

import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.archives import encode_noise, list_files, write_archive
from support.files import flip_bit

import birchlog
from birchlog import BirchlogError
from birchlog.sources.loading import read_labelled_source, read_source
from birchlog.sources.notices import EmptySourceError, PathSkipped, ShardsIgnored
from birchlog.sources.project_lookup import get_default_project_path
from birchlog.sources.source import ReadOptions
from birchlog.store.items import archives, members
from birchlog.store.items.image_access import read_locator
from birchlog.store.items.images import UnreadableImageError
from birchlog.store.originals import find_replaced_rows, load_item_image

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
IMAGES = list(map(encode_noise, range(6)))
SUFFIXES = [".zip", ".tar", ".tar.gz"]


def read(path, **options):
    return read_source(Path(path), ReadOptions(**options))


def list_skipped(source):
    skipped = (notice for notice in source.notices if isinstance(notice, PathSkipped))
    return {notice.path.partition(" in ")[0]: notice.reason for notice in skipped}


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD]
)
def test_each_zip_method_is_read_and_checked(method):
    path = write_archive(Path("a.zip"), [("a.png", IMAGES[0])], method=method)
    (locator,) = read(path).image_paths
    assert read_locator(locator) == IMAGES[0]
    flip_bit(path, 200)
    with pytest.raises(UnreadableImageError, match="damaged"):
        read_locator(locator)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_packed_directory_and_system_files_are_no_classes(suffix):
    names = ["./photos/train/cat/2.png", "photos\\test\\dog\\1.PNG", "photos/größer/3.png"]
    junk = ["__MACOSX/photos/._2.png", "photos/.DS_Store", "photos/.cache/1.png"]
    source = read(write_archive(Path(f"a{suffix}"), zip(names + junk, IMAGES, strict=True)))
    assert source.ids == ["photos/train/cat/2.png", "photos/test/dog/1.PNG", names[2]]
    assert source.labels == ["cat", "dog", "größer"]
    assert list(map(read_locator, source.image_paths)) == IMAGES[:3] and not source.notices


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_unsafe_nested_and_repeated_members_are_skipped_with_reasons(suffix):
    unsafe_names = ["../a.png", "/tmp/b.png", "c/../../c.png", "C:/d.png"]
    names = [*unsafe_names, "inner.zip", "twice.png", "..good.png", "x..y.png"]
    contents = [(name, IMAGES[0]) for name in names] + [("twice.png", IMAGES[1])]
    if suffix == ".zip":
        link = zipfile.ZipInfo("link.png")
        link.external_attr = 0o120777 << 16
    else:
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, "../secret.png"
    source = read(write_archive(Path(f"a{suffix}"), [*contents, (link, b"")]))
    assert source.ids == ["x..y.png", "twice.png"]
    assert read_locator(source.image_paths[1]) == IMAGES[1]
    reasons = list_skipped(source)
    assert all("outside" in reasons[name] for name in unsafe_names)
    assert "link" in reasons["link.png"] and "inside archives" in reasons["inner.zip"]
    assert "same name" in reasons["twice.png"]


def test_a_hard_link_leads_only_to_an_earlier_member():
    Path("secret.png").write_bytes(IMAGES[1])
    links = [tarfile.TarInfo("copy.png"), tarfile.TarInfo("leak.png")]
    for link, target in zip(links, ("a.png", "secret.png"), strict=True):
        link.type, link.linkname = tarfile.LNKTYPE, target
    contents = [("a.png", IMAGES[0]), *((link, b"") for link in links)]
    source = read(write_archive(Path("a.tar"), contents))
    assert list(map(read_locator, source.image_paths)) == [IMAGES[0]] * 2
    assert list(list_skipped(source)) == ["leak.png"]


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".tar.xz", ".tar.bz2", ".tar.zst"])
def test_a_truncated_archive_is_refused(suffix):
    path = write_archive(Path(f"a{suffix}"), [(f"{i}.png", IMAGES[i]) for i in range(6)])
    content = path.read_bytes()
    for size in (700, 1600, 4000):
        path.write_bytes(content[:size])
        with pytest.raises(BirchlogError, match="truncated or damaged"):
            read(path)


def test_other_defects_are_named():
    path = write_archive(Path("a.tar"), [("a.png", IMAGES[0]), ("b.png", IMAGES[1])])
    content = path.read_bytes()
    path.write_bytes(content[:1536])
    assert "no end marker" in read(path).notices[0].reason
    path.write_bytes(content[:1540] + b"!" + content[1541:])
    with pytest.raises(BirchlogError, match="wrong checksum"):
        read(path)
    path.write_text("<html>")
    with pytest.raises(BirchlogError, match="neither a ZIP nor a tar"):
        read(path)
    with pytest.raises(EmptySourceError, match="no images"):
        read(write_archive(path, []))
    path = write_archive(Path("a.zip"), [("a.png", IMAGES[0])])
    flip_bit(path, path.read_bytes().rindex(b"PK\1\2") + 8)
    with pytest.raises(BirchlogError, match="encrypted"):
        read(path)


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_the_limits(suffix, monkeypatch):
    path = write_archive(Path(f"a{suffix}"), [("a.png", IMAGES[0]), ("b.bmp", bytes(1 << 21))])
    monkeypatch.setattr(archives, "MAX_MEMBER_BYTES", 1 << 20)
    assert "larger than" in list_skipped(read(path))["b.bmp"]
    with monkeypatch.context() as patch, pytest.raises(BirchlogError, match="200 times its size"):
        patch.setattr(members, "RATIO_EXEMPT_BYTES", 0)
        read(path)
    monkeypatch.setattr(archives, "MAX_MEMBER_COUNT", 1)
    with pytest.raises(BirchlogError, match="more than 1 members"):
        read(path)


def test_a_bomb_among_ordinary_members_is_not_decompressed(monkeypatch):
    monkeypatch.setattr(members, "RATIO_EXEMPT_BYTES", 0)
    path = write_archive(Path("a.zip"), [("a.png", encode_noise(0, 64)), ("b.bmp", bytes(1 << 20))])
    with pytest.raises(UnreadableImageError, match="200 times"):
        read_locator(read(path).image_paths[1])


@pytest.fixture
def shards():
    for shard in range(3):
        contents = []
        for index in range(2):
            record = {"label": "ab"[index], "weather": f"w{shard}", "nested": {"x": 1}}
            contents += [
                (f"{index}.rgb.png", IMAGES[2 * shard + index]),
                (f"{index}.cls", b"%d\n" % shard),
                (f"{index}.txt", b"caption %d %d" % (shard, index)),
                (f"{index}.json", json.dumps(record).encode()),
            ]
        write_archive(Path(f"data/train-{shard + 8:03}.tar"), contents)


@pytest.mark.parametrize(
    "name", ["data", "data/*.tar", "data/train-{008..010}.tar", "data/**/train-0{0,1}?.tar"]
)
def test_shards_are_named_by_directory_glob_or_braces(shards, name):
    source = read(name)
    assert source.ids[:3] == [f"train-00{8 + i // 2}.tar/{i % 2}.rgb.png" for i in range(3)]
    assert list(map(read_locator, source.image_paths)) == IMAGES
    assert source.labels == list("001122") and source.texts[3] == "caption 1 1"
    assert get_default_project_path(Path(name)).name in ("data.birchlog", "train.birchlog")


def test_the_label_field_can_be_named(shards):
    assert read("data", label_column="label").labels == list("ababab")
    assert read("data", label_column="weather").labels[::2] == ["w0", "w1", "w2"]
    with pytest.raises(BirchlogError, match=r"no field|json\.weather"):
        read("data", label_column="colour")
    contents = [(f"{i}.{kind}", b"cat") for i in range(2) for kind in ("png", "txt")]
    assert read(write_archive(Path("a.tar"), contents)).labels == ["cat", "cat"]


def test_a_pattern_that_misses_is_refused(shards):
    for pattern, message in {
        "data/train-{008..011}.tar": "no file .*train-011.tar",
        "data/*.zip": "no archive or Parquet file matches",
        "data/{0..99999999999}.tar": "more than 100,000",
        "data/{0.tar": "unbalanced",
    }.items():
        with pytest.raises(BirchlogError, match=message):
            read(pattern)
    Path("data/banner.png").write_bytes(IMAGES[0])
    assert isinstance(read("data").notices[-1], ShardsIgnored)


def test_an_archive_serves_every_command(invoke_cli, init_project, photo_directory, write_photo):
    files = list_files(photo_directory)
    path = write_archive(Path("a.tar.gz"), files[1:])
    init_project(path, "p.birchlog", "--label-column", "label")
    write_archive(path, files)  # Every offset changes.
    with birchlog.open("p.birchlog") as project:
        assert [project.names[label] for label in project.labels] == [
            name.partition("/")[0] for name, _ in files[1:]
        ]
        Path("p.birchlog/thumbnails/pack").unlink()
        assert load_item_image(project, 0, original=True).size == (96, 72)
    assert "Added 1 item" in invoke_cli("add", "p.birchlog", path).stderr
    assert "Added 0 items" in invoke_cli("add", "p.birchlog", photo_directory).stderr
    assert "Confirmed 12 items" in invoke_cli("import", "p.birchlog", path).stderr
    classified = invoke_cli("search", "p.birchlog", "*.tar.gz", "--classify").stdout
    assert pl.read_csv(classified.encode())["name"][-1] == "red"
    invoke_cli("export", "p.birchlog", "tree")
    assert [file for file in list_files(Path("tree")) if "/" in file[0]] == files

    write_archive(path, [(files[1][0], IMAGES[0]), *files[2:]])
    with birchlog.open("p.birchlog") as project:
        assert find_replaced_rows(project, range(12)) == [0]


def test_embedded_images_can_be_sent_to_the_workers_of_a_simulation(shards, weights_directory):
    options = ReadOptions(embedder="dinov2-fast", weights=weights_directory)
    source, classes = read_labelled_source(Path("data"), options=options)
    assert classes.tolist() == list("001122")
    assert type(source.features) is np.ndarray and source.features.flags.owndata


def test_a_table_finds_its_images_in_an_archive():
    write_archive(Path("a.zip"), [(f"packed/{i}.png", IMAGES[i]) for i in range(2)])
    np.savez("a.npz", X=np.eye(2), names=["1.png", "packed/0.png"])
    assert list(map(read_locator, read("a.npz", images=Path("a.zip")).image_paths)) == IMAGES[1::-1]


def test_a_yolo_file_names_its_project_after_its_directory(temporary_working_directory):
    assert get_default_project_path(Path("signs/data.yaml")).name == "signs.birchlog"
