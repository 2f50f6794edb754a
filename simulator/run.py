"""One run: a simulated user and a project take turns, and each round is measured."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from ..engine.errors import BirchlogError
from ..engine.events import DEFAULT_SELECTOR
from ..engine.numerics.random import RandomStream
from ..engine.registry import get_plugin_name, uses_strategy
from ..store import factory
from ..store.project import Project
from ..store.system.files import create_directory_atomically
from .dataset import Dataset
from .metrics import measure_quality
from .results import CaseName, Conditions, Run, Variant
from .scenarios import EXPERT, find_scenario
from .users.agent import Agent
from .users.base import SimulatedUser, add_label_noise
from .users.expert import Expert

AUTHOR = "simulator"
NOISE_STREAM, CHOICE_STREAM, RECHECK_STREAM = 1 << 32, 1 << 33, 1 << 34
"""Keep the user's random streams apart from the engine's, which start from the same seed."""

Measures = dict[str, int | float | None]


@dataclass(frozen=True)
class Case:
    """What sets one run of a sweep apart. Each plugin is a name, or the user's own object."""

    scenario: str
    method: object
    strategy: object
    seed: int
    selector: object = DEFAULT_SELECTOR

    @property
    def plugins(self) -> tuple[object, object, object]:
        """The method, strategy and selector."""
        return self.method, self.strategy, self.selector

    @cached_property
    def variant(self) -> Variant:
        """The names of the method, of the strategy if it uses one, and of the selector."""
        strategy = get_plugin_name(self.strategy) if uses_strategy(self.method) else None
        return Variant(get_plugin_name(self.method), strategy, get_plugin_name(self.selector))

    @property
    def name(self) -> CaseName:
        """The key of this run."""
        return self.scenario, self.variant, self.seed

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments for `birchlog.create`."""
        strategy = self.strategy if self.variant.strategy else None
        return {
            "method": self.method,
            "strategy": strategy,
            "selector": self.selector,
            "seed": self.seed,
        }

    @property
    def directory_name(self) -> str:
        """The directory name under which the run is kept."""
        words = f"scenario {self.scenario} {self.variant} seed {self.seed}"
        return quote(words.replace(" ", "-").replace(":", "."), safe="") + ".birchlog"

    def create_run(self, project: Project, rounds: list[Measures]) -> Run:
        """Return the run with the measures of `rounds` and the digest of `project`."""
        measures = {name: [values[name] for values in rounds] for name in rounds[0]}
        method, strategy, selector = self.variant
        return Run(self.scenario, method, strategy, self.seed, project.digest, measures, selector)


def run_case(data: Dataset, conditions: Conditions, keep: Path | None, case: Case) -> Run:
    """Simulate `case`. With `keep`, also store it as a project in that directory.

    Raises:
        BirchlogError: That directory holds another history under the same name.
    """
    if keep is None:
        return _simulate_run(data, conditions, case, None)
    path = keep / case.directory_name
    if not factory.is_project(path):
        with create_directory_atomically(path) as staging_path:
            return _simulate_run(data, conditions, case, staging_path)
    # An interrupted sweep may have left this very run. Anything else is someone's work.
    run = _simulate_run(data, conditions, case, None)
    with factory.open(path) as kept_project:
        if kept_project.digest != run.digest:
            raise BirchlogError(
                f"{path} holds another history. Choose another directory to keep in."
            )
    return run


def _simulate_run(data: Dataset, conditions: Conditions, case: Case, path: Path | None) -> Run:
    user = create_user(
        data, case.scenario, conditions.error_rate, case.seed, recheck=conditions.recheck
    )
    sizes = {"clusters": conditions.clusters, "entries": conditions.entries}
    start = time.perf_counter()
    with data.create(path, author=AUTHOR, **sizes, **case.settings) as project:
        if data.class_vectors is not None and isinstance(user, Expert):
            user.declare_classes(project, data.class_vectors)
        rounds = [
            {"round": number}
            | measure_quality(project.labels, data.classes, user)
            | _count_effort(project, user)
            | ({"rechecks": user.rechecks} if conditions.recheck else {})
            | costs
            for number, costs in enumerate(_run_rounds(project, user, conditions.rounds, start))
        ]
        return case.create_run(project, rounds)


def create_user(
    data: Dataset, scenario: str, error_rate: float, seed: int, *, recheck: bool = False
) -> SimulatedUser:
    """Return the simulated user of `scenario`, who misjudges `data` at `error_rate`.

    With `recheck`, the expert's second judgement of an item errs independently, at the same rate.
    """
    perceived_classes = add_label_noise(
        data.classes, error_rate, RandomStream(seed, 0, NOISE_STREAM)
    )
    if scenario == EXPERT:
        rechecked_classes = None
        if recheck:
            random = RandomStream(seed, 0, RECHECK_STREAM)
            rechecked_classes = add_label_noise(data.classes, error_rate, random)
        return Expert(perceived_classes, data.class_names, rechecked_classes)
    return Agent(
        perceived_classes,
        find_scenario(scenario, len(data.class_names)),
        RandomStream(seed, 0, CHOICE_STREAM),
    )


def _run_rounds(
    project: Project, user: SimulatedUser, rounds: int, start: float
) -> Iterator[Measures]:
    """Pause after the first clustering and after each round, with what that step cost."""
    constraints, objective, solver_seconds = 0, project.objective, 0.0
    for remaining_count in range(rounds, -1, -1):
        yield {
            "constraints": constraints,
            "objective": objective,
            "seconds": round(time.perf_counter() - start, 6),
            "solver_seconds": round(solver_seconds, 6),
        }
        if remaining_count:
            start = time.perf_counter()
            user.take_turn(project)
            # CPU time, so that strategies can be compared on a machine that is busy.
            before = time.thread_time()
            result = project.recluster()
            assert result is not None
            constraints, objective = result.constraints, result.objective
            solver_seconds = time.thread_time() - before


def _count_effort(project: Project, user: SimulatedUser) -> Measures:
    return {
        "shown": user.shown,
        "actions": user.actions,
        "questions": user.questions,
        "effort": user.effort,
        "clusters": int(np.count_nonzero(np.bincount(project.labels))),
        "entries": int(np.count_nonzero(np.bincount(project.entries))),
    }
