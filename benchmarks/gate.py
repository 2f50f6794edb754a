"""Measure the regression gate's false-alarm rate and power: the table of docs/simulator.md.

Each variant is simulated once for a pool of seeds. A trial draws seeds from the pool, and calls
`birchlog.compare` with its default tolerances.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace

import birchlog
from birchlog import Constraints, Dataset, Feedback, Results
from birchlog.engine.paper.strategies import deduce_hardest_from_smaller

SEED_COUNTS = (5, 10, 20)
FEATURE_NOISE = 0.1
"""The standard deviation of the noise that is added to the digits' pixels, which span 0 to 16."""
AGENT_OPTIONS = {"methods": ["paper"], "scenarios": [2], "rounds": 10}
EXPERT_OPTIONS = {"methods": ["guided"], "scenarios": ["expert"], "rounds": 10}
WIDE_OPTIONS = {"strategies": range(1, 7), "scenarios": [1, 2], "rounds": 5}


class Change(NamedTuple):
    """The pools of runs before and after a change."""

    sweep: str
    description: str
    old: Results
    new: Results
    shares_streams: bool = True
    """Whether partners have the same seed. Otherwise every random stream differs between them."""


def omit_must_links(feedback: Feedback) -> Constraints:
    return Constraints(cannot=deduce_hardest_from_smaller(feedback).cannot)


def omit_all_links(feedback: Feedback) -> Constraints:
    return Constraints()


def simulate_changes(pool_size: int, jobs: int) -> Iterator[Change]:
    digits = Dataset.digits()
    noise = np.random.default_rng(0).normal(0, FEATURE_NOISE, digits.features.shape)
    noisy_digits = Dataset.of(digits.features + noise, digits.classes)

    def simulate_pool(options: dict, data: Dataset = digits, **overrides: object) -> Results:
        defaults = {"seeds": range(pool_size), "jobs": jobs}
        return birchlog.simulate(data, **defaults | options | overrides)

    old = simulate_pool(AGENT_OPTIONS)
    yield Change("agent", "all random streams", old, old, shares_streams=False)
    with patch("birchlog.simulator.run.CHOICE_STREAM", 1 << 40):
        new = simulate_pool(AGENT_OPTIONS, jobs=1)  # Worker processes would not see the patch.
    yield Change("agent", "the user's random stream", old, new)
    new = replace(simulate_pool(AGENT_OPTIONS, noisy_digits), data=old.data)
    yield Change("agent", "noise in the features", old, new)
    for name, strategy in {"no must-links": omit_must_links, "no links": omit_all_links}.items():
        yield Change("agent", name, old, simulate_pool(AGENT_OPTIONS, strategies=[strategy]))

    old = simulate_pool(WIDE_OPTIONS)
    yield Change("wide", "all random streams", old, old, shares_streams=False)

    old = simulate_pool(EXPERT_OPTIONS)
    yield Change("expert", "all random streams", old, old, shares_streams=False)
    for name in ("margin", "random"):
        new = simulate_pool(EXPERT_OPTIONS, selectors=[name])
        yield Change("expert", f"selector `{name}`", old, new)


def select_seeds(pool: Results, seeds: np.ndarray) -> Results:
    """Return the runs of `seeds`, each with its seed's index as its seed."""
    index_by_seed = {seed: index for index, seed in enumerate(seeds.tolist())}
    runs = [run for run in pool.runs if run.seed in index_by_seed]
    return replace(pool, runs=[replace(run, seed=index_by_seed[run.seed]) for run in runs])


def measure_failure_rates(change: Change, seed_count: int, trial_count: int) -> np.ndarray:
    """Return the shares of trials that fail the gate, and that exceed a tolerance in any mean."""
    generator, outcomes = np.random.default_rng(0), []
    pool_seeds = np.unique([run.seed for run in change.old.runs])
    for _ in range(trial_count):
        old_seeds, other_seeds = generator.choice(pool_seeds, (2, seed_count), replace=False)
        new_seeds = old_seeds if change.shares_streams else other_seeds
        comparison = birchlog.compare(
            select_seeds(change.old, old_seeds), select_seeds(change.new, new_seeds)
        )
        outcomes.append((not comparison.passed, comparison.outcome != "passed"))
    return np.mean(outcomes, axis=0)


def describe_true_change(change: Change) -> str:
    """Return the change of the last V-measure, and both efforts, over the whole pool."""
    _, v_measure, *_, effort = birchlog.compare(change.old, change.new).differences
    return f"{v_measure.change.mean:+.3f} | {effort.old:.0f} to {effort.new:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gate", description=__doc__)
    parser.add_argument("--pool", type=int, default=100, help="seeds for each variant, 40 or more")
    parser.add_argument("--trials", type=int, default=1000, help="comparisons for each cell")
    parser.add_argument("--jobs", type=int, default=-1, help="processes")
    arguments = parser.parse_args()
    if arguments.pool < 2 * max(SEED_COUNTS):
        parser.error(f"--pool must be at least {2 * max(SEED_COUNTS)}, got {arguments.pool}")
    seed_headings = " | ".join(f"{count} seeds" for count in SEED_COUNTS)
    print(f"| sweep | change | V-measure | effort | {seed_headings} | means alone, 5 seeds |")
    for change in simulate_changes(arguments.pool, arguments.jobs):
        rates = {
            count: measure_failure_rates(change, count, arguments.trials) for count in SEED_COUNTS
        }
        cells = [f"{rate:.1%}" for rate in (*(pair[0] for pair in rates.values()), rates[5][1])]
        print(
            f"| {change.sweep} | {change.description} | {describe_true_change(change)} | "
            f"{' | '.join(cells)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
