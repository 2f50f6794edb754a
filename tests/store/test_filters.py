"""The filter syntax, against a Python expression for each filter."""

import numpy as np
import polars as pl
import pytest
from support.tui import ROW_COUNT, create_project

import birchlog
from birchlog import BirchlogError
from birchlog.store.filters import match_rows, parse_filter, quote_value

COLUMNS = pl.DataFrame(
    {
        "Age": [str(row) if row else "" for row in range(ROW_COUNT)],
        "status": ["open", "closed", None] * (ROW_COUNT // 3),
    }
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    ids = [f"{2020 + row % 2}/{row}.png" for row in range(ROW_COUNT)]
    texts = [f"Ticket (no. {row})" for row in range(ROW_COUNT)]
    with create_project(tmp_path_factory.mktemp("filters") / "p", texts=texts, ids=ids) as project:
        project.rename(0, 'big "cats"')
        project.rename(1, "Owls")
        project.review(0, accept=[0, 3])
        with birchlog.open(project.path, author="bob") as other:
            other.review(1, accept=[1])
            other.remove([89])
        project.refresh()
        yield project


def find_matches(project, text):
    return np.flatnonzero(match_rows(project, parse_filter(text), {7}, lambda _: COLUMNS)).tolist()


@pytest.mark.parametrize(
    ("text", "predicate"),
    [
        ("", lambda row: True),
        ("CLASS:owls", lambda row: row % 3 == 1),
        ("class:" + quote_value('big "cats"'), lambda row: row % 3 == 0),
        ('class:big* class:"cluster 2"', lambda row: row % 3 != 1),
        ("status:confirmed -author:bob", lambda row: row in (0, 3)),
        ("status:skipped", lambda row: row == 7),
        ("confidence<75%", lambda row: row % 3 == 2),
        ("confidence>=0.75 confidence<100", lambda row: row % 3 < 2 and row not in (0, 1, 3)),
        ("path:2021/* -path:1.png", lambda row: row % 2 and row % 10 != 1),
        ('text:"(NO. 8"', lambda row: str(row).startswith("8")),
        ("ticket 2020/", lambda row: row % 2 == 0),
        ("age>9 age<=20", lambda row: 9 < row <= 20),
        ("age:", lambda row: row == 0),
        ("-column.status:open", lambda row: row % 3),
    ],
)
def test_a_filter_matches_the_live_rows_that_satisfy_it(project, text, predicate):
    assert find_matches(project, text) == list(filter(predicate, range(ROW_COUNT - 1)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("colour:red", "no field 'colour'. Use: class, .*Age"),
        ("class:dogs", "no class 'dogs'"),
        ("author:eve", "no author 'eve'"),
        ("status:open", "one of predicted"),
        ("confidence:5", "confidence<70%"),
        ("confidence<low", "needs a number, got 'low'"),
        ("class<3", "not a number"),
        ("path:", "needs a value"),
        ("column.status>3", "no numbers"),
    ],
)
def test_an_invalid_filter_names_the_cause(project, text, cause):
    with pytest.raises(BirchlogError, match=cause):
        find_matches(project, text)
