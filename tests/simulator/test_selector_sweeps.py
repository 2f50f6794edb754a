"""Selectors as an axis of a sweep."""

from pathlib import Path

import numpy as np
import pytest

import birchlog
from birchlog import BirchlogError, Results
from birchlog.simulator.reporting.figures import draw_plot, list_plots
from birchlog.simulator.run_cache import RunCache
from birchlog.simulator.sweep import Sweep


def test_a_sweep_runs_names_and_pairs_each_selector(invoke_command_line, small_dataset):
    np.savez("small.npz", X=small_dataset.features, y=small_dataset.classes)
    Path("own_selectors.py").write_text("def first(query):\n    return query.candidates\n")
    line = "simulate small.npz --rounds 1 --seed 0 -j 1"
    output = invoke_command_line(
        f"{line} --selectors variance,own_selectors:first -o both.json --keep kept"
    ).stdout
    names = ["guided with variance", "guided with own_selectors:first"]
    assert "scenario expert" in output and all(name in output for name in names)
    results = Results.load("both.json")
    assert results.runs[0].digest != results.runs[1].digest
    legend = draw_plot(results, next(list_plots(results))).legends[0]
    assert [text.get_text() for text in legend.texts] == names
    with birchlog.open(
        "kept/scenario-expert-guided-with-own_selectors.first-seed-0.birchlog"
    ) as project:
        assert project.confirmed[:21].all()

    invoke_command_line(f"{line} --selector own_selectors:first -o one.json")
    comparison = birchlog.compare("both.json", "one.json")
    assert {(item.variant, item.verdict) for item in comparison.differences} == {(names[1], "same")}


def test_a_cached_run_is_not_taken_for_another_selectors(small_dataset, tmp_path):
    sweep = Sweep.from_options(
        small_dataset, methods=["paper"], selectors=["margin", "random"], seeds=[0], rounds=1
    )
    cache = RunCache(tmp_path, sweep.dataset_info, sweep.conditions)
    sweep.run(jobs=1, run_cache=cache)
    assert [cache.read(case).selector for case in sweep.cases] == ["margin", "random"]


@pytest.mark.parametrize(
    ("sweep_options", "message"),
    [
        ({"selectors": ["best"]}, "no selector 'best'"),
        ({"selectors": ["margin"], "scenarios": [2]}, "no effect"),
        ({"recheck": True, "scenarios": [2]}, "Only the scenario expert rechecks"),
    ],
)
def test_an_option_without_effect_is_refused(small_dataset, sweep_options, message):
    with pytest.raises(BirchlogError, match=message):
        birchlog.simulate(small_dataset, **sweep_options)
