"""The Recheck tab, and the Progress tab's classes and team."""

import numpy as np
import pytest
from support.tui import ROW_COUNT, create_features, create_project, run_tui

import birchlog
from birchlog import Accept
from birchlog.engine.quality.results import LabelError
from birchlog.store.history.authors import read_mark_history
from birchlog.store.view import ProjectView
from birchlog.tui.view_models import Cluster, Tile
from birchlog.tui.widgets.tile_grid import assign_grid_slots

NAMES = ("cats", "newts", "yaks")
WRONG_ROWS = [2, 5, 8]  # They are yaks, labelled as cats.


def import_labels(project, row_count=ROW_COUNT):
    for number, name in enumerate(NAMES):
        project.rename(number, name)
    labels = np.arange(row_count) % 3
    labels[WRONG_ROWS] = 0
    project.mark(Accept(number, np.flatnonzero(labels == number)) for number in range(3))


@pytest.fixture(autouse=True)
def exact_label_errors(monkeypatch):
    """List each of `WRONG_ROWS` while it has the label 0, and was accepted only once."""

    def find_label_errors(view):
        history = read_mark_history(view)
        rows = [row for row in WRONG_ROWS if history.clusters[history.rows == row].tolist() == [0]]
        return [LabelError(row, 0, 2, 0.01) for row in rows]

    monkeypatch.setattr(ProjectView, "find_label_errors", find_label_errors)


@pytest.fixture
def dirty_project(tmp_path):
    """Rows 30 and 60 are copies of row 0, row 31 is one of row 1, and row 89 is an outlier."""
    features = create_features()
    features[[30, 60, 31]] = features[[0, 0, 1]]
    features[89, 1] = 40
    texts = [f"text {row}" for row in range(ROW_COUNT)]
    with create_project(tmp_path / "p", texts=texts, features=features) as project:
        yield project


async def test_a_labelled_project_opens_on_its_suspects_with_name_and_both_classes(project):
    import_labels(project)
    async with run_tui(project, (80, 24)) as driver:
        assert sorted(driver.rows) == WRONG_ROWS and "Wrong labels 3" in driver.text
        assert all(text in driver.text for text in ("2.png", "cats ─", "y → yaks"))
        position, (taken, kept, last) = project.position, driver.rows
        await driver.press_keys("enter")
        assert "3 labels left undecided" in driver.text and project.position == position
        await driver.press_keys("]", "y", "a")
        assert "✓ kept" in driver.text
        await driver.press_keys("Y")
        assert "No label looks like a mistake" in driver.text
        assert project.labels[[taken, kept, last]].tolist() == [2, 0, 2]
        await driver.press_keys("u")
        assert project.labels[last] == 0 and last in driver.rows


async def test_a_page_is_kept_with_one_key_except_for_what_is_skipped(project):
    import_labels(project)
    async with run_tui(project) as driver:
        skipped = driver.rows[0]
        await driver.send_keys("s", "K", "Y")
        await driver.wait_until_idle()
    assert [row for row, _ in project.doubts()] == [skipped]
    assert project.labels[WRONG_ROWS].tolist() == [0, 0, 0]


async def test_a_partial_import_opens_on_the_findings(project, monkeypatch):
    monkeypatch.setattr("birchlog.tui.screens.finding_sources.MAX_MARKED_ROWS", 50)
    import_labels(project, 60)
    async with run_tui(project) as driver:
        assert driver.app.services.tab == "doubts"
    project.review(0, accept=[63])
    async with run_tui(project) as driver:
        assert driver.app.services.tab == "label"


async def test_copies_are_removed_with_undo_and_one_of_a_group_always_stays(dirty_project):
    project = dirty_project
    async with run_tui(project) as driver:
        await driver.press_keys("5")
        assert driver.rows == [0, 30, 60, 1, 31] and "Duplicates 2" in driver.text
        await driver.press_keys("Y")
        assert np.flatnonzero(project.labels < 0).tolist() == [30, 31, 60]
        await driver.press_keys("u")
        assert (project.labels >= 0).all() and driver.rows == [0, 30, 60, 1, 31]
        assert "kept" not in driver.text
        await driver.send_keys("g", "D", "G", "a")
        await driver.press_keys("Y")
        assert np.flatnonzero(project.labels < 0).tolist() == [0]
    async with run_tui(project) as driver:
        await driver.press_keys("5")
        assert driver.rows == [30, 60]
        await driver.press_keys("v")
        assert driver.rows[0] == 89
        await driver.press_keys("y")
    assert project.labels[89] == -1


def test_a_group_is_not_split_between_two_rows_of_the_grid():
    groups = [0, 0, 0, 1, 1, 2, 2, 3, 3, 3, 3, 3]
    tiles = tuple(Tile(row, Cluster(0), "", group=group) for row, group in enumerate(groups))
    assert assign_grid_slots(tiles, 4) == [0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12]


async def test_a_disagreement_is_listed_with_both_authors_and_settled(tmp_path):
    texts = [f"text {row}" for row in range(ROW_COUNT)]
    with create_project(tmp_path / "p", texts=texts) as project:
        project.mark([Accept("cats", [0, 3]), Accept("yaks", [2])])
        cats, yaks = project.labels[[0, 2]].tolist()
        with birchlog.open(project.path, author="bob") as other:
            other.review(cats, move={0: yaks, 3: yaks})
        project.refresh()
        async with run_tui(project) as driver:
            await driver.press_keys("3", "left")
            lines = [line.split()[:2] for line in driver.text.splitlines()]
            assert ["ann", "3"] in lines and ["bob", "2"] in lines
            assert "Authors disagree on 2 items" in driver.text
            await driver.press_keys("5")
            while driver.app.screen.source.title != "Disagreements":
                await driver.press_keys("v")
            assert "(bob)" in driver.text and "→ cats (ann)" in driver.text
            await driver.press_keys("y", "a", "enter")
            assert "No two authors disagree" in driver.text
        assert project.labels[[0, 3]].tolist() == [cats, yaks]


async def test_each_class_is_rated_and_one_key_labels_more_of_it(project):
    import_labels(project, 45)
    report = project.estimate_class_quality()
    async with run_tui(project, (80, 24)) as driver:
        await driver.press_keys("3")
        assert f"weakest class is {NAMES[report.classes[0].cluster]}" in driver.text
        await driver.press_keys("v", "down")
        for cluster, precision, recall in report.classes:
            line = next(line for line in driver.text.splitlines() if NAMES[cluster] in line)
            assert f" {precision.value:.0%} " in line and line.endswith(recall.source)
        await driver.press_keys("enter")
        expected = project.suggest_for_class(report.classes[1].cluster, len(driver.rows))
        assert driver.rows == [row for rows in expected.values() for row in rows]
