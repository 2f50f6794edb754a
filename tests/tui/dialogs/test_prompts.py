"""The prompts for moving, naming and exporting.

The first page has rows 0, 3 .. 18 under cluster 0, then 1, 4 .. and 2, 5 ..
"""

import csv

from support.tui import block_calls, run_tui
from textual.events import Paste


async def test_a_move_takes_two_keys_however_fast_they_come(project):
    async with run_tui(project) as driver:
        await driver.send_keys("m", "1", "m", "2")
        await driver.wait_until_idle()
        assert "→ cluster 1" in driver.text
    assert project.marks([0, 3]) == [(1, (0,)), (2, (0,))]


async def test_typing_finds_a_name_or_makes_a_new_one(project):
    project.rename(2, "Horses")
    async with run_tui(project) as driver:
        await driver.send_keys(
            *"mhor", "enter", *"mses", "enter", "m", *"horse", "tab", "enter", "."
        )
        await driver.wait_until_idle()
    assert project.names == {2: "Horses", 3: "ses", 4: "horse"}
    assert [marks.accepted for marks in project.marks([0, 3, 6, 9])] == [2, 3, 4, 4]


async def test_where_names_are_digits_a_digit_is_a_name(project):
    project.rename(1, "7")
    project.rename(2, "1")
    async with run_tui(project) as driver:
        await driver.press_keys("m", "1", "m", "2", "enter")
    assert [project.names[marks.accepted] for marks in project.marks([0, 3])] == ["1", "2"]


async def test_a_name_that_is_taken_merges_the_clusters(project):
    async with run_tui(project) as driver:
        rows = driver.rows
        await driver.press_keys("n")
        await driver.submit_text("cats")
        await driver.press_keys("down", "n")
        await driver.submit_text("Cats")
        assert driver.rows == rows
        await driver.press_keys("enter")
    assert project.names == {0: "cats"}
    assert [(c.number, c.confirmed) for c in project.clusters()] == [(0, 14), (2, 7)]


async def test_export_holds_the_last_mark_and_says_when_it_replaces(project):
    async with run_tui(project) as driver:
        await driver.send_keys("a", "e", "enter")
        await driver.wait_until_idle()
        assert "Wrote 90 items" in driver.text
        await driver.press_keys("e")
        assert "replace " in driver.text
    with project.path.with_suffix(".csv").open(encoding="utf-8-sig") as file:
        assert [row["status"] for row in csv.DictReader(file)][:2] == ["confirmed", "predicted"]


async def test_editing_keys_and_pastes_apply_in_order_however_fast_they_come(project):
    async with run_tui(project) as driver:
        await driver.send_keys(
            *"nxy", "ctrl+u", *"big old", "ctrl+w", *"catz", "backspace", "enter"
        )
        await driver.press_keys("down", "n")
        driver.app.post_message(Paste("two\nlines"))
        await driver.press_keys("enter")
    assert project.names == {0: "big cat", 1: "two lines"}


async def test_a_prompt_waiting_for_its_ranking_can_be_cancelled(project, monkeypatch):
    async with run_tui(project) as driver:
        with block_calls(monkeypatch, project, "likeliest"):
            await driver.send_keys("m", "1", "x", "escape")
        await driver.wait_until_idle()
    assert project.position == 1


async def test_a_half_typed_home_directory_is_an_ordinary_path(project):
    async with run_tui(project) as driver:
        await driver.press_keys("e", "ctrl+u", *"~zq")
        assert "write it" in driver.text


async def test_the_picker_lists_each_choice_once_and_without_cluster_numbers(project):
    project.rename(1, "newts")
    async with run_tui(project) as driver:
        await driver.press_keys("m")
        assert driver.text.count("1 newts") == driver.text.count("2 unnamed") == 1
        assert "2 cluster" not in driver.text
        await driver.press_keys("tab", "enter")
    assert project.marks([0]) == [(2, (0,))]
