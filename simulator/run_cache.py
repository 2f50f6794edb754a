"""Cache the finished runs of a sweep, so that an interrupted one can resume."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import xxhash

from ..engine.registry import create_method, get_parameters
from .results import Conditions, DatasetInfo, Run, write_text_atomically
from .run import Case

HASHED_PACKAGES = ("engine", "simulator")
"""The directories whose code decides what a run gives."""


class RunCache:
    """A directory with a file for each run, named by a hash of its inputs and its source code."""

    def __init__(self, directory: Path, data: DatasetInfo, conditions: Conditions) -> None:
        self._directory = directory
        self._shared_key = msgspec.json.encode([data.digest, conditions, _hash_own_source()])

    def read(self, case: Case) -> Run | None:
        """Return the cached run of `case`, or None."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self._get_path(case).read_bytes(), type=Run)
        return None

    def write(self, case: Case, run: Run) -> None:
        """Store the `run` of `case`."""
        self._directory.mkdir(parents=True, exist_ok=True)
        write_text_atomically(self._get_path(case), msgspec.json.encode(run).decode())

    def delete(self, cases: Iterable[Case]) -> None:
        """Delete the runs of `cases`."""
        for case in cases:
            self._get_path(case).unlink(missing_ok=True)
        with suppress(OSError):  # Another sweep may have its runs here too.
            self._directory.rmdir()

    def _get_path(self, case: Case) -> Path:
        code = [_hash_plugin_source(plugin) for plugin in case.plugins]
        parameters = get_parameters(create_method(case.method))
        key = self._shared_key + msgspec.json.encode([case.name, code, parameters])
        return self._directory / f"{xxhash.xxh3_128_hexdigest(key)}.json"


def _hash_own_source() -> str:
    root = Path(__file__).parent.parent
    files = sorted(
        file for directory in HASHED_PACKAGES for file in (root / directory).rglob("*.py")
    )
    return "".join(map(_hash_file, files))


def _hash_plugin_source(plugin: object) -> str:
    """Return a hash of the module that defines a user's method, strategy or selector."""
    file = getattr(inspect.getmodule(plugin), "__file__", None)
    return _hash_file(Path(file)) if file else ""


@cache
def _hash_file(file: Path) -> str:
    """Read once, like the module itself: an edit during a sweep must not claim its later runs."""
    return xxhash.xxh3_64_hexdigest(file.read_bytes())
