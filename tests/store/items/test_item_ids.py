"""Ids come from a DataFrame's index, and follow renames."""

import numpy as np
import pandas as pd
import pytest

import birchlog

FEATURES = np.eye(4)


def test_ids_can_be_exchanged_and_restored(tmp_path):
    with birchlog.create(tmp_path / "p", FEATURES, list("abcd")) as project:
        project.rename_items({0: "b", 1: "a", 2: "e"}, {2: "/images/e.jpg"})
        project.add(FEATURES[:1], ["c"])
    with birchlog.open(tmp_path / "p") as project:
        assert project.catalog.ids.tolist() == list("baedc")
        assert project.rows_of("abcde").tolist() == [1, 0, 4, 3, 2]
        assert project.catalog.image_paths[2] == "/images/e.jpg"
        assert project.at(1).catalog.ids.tolist() == list("abcd")
        project.undo()
        project.undo()
        assert project.rows_of("abcde").tolist() == [0, 1, 2, 3, -1]
        assert project.replay().digest == project.digest


@pytest.mark.parametrize("ids", [{0: "b"}, {0: "x", 1: "x"}, {0: ""}, {7: "x"}])
def test_a_rename_that_would_confuse_two_items_is_refused(ids):
    project = birchlog.create(None, FEATURES, list("abcd"))
    with pytest.raises(birchlog.BirchlogError):
        project.rename_items(ids)
    assert project.position == 1


def test_the_index_of_a_dataframe_gives_the_ids():
    project = birchlog.create(None, pd.DataFrame(FEATURES, index=list("abcd")))
    project.add(pd.DataFrame(FEATURES[:2], index=[70, 90]))
    project.add(pd.DataFrame(FEATURES[:2]))
    assert project.catalog.ids.tolist() == [*"abcd", "70", "90", "6", "7"]


@pytest.mark.parametrize("name", ["red\u00a0bus", " red  bus", "\ufeffred bus\u200b"])
def test_spaces_and_invisible_characters_make_no_second_class(name):
    project = birchlog.create(None, FEATURES, clusters=2)
    project.mark([birchlog.Accept("red bus", [0]), birchlog.Accept(name, [1])])
    assert list(project.names.values()) == ["red bus"]


@pytest.mark.parametrize("method", ["guided", "paper"])
def test_a_new_class_reports_the_rows_that_it_overrules(method):
    project = birchlog.create(None, FEATURES, clusters=2, method=method)
    project.mark([birchlog.Accept("cat", [0, 1])])
    assert project.mark([birchlog.Accept("dog", [0, 2])]) == [0]
