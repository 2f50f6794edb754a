"""Recorded histories replay to their digests, and no method or strategy gets worse."""

import json

import pytest
from golden.record import DIGESTS_PATH, GOLDEN_DIRECTORY, OPTIONS_BY_SWEEP, SETTINGS_BY_LOG

import birchlog
from birchlog.engine.events import REVISION

REGENERATE_HINT = "If the change is intended, record them again: python tests/golden/record.py"


@pytest.mark.parametrize("name", SETTINGS_BY_LOG)
def test_a_golden_log_replays_to_its_digest(name, tmp_path):
    recorded = json.loads(DIGESTS_PATH.read_text())
    assert recorded["revision"] == REVISION, REGENERATE_HINT
    birchlog.restore(GOLDEN_DIRECTORY / f"{name}.zip", tmp_path / "project")
    with birchlog.open(tmp_path / "project") as project:
        replayed = project.replay()
    assert (replayed.rounds, replayed.older_rounds) == (7, 0)
    assert replayed.digest == recorded["digests"][name]


@pytest.mark.parametrize("name", OPTIONS_BY_SWEEP)
def test_no_method_or_strategy_is_worse_than_its_baseline(name):
    results = birchlog.simulate(jobs=1, **OPTIONS_BY_SWEEP[name])
    comparison = birchlog.compare(GOLDEN_DIRECTORY / f"{name}.json", results)
    assert comparison.passed, f"{comparison}\n{REGENERATE_HINT}"
    assert not comparison.notes, "Every variant and seed needs a baseline. " + REGENERATE_HINT
