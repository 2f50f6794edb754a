"""The Pairs tab."""

import pytest
from support.tui import create_project, run_tui


async def test_seed_questions_are_answered_with_one_key(tmp_path):
    with create_project(tmp_path / "p", entries=3) as project:
        project.review(0, accept=[0], move={3: "owls"})
        project.answer(6, 9, same=True)
        first = project.questions()[0]
        async with run_tui(project) as driver:
            await driver.press_keys("6")
            assert tuple(driver.rows) == first
            await driver.press_keys("x")
        answer = next(project.records(4)).event
        assert {answer.row, answer.other} == set(first) and not answer.same


@pytest.mark.parametrize(("method", "has_tab"), [("paper", True), ("guided", False)])
async def test_the_tab_is_listed_only_if_the_method_asks_questions(tmp_path, method, has_tab):
    with create_project(tmp_path / "p", method) as project:
        async with run_tui(project) as driver:
            assert ("6 Pairs" in driver.text) == has_tab
            await driver.press_keys("7", "shift+tab")
            assert (driver.app.services.tab == "questions") == has_tab
