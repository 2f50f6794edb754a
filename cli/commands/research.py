"""The commands for researchers: `simulate` and `compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ...engine.errors import BirchlogError
from ...engine.text import format_count
from ...store.progress import ProgressCallback
from .. import options, plugins
from ..output import print_message, show_progress

if TYPE_CHECKING:
    from ...simulator.results import Results
    from ...simulator.sweep import Sweep
    from ...simulator.sweep_config import SweepConfig
    from ...sources.source import ReadOptions

commands = typer.Typer()

EXIT_DROPPED, EXIT_REFUSED = 1, 2
"""The exit codes of `compare`."""


def _create_list_option(plural: str, singular: str, text: str) -> Any:
    return Option(f"--{plural}", f"--{singular}", metavar="LIST", help=text)


ListValue = list[str] | None
Methods = Annotated[
    ListValue,
    _create_list_option(
        "methods", "method", "Of guided, paper, hmrf and module:name. Default: all."
    ),
]
Strategies = Annotated[
    ListValue,
    _create_list_option("strategies", "strategy", "Of 1 to 6 and module:name. Default: 6."),
]
Selectors = Annotated[
    ListValue,
    _create_list_option(
        "selectors", "selector", "Of variance (the default), margin, herding, random, module:name."
    ),
]
Scenarios = Annotated[
    ListValue,
    _create_list_option(
        "scenarios", "scenario", "Of 1 to 7, expert, random:C, closest:C. Default: 3."
    ),
]
Seeds = Annotated[
    ListValue, _create_list_option("seeds", "seed", "One run for each. Default: 0-4.")
]


@commands.command(
    "simulate",
    epilog="Example: birchlog simulate wang.npz --strategies 1-6 --scenarios 1,3 -o wang.json",
)
def run_simulate(
    data: Annotated[
        Path | None,
        Argument(
            metavar="[DATA]",
            help="Items with classes, a project, a .toml plan or .json results. Default: digits.",
        ),
    ] = None,
    methods: Methods = None,
    strategies: Strategies = None,
    selectors: Selectors = None,
    scenarios: Scenarios = None,
    seeds: Seeds = None,
    rounds: Annotated[int | None, Option(metavar="N", help="Rounds in a run. Default: 50.")] = None,
    error_rate: Annotated[
        float | None, Option(metavar="SHARE", help="The share of items that the user misjudges.")
    ] = None,
    recheck: Annotated[
        bool, Option("--recheck", help="The expert also rechecks suspected label errors.")
    ] = False,
    class_names: Annotated[
        bool, Option("--class-names", help="The expert declares the classes by name first.")
    ] = False,
    clusters: options.Clusters = None,
    entries: Annotated[int | None, Option(metavar="N", help="The budget of CF entries.")] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML plan. Flags override it.")
    ] = None,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table of true classes, if DATA lacks them or is a project."),
    ] = None,
    out: Annotated[
        Path | None, Option("-o", "--out", metavar="FILE", help="Write the results as JSON.")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a report with figures.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Keep each run as a project in this directory.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Write over any file.")] = False,
    jobs: Annotated[
        int | None, Option("-j", "--jobs", min=1, metavar="N", help="Default: one for each core.")
    ] = None,
    scheduler: options.Scheduler = None,
    label_column: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    features: options.Features = None,
    images: options.Images = None,
    embedder: options.Embedder = None,
    weights: options.Weights = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Let simulated users label data whose classes are known, and measure each round.

    A LIST is like 1,3 or 0-9. After an interruption, the same command goes on where it stopped.
    """
    with show_progress():  # These take a second or two.
        from ...simulator.results import Results
        from ...simulator.sweep_config import SweepConfig
        from ...sources.source import ReadOptions

    suffix = data.suffix.lower() if data else ""
    if suffix == ".toml" and not config:
        data, config = None, data
    list_options: list[Any] = [methods, strategies, selectors, scenarios, seeds]
    number_options: list[Any] = [rounds, error_rate, recheck or None, clusters, entries]
    flags = SweepConfig(
        _convert_path(data), _convert_path(labels), label_column, *list_options, *number_options
    )
    sweep_config = SweepConfig.read(config).override_with(flags) if config else flags
    if html:
        _check_report(html, out, force)
    if data and suffix == ".json":
        if sweep_config != SweepConfig(str(data)) or out or keep:
            raise BirchlogError(f"{data} is taken for results, so only --html and --json apply.")
        results = Results.load(data)
    else:
        read_options = ReadOptions(
            images=images,
            embedder=embedder,
            weights=weights,
            scheduler=scheduler,
            id_column=id_column,
            label_column=sweep_config.label_column,
            features=features,
            encoding=encoding,
        )
        with show_progress() as on_progress:
            sweep = _build_sweep(sweep_config, read_options, keep, class_names, on_progress)
        results = _run_sweep(sweep, out, force, keep, jobs=jobs or -1, scheduler=scheduler)
    _show_results(results, html, as_json)


def _convert_path(path: Path | None) -> str | None:
    return None if path is None else str(path)


def _check_report(html: Path, out: Path | None, force: bool) -> None:
    from ...simulator.reporting.html_report import is_report
    from ...simulator.results import check_writable

    check_writable(html)
    if out and out.resolve() == html.resolve():
        raise BirchlogError("--out and --html name the same file. Give each its own.")
    if html.exists() and not (force or is_report(html)):
        raise BirchlogError(f"{html} holds something else. Choose another file, or add --force.")


def _build_sweep(
    sweep_config: SweepConfig,
    read_options: ReadOptions,
    keep: Path | None,
    use_class_names: bool,
    on_progress: ProgressCallback,
) -> Sweep:
    from ...simulator.sweep import Sweep
    from ..simulation_data import load_dataset

    settings = sweep_config.to_settings()
    for key in settings.keys() & {"methods", "strategies", "selectors"}:
        settings[key] = [plugins.load_plugin(str(name)) for name in settings[key]]
    return Sweep.from_options(
        load_dataset(sweep_config, read_options, keep, use_class_names, on_progress), **settings
    )


def _run_sweep(
    sweep: Sweep, out: Path | None, force: bool, keep: Path | None, **execution: Any
) -> Results:
    from platformdirs import user_state_path

    from ...simulator.results import check_target
    from ...simulator.run_cache import RunCache

    if out:
        check_target(
            out, sweep.dataset_info, sweep.conditions, {case.name for case in sweep.cases}, force
        )
    directory = Path(f"{out}.partial") if out else user_state_path("birchlog") / "sweeps"
    run_cache = RunCache(directory, sweep.dataset_info, sweep.conditions)
    if done_count := len(sweep.load_finished(run_cache, keep)):
        print_message(
            f"Resuming: {done_count:,} of {format_count(len(sweep.cases), 'run')} done before."
        )
    try:
        with show_progress() as on_progress:
            results = sweep.run(
                keep=keep, run_cache=run_cache, on_progress=on_progress, **execution
            )
    except KeyboardInterrupt:
        print_message("Stopped. The same command goes on from the runs that are done.")
        raise
    if out:
        results.save(out)
        print_message(f"Wrote {out}.")
    run_cache.delete(sweep.cases)
    if keep:
        first = keep / sweep.cases[0].directory_name
        print_message(
            f"Kept {format_count(len(sweep.cases), 'project')}. To open one: birchlog label {first}"
        )
    return results


def _show_results(results: Results, html: Path | None, as_json: bool) -> None:
    from ...simulator.results import write_text_atomically
    from ..results_chart import print_results

    if html:
        from ...simulator.reporting.html_report import render_html_report

        with show_progress() as on_progress:
            on_progress("Drawing the figures")
            write_text_atomically(html, render_html_report(results))
        print_message(f"Wrote {html}.")
    if as_json:
        print(results.to_json())
    else:
        print_results(results)


@commands.command(
    "compare", epilog="Example: birchlog compare baseline.json mine.json --tolerance 0.01"
)
def run_compare(
    old: Annotated[Path, Argument(metavar="OLD", help="The results to measure against.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The results after a change.")],
    tolerance: Annotated[
        float | None,
        Option(metavar="SHARE", help="The drop in a mean score that is let pass. Default: 0.02."),
    ] = None,
    accuracy: Annotated[
        float | None,
        Option(metavar="SHARE", help="Compare the effort to reach this. Default: what all reach."),
    ] = None,
    effort_tolerance: Annotated[
        float | None,
        Option(metavar="SHARE", help="The rise in effort that passes. Default: 5 x --tolerance."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    as_markdown: Annotated[
        bool, Option("--markdown", help="Print Markdown, for the summary of a CI job.")
    ] = False,
) -> None:
    """Pair two sweeps' runs by seed, and fail if quality has dropped.

    The exit code is 1 for a significant drop, or for a drop that under five seeds cannot decide.
    It is 2 if the results cannot be compared, and otherwise 0.
    """
    from ...simulator import comparison

    try:
        if as_json and as_markdown:
            raise BirchlogError("--json and --markdown both write to standard output. Give one.")
        result = comparison.compare(
            old,
            new,
            comparison.TOLERANCE if tolerance is None else tolerance,
            accuracy=accuracy,
            effort_tolerance=effort_tolerance,
        )
    except BirchlogError as error:
        print_message(f"birchlog: {error}")
        raise typer.Exit(EXIT_REFUSED) from None
    if as_markdown:
        print(result.to_markdown())
    else:
        print(result.to_json() if as_json else result)
    raise typer.Exit(0 if result.passed else EXIT_DROPPED)
