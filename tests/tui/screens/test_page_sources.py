"""The pages of suggestions, clusters, searches and audits."""

import numpy as np
from support.tui import StubMethod, run_tui


async def test_a_cluster_page_has_sections_and_pages_through_all_items(project):
    project.review(0, accept=[0, 3])
    async with run_tui(project, (80, 24)) as driver:
        await driver.press_keys("2", "enter")
        page = project.sections(0)
        assert driver.rows == [page.prototype, *page.typical[:3], *page.atypical[:4]]
        assert all(note in driver.text for note in ("prototype", "most typical", "least typical"))
        await driver.press_keys("v")
        seen_rows = []
        while driver.rows:
            seen_rows += driver.rows
            await driver.press_keys("]")
        assert sorted(seen_rows) == list(range(6, 90, 3))
        await driver.press_keys("[")
        assert driver.rows == seen_rows[24:]
        await driver.press_keys("v")
        assert sorted(driver.rows) == [0, 3]


async def test_a_page_made_stale_in_another_tab_is_replaced(project):
    async with run_tui(project) as driver:
        await driver.press_keys("2", "enter", "enter", "1")
        assert len(driver.rows) == 21 and not project.confirmed[driver.rows].any()


async def test_a_page_keeps_a_cluster_that_a_round_has_emptied(project, monkeypatch):
    def dissolve_last_cluster(method, problem):
        return method.create_solution(np.minimum(problem.state.labels, 1))

    monkeypatch.setattr(StubMethod, "solve", dissolve_last_cluster)
    async with run_tui(project) as driver:
        rows = driver.rows
        await driver.press_keys("r")
        assert 2 not in project.labels
        await driver.press_keys("enter")
        assert [marks.accepted for marks in project.marks(rows)] == [row % 3 for row in rows]


async def test_more_like_this_shows_the_nearest(project):
    async with run_tui(project) as driver:
        await driver.press_keys("f")
        assert driver.rows == [0, *project.similar_to(0, 20)]
        await driver.press_keys("escape")
        assert driver.rows[:2] == [0, 3]


async def test_an_audit_asks_about_skipped_items_too_and_answers_can_i_stop(project):
    async with run_tui(project) as driver:
        await driver.press_keys("3")
        assert "Probably not yet" in driver.text
        await driver.press_keys("4", "d", "x", "x", "s", "enter", "d")
        assert "Finish this sample first" in driver.text
        await driver.press_keys("enter", "enter", "enter")
        assert project.accuracy is None
        await driver.press_keys("enter")
        assert "88 of 90 were right" in " ".join(driver.text.split())
        await driver.press_keys("3")
        assert "Yes, if 97% right is enough" in driver.text and project.rounds == 0
        project.merge(1, into=2)
        for tab in "43":
            await driver.press_keys(tab)
            assert "no longer holds: clusters were merged" in driver.text


async def test_confidence_is_shown_only_with_evidence(project):
    project.review(0, accept=[0])
    async with run_tui(project) as driver:
        assert driver.text.count("%") == driver.text.count("75%") > 0
        await driver.press_keys("3")
        assert any("no evidence" in line and " 60 " in line for line in driver.text.splitlines())


async def test_an_audit_has_the_size_that_is_typed(project):
    async with run_tui(project) as driver:
        await driver.press_keys("4", "#", "0", "enter")
        assert "whole number above 0" in driver.text and not project.audit_rows()
        await driver.press_keys("backspace", "1", "2", "enter")
        assert len(driver.rows) == sum(map(len, project.audit_rows().values())) == 12
        await driver.press_keys("*")
        assert not driver.grid.selected_rows
