"""Properties of every screen."""

import os
from pathlib import Path

import pytest
from support.tui import create_project, run_tui
from textual.actions import parse as parse_action

from birchlog.tui.bindings import ACTIONS

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")


async def test_the_palette_runs_an_action(project):
    async with run_tui(project) as driver:
        await driver.pilot.press("colon", *"skip")
        await driver.wait_until(lambda: "can't tell" in driver.text and "Reject" not in driver.text)
        await driver.pilot.press("enter")
        await driver.wait_until(lambda: "? skipped" in driver.text)
        assert driver.grid.skipped_rows == {0}


@pytest.mark.parametrize("name", ["[bold]x[/]", "{quit} {", "a\x1b]0;b\x07", "日本語" * 30])
async def test_users_text_stays_text_on_every_screen(tmp_path, name):
    ids = [f"{row}{name}" for row in range(90)]
    with create_project(tmp_path / "p", texts=[f"says {name}"] * 90, ids=ids) as project:
        project.rename(0, name.replace("\x1b", "").replace("\x07", ""))
        shown = name.replace("\x1b", "\\x1b").replace("\x07", "\\x07")[:9]
        async with run_tui(project, (100, 30)) as driver:
            assert f"says {shown}" in driver.text
            for key in (
                "z",
                "z",
                "down",
                "m",
                "escape",
                "enter",
                "2",
                "enter",
                "f",
                "7",
                "3",
                "v",
                "F",
            ):
                await driver.press_keys(key)
                assert "\x1b" not in driver.text
            assert project.names[0][:6] in driver.text


async def test_every_screen_has_all_its_actions_and_survives_a_tiny_terminal(project):
    async with run_tui(project) as driver:
        bound_ids = set()
        for key in "cf2345678":
            await driver.press_keys(key)
            screen = driver.app.screen
            bound_ids.update(screen.enabled_actions)
            keys = [key for name in screen.enabled_actions for key in ACTIONS[name].keys.split()]
            assert len(keys) == len(set(keys))
            for action_id in screen.enabled_actions:
                namespace, method, _ = parse_action(ACTIONS[action_id].command)
                assert hasattr(driver.app if namespace else screen, f"action_{method}")
            for size in ((9, 4), (160, 40)):
                await driver.pilot.resize_terminal(*size)
                await driver.wait_until_idle()
    assert bound_ids == set(ACTIONS)


@pytest.mark.parametrize(
    ("name", "keys"), [("label", "axs"), ("picker", "m"), ("clusters", "2"), ("help", "?")]
)
async def test_the_layout_at_80_by_24(project, name, keys):
    """UPDATE_SNAPSHOTS=1 rewrites the files."""
    project.rename(0, "cats")
    async with run_tui(project, (80, 24)) as driver:
        await driver.press_keys(*keys)
        snapshot = SNAPSHOT_DIRECTORY / f"{name}.txt"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            snapshot.write_text(driver.text + "\n", "utf-8")
        assert driver.text + "\n" == snapshot.read_text("utf-8")
