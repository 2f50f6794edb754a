"""The `simulate` command."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import birchlog
from birchlog import BirchlogError, Results
from birchlog.simulator import run_cache
from birchlog.simulator import sweep as sweeps
from birchlog.simulator.results import get_curves
from birchlog.store.originals import load_item_image

SHORT_RUN_OPTIONS = "--method paper --rounds 1 -j 1"
STRATEGY_TEMPLATE = """
from birchlog import Constraints

def mine(feedback):
    return Constraints(closure={})
"""


@pytest.fixture
def npz_file(invoke_command_line, small_dataset):
    np.savez("small.npz", X=small_dataset.features, y=small_dataset.classes)


def parse_digests(output):
    return [run["digest"] for run in json.loads(output.stdout)["runs"]]


def test_without_data_it_shows_the_digits_as_a_table_and_curves(invoke_command_line):
    output = invoke_command_line(
        "simulate --strategies 2,6 --seeds 0-1 --rounds 2 -j 1 -o out.json"
    ).stdout
    final_values = get_curves(Results.load("out.json").runs[2:], "v_measure")[:, -1]
    assert output.startswith("digits: 1,797 x 64, 10 classes")
    assert re.search(
        rf"b paper 6 .* {final_values.mean():.3f} ± {final_values.std(ddof=1):.3f}", output
    )
    assert re.search("[\u2801-\u28ff] [ab]", output)
    assert [path.name for path in Path().iterdir()] == ["out.json"]
    assert invoke_command_line("simulate out.json").stdout == output


def test_flags_a_config_file_and_a_labels_file_give_the_same_runs(
    invoke_command_line, npz_file, small_dataset, run_sweep
):
    expected = [run.digest for run in run_sweep(scenarios=[1, 2], rounds=1, error_rate=0.1).runs]
    flags = f"{SHORT_RUN_OPTIONS} --scenario 1 --scenario 2 --seeds '0, 1' --error-rate 0.1 --json"
    assert parse_digests(invoke_command_line(f"simulate small.npz {flags}")) == expected

    Path("plans").mkdir()
    np.save("plans/x.npy", small_dataset.features)
    Path("plans/y.csv").write_text(
        "id,label\n"
        + "".join(
            f"{row},kind {class_index}\n" for row, class_index in enumerate(small_dataset.classes)
        )
    )
    Path("plans/a.toml").write_text(
        'data = "x.npy"\nlabels = "y.csv"\nmethods = ["paper"]\nscenarios = [1, 2]\n'
        'seeds = "0-1"\nrounds = 9\nerror-rate = 0.1\n',
        "utf-8-sig",
    )
    assert (
        parse_digests(invoke_command_line("simulate plans/a.toml --rounds 1 -j 1 --json"))
        == expected
    )


@pytest.mark.parametrize(("edited", "remaining_count"), [(False, 1), (True, 3)])
def test_an_interrupted_sweep_resumes_unless_its_strategy_was_edited(
    invoke_command_line, npz_file, monkeypatch, edited, remaining_count
):
    started_tasks, run_case = [], sweeps.run_case

    def interrupt_third_run(*task):
        started_tasks.append(task)
        if len(started_tasks) == 3:
            raise KeyboardInterrupt
        return run_case(*task)

    monkeypatch.setattr(sweeps, "run_case", interrupt_third_run)
    module = Path(f"strategy_{remaining_count}.py")
    module.write_text(STRATEGY_TEMPLATE.format(True))
    line = (
        f"simulate small.npz {SHORT_RUN_OPTIONS} --strategy {module.stem}:mine --seeds "
        f"0-2 -o out.json"
    )
    assert "same command goes on" in invoke_command_line(line, code=130).stderr
    assert not Path("out.json").exists()
    if edited:
        module.write_text(STRATEGY_TEMPLATE.format(False))
        run_cache._hash_file.cache_clear()  # As in a new process.
    assert ("Resuming: 2 of 3" in invoke_command_line(line).stderr) != edited
    assert len(started_tasks) == 3 + remaining_count
    assert [run.seed for run in Results.load("out.json").runs] == [0, 1, 2]


def test_only_a_repeat_of_the_same_runs_replaces_a_file(invoke_command_line, npz_file):
    line = f"simulate small.npz {SHORT_RUN_OPTIONS}"
    invoke_command_line(f"{line} --seeds 0 -o out.json --html out.html")
    invoke_command_line(f"{line} --seeds 0,1 -o out.json")
    for options, message in [
        ("--seeds 0 -o out.json", "results of other runs"),
        ("-o small.npz", "something else"),
        ("--html out.json", "something else"),
        ("-o same --html same", "same file"),
        ("-o nowhere/out.json", "directory is missing"),
    ]:
        with pytest.raises(BirchlogError, match=message):
            invoke_command_line(f"{line} {options}")
    assert len(Results.load("out.json").runs) == 2
    invoke_command_line(f"{line} --seeds 0 -o out.json --force")
    assert len(Results.load("out.json").runs) == 1


def test_a_kept_project_has_the_items_ids_and_images(invoke_command_line, small_dataset):
    names = [f"{row}.png" for row in range(40)]
    for row, name in enumerate(names):
        Image.new("RGB", (4, 4), (row, 0, 0)).save(name)
    np.savez("named.npz", X=small_dataset.features[:40], y=small_dataset.classes[:40], names=names)
    invoke_command_line(f"simulate named.npz {SHORT_RUN_OPTIONS} --seeds 0 --images . --keep kept")
    with birchlog.open("kept/scenario-3-paper-6-seed-0.birchlog") as project:
        assert project.rows_of(["7.png"]).tolist() == [7]
        assert load_item_image(project, 7).getpixel((0, 0)) == (7, 0, 0)


@pytest.mark.parametrize(
    ("config_text", "message"),
    [
        ("seed = 3", "unknown field `seed`"),
        ("rounds = 'ten'", "rounds"),
        ("rounds =", "Cannot use plan.toml"),
        ("seeds = '9-0'", "must rise"),
        ("seeds = 'all'", "whole number"),
        ("data = 'gone.npz'", "no file or directory"),
        ("labels = 'y.csv'", "their own classes"),
        ("strategies = 'no_such_module:name'", "Cannot load"),
    ],
)
def test_an_invalid_config_file_is_refused_with_the_cause(
    invoke_command_line, config_text, message
):
    Path("plan.toml").write_text(config_text)
    with pytest.raises(BirchlogError, match=message):
        invoke_command_line("simulate --config plan.toml")


def test_the_guide_runs_as_written_and_its_test_detects_a_regression(
    invoke_command_line, monkeypatch
):
    text = (Path(__file__).parents[2] / "docs" / "guide-strategy.md").read_text()
    strategy, regression_test, *_ = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    Path("my_ideas").mkdir()
    Path("my_ideas/__init__.py").write_text(strategy)
    for line in re.findall(r"^birchlog (simulate .*)", text, re.MULTILINE):
        invoke_command_line(f"{line} -j 1")
    assert str(birchlog.compare("six.json", "baseline.json")).splitlines()[1] in text

    namespace = {}
    exec(regression_test, namespace)
    namespace["test_my_strategy_is_no_worse"]()
    monkeypatch.setattr("my_ideas.Constraints", lambda must, cannot: birchlog.Constraints())
    with pytest.raises(AssertionError, match="DROPPED"):
        namespace["test_my_strategy_is_no_worse"]()


def test_a_project_is_simulated_on_its_stored_points_and_is_not_changed(
    invoke_command_line, small_dataset
):
    ids = [f"item {row}" for row in range(100)]
    with birchlog.create("own", small_dataset.features[:100], ids, method="paper") as project:
        project.review(0, accept=range(10))
        project.remove([3])
        expected_points = np.delete(project.points, 3, axis=0)
    lines = [f"{id_},{label}\n" for id_, label in zip(ids, small_dataset.classes, strict=False)]
    Path("truth.csv").write_text("id,label\n" + "".join(lines[:3:-1] + lines[:3]))
    Path("partial.csv").write_text("id,label\n" + "".join(lines[1:]))
    np.save("truth.npy", small_dataset.classes[:100])

    def read_project_files():
        files = (path for path in Path("own").rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if "lock" not in path.name}

    contents, line = read_project_files(), f"simulate own {SHORT_RUN_OPTIONS} --seed 0 --json"
    (digest,) = parse_digests(invoke_command_line(f"{line} --labels truth.csv --keep kept"))
    assert parse_digests(invoke_command_line(f"{line} --labels truth.npy")) == [digest]
    assert read_project_files() == contents
    with birchlog.open("kept/scenario-3-paper-6-seed-0.birchlog") as kept_project:
        assert (kept_project.points == expected_points).all()
        assert kept_project.catalog.ids[3] == "item 4"
        assert not kept_project.at(1).confirmed.any()
    for options, message in [
        ("", "--labels FILE"),
        ("--labels partial.csv", "no class for 1 item of the project: item 0"),
        ("--labels truth.csv --embedder rgsift", "stored features"),
        ("--labels truth.csv --class-names", "needs raw texts"),
    ]:
        with pytest.raises(BirchlogError, match=message):
            invoke_command_line(f"{line} {options}")
