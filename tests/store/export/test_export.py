"""Exports as tables and as image trees."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_files
from support.exchange import IDS

import birchlog
from birchlog import BirchlogError
from birchlog.store.export import tables
from birchlog.store.export.csv_escaping import unescape_cells, write_csv

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


def test_each_format_is_read_back_by_its_usual_reader(invoke_cli, labelled_project):
    for suffix in ("csv", "jsonl", "parquet", "npy"):
        invoke_cli("export", "p.birchlog", f"out.{suffix}")
    expected = [
        {
            "id": IDS[row],
            "cluster": labelled_project.labels[row],
            "name": labelled_project.names.get(labelled_project.labels[row]),
            "status": "confirmed" if labelled_project.confirmed[row] else "predicted",
            "confidence": pytest.approx(labelled_project.confidence[row], abs=1e-4),
            "row": row,
        }
        for row in range(60)
        if row != 20
    ]
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == expected
    assert pl.read_parquet("out.parquet").to_dicts() == expected
    assert np.load("out.npy").tolist() == labelled_project.labels.tolist()
    with Path("out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == list(expected[0])
    assert rows[0] == [
        "'=1+1",
        str(labelled_project.labels[0]),
        "'=SUM(A1)",
        "confirmed",
        "1.0",
        "0",
    ]
    assert [row[0] for row in rows[7:]] == [item["id"] for item in expected[7:]]
    assert "\x1b" not in invoke_cli("export", "p.birchlog", "-").stdout


@given(st.lists(st.text("'=+-@\t1a.", min_size=1), min_size=1))
def test_no_cell_starts_a_formula_and_reading_reverses_the_escape(texts):
    write_csv(pl.DataFrame({"text": texts}), file := io.BytesIO())
    cells = [cell for (cell,) in csv.reader(io.StringIO(file.getvalue().decode()))][1:]
    assert all(float(cell) <= 0 for cell in cells if cell[0] in "=+-@\t")
    assert unescape_cells(pl.Series(cells)).to_list() == texts


def test_filters_and_past_positions(invoke_cli, labelled_project):
    def export_table(*options):
        return pl.read_csv(invoke_cli("export", "p.birchlog", "-", *options).stdout_bytes)

    assert export_table("--confirmed").height == 14
    min_confidence = export_table()["confidence"].median()
    assert export_table("--min-confidence", min_confidence).equals(
        export_table().filter(pl.col("confidence") >= min_confidence)
    )
    assert export_table("--at", 1)["status"].to_list() == ["predicted"] * 60
    assert export_table("--at", 1, "--confirmed").is_empty()
    invoke_cli("export", "p.birchlog", "out.npy", "--confirmed")
    assert ((np.load("out.npy") >= 0) == labelled_project.confirmed).all()


def test_an_export_overwrites_no_file_without_force(invoke_cli, labelled_project, monkeypatch):
    Path("mine.csv").write_text("mine")
    with pytest.raises(BirchlogError, match="--force"):
        invoke_cli("export", "p.birchlog", "mine.csv")
    for output_path, cause in (
        (".", "exists"),
        ("p.birchlog/points", "inside"),
        ("x.xlsx", "no export"),
    ):
        with pytest.raises(BirchlogError, match=cause):
            invoke_cli("export", "p.birchlog", output_path, "--force")

    def raise_disk_full(table, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(BirchlogError, match="No space"):
        patch.setitem(tables.TABLE_WRITERS, ".csv", raise_disk_full)
        invoke_cli("export", "p.birchlog", "mine.csv", "--force")
    assert Path("mine.csv").read_text() == "mine"
    assert sorted(map(str, Path().iterdir())) == ["mine.csv", "p.birchlog"]
    invoke_cli("export", "p.birchlog", "mine.csv", "--force")
    assert Path("mine.csv").read_text().startswith("id,")


@pytest.mark.parametrize("copy", [False, True])
def test_a_tree_keeps_every_image_inside_its_directory(
    invoke_cli, init_project, photo_directory, copy
):
    init_project(photo_directory)
    with birchlog.open("p.birchlog") as project:
        for row, name in ((0, "../../test"), (4, "Test"), (8, "metadata.csv")):
            project.rename(project.labels[row], name)
        project.review(project.labels[0], accept=[8])  # a second 1.jpg
    (photo_directory / "green/2.jpg").unlink()
    options = ["--copy"] if copy else []
    assert "1 thumbnail" in invoke_cli("export", "p.birchlog", "tree", *options).stderr
    assert sorted(map(str, Path().iterdir())) == ["p.birchlog", "photos", "tree"]
    assert np.bincount(load_files("tree").target).tolist() == [5, 4, 3]
    for item in pl.read_csv("tree/labels.csv").iter_rows(named=True):
        file, original = Path("tree", item["file_name"]), photo_directory / item["id"]
        assert item["label"] == item["name"] and "test" not in item["file_name"]
        if original.exists():
            assert file.read_bytes() == original.read_bytes() and file.is_symlink() != copy
    with pytest.raises(BirchlogError, match="photo directory"):
        invoke_cli("export", "p.birchlog", photo_directory / "sorted")


def test_a_csv_export_joins_to_its_source_by_row_and_counts_its_escapes(
    invoke_cli, labelled_project
):
    assert "before 17 cells" in invoke_cli("export", "p.birchlog", "out.csv").stderr
    joined = pd.read_csv("out.csv").join(pd.DataFrame({"source_id": IDS}), on="row")
    assert joined["source_id"].tolist() == IDS[:20] + IDS[21:]


def test_a_tree_keeps_names_in_any_script_and_converts_what_loaders_skip(
    invoke_cli, init_project, photo_directory
):
    Image.open(photo_directory / "red/1.jpg").save(photo_directory / "red/4.heic")
    Image.open(photo_directory / "red/2.jpg").save(photo_directory / "red/5.gif")
    init_project(photo_directory)
    names = ["หมู", "หมี", "हिन्दी"]
    with birchlog.open("p.birchlog") as project:
        for cluster, name in enumerate(names):
            project.rename(cluster, name)
    assert "Converted 2 images" in invoke_cli("export", "p.birchlog", "tree").stderr
    assert {path.parent.name for path in Path("tree").glob("*/*")} == set(names)
    assert {path.suffix for path in Path("tree").glob("*/*")} == {".jpg", ".png"}
    metadata = pl.read_parquet("tree/metadata.parquet")
    assert [sorted(names)[index] for index in metadata["label"]] == metadata["name"].to_list()
