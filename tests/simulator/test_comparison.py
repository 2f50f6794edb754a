"""`compare` detects regressions, passes equal or better results, and refuses incomparable ones."""

import json

import pytest
from scipy.stats import ttest_rel

from birchlog import BirchlogError, Constraints, Dataset, Results, compare
from birchlog.engine.paper.strategies import deduce_hardest_from_smaller


def unchanged(feedback):
    return deduce_hardest_from_smaller(feedback)


def without_must_links(feedback):
    return Constraints(cannot=deduce_hardest_from_smaller(feedback).cannot)


SWEEP_OPTIONS = {"seeds": range(4), "rounds": 4}


@pytest.fixture(scope="module")
def baseline(run_sweep):
    return run_sweep(**SWEEP_OPTIONS)


@pytest.fixture(scope="module")
def regressed(run_sweep):
    return run_sweep(**SWEEP_OPTIONS, strategies=[without_must_links])


def test_an_unchanged_strategy_passes_with_no_tolerance_at_all(run_sweep, baseline):
    comparison = compare(baseline, run_sweep(**SWEEP_OPTIONS, strategies=[unchanged]), tolerance=0)
    assert comparison.passed
    assert {difference.change for difference in comparison.differences} == {(0, 0)}


def test_a_regression_fails_and_an_improvement_passes(baseline, regressed):
    comparison = compare(baseline, regressed)
    assert not comparison.passed
    assert not comparison
    assert "without_must_links against paper 6" in str(comparison)
    assert compare(regressed, baseline).passed
    assert compare(baseline, regressed, tolerance=0.9).passed


def test_the_interval_is_that_of_a_paired_t_test_whatever_the_order(baseline, regressed):
    old, new = ([run.measures["v_measure"][-1] for run in s.runs] for s in (baseline, regressed))
    shuffled = Results(1, 1, regressed.data, regressed.conditions, regressed.runs[::-1])
    change = compare(baseline, shuffled).differences[1].change
    assert (change.low, change.high) == pytest.approx(ttest_rel(new, old).confidence_interval())


def test_one_seed_has_no_interval_and_can_still_fail(baseline, regressed):
    comparison = compare(
        baseline, Results(1, 1, regressed.data, regressed.conditions, regressed.runs[:1])
    )
    assert not comparison.passed
    assert "3 seeds" in comparison.notes[0]
    assert json.loads(comparison.to_json())["differences"][0]["low"] is None


def test_variants_are_paired_by_name(run_sweep):
    old, new = run_sweep(strategies=[2, 6]), run_sweep(strategies=[6, 4])
    comparison = compare(old, new, tolerance=0)
    assert {difference.variant for difference in comparison.differences} == {"paper 6"}
    assert comparison.passed
    assert [note.split(": ")[1] for note in comparison.notes] == ["paper 2.", "paper 4."]
    with pytest.raises(BirchlogError, match="nothing pairs up"):
        compare(old, run_sweep(strategies=[4]))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"scenarios": [1]}, r"scenarios differ \(2 and 1\)"),
        ({"rounds": 1}, r"rounds differ \(4 and 1\)"),
        ({"error_rate": 0.1}, r"error rates differ \(0 and 0.1\)"),
        ({"seeds": [9]}, "no seed in common"),
    ],
)
def test_incomparable_sweeps_are_refused_with_the_reason(run_sweep, baseline, change, reason):
    with pytest.raises(BirchlogError, match=reason):
        compare(baseline, run_sweep(**SWEEP_OPTIONS | {"seeds": [0]} | change))


def test_other_data_of_the_same_name_and_shape_is_refused(small_dataset, run_sweep, baseline):
    other = Dataset.of(small_dataset.features[:, ::-1], small_dataset.classes, small_dataset.name)
    with pytest.raises(BirchlogError, match="different data"):
        compare(baseline, run_sweep(other, seeds=[0], rounds=4))


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda document: document["runs"].clear(),
        lambda document: document["runs"].append(document["runs"][0]),
        lambda document: document["runs"][1]["measures"]["v_measure"].pop(),
        lambda document: document["runs"][1]["measures"].update(v_measure=[None] * 5),
        lambda document: [run["measures"].pop("accuracy") for run in document["runs"]],
        lambda document: document.update(format=2),
    ],
)
def test_invalid_results_are_refused(baseline, tmp_path, corrupt):
    document = json.loads(baseline.to_json())
    corrupt(document)
    (tmp_path / "new.json").write_text(json.dumps(document))
    with pytest.raises(BirchlogError):
        compare(baseline, tmp_path / "new.json")


def test_the_exit_code_distinguishes_pass_regression_and_error(
    invoke_command_line, baseline, regressed, tmp_path
):
    baseline.save("old.json")
    regressed.save("new.json")
    (tmp_path / "edited.json").write_text(baseline.to_json(), "utf-8-sig", newline="\r\n")
    assert "Passed" in invoke_command_line("compare old.json edited.json").stdout
    assert (
        "dropped by more than 0.02"
        in invoke_command_line("compare old.json new.json", code=1).stdout
    )
    assert (
        json.loads(invoke_command_line("compare old.json new.json --json", code=1).stdout)["passed"]
        is False
    )
    assert "no file none.json" in invoke_command_line("compare old.json none.json", code=2).stderr
