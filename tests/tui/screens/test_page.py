"""Marking pages.

The first page has rows 0, 3 .. 18 under cluster 0, then 1, 4 .. and 2, 5 ..
"""

import errno
import threading

import pytest
from support.tui import StubMethod, block_calls, create_project, get_event_types, run_tui

import birchlog
from birchlog import Accept
from birchlog.engine import events as ev
from birchlog.engine.guided.method import Guided
from birchlog.tui.graphics.terminal import Terminal


async def test_nineteen_of_21_take_two_marks_and_one_key(project):
    async with run_tui(project) as driver:
        first = driver.rows
        await driver.press_keys("x", "x", "enter")
        assert len(first) == len(driver.rows) == 21
        assert not set(first[2:]) & set(driver.rows)
        assert "Round 1 moved 3 items" in driver.text  # The two rejected rows and the last row.
    assert project.confirmed.nonzero()[0].tolist() == sorted(first[2:])
    assert project.marks(first[:2]) == [(None, (0,))] * 2
    assert get_event_types(project) == [ev.Reviewed] * 3 + [ev.Reclustered]


async def test_a_skipped_item_is_neither_confirmed_nor_shown_again(project):
    async with run_tui(project) as driver:
        await driver.press_keys("s")
        assert "? skipped" in driver.text
        await driver.press_keys("enter")
        assert 0 not in driver.rows
    assert project.marks([0]) == [(None, ())]


async def test_selected_items_move_in_one_action(project):
    async with run_tui(project) as driver:
        await driver.press_keys("space", "down", "space", "m")
        await driver.submit_text("owls")
        assert driver.text.count("→ owls") == 2
        await driver.press_keys("u")
        assert "→ owls" not in driver.text
    assert project.names == {}
    assert project.at(2).marks([0, 4]) == [(3, (0,)), (3, (1,))]


async def test_undo_brings_back_the_page_that_was_confirmed(project):
    async with run_tui(project) as driver:
        rows = driver.rows
        await driver.press_keys("x", "enter", "u")
        assert driver.rows == rows
        assert "✗ rejected" in driver.text and "✓" not in driver.text
        await driver.press_keys("U")
        assert driver.text.count("✓ accepted") == 20


async def test_a_slow_disk_stops_no_key_and_no_mark_looks_saved_early(project, monkeypatch):
    async with run_tui(project) as driver:
        with block_calls(monkeypatch, project._session.log, "append"):
            await driver.send_keys("a", "a", "down", "?")
            await driver.wait_until(lambda: "Everywhere" in driver.text)
            await driver.send_keys("escape")
            await driver.wait_until(lambda: driver.text.count("… saving") == 2)
            assert driver.grid.cursor == 9 and "✓" not in driver.text
        await driver.wait_until_idle()
        assert driver.text.count("✓ accepted") == 2


async def test_a_full_disk_is_named_and_the_page_stays(project, monkeypatch):
    def raise_disk_full(record):
        raise OSError(errno.ENOSPC, "No space left on device")

    async with run_tui(project) as driver:
        rows = driver.rows
        with monkeypatch.context() as patch:
            patch.setattr(project._session.log, "append", raise_disk_full)
            await driver.press_keys("a", "enter")
        assert "No space left" in driver.text and "✓" not in driver.text and driver.rows == rows
        await driver.press_keys("enter")
    assert project.confirmed.sum() == 21


async def test_a_slow_round_neither_delays_the_page_nor_changes_it(project, monkeypatch):
    async with run_tui(project, round_timeout_seconds=0) as driver:
        with block_calls(monkeypatch, StubMethod, "solve"):
            await driver.send_keys("enter")
            await driver.wait_until(
                lambda: 21 in driver.rows and driver.app.screen.guard.is_page_visible
            )
            await driver.send_keys("a")
            await driver.wait_until(lambda: "✓" in driver.text and "Learning" in driver.text)
            page = driver.grid.visible_tiles
        await driver.wait_until_idle()
        assert driver.grid.visible_tiles == page
    assert project.rounds == 1


async def test_the_mouse_points_rejects_and_drags(project):
    async with run_tui(project) as driver:
        await driver.pilot.click(offset=driver.get_tile_offset(8))
        await driver.wait_until_idle()
        assert driver.grid.cursor == 8
        await driver.pilot.click(offset=driver.get_tile_offset(2), button=3)
        await driver.drag_mouse(driver.get_tile_offset(0), driver.get_tile_offset(20))
        await driver.drag_mouse(
            driver.get_tile_offset(1), lambda: driver.find_text_offset("▸ cluster 1")
        )
        await driver.drag_mouse(driver.get_tile_offset(3), driver.get_tile_offset(4))
        await driver.pilot.click(offset=driver.find_text_offset("Clusters"))
        await driver.wait_until_idle()
        assert driver.app.services.tab == "clusters"
    assert project.marks([6, 0, 3, 9]) == [(None, (0,)), (2, (0,)), (1, (0,)), (None, ())]


async def test_tiles_can_be_made_larger_and_smaller(project):
    async with run_tui(project) as driver:
        rows = driver.rows
        await driver.press_keys("+")
        assert driver.rows == rows[:8]
        await driver.press_keys("-", "-")
        assert len(set(driver.rows)) > 21 and driver.rows[:8] == rows[:8]


async def test_two_people_get_different_items_and_see_each_others_work(project):
    with birchlog.open(project.path, author="bob") as other:
        other.share()
        async with run_tui(project) as driver:
            other_rows = other.suggest(21, share=other.share())
            assert not set(driver.rows) & {row for rows in other_rows.values() for row in rows}
            own_row, cluster = driver.rows[0], driver.grid.visible_tiles[0].cluster.number
            other.mark([Accept("newts", [own_row])])
            await driver.wait_until(lambda: "bob accepted" in driver.text)
            await driver.wait_until_idle()
            assert "bob accepted 1 in newts" in driver.text and "→ newts" in driver.text
            await driver.press_keys("u")
            assert "nothing to undo" in driver.text
            await driver.press_keys("enter")
    assert project.marks([own_row])[0].accepted != cluster


async def test_a_page_survives_what_others_remove_and_merge(project):
    async with run_tui(project) as driver:
        with birchlog.open(project.path, author="bob") as other:
            other.remove([0])
            other.merge(1, into=2)
        await driver.wait_until(lambda: driver.app.services.client.summary.position == 3)
        await driver.wait_until_idle()
        assert "- removed" in driver.text
        await driver.press_keys("enter")
    assert [(c.number, c.confirmed) for c in project.clusters()] == [(0, 6), (2, 14)]


async def test_the_solver_is_warmed_up_without_changing_the_project(tmp_path, monkeypatch):
    solved, solve = threading.Event(), Guided.solve
    monkeypatch.setattr(Guided, "solve", lambda *arguments: (solve(*arguments), solved.set())[0])
    with create_project(tmp_path / "pets.birchlog", "guided") as project:
        before = project.position, project.digest
        async with run_tui(project) as driver:
            await driver.wait_until(solved.is_set)
        assert (project.position, project.digest) == before


async def test_the_status_line_counts_moved_items_as_the_log_does(project):
    async with run_tui(project) as driver:
        await driver.press_keys("m", "1", "r")
        count = next(project.records(3)).event.update.labels.count
        assert f"Round 1 moved {count} item" in driver.text


async def test_marks_are_saved_and_start_a_round_after_their_screen_has_closed(project):
    async with run_tui(project) as driver:
        await driver.press_keys("c")
        rows = driver.rows
        await driver.send_keys("enter", "3")
        await driver.wait_until_idle()
    assert project.confirmed[rows].all() and project.rounds == 1


@pytest.mark.parametrize(("limit", "expected_count"), [(9, 8), (19, 19)])
async def test_a_page_has_no_more_sixel_images_than_tmux_keeps(project, limit, expected_count):
    terminal = Terminal(
        sixel_color_count=256, measured_cell_size=(4, 8), in_tmux=True, sixel_image_limit=limit
    )
    async with run_tui(project, terminal=terminal) as driver:
        assert len(driver.rows) == expected_count


async def test_skips_survive_a_restart_until_they_are_brought_back(project):
    project.review(0, accept=range(0, 90, 3))
    project.review(1, accept=range(1, 90, 3))
    project.review(2, accept=range(8, 90, 3))
    async with run_tui(project) as driver:
        await driver.press_keys("s")
    async with run_tui(project) as driver:
        assert driver.rows == [5]
        await driver.press_keys("enter")
        assert "Nothing is left" in driver.text
        await driver.press_keys("]")
        assert driver.rows == [2] and "? skipped" not in driver.text


async def test_an_item_is_removed_and_restored(project):
    async with run_tui(project) as driver:
        await driver.press_keys("D")
        assert "- removed" in driver.text and project.labels[0] == -1
        await driver.press_keys("u")
        assert "- removed" not in driver.text and project.labels[0] == 0


async def test_quitting_does_not_wait_for_a_round(project, monkeypatch):
    with block_calls(monkeypatch, StubMethod, "solve"):
        async with run_tui(project, round_timeout_seconds=0) as driver:
            await driver.send_keys("enter")
            await driver.wait_until(lambda: "Learning" in driver.text)
        assert project.confirmed.sum() == 21 and project.rounds == 0
        project.close()
