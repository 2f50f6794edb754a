"""Every combination of methods, strategies, selectors, scenarios and seeds, run in parallel."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from ..engine.errors import BirchlogError
from ..engine.events import DEFAULT_SELECTOR, REVISION
from ..engine.model.validation import validate_integer
from ..engine.registry import (
    DEFAULT_METHOD,
    DEFAULT_STRATEGY,
    METHODS,
    choose_plugins,
    create_selector,
    create_strategy,
    get_plugin_name,
    uses_strategy,
)
from ..store import factory
from ..store.progress import ProgressCallback, ignore_progress
from ..store.system.executors import map_tasks
from .dataset import Dataset
from .results import CaseName, Conditions, DatasetInfo, Results, Run
from .run import Case, run_case
from .run_cache import RunCache
from .scenarios import EXPERT, find_scenario
from .serialization import run_serialized_case, serialize_case

DEFAULT_SCENARIO = 3
MAX_RUNS = 100_000
MAX_ROUNDS = 100_000


@dataclass(frozen=True)
class Sweep:
    """The cases to simulate on one data set."""

    data: Dataset
    conditions: Conditions
    cases: list[Case]

    @classmethod
    def from_options(
        cls,
        data: Dataset | None = None,
        *,
        methods: Iterable[object] | None = None,
        strategies: Iterable[object] | None = None,
        selectors: Iterable[object] | None = None,
        scenarios: Iterable[int | str] | None = None,
        seeds: Iterable[int] = range(5),
        rounds: int = 50,
        error_rate: float = 0.0,
        recheck: bool = False,
        clusters: int | None = None,
        entries: int | None = None,
    ) -> Self:
        """Validate the options of `simulate`, and return the sweep.

        Raises:
            BirchlogError: An option is invalid, or there would be more than `MAX_RUNS` runs.
        """
        data = Dataset.digits() if data is None else data
        if not isinstance(data, Dataset):
            raise BirchlogError("Give the data as birchlog.Dataset.of(features, classes).")
        if not 0 <= error_rate <= 1:
            raise BirchlogError(f"The error rate is a share from 0 to 1, not {error_rate}.")
        classes = len(data.class_names)
        conditions = Conditions(
            validate_integer(rounds, "The number of rounds", 1, MAX_ROUNDS),
            float(error_rate),
            validate_integer(
                classes if clusters is None else clusters, "The number of clusters", 1
            ),
            None if entries is None else validate_integer(entries, "The budget of entries"),
            data.class_vectors is not None,
            bool(recheck),
        )
        if scenarios is None:
            needs_expert = conditions.class_names or recheck or selectors is not None
            scenarios = [EXPERT if needs_expert else DEFAULT_SCENARIO]
        names = list(_index_by_name("scenarios", scenarios))
        for name in names:
            if name != EXPERT:
                find_scenario(name, classes)
        if conditions.class_names and names != [EXPERT]:
            raise BirchlogError("Only the scenario expert uses class names. Give no other.")
        if recheck and names != [EXPERT]:
            raise BirchlogError("Only the scenario expert rechecks labels. Give no other.")
        selector_list = _list_selectors(selectors, names)
        if methods is None and strategies is None and selectors is not None:
            methods = [DEFAULT_METHOD]
        variants, numbers = _list_variants(methods, strategies), validate_seeds(seeds)
        if (count := len(names) * len(variants) * len(selector_list) * len(numbers)) > MAX_RUNS:
            raise BirchlogError(f"That makes {count:,} runs. A sweep may have {MAX_RUNS:,}.")
        cases = [
            Case(name, *variant, seed, selector)
            for name, variant, selector, seed in product(names, variants, selector_list, numbers)
        ]
        return cls(data, conditions, cases)

    @cached_property
    def dataset_info(self) -> DatasetInfo:
        """The shape and checksum of the data."""
        data = self.data
        rows, columns = data.features.shape
        return DatasetInfo(data.name, rows, columns, len(data.class_names), data.digest())

    def run(
        self,
        *,
        jobs: int = -1,
        scheduler: str | None = None,
        keep: Path | None = None,
        run_cache: RunCache | None = None,
        on_progress: ProgressCallback = ignore_progress,
    ) -> Results:
        """Simulate the cases that `run_cache` lacks, add each to it, and return all results."""
        if keep and scheduler:
            raise BirchlogError(
                "Projects are kept on this machine, so leave out --scheduler. "
                "A run is the same wherever it is done."
            )
        runs = self.load_finished(run_cache, keep) if run_cache else {}
        remaining = [case for case in self.cases if case.name not in runs]
        work = partial(run_case, self.data, self.conditions, keep and keep.absolute())
        on_progress("Simulating", len(runs), len(self.cases))
        if scheduler:
            completed = map_tasks(
                partial(run_serialized_case, work),
                map(serialize_case, remaining),
                scheduler=scheduler,
            )
        else:
            completed = map_tasks(work, remaining, jobs=jobs if len(remaining) > 1 else 1)
        with closing(completed):
            for case, run in zip(remaining, completed, strict=True):
                runs[case.name] = run
                if run_cache:
                    run_cache.write(case, run)
                on_progress("Simulating", len(runs), len(self.cases))
        in_order = [runs[case.name] for case in self.cases]
        return Results(1, REVISION, self.dataset_info, self.conditions, in_order)

    def load_finished(self, run_cache: RunCache, keep: Path | None) -> dict[CaseName, Run]:
        """Return the runs in `run_cache` that are also kept in `keep`, if that is given."""
        cases = (
            case
            for case in self.cases
            if not keep or factory.is_project(keep / case.directory_name)
        )
        return {case.name: run for case in cases if (run := run_cache.read(case))}


def simulate(
    data: Dataset | None = None,
    *,
    jobs: int = -1,
    scheduler: str | None = None,
    keep: str | os.PathLike[str] | None = None,
    on_progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Results:
    """Let simulated users label data whose classes are known, and measure each round.

    Args:
        data: The data set. By default, scikit-learn's digits.
        jobs: The number of processes, or -1 for one on each core.
        scheduler: The address of a Dask scheduler to use instead.
        keep: A directory in which each run is stored as a project.
        on_progress: Receives the progress.
        **options: `methods`, `strategies`, `selectors`, `scenarios` and `seeds`, of which every
            combination is run; and `rounds`, `error_rate`, `recheck`, `clusters` and `entries`.

    Returns:
        The measures of each run.

    Raises:
        BirchlogError: An option is invalid.
    """
    directory = None if keep is None else Path(keep)
    return Sweep.from_options(data, **options).run(
        jobs=jobs, scheduler=scheduler, keep=directory, on_progress=on_progress
    )


def validate_seeds(seeds: Iterable[int]) -> list[int]:
    """Return the unique `seeds`, or raise BirchlogError if one is invalid."""
    return list(
        dict.fromkeys(
            validate_integer(seed, "A seed", 0, (1 << 63) - 1)
            for seed in _convert_to_list("seeds", seeds)
        )
    )


def _list_variants(
    methods: Iterable[object] | None, strategies: Iterable[object] | None
) -> list[tuple[object, object]]:
    """Return each (method, strategy) to run. A method that uses no strategy is listed once."""
    if methods is None:
        methods = METHODS if strategies is None else [choose_plugins(None, DEFAULT_STRATEGY)[0]]
    if strategies is None:
        strategies = [DEFAULT_STRATEGY]
    method_by_name = _index_by_name("methods", methods)
    strategy_list = list(_index_by_name("strategies", strategies).values())
    for strategy in strategy_list:
        create_strategy(strategy)
    if len(strategy_list) > 1 and not any(map(uses_strategy, method_by_name.values())):
        raise BirchlogError(
            f"{', '.join(method_by_name)} uses no strategy. Try them under paper or hmrf."
        )
    return [
        (method, strategy)
        for method in method_by_name.values()
        for strategy in (strategy_list if uses_strategy(method) else [DEFAULT_STRATEGY])
    ]


def _list_selectors(selectors: Iterable[object] | None, scenarios: list[str]) -> list[object]:
    """Return the validated `selectors`, or the default. Refuse those that no scenario would use."""
    if selectors is None:
        return [DEFAULT_SELECTOR]
    selector_by_name = _index_by_name("selectors", selectors)
    for selector in selector_by_name.values():
        create_selector(selector)
    if EXPERT not in scenarios and list(selector_by_name) != [DEFAULT_SELECTOR]:
        raise BirchlogError(
            f"The scenarios {', '.join(scenarios)} choose their own pages, "
            f"so a selector would have "
            f"no effect. Add the scenario {EXPERT}."
        )
    return list(selector_by_name.values())


def _index_by_name(kind: str, choices: Iterable[object]) -> dict[str, object]:
    choice_by_name: dict[str, object] = {}
    for choice in _convert_to_list(kind, choices):
        name = get_plugin_name(choice)
        first = choice_by_name.setdefault(name, choice)
        are_names = all(isinstance(value, str | Integral) for value in (first, choice))
        if first != choice and not are_names:
            raise BirchlogError(
                f"Two of the {kind} are called {name}. Define each as a function or a class."
            )
    return choice_by_name


def _convert_to_list(kind: str, choices: Iterable[Any]) -> list[Any]:
    """A single choice may stand for a list of one."""
    is_collection = isinstance(choices, Iterable) and not isinstance(choices, str)
    if not (listed := list(choices) if is_collection else [choices]):
        raise BirchlogError(f"The list of {kind} is empty. Give at least one.")
    return listed
