"""No key marks a page that the user has not seen."""

from support.tui import get_event_types, run_tui

from birchlog.engine import events as ev


async def test_keys_typed_ahead_mark_nothing_on_the_next_page(project):
    async with run_tui(project) as driver:
        await driver.send_keys("enter", "enter", "x", *"mquux", "enter", "enter")
        await driver.wait_until_idle()
    assert project.confirmed.sum() == 21
    assert get_event_types(project) == [ev.Reviewed, ev.Reclustered]


async def test_a_page_that_came_behind_the_help_has_not_been_seen(project):
    async with run_tui(project) as driver:
        await driver.send_keys("enter", "?")
        await driver.wait_until_idle()
        await driver.send_keys("enter", "enter")
        await driver.wait_until_idle()
        assert project.confirmed.sum() == 21
        await driver.press_keys("enter")
    assert project.confirmed.sum() == 42


async def test_a_page_cannot_be_confirmed_before_the_minimum_view_time(project):
    async with run_tui(project, min_view_seconds=1000) as driver:
        await driver.press_keys("enter")
        assert "marked nothing" in driver.text
    assert project.position == 1


async def test_enter_confirms_only_visible_tiles(project):
    async with run_tui(project) as driver:
        await driver.press_keys("z", "enter")
        assert project.position == 1
        await driver.pilot.resize_terminal(80, 24)
        await driver.wait_until_idle()
        rows = driver.rows
        await driver.press_keys("enter")
    assert len(rows) == 8
    assert project.confirmed.nonzero()[0].tolist() == sorted(rows)
