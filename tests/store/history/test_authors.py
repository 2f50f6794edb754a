"""Authors' progress and disagreements."""

import pytest
from support.tui import create_project

import birchlog
from birchlog.store.history.authors import find_disagreements, read_author_progress


@pytest.fixture
def authors(tmp_path):
    with create_project(tmp_path / "p") as ann, birchlog.open(ann.path, author="bob") as bob:
        yield {"ann": ann, "bob": bob}


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ("ann+0 bob+0", ""),
        ("ann+0 ann+1", ""),
        ("ann-0 bob+1", ""),
        ("ann+0 bob+1", "ann+0 bob+1"),
        ("ann+0 bob-0", "ann+0 bob-0"),
        ("ann-0 bob-1 bob+0", "ann-0 bob+0"),
        ("ann+0 bob-0 bob+1", "ann+0 bob+1"),
        ("ann+0 bob+1 ann+0", ""),
        ("ann+0 bob+1 bob+1", ""),
        ("ann+0 bob+1 ann+0 bob+2", "ann+0 bob+2"),
    ],
)
def test_a_disagreement_lasts_until_the_next_mark(authors, marks, expected):
    for mark in marks.split():
        project = authors[mark[:3]]
        project.review(int(mark[4]), **{"accept" if mark[3] == "+" else "reject": [0]})
    statements = [part for _, *pair in find_disagreements(project) for part in pair]
    words = [f"{s.author}{'+' if s.is_accepted else '-'}{s.cluster}" for s in statements]
    assert " ".join(words) == expected


def test_undo_merge_and_removal_end_a_disagreement(authors):
    ann, bob = authors.values()
    ann.review(0, accept=[0, 3, 6])
    bob.review(0, move={0: 1, 3: 2})
    bob.review(0, move={6: 2})
    assert [entry.row for entry in find_disagreements(bob)] == [0, 3, 6]
    bob.undo()
    bob.remove([3])
    assert [entry.row for entry in find_disagreements(bob)] == [0]
    bob.merge(1, into=0)
    assert find_disagreements(bob) == []


def test_the_pace_leaves_out_breaks(authors, monkeypatch):
    ann, bob = authors.values()
    for seconds, rows in ((0, [0]), (20, [3, 6, 9]), (5000, [12]), (5010, [12, 15])):
        with monkeypatch.context() as patch:
            patch.setattr("birchlog.store.session.time.time", lambda seconds=seconds: seconds)
            ann.review(0, accept=rows)
    bob.review(1, accept=[1])
    first, second = read_author_progress(bob)
    assert first == ("ann", 6, 10, 5010) and second[:3] == ("bob", 1, None)
