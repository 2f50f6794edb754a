"""The gate's decision rule, its comparison of effort and its Markdown, on synthetic results."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from scipy.stats import ttest_rel

from birchlog import BirchlogError, Results, compare
from birchlog.simulator.gate import PairedScore, judge_scores
from birchlog.simulator.target_effort import interpolate_effort

RELEASED_RESULTS_PATH = Path(__file__).with_name("released_results.json")


def create_results(accuracies, effort=100, method="paper"):
    """Return a run for each of `accuracies`, which it reaches from 0 in one round of `effort`."""
    template = Results.load(RELEASED_RESULTS_PATH)
    runs = [
        replace(
            template.runs[0],
            method=method,
            seed=seed,
            measures=template.runs[0].measures | {"accuracy": [0, value], "effort": [0, effort]},
        )
        for seed, value in enumerate(accuracies)
    ]
    return replace(template, runs=runs)


def create_scores(losses):
    return [PairedScore("2", "paper", "score", row, np.zeros_like(row), 0.02) for row in losses]


@pytest.mark.parametrize(("score_count", "seed_count"), [(1, 5), (20, 5), (5, 20)])
def test_the_false_alarm_rate_of_independent_scores_is_five_percent_at_most(
    score_count, seed_count
):
    trial_count = 400
    trials = np.random.default_rng(0).normal(0, 0.2, (trial_count, score_count, seed_count))
    alarms = [any(item.dropped for item in judge_scores(create_scores(trial))) for trial in trials]
    assert np.mean(alarms) == pytest.approx(0.05, abs=3 * math.sqrt(0.05 * 0.95 / trial_count))


def test_the_p_value_is_scipys_times_the_number_of_scores_that_changed():
    losses = np.array([[0.1, 0.2, 0.15, 0.12, 0.08], [0.1, -0.1, 0, 0, 0], [0, 0, 0, 0, 0]])
    first, _, unchanged = judge_scores(create_scores(losses))
    expected = 2 * ttest_rel(losses[0], np.zeros(5), alternative="greater").pvalue
    assert first.p_value == pytest.approx(expected)
    assert (first.verdict, unchanged.verdict) == ("DROPPED", "same")


@pytest.mark.parametrize(
    ("new_accuracies", "outcome", "passed"),
    [
        ([0.5], "undecided", False),
        ([0.5, 0.5], "failed", False),
        ([0.5, 0.8], "undecided", False),
        ([0.5, 0.55, 0.6, 0.5, 0.45], "failed", False),
        ([0.7, 0.95, 0.9, 0.8, 0.92], "inconclusive", True),
        ([0.89] * 5, "passed", True),
        ([0.99], "passed", True),
    ],
)
def test_the_outcome_depends_on_size_significance_and_seed_count(new_accuracies, outcome, passed):
    old = create_results([0.9] * len(new_accuracies))
    comparison = compare(old, create_results(new_accuracies))
    assert (comparison.outcome, comparison.passed) == (outcome, passed)
    assert json.loads(comparison.to_json())["outcome"] == outcome
    assert ("too few seeds" in str(comparison)) == (outcome in ("undecided", "inconclusive"))


def test_more_effort_for_the_same_accuracy_fails_beyond_its_tolerance():
    old, new = create_results([0.8] * 5), create_results([0.8] * 5, effort=150)
    (drop,) = (item for item in compare(old, new).differences if item.dropped)
    assert (drop.score, drop.old, drop.new) == ("effort to accuracy 0.8", 100, 150)
    assert compare(old, new, accuracy=0.4).differences[-1].new == 75
    assert compare(new, old).differences[-1].verdict == "better"
    assert compare(old, new, effort_tolerance=0.4).passed
    assert compare(old, new, tolerance=0.1).passed
    assert compare(old, create_results([0.8] * 5, effort=105)).passed


def test_a_run_that_ends_below_the_target_gains_nothing_from_its_low_effort():
    old, new = create_results([1.0] * 5), create_results([0.5] * 5, effort=10)
    comparison = compare(old, new, accuracy=0.8)
    assert (comparison.differences[-1].old, comparison.differences[-1].new) == (80, 100)
    assert "5 runs ended below accuracy 0.8" in comparison.notes[0]
    with pytest.raises(BirchlogError, match=r"No run ends with an accuracy of 0\.8"):
        compare(new, new, accuracy=0.8)
    with pytest.raises(BirchlogError, match="from 0 to 1, not 90"):
        compare(old, new, accuracy=90)


@pytest.mark.parametrize(("target", "expected"), [(0.1, 0), (0.4, 5), (0.6, 25), (0.8, math.inf)])
def test_the_effort_is_counted_until_accuracy_stays_at_the_target(target, expected):
    efforts, accuracies = np.array([0, 10, 20, 30]), np.array([0.1, 0.7, 0.5, 0.7])
    assert interpolate_effort(efforts, accuracies, target) == pytest.approx(expected)


def test_markdown_renders_a_table_and_keeps_names_as_text():
    name = "<b>``|*a*\n\n# [b](c) @d `"
    old, new = create_results([0.9] * 5), create_results([0.5] * 5, method=name)
    markdown = compare(old, new, accuracy=0.8).to_markdown()
    parser = MarkdownIt().enable("table")
    html = parser.render(markdown)
    assert html.startswith("<h3>birchlog compare: failed</h3>")
    assert html.count("<tr>") == 6
    inline_tokens = [child for token in parser.parse(markdown) for child in token.children or ()]
    assert {token.type for token in inline_tokens} == {"text", "code_inline"}
    name_types = [token.type for token in inline_tokens if ascii(name)[1:-1] in token.content]
    assert name_types == ["code_inline", "code_inline"]


def test_results_of_the_released_version_pair_with_new_ones(invoke_command_line):
    invoke_command_line(
        "simulate --strategies 2,6 --scenario 2 --seed 0 --rounds 1 -j 1 -o new.json"
    )
    line = f"compare new.json {RELEASED_RESULTS_PATH} --tolerance 0.5"
    assert "` scenario 2, paper 6, 1 seed `" in invoke_command_line(f"{line} --markdown").stdout
    assert "Give one" in invoke_command_line(f"{line} --markdown --json", code=2).stderr
