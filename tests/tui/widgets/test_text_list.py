"""Texts as rows."""

import polars as pl
from support.tui import ROW_COUNT, create_features, create_project, run_tui
from wcwidth import wcswidth

from birchlog.sources.project_creation import create_project as create_from_source

TEXTS = ("カードがまだ届いていません" * 9, "أين بطاقتي؟ 3", "\u202eעוד לא", "می\u200cخواهم")  # noqa: RUF001


async def test_each_text_takes_one_row_and_the_columns_stay_aligned(tmp_path):
    texts = [f"|{TEXTS[row % 4]}" for row in range(ROW_COUNT)]
    with create_project(tmp_path / "p", texts=texts) as project:
        for number, name in enumerate(("猫の写真" * 9, "حساب", "cards")):
            project.rename(number, name)
        async with run_tui(project, (80, 24)) as driver:
            await driver.press_keys("a", driver.get_class_key(1))
            lines = driver.text.splitlines()[1 : 1 + len(driver.rows)]
            assert len(lines) == 16 and "\u202e" not in driver.text and "\\u" not in driver.text
            assert len({wcswidth(line.partition("|")[0]) for line in lines}) == 1
            assert max(map(wcswidth, lines)) <= 80
            assert "حساب\u200e" in lines[1]
            await driver.press_keys("right")
            assert driver.grid.cursor == 6


async def test_the_pane_shows_the_whole_text_and_the_other_columns(tmp_path):
    table = pl.DataFrame(
        {
            "text": [f"start {'word ' * 40}end{row}" for row in range(ROW_COUNT)],
            "embedding": create_features().tolist(),
            "channel": [f"[b]line {row}" for row in range(ROW_COUNT)],
        }
    )
    table.write_parquet(source := tmp_path / "tickets.parquet")
    with create_from_source(source, tmp_path / "p") as project:
        async with run_tui(project) as driver:
            await driver.press_keys("down")
            row = driver.rows[1]
            assert f"end{row}" in driver.text and f"channel: [b]line {row}" in driver.text
            await driver.set_filter('channel:"[b]line 7"')
            assert driver.rows == [7]
