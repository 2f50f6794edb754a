"""The Clusters tab."""

from support.tui import get_event_types, run_tui

from birchlog import Accept
from birchlog.engine import events as ev


async def test_a_thousand_clusters_can_be_searched(project):
    project.mark(Accept(f"class {number}", []) for number in range(1000))
    project.rename(1, "newts")
    async with run_tui(project) as driver:
        await driver.press_keys("2", "end")
        assert "from A to Z" in driver.text and "3 clusters" in driver.text
        await driver.press_keys("/")
        await driver.submit_text("EWT")
        assert "class" not in driver.text
        await driver.press_keys("enter")
        assert driver.rows == project.page(1)


async def test_clusters_are_merged_split_and_made_by_key_or_mouse(project):
    async with run_tui(project) as driver:
        await driver.press_keys("2", "M", "1")
        assert [cluster.size for cluster in project.clusters()] == [60, 30]
        await driver.press_keys("S")
        assert [cluster.size for cluster in project.clusters()] == [30, 30, 30]
        await driver.drag_mouse(driver.get_tile_offset(0), driver.get_tile_offset(1))
        await driver.press_keys("N")
        await driver.submit_text("owls")
    assert get_event_types(project) == [ev.Merged, ev.Split, ev.Merged, ev.ClusterOpened]


async def test_a_double_click_in_the_list_opens_that_cluster(project):
    async with run_tui(project) as driver:
        await driver.press_keys("2")
        await driver.pilot.double_click(offset=(3, 4))
        await driver.wait_until_idle()
        assert driver.rows == project.page(2)


async def test_keys_typed_ahead_reach_the_list(project):
    async with run_tui(project) as driver:
        await driver.send_keys("2", "down", *"nowls", "enter")
        await driver.wait_until_idle()
    assert project.names == {1: "owls"}
