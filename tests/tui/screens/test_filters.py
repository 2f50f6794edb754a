"""Filters on pages, and labelling all that match."""

from support.tui import get_event_types, run_tui

from birchlog.engine import events as ev


async def test_a_filter_narrows_the_suggestions_and_escape_clears_it(project):
    project.review(1, accept=[1, 4])
    async with run_tui(project) as driver:
        await driver.set_filter("path:1*")
        assert sorted(driver.rows) == list(range(10, 20)) and "matches 10 items" in driver.text
        await driver.set_filter("class:owls")
        assert "There is no class 'owls'" in driver.text and len(driver.rows) == 10
        await driver.set_filter("author:ann")
        assert driver.rows == [1, 4]
        await driver.press_keys("escape")
        assert len(driver.rows) == 21


async def test_the_prompt_completes_fields_and_values(project):
    project.rename(2, "big cats")
    async with run_tui(project) as driver:
        await driver.press_keys("F", "tab", "enter", "b", "enter")
        assert driver.app.screen.input.value == 'class:"big cats" '
        await driver.press_keys("enter")
        assert {row % 3 for row in driver.rows} == {2}


async def test_a_filter_narrows_a_ranking_and_a_cluster(project):
    async with run_tui(project) as driver:
        await driver.press_keys("f")
        await driver.set_filter('class:"cluster 2"')
        assert driver.rows == [row for row in project.similar_to(0, 89) if row % 3 == 2][:21]
        await driver.press_keys("c")
        await driver.set_filter("path:2*")
        assert sorted(driver.rows) == [2, 20, 23, 26, 29]


async def test_all_matches_are_labelled_in_one_action_after_their_count_is_seen(project):
    project.rename(1, "owls")
    project.review(2, accept=[2])
    async with run_tui(project) as driver:
        await driver.set_filter("-class:owls")
        await driver.send_keys("*", "o")
        await driver.wait_until_idle()
        assert "59 items selected" in driver.text and project.position == 3
        await driver.press_keys("o")
        assert "Marked 59 items" in driver.text
    assert get_event_types(project)[2:] == [ev.Reviewed]
    assert [(c.number, c.confirmed) for c in project.clusters()] == [(1, 59), (2, 1)]


async def test_without_a_filter_select_all_keeps_to_the_page_of_suggestions(project):
    async with run_tui(project) as driver:
        await driver.press_keys("*", "a")
    assert project.confirmed.sum() == 21
