"""Parquet files that hold images as bytes."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet
from support.archives import encode_noise, list_files

import birchlog
from birchlog import BirchlogError
from birchlog.sources.loading import read_source
from birchlog.sources.source import ReadOptions
from birchlog.sources.source_columns import read_source_columns
from birchlog.store.items.image_access import read_locator

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
IMAGES = list(map(encode_noise, range(5)))


def write_shard(name, images, paths=None, classes=("cat", "dog"), **columns):
    paths = paths or [None] * len(images)
    cells = [{"bytes": image, "path": path} for image, path in zip(images, paths, strict=True)]
    cell_type = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    features = {"image": {"_type": "Image"}, "kind": {"_type": "ClassLabel", "names": classes}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    Path(name).parent.mkdir(exist_ok=True)
    table = pa.table({"image": pa.array(cells, cell_type), **columns}, metadata=metadata)
    parquet.write_table(table, name, row_group_size=2)
    return Path(name)


def read(path, **options):
    return read_source(Path(path), ReadOptions(**options))


def test_shards_give_images_and_class_names_and_scores_are_no_features():
    scores = {"aesthetic": [0.1, 0.5, 0.2], "similarity": [0.3, 0.2, 0.9], "bbox": [[0.5, 1]] * 3}
    write_shard("data/a.parquet", IMAGES[:3], kind=[1, -1, 0], **scores)
    write_shard("data/b.parquet", IMAGES[3:], classes=("dog", "cat"), kind=[1, 0])
    source = read("data")
    assert source.ids == [*(f"a.parquet/{row}" for row in range(3)), "b.parquet/0", "b.parquet/1"]
    assert source.labels == ["dog", "", "cat", "cat", "dog"] and source.features is None
    assert list(map(read_locator, source.image_paths[::-1])) == IMAGES[::-1]


def test_ids_are_the_first_distinct_column():
    assert read(write_shard("a.parquet", IMAGES[:2], ["x", "y"], id=[7, 8])).ids == ["7", "8"]
    assert read(write_shard("a.parquet", IMAGES[:2], ["x", "y"], id=[7, 7])).ids == ["x", "y"]
    assert read(write_shard("a.parquet", IMAGES[:2], ["x", "x"], id=[7, 7])).ids == ["0", "1"]
    with pytest.raises(BirchlogError, match="empty or repeated"):
        read("a.parquet", id_column="id")


def test_a_plain_binary_column_is_found_by_its_content():
    parquet.write_table(pa.table({"audio": [b"RIFF"] * 2, "blob": [None, IMAGES[0]]}), "a.parquet")
    assert read_locator(read("a.parquet").image_paths[1]) == IMAGES[0]


def test_an_embedding_column_is_used_and_cells_without_bytes_are_paths():
    source = read(write_shard("a.parquet", IMAGES[:2], embedding=[[0.5, 1], [2, 3]]))
    assert source.features.tolist() == [[0.5, 1], [2, 3]]
    assert read_locator(source.image_paths[1]) == IMAGES[1]
    Path("x.png").write_bytes(IMAGES[0])
    source = read(write_shard("b.parquet", [None], ["x.png"]))
    assert source.image_paths == [str(Path("x.png").resolve())]


def test_defects_are_named(monkeypatch):
    write_shard("data/a.parquet", IMAGES)
    parquet.write_table(pa.table({"x": [1]}), "data/b.parquet")
    with pytest.raises(BirchlogError, match=r"b\.parquet lacks the column image"):
        read("data")
    Path("data/b.parquet").write_bytes(Path("data/a.parquet").read_bytes()[:-9])
    with pytest.raises(BirchlogError, match=r"b\.parquet is damaged"):
        read("data")
    monkeypatch.setattr("birchlog.sources.readers.tables.image_parquet.MAX_ROW_GROUP_BYTES", 100)
    with pytest.raises(BirchlogError, match="row_group_size"):
        read("data/a.parquet")


def test_a_project_skips_bad_cells_and_exports_inside_its_tree(
    invoke_cli, init_project, photo_directory
):
    images = [content for _, content in list_files(photo_directory)]
    paths = [f"../../{row}" for row in range(14)]
    kinds = [row // 4 % 3 for row in range(14)]
    path = write_shard("a.parquet", [*images, None, b"x"], paths, list("bgr"), kind=kinds)
    assert init_project(path).stderr.count("Skipped") == 2
    invoke_cli("import", "p.birchlog", path, "--no-check")
    invoke_cli("export", "p.birchlog", "tree")
    expected = {f"{'bgr'[row // 4]}/{row}.jpg": images[row] for row in range(12)}
    assert {name: data for name, data in list_files(Path("tree")) if "/" in name} == expected
    with birchlog.open("p.birchlog") as project:
        assert "".join(read_source_columns(project)["kind"]) == "bbbbggggrrrr"
