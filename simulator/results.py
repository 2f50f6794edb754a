"""What a sweep gives, and the JSON file that holds it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
import numpy as np

from ..engine.errors import BirchlogError
from ..engine.events import DEFAULT_SELECTOR
from ..engine.numerics.arrays import Floats
from ..engine.text import format_count
from ..store.system.files import create_file_atomically

HISTORY = "history"
"""The scenario of a run whose marks came from a recorded history."""
HISTORY_MEASURES = ("round", "marks", "predicted")
MEASURES = (
    *("round", "v_measure", "ari", "accuracy", "unseen_accuracy"),
    *("shown", "actions", "questions", "effort"),
    *("clusters", "entries", "constraints", "objective", "seconds", "solver_seconds"),
)


class Variant(NamedTuple):
    """A method with its strategy and selector."""

    method: str
    strategy: str | None
    selector: str = DEFAULT_SELECTOR

    def __str__(self) -> str:
        return self.format_name(with_selector=self.selector != DEFAULT_SELECTOR)

    def format_name(self, *, with_selector: bool) -> str:
        """Return a name such as "guided", "paper 6" or "paper 6 with margin"."""
        name = self.method if self.strategy is None else f"{self.method} {self.strategy}"
        return f"{name} with {self.selector}" if with_selector else name


class Run(msgspec.Struct, frozen=True):
    """The measures of one simulated run."""

    scenario: str
    method: str
    strategy: str | None
    """None for a method that uses none."""
    seed: int
    digest: str
    """That of the project after the last round."""
    measures: dict[str, list[int | float | None]]
    """Each measure's value after each round of `measures["round"]`; None where it has none."""
    selector: str = DEFAULT_SELECTOR

    @property
    def variant(self) -> Variant:
        """The method, strategy and selector."""
        return Variant(self.method, self.strategy, self.selector)


class DatasetInfo(msgspec.Struct, frozen=True):
    """The shape and checksum of the simulated data."""

    name: str
    rows: int
    columns: int
    classes: int
    digest: str


class Conditions(msgspec.Struct, frozen=True):
    """What all the runs of a sweep share."""

    rounds: int
    error_rate: float
    clusters: int
    entries: int | None
    class_names: bool = False
    """Whether the expert declared the classes before the first page."""
    recheck: bool = False
    """Whether the expert rechecks suspected label errors before each page."""


class Results(msgspec.Struct, frozen=True):
    """The runs of a sweep."""

    format: Literal[1]
    revision: int
    data: DatasetInfo
    conditions: Conditions
    runs: Annotated[list[Run], msgspec.Meta(min_length=1)]

    def __post_init__(self) -> None:
        first = self.runs[0].measures
        required_measures = HISTORY_MEASURES if self.is_history else MEASURES
        for name in required_measures:
            if not first.get(name):
                raise ValueError(f"A run lacks the measure {name}")
        shape = dict.fromkeys(first, len(first["round"]))
        if any({key: len(row) for key, row in run.measures.items()} != shape for run in self.runs):
            raise ValueError("Every run needs the same measures, with a value for each round")
        if len(self._list_cases()) < len(self.runs):
            raise ValueError("A run is listed twice")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the results at `path`.

        Raises:
            BirchlogError: The file is missing or invalid.
        """
        if not Path(path).is_file():
            raise BirchlogError(f"There is no file {path}. `birchlog simulate --out` writes one.")
        try:
            return msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig"), type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise BirchlogError(
                f"{path} does not hold the results of `birchlog simulate`: {error}."
            ) from None

    def to_json(self) -> str:
        """Return JSON with one run on each line, so that diffs of a baseline are readable."""
        head = msgspec.json.encode(self).partition(b',"runs":[')[0]
        runs = b",\n".join(map(msgspec.json.encode, self.runs))
        return (head + b',"runs":[\n' + runs + b"\n]}").decode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results to `path`, atomically."""
        write_text_atomically(Path(path), self.to_json() + "\n")

    def check_target(self, path: Path, force: bool = False) -> None:
        """Refuse to write over anything but earlier results of runs that these repeat."""
        check_target(path, self.data, self.conditions, self._list_cases(), force)

    @property
    def is_history(self) -> bool:
        """Whether the runs replay a recorded history."""
        return self.runs[0].scenario == HISTORY

    @property
    def scenarios(self) -> list[str]:
        """The scenarios, in order of first appearance."""
        return list(dict.fromkeys(run.scenario for run in self.runs))

    @property
    def variants(self) -> list[Variant]:
        """The variants, in order of first appearance."""
        return list(dict.fromkeys(run.variant for run in self.runs))

    @property
    def has_other_selector(self) -> bool:
        """Whether any run has a selector other than the default, so that reports name each."""
        return any(run.selector != DEFAULT_SELECTOR for run in self.runs)

    def group_runs(self) -> dict[tuple[str, Variant], list[Run]]:
        """Return the runs by scenario and variant. Those in a group differ only in their seeds."""
        groups: dict[tuple[str, Variant], list[Run]] = {}
        for run in self.runs:
            groups.setdefault((run.scenario, run.variant), []).append(run)
        return groups

    def describe(self) -> str:
        """Return the data and the conditions in one line."""
        data, conditions = self.data, self.conditions
        seeds = sorted({run.seed for run in self.runs})
        parts = [
            f"{data.name}: {data.rows:,} x {data.columns:,}",
            *([] if self.is_history else [f"{data.classes:,} classes"]),
            f"{format_count(conditions.clusters, 'cluster')} at the start",
            format_count(conditions.rounds, "round"),
            *([f"error rate {conditions.error_rate:g}"] if conditions.error_rate else []),
            *(["with class names"] if conditions.class_names else []),
            *(["with rechecks"] if conditions.recheck else []),
            f"seed {seeds[0]}" if len(seeds) == 1 else f"{len(seeds):,} seeds",
        ]
        return ", ".join(parts)

    def _list_cases(self) -> set[CaseName]:
        return {(run.scenario, run.variant, run.seed) for run in self.runs}


CaseName = tuple[str, Variant, int]
"""A run's scenario, variant and seed."""


def get_curves(runs: Iterable[Run], measure: str) -> Floats:
    """Return `measure` with a row for each run and a column for each round; NaN where missing."""
    return np.array([run.measures[measure] for run in runs], np.float64)


def check_target(
    path: Path, data: DatasetInfo, conditions: Conditions, cases: set[CaseName], force: bool
) -> None:
    """Raise BirchlogError unless `path` is new or holds results that `cases` repeat, or `force`."""
    check_writable(path)
    if force or not path.exists():
        return
    try:
        old = Results.load(path)
    except BirchlogError:
        old = None
    is_same = old and old.data.digest == data.digest and old.conditions == conditions
    if not (old and is_same and old._list_cases() <= cases):
        content = "the results of other runs" if old else "something else"
        raise BirchlogError(f"{path} holds {content}. Choose another file, or add --force.")


def check_writable(path: Path) -> None:
    """Raise BirchlogError unless the file `path` can be written. Call it before long work."""
    if path.exists() and not path.is_file():
        raise BirchlogError(f"{path} is not a file. Give a file's name.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise BirchlogError(f"Cannot write {path}: its directory is missing or read-only.")


def write_text_atomically(path: Path, text: str) -> None:
    """Replace the file `path` with `text`, so that a reader never sees a part."""
    with create_file_atomically(path.resolve()) as staging_path:
        staging_path.write_text(text, encoding="utf-8")
