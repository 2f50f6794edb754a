"""The Map tab. Its layout puts cluster 0 at the left, 1 in the middle and 2 at the right."""

import numpy as np
import pytest
from support.tui import ROW_COUNT, block_calls, run_tui

from birchlog.tui.graphics.terminal import Terminal


@pytest.fixture(autouse=True)
def fixed_layout(project, monkeypatch):
    rows = np.arange(ROW_COUNT)
    layout = np.column_stack([rows % 3 / 2, 0.45 + rows / 900]).astype(np.float32)
    monkeypatch.setattr(project, "get_map_layout", lambda: layout)


@pytest.mark.parametrize("terminal", [Terminal(), Terminal("kitty 0.41")])
async def test_a_region_is_selected_by_keys_and_labelled_as_a_page(project, terminal):
    project.rename(2, "owls")
    async with run_tui(project, terminal=terminal) as driver:
        await driver.press_keys("8")
        assert driver.rows and {row % 3 for row in driver.rows} == {1}
        await driver.send_keys("up", "up", "left", "space", "right", "right", *["down"] * 4)
        await driver.wait_until_idle()
        assert "30 items in the region" in driver.text
        await driver.press_keys("enter", "*", "o", "escape")
        assert driver.app.services.tab == "map" and "cluster 1" not in driver.text
    assert project.confirmed.nonzero()[0].tolist() == list(range(1, ROW_COUNT, 3))


async def test_a_drag_opens_the_matches_of_the_filter_in_its_region(project):
    async with run_tui(project) as driver:
        await driver.press_keys("8", "v")
        await driver.set_filter("path:1*")
        await driver.drag_mouse((1, 5), (20, 33))
        assert sorted(driver.rows) == [12, 15, 18]


async def test_zooming_keeps_the_cursor_on_its_items_and_the_edge_pans(project):
    async with run_tui(project) as driver:
        await driver.press_keys("8", "+", "+")
        map_view = driver.app.screen.map_view
        assert "zoom 4x" in driver.text and {row % 3 for row in driver.rows} == {1}
        await driver.send_keys(*["right"] * 30)
        await driver.wait_until_idle()
        assert [label.cluster_number for label in map_view.frame.labels] == [2]
        await driver.press_keys("g")
        assert len(map_view.frame.labels) == 3


async def test_the_other_tabs_work_while_the_map_is_laid_out(project, monkeypatch):
    async with run_tui(project) as driver:
        with block_calls(monkeypatch, project, "get_map_layout"):
            await driver.send_keys("8", "right", "+", "enter")
            await driver.wait_until(lambda: "Laying out the map" in driver.text)
            await driver.press_keys("1", "a")
    assert project.confirmed[0]
