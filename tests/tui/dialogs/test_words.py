"""The prompts that declare classes and search the items by words."""

from support.tui import ROW_COUNT, create_project, run_tui

from birchlog.tui.screens.page import PageScreen
from birchlog.tui.screens.page_sources import TextSearchSource


async def test_classes_are_declared_in_one_action(tmp_path):
    with create_project(tmp_path / "p") as project:
        async with run_tui(project) as driver:
            await driver.press_keys("C", *"owl,cat", "enter")
        assert sorted(project.names.values()) == ["cat", "owl"]
        project.undo()
        assert not project.names


async def test_the_results_of_a_substring_search_are_labelled_in_place(tmp_path):
    texts = ["An Owl" if row in (4, 8) else "a cat" for row in range(ROW_COUNT)]
    with create_project(tmp_path / "p", texts=texts) as project:
        async with run_tui(project) as driver:
            await driver.press_keys("slash", *"owl", "enter")
            assert sorted(driver.rows) == [4, 8]
            await driver.press_keys("enter")
        assert project.confirmed.nonzero()[0].tolist() == [4, 8]


async def test_without_a_text_encoder_words_search_the_paths(project):
    async with run_tui(project) as driver:
        await driver.press_keys("slash", *"88.P", "enter")
        assert driver.rows == [88]


async def test_a_search_that_fails_shows_the_cause_on_its_page(project):
    async with run_tui(project) as driver:
        await driver.app.push_screen(
            PageScreen(driver.app.services, TextSearchSource("owl", False))
        )
        await driver.wait_until_idle()
        assert "Loading" not in driver.text and "could not be loaded" in driver.text
        assert driver.text.count("no text encoder") == 2
        await driver.press_keys("escape")
        assert len(driver.rows) == 21
