"""Importing labels from tables and from image trees."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.exchange import FEATURES, IDS, read_confirmed_names

import birchlog
from birchlog import BirchlogError

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_export_then_import_keeps_names_and_confirms_no_prediction(
    invoke_cli, labelled_project, suffix
):
    invoke_cli("export", "p.birchlog", f"out.{suffix}")
    with birchlog.create("q.birchlog", FEATURES, IDS, clusters=4, seed=5) as other:
        before = other.digest
        invoke_cli("import", "q.birchlog", f"out.{suffix}")
        other.refresh()
        assert read_confirmed_names(other) == read_confirmed_names(labelled_project)
        other.undo()
        assert other.digest == before
    expected = read_confirmed_names(labelled_project)
    invoke_cli("import", "p.birchlog", f"out.{suffix}")
    labelled_project.refresh()
    assert read_confirmed_names(labelled_project) == expected


@pytest.mark.parametrize(
    "content",
    [
        "id,label\nitem 30,cat\nitem 31,\nitem 32,n/a\nnobody,cat\n",
        "Class;File Name;note\ncat;item 30;\ncat;nobody;x\n",
        "key,name,status\nitem 30,cat,Confirmed.\nitem 31,cat,predicted\nnobody,cat,confirmed\n",
        "item 30,cat\nnobody,cat\n",
        "thing,animal\nitem 30, cat \nitem 30,cat\nnobody,cat\n",
    ],
)
def test_import_reads_common_table_layouts_and_lists_unknown_ids(
    invoke_cli, labelled_project, content
):
    expected = read_confirmed_names(labelled_project)[0] | {30: "cat"}
    Path("labels.csv").write_text(content)
    assert invoke_cli("import", "p.birchlog", "labels.csv").stdout == "nobody\n"
    labelled_project.refresh()
    assert read_confirmed_names(labelled_project)[0] == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("l.csv", "id,label\nitem 30,cat\nitem 30,dog\n", r"'cat' \(line 2\) and 'dog' \(line 3\)"),
        ("l.csv", "id,label\nnobody,cat\n", "none of the ids"),
        ("l.csv", "label\ncat\n", "1 labels for 60 items"),
        ("l.csv", "id,one,two\nitem 30,a,b\n", "--label-column"),
        ("l.npy", "", "only predicted"),
    ],
)
def test_an_ambiguous_import_changes_nothing(invoke_cli, labelled_project, name, content, cause):
    Path(name).write_text(content)
    with pytest.raises(BirchlogError, match=cause):
        invoke_cli("import", "p.birchlog", name)
    assert labelled_project.refresh() == []


def test_importing_a_tree_confirms_what_was_confirmed_or_moved_by_hand(
    invoke_cli, init_project, photo_directory
):
    init_project(photo_directory)
    shutil.copytree("p.birchlog", "q.birchlog")
    with birchlog.open("p.birchlog") as project:
        project.rename(project.labels[0], "sky/sea")
        project.review(project.labels[0], accept=[0])
        red = project.labels[8]
    invoke_cli("export", "p.birchlog", "tree")
    Path(f"tree/cluster {red}/2.jpg").rename("tree/sky_sea/mine.jpg")
    Path("tree/sky_sea/3.jpg").rename("tree/sky_sea/only renamed.jpg")
    invoke_cli("import", "q.birchlog", "tree")
    with birchlog.open("q.birchlog") as project:
        assert read_confirmed_names(project) == ({0: "sky/sea", 9: "sky/sea"}, {"sky/sea"})


def test_class_directories_are_matched_by_content(
    invoke_cli, init_project, photo_directory, write_photo
):
    init_project(photo_directory)
    write_photo(Path("sorted/rose/1.jpg"))
    shutil.copy(photo_directory / "red/3.jpg", "sorted/rose/copy.jpg")
    assert invoke_cli("import", "p.birchlog", "sorted").stdout == "rose/1.jpg\n"
    with birchlog.open("p.birchlog") as project:
        assert read_confirmed_names(project)[0] == {10: "rose"}


def test_file_names_are_preferred_to_task_numbers(invoke_cli, init_project, write_photo):
    for number in (1, 2, 3):
        write_photo(Path(f"photos/{number}.jpg"))
    init_project("photos")
    Path("tasks.csv").write_text("id,image,label\n1,/upload/3/0a1b2c3d-3.jpg,cat\n2,/x/1.jpg,dog\n")
    assert "image (id); label (label)" in invoke_cli("import", "p.birchlog", "tasks.csv").stderr
    Path("other.csv").write_text("id,image,label\n1,unknown.jpg,cat\n")
    with pytest.raises(BirchlogError, match="may be chance"):
        invoke_cli("import", "p.birchlog", "other.csv")
    Path("new.csv").write_text("id,label\n1,bird\n2,bird\n")
    assert "marks on 1 item" in invoke_cli("import", "p.birchlog", "new.csv").stderr
    with birchlog.open("p.birchlog") as project:
        assert read_confirmed_names(project)[0] == {0: "bird", 1: "bird", 2: "cat"}


def test_task_numbers_that_contradict_the_texts_are_refused(invoke_cli):
    Path("items.csv").write_text("text,a,b\nfirst one,0.5,1.5\nsecond one,2.5,0.5\n")
    invoke_cli("init", "items.csv", "p.birchlog")
    Path("tasks.csv").write_text("id,text,label\n1,first one,cat\n")
    with pytest.raises(BirchlogError, match="the text that of another"):
        invoke_cli("import", "p.birchlog", "tasks.csv")


def test_the_id_of_a_removed_item_matches_no_other_item(invoke_cli):
    with birchlog.create("p.birchlog", np.eye(3), ["1.jpg", "2023/1.jpg", "2.jpg"]) as project:
        project.remove([1])
        Path("labels.csv").write_text("id,label\n/photos/2023/1.jpg,dog\n/photos/2.jpg,dog\n")
        assert invoke_cli("import", "p.birchlog", "labels.csv").stdout == "/photos/2023/1.jpg\n"
        project.refresh()
        assert read_confirmed_names(project)[0] == {2: "dog"}


def test_ids_follow_their_content_when_files_exchange_names(
    invoke_cli, init_project, photo_directory
):
    init_project(photo_directory)
    invoke_cli("import", "p.birchlog", photo_directory)
    invoke_cli("export", "p.birchlog", "before.csv")
    red, blue = photo_directory / "red/1.jpg", photo_directory / "blue/1.jpg"
    red.rename("temporary")
    blue.rename(red)
    Path("temporary").rename(blue)

    def export_names():
        table = pl.read_csv(invoke_cli("export", "p.birchlog", "-").stdout_bytes)
        return dict(table.select("id", "name").iter_rows())

    assert not {"red/1.jpg", "blue/1.jpg"} & export_names().keys()
    assert "Changed the ids of 2 items" in invoke_cli("add", "p.birchlog", photo_directory).stderr
    assert "marks on 0 items" in invoke_cli("import", "p.birchlog", "before.csv").stderr
    assert [export_names()[id_] for id_ in ("red/1.jpg", "blue/1.jpg")] == ["blue", "red"]
