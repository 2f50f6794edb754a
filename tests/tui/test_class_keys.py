"""The keys of classes, the legend, and the runner-up."""

from support.tui import create_project, get_event_types, run_tui

from birchlog import Accept
from birchlog.engine import events as ev
from birchlog.tui.class_styles import ClassStyles
from birchlog.tui.view_models import Cluster


def test_a_key_stays_with_its_class_and_a_freed_one_is_reused_last():
    styles, keys = ClassStyles(), ["b", "i", "o", "B"]
    cats, owls = Cluster(0, "cats", 5), Cluster(1, "owls", 9)
    styles.assign([cats, owls, Cluster(2, None, 50)], keys)
    assert styles.key_by_cluster == {0: "b", 1: "o"}
    assert len({styles.get_color(number) for number in range(3)}) == 3

    others = [Cluster(0, "ibises", 1), Cluster(3, "bats", 7), Cluster(2, None, 50, 1)]
    styles.assign(others, keys)
    assert styles.key_by_cluster == {0: "b", 1: "o", 3: "B", 2: "i"}
    styles.assign([*others, Cluster(4, "eels", 3), Cluster(5, "yaks", 2)], keys)
    assert styles.key_by_cluster == {0: "b", 3: "B", 2: "i", 4: "o"}


async def test_one_key_moves_a_tile_and_advances_also_after_a_restart(project):
    project.rename(2, "cats")
    async with run_tui(project) as driver:
        key = driver.get_class_key(2)
        assert f" {key}  cats 30" in driver.text
        await driver.send_keys(key, key)
        await driver.press_keys("Z")
        assert "No class has that key" in driver.text and f" {key}  cats 32" in driver.text
    assert project.marks([0, 3, 6]) == [(2, (0,)), (2, (0,)), (None, ())]
    project.rename(1, "bats")
    project.rename(2, "owls")
    async with run_tui(project) as driver:
        assert driver.get_class_key(2) == key != driver.get_class_key(1)
        await driver.press_keys("right")
        row = driver.rows[1]
        await driver.pilot.click(offset=driver.find_text_offset("bats 30"))
        await driver.wait_until_idle()
    assert project.marks([row])[0].accepted == 1


async def test_a_class_key_typed_ahead_marks_nothing_on_the_next_page(project):
    project.rename(1, "owls")
    async with run_tui(project) as driver:
        await driver.send_keys("enter", "o", "y", "D")
        await driver.wait_until_idle()
    assert get_event_types(project) == [ev.Named, ev.Reviewed, ev.Reclustered]


async def test_keys_toml_takes_keys_from_the_classes_and_gives_them_others(project, tmp_path):
    path = tmp_path / "config" / "birchlog" / "keys.toml"
    path.parent.mkdir(parents=True)
    project.rename(1, "owls")
    project.rename(2, "7")
    path.write_text('reject = "o"')
    async with run_tui(project) as driver:
        await driver.press_keys("o")
    path.write_text('class_keys = "; 7"')
    async with run_tui(project) as driver:
        rows = driver.rows
        await driver.press_keys("7", ";")
    assert [marks.accepted for marks in project.marks(rows[:2])] == [2, 1]
    assert project.at(4).marks([0]) == [(None, (0,))]


async def test_with_more_classes_than_keys_one_key_takes_the_runner_up(project):
    project.mark(Accept(f"class {number}", []) for number in range(30))
    for number, name in enumerate(("cats", "newts", "yaks")):
        project.rename(number, name)
    async with run_tui(project) as driver:
        assert "+11 more" in driver.text and "y newts" in driver.text
        assert len(driver.rows) == driver.grid.capacity
        await driver.press_keys("y", ".")
    assert project.marks([0, 3]) == [(1, (0,))] * 2


def test_suggested_rows_rank_their_clusters_by_the_method(tmp_path):
    with create_project(tmp_path / "p", "guided") as project:
        project.mark(Accept(name, range(k, 30, 3)) for k, name in enumerate(("a", "b", "c")))
        project.recluster()
        classes = list(project.names)
        for cluster, rows in project.suggest(9).items():
            ranking = project.likeliest(rows[0], 20)
            assert ranking[0] == cluster
            assert sorted(ranking) == [info.number for info in project.clusters()]
            assert set(ranking[1:3]) <= set(classes)
