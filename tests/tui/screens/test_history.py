"""The History tab, and past positions."""

from support.tui import run_tui


async def test_the_history_steps_plays_and_opens_the_past(project):
    project.review(0, accept=[0, 3])
    project.recluster()
    project.rename(1, "newts")
    project.recluster()
    project.undo()
    async with run_tui(project) as driver:
        await driver.press_keys("7", "left")
        assert "Round 2 (undone)" in driver.text
        await driver.press_keys("left")
        assert "accepted 2 in cluster 0" in driver.text and "1 cluster 2 → cluster 0" in driver.text
        assert driver.rows == [89]
        await driver.press_keys("space")
        await driver.wait_until(lambda: "Since the last round" in driver.text)
        await driver.press_keys("left", "enter")
        assert "the past: event 5" in driver.text and "newts" in driver.text
        await driver.press_keys("escape", "2")
        assert "the past" not in driver.text and "newts" not in driver.text


async def test_the_past_cannot_be_changed(project):
    project.rename(0, "cats")
    async with run_tui(project, position=1) as driver:
        assert "read-only" in driver.text and "cats" not in driver.text
        await driver.press_keys("S", "u", "r", "enter", "a", "x", "enter", "1", "enter")
        await driver.pilot.click(offset=driver.get_tile_offset(0), button=3)
        await driver.drag_mouse(driver.get_tile_offset(0), driver.get_tile_offset(20))
    assert project.position == 2
