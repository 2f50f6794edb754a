"""Rerun the paper's experiments, draw the figures of docs/paper.md, and print its tables."""

import argparse
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np

from birchlog import Dataset, Problem, Results, simulate
from birchlog.cli.output import show_progress
from birchlog.engine.paper import method
from birchlog.simulator.reporting.figures import Plot, draw_plot
from birchlog.simulator.results import Variant, get_curves
from birchlog.simulator.statistics import Interval

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
SWEEPS = {
    "wang": "--methods paper,hmrf --strategies 1-6 --scenarios 1-3 --seeds 0-9",
    "caltech101": "--methods paper,hmrf --scenarios 4-7 --seeds 0-4",
}
PAPER, HMRF = Variant("paper", "6"), Variant("hmrf", "6")


def find_features_file(name: str, data_directory: Path) -> Path:
    file = next(data_directory.rglob(f"{name}-rgsift.npz"), None)
    if file is None:
        sys.exit(
            f"There is no {name}-rgsift.npz in {data_directory}. docs/paper.md says what it holds."
        )
    return file


def load_or_run_sweep(name: str, data_directory: Path, output_directory: Path) -> Results:
    """Load the results of the sweep `name`, after running or resuming it if it is unfinished."""
    file = output_directory / f"{name}.json"
    if not file.exists():
        output_arguments = ["--out", file, "--html", file.with_suffix(".html")]
        command = [
            "birchlog",
            "simulate",
            find_features_file(name, data_directory),
            *SWEEPS[name].split(),
            *output_arguments,
        ]
        subprocess.run([sys.executable, "-m", *command], check=True)
    return Results.load(file)


def run_with_paper_initialization(data_directory: Path, output_directory: Path) -> Results:
    """Rerun Wang with each round initialized from the last round, ignoring later marks."""
    original_initializer, file = (
        method._compute_initial_labels,
        output_directory / "wang-paper-start.json",
    )

    def initialize_from_last_round(problem: Problem, units: method.Units) -> np.ndarray:
        state = msgspec.structs.replace(problem.state, labels=problem.state.computed_labels)
        return original_initializer(replace(problem, state=state), units)

    if not file.exists():
        with np.load(find_features_file("wang", data_directory)) as arrays:
            wang = Dataset.of(arrays["X"], arrays["y"], "wang")
        sweep_options = {"methods": ["paper", "hmrf"], "scenarios": [1, 2, 3], "seeds": range(10)}
        with (
            patch.object(method, "_compute_initial_labels", initialize_from_last_round),
            show_progress() as on_progress,
        ):
            simulate(wang, **sweep_options, jobs=1, on_progress=on_progress).save(file)
    return Results.load(file)


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n")


def get_final_values(results: Results, scenario: str, variant: Variant, metric: str = "v_measure"):
    return get_curves(results.group_runs()[scenario, variant], metric)[:, -1]


def format_mean_and_std(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {values.std(ddof=1):.3f}"


def format_difference(first: np.ndarray, second: np.ndarray) -> str:
    change = Interval.from_samples(first - second)
    return f"{change.mean:+.3f} ({change.low:+.3f} to {change.high:+.3f})"


def compute_median_cpu_seconds(results: Results, scenario: str, variant: Variant) -> float:
    return np.median(
        get_curves(results.group_runs()[scenario, variant], "solver_seconds").sum(axis=1)
    )


def tabulate_strategies(results: Results) -> list[dict[str, str]]:
    """Return one row for each variant. "falls" counts V-measure decreases of more than 0.01."""

    def average_over_scenarios(variant: Variant) -> np.ndarray:
        return np.mean(
            [get_final_values(results, name, variant) for name in results.scenarios], axis=0
        )

    rows = []
    for variant in results.variants:
        reference_variant = variant._replace(strategy="6")
        runs = [run for run in results.runs if run.variant == variant]
        cost = [
            sum(compute_median_cpu_seconds(results, s, v) for s in results.scenarios)
            for v in (variant, reference_variant)
        ]
        change = format_difference(
            average_over_scenarios(variant), average_over_scenarios(reference_variant)
        )
        rows.append(
            {"": str(variant)}
            | {
                f"scenario {s}": format_mean_and_std(get_final_values(results, s, variant))
                for s in results.scenarios
            }
            | {
                "against strategy 6": "" if variant == reference_variant else change,
                "falls": format(
                    (np.diff(get_curves(runs, "v_measure")) < -0.01).sum(axis=1).mean(), ".1f"
                ),
                "constraints": f"{get_curves(runs, 'constraints').max(axis=1).mean():,.0f}",
                "time": f"{cost[0] / cost[1]:.2f}",
            }
        )
    return rows


def tabulate_methods(results: Results) -> list[dict[str, str]]:
    rows = []
    for scenario in results.scenarios:
        paper_values, hmrf_values = (
            get_final_values(results, scenario, variant) for variant in (PAPER, HMRF)
        )
        aris = (get_final_values(results, scenario, variant, "ari") for variant in (PAPER, HMRF))
        cost = compute_median_cpu_seconds(results, scenario, PAPER) / compute_median_cpu_seconds(
            results, scenario, HMRF
        )
        runs = results.group_runs()[scenario, PAPER]
        rows.append(
            {
                "scenario": scenario,
                "start": f"{get_curves(runs, 'v_measure')[:, 0].mean():.3f}",
                "paper": format_mean_and_std(paper_values),
                "hmrf": format_mean_and_std(hmrf_values),
                "paper - hmrf": format_difference(paper_values, hmrf_values),
                "the same in ARI": format_difference(*aris),
                "time, paper / hmrf": f"{cost:.2f}",
                "items shown": f"{get_curves(runs, 'shown')[:, -1].mean():,.0f}",
                "questions": f"{get_curves(runs, 'questions')[:, -1].mean():,.0f}",
            }
        )
    return rows


def tabulate_scenarios(results: Results, *pairs: str) -> list[dict[str, str]]:
    return [
        {"scenarios": f"{first} - {second}"}
        | {
            str(variant): format_difference(
                get_final_values(results, first, variant),
                get_final_values(results, second, variant),
            )
            for variant in (PAPER, HMRF)
        }
        for first, second in pairs
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reproduction", description=__doc__)
    parser.add_argument("data", type=Path, help="directory with {wang,caltech101}-rgsift.npz")
    parser.add_argument(
        "--out", type=Path, default=Path("build/paper"), help="directory for results"
    )
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    wang, caltech = (load_or_run_sweep(name, arguments.data, arguments.out) for name in SWEEPS)

    paper_variants = [variant for variant in wang.variants if variant.method == "paper"]
    for name, results, variants in (
        ("strategies", wang, paper_variants),
        ("wang", wang, [PAPER, HMRF]),
        ("caltech101", caltech, [PAPER, HMRF]),
    ):
        draw_plot(results, Plot(name, variants)).savefig(
            DOCS_DIRECTORY / f"paper-{name}.png", dpi=90
        )
    print_table("Strategies", tabulate_strategies(wang))
    print_table("Methods", tabulate_methods(wang) + tabulate_methods(caltech))
    print_table(
        "The paper's start",
        tabulate_methods(run_with_paper_initialization(arguments.data, arguments.out)),
    )
    print_table(
        "Scenarios", tabulate_scenarios(wang, "21", "32") + tabulate_scenarios(caltech, "64", "75")
    )


if __name__ == "__main__":
    main()
