"""The keys, their manual, and keys.toml."""

from pathlib import Path

import pytest
from support.tui import run_tui

from birchlog import BirchlogError
from birchlog.tui.bindings import ACTIONS
from birchlog.tui.settings import load_keymap


def write_keys_file(tmp_path, text):
    path = tmp_path / "config" / "birchlog" / "keys.toml"
    path.parent.mkdir(parents=True)
    path.write_text(text)


def test_the_manual_has_every_action_with_its_keys():
    manual = (Path(__file__).parents[2] / "docs" / "keys.md").read_text("utf-8")
    for name, action in ACTIONS.items():
        keys = " ".join(f"`{key}`" for key in action.keys.split())
        assert f"| {keys} | {action.help} | `{name}` |" in manual


async def test_keys_can_be_remapped_and_the_footer_follows(project, tmp_path):
    write_keys_file(tmp_path, '\ufeffreject = "a d"')
    async with run_tui(project) as driver:
        await driver.press_keys("x", "a", "d")
        assert "a reject" in driver.text
    assert project.marks([0, 3, 6]) == [(None, (0,)), (None, (0,)), (None, ())]


@pytest.mark.parametrize(
    ("text", "cause"), [('regect = "d"', "no action is called regect"), ("reject = d", "keys.toml")]
)
def test_an_invalid_keys_file_is_named(tmp_path, text, cause):
    write_keys_file(tmp_path, text)
    with pytest.raises(BirchlogError, match=cause):
        load_keymap()


async def test_keys_can_be_swapped_unbound_and_punctuation(project, tmp_path):
    write_keys_file(tmp_path, 'accept = "x"\nreject = "a"\nskip = ", z"\nundo = ""')
    async with run_tui(project) as driver:
        await driver.press_keys("x", "a", ",", "z", "s", "u")
        assert driver.grid.skipped_rows == {6, 9} and not driver.grid.is_zoomed
        assert "zoom" in driver.app.screen.enabled_actions  # It is still in the palette.
    assert project.marks([0, 3]) == [(0, ()), (None, (0,))]
