"""Run benchmarks beside their peers, and write docs/benchmarks.md with its plot."""

import argparse
import importlib
import json
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from .harness import Measurement, Options

PARTS = (
    "first_page",
    "sources",
    "stored_collections",
    "guided",
    "changes",
    "commands",
    "check",
    "duplicates",
    "label_errors",
    "search",
    "engine",
    "paper",
    "store",
    "tui",
)
DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
RESULTS_PATH = DOCS_DIRECTORY / "benchmarks.json"
HEADER = """# Benchmarks

`make benchmarks` runs each part beside its peers, in one process with the same threads, and writes
this page. `python -m benchmarks engine --rows 100000` runs a part alone, and `--data DIRECTORY`
adds the sets that may not be published (Wang and Caltech101). The ratio is the peer's cost over
ours, so more is better; a target of 0.33 means "at most three times the peer". Times are medians of
up to five runs, after numba has compiled. scikit-learn gets one thread where that is faster.

![Each ratio against its target](benchmarks.png)
"""


def describe_machine() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    names = ("numpy", "numba", "scikit-learn", "betula-cluster")
    return (
        f"Measured on {os.cpu_count()} cores of an {next(iter(models), platform.machine())}, with "
        f"Python {platform.python_version()}, "
        f"{', '.join(f'{name} {version(name)}' for name in names)}."
    )


def format_quantity(value: float, unit: str) -> str:
    scales_by_unit = {
        "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
        "B": [(1e6, "MB"), (1e3, "kB"), (1, "B")],
    }
    scales = scales_by_unit.get(unit, [(1, "")])
    factor, symbol = next((scale for scale in scales if value >= scale[0]), scales[-1])
    return f"{float(f'{value / factor:.3g}'):,g} {symbol}".strip()


def format_row(measurement: Measurement) -> str:
    cost, peer_cost = (
        format_quantity(value, measurement.unit)
        for value in (measurement.cost, measurement.peer_cost)
    )
    missed = " (missed)" if measurement.target and measurement.ratio < measurement.target else ""
    target = f"{format_quantity(measurement.target, '')}{missed}" if measurement.target else ""
    cells = (
        measurement.operation,
        cost,
        measurement.peer,
        peer_cost,
        f"**{format_quantity(measurement.ratio, '')}**",
        target,
    )
    return f"| {' | '.join(cells)} | {measurement.note} |"


def write_page(results: dict[str, list[Measurement]], machines: dict[str, str]) -> None:
    sections = [HEADER]
    for part in filter(results.get, PARTS):
        title, _, method = importlib.import_module(f"benchmarks.{part}").__doc__.partition("\n")
        table = ["| work | birchlog | beside | its cost | ratio | target | |", "|---" * 7 + "|"]
        table += map(format_row, results[part])
        sections.append(
            f"## {title.rstrip('.')}\n{method}\n{machines[part]}\n\n" + "\n".join(table) + "\n"
        )
    (DOCS_DIRECTORY / "benchmarks.md").write_text("\n".join(sections))


def write_plot(results: dict[str, list[Measurement]]) -> None:
    from matplotlib.figure import Figure

    parts = [
        part for part in PARTS if any(measurement.target for measurement in results.get(part, ()))
    ]
    axes = Figure(figsize=(8, 0.45 * len(parts) + 1), layout="constrained").subplots()
    for index, part in enumerate(parts):
        margins = [
            measurement.ratio / measurement.target
            for measurement in results[part]
            if measurement.target
        ]
        colours = ["#56B4E9" if margin >= 1 else "#E69F00" for margin in margins]
        axes.scatter(margins, [index] * len(margins), c=colours, alpha=0.8)
    axes.axvline(1, color="grey")
    axes.set(xscale="log", xlabel="measured ratio / target ratio (right of the line: target met)")
    axes.set_yticks(range(len(parts)), parts)
    axes.invert_yaxis()
    axes.figure.savefig(DOCS_DIRECTORY / "benchmarks.png", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, help="directory with the Wang and Caltech101 files")
    parser.add_argument("--rows", type=int, default=1_000_000, help="largest size to try")
    parser.add_argument("--dry", action="store_true", help="print the figures, and write nothing")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        measurements = []
        with tempfile.TemporaryDirectory() as scratch_directory:
            options = Options(arguments.data, Path(scratch_directory), arguments.rows)
            for measurement in importlib.import_module(f"benchmarks.{part}").run_benchmarks(
                options
            ):
                print(format_row(measurement), flush=True)
                measurements.append(measurement)
        if not arguments.dry:
            stored = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
            stored[part] = {"machine": describe_machine(), "rows": measurements}
            RESULTS_PATH.write_text(json.dumps(stored) + "\n")
            results = {key: [Measurement(*row) for row in stored[key]["rows"]] for key in stored}
            write_page(results, {key: stored[key]["machine"] for key in stored})
            write_plot(results)


if __name__ == "__main__":
    main()
