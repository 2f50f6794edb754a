"""The configuration of a sweep, from flags or from a TOML file."""

import re
import tomllib
from pathlib import Path
from typing import Any, Self

import msgspec

from ..engine.errors import BirchlogError
from .sweep import MAX_RUNS

ListOption = list[int | str] | int | str | None
"""Any of 6, "1-3", "paper,hmrf" and [1, "4-6"]."""


class SweepConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The options of a sweep. None stands for an option that was not given."""

    data: str | None = None
    labels: str | None = None
    label_column: str | None = None
    methods: ListOption = None
    strategies: ListOption = None
    selectors: ListOption = None
    scenarios: ListOption = None
    seeds: ListOption = None
    rounds: int | None = None
    error_rate: float | None = None
    recheck: bool | None = None
    clusters: int | None = None
    entries: int | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the TOML file `path`. Paths in it are relative to its directory.

        Raises:
            BirchlogError: The file is missing or invalid.
        """
        if not path.is_file():
            raise BirchlogError(f"There is no file {path}.")
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            config = msgspec.convert({key.replace("-", "_"): table[key] for key in table}, cls)
        except (tomllib.TOMLDecodeError, msgspec.ValidationError, UnicodeError) as error:
            keys = ", ".join(cls.__struct_fields__)
            raise BirchlogError(f"Cannot use {path}: {error}. Its keys may be {keys}.") from None
        paths = {"data": config.data, "labels": config.labels}
        result = {
            key: str(path.parent / Path(value).expanduser())
            for key, value in paths.items()
            if value
        }
        return msgspec.structs.replace(config, **result)

    def override_with(self, flags: SweepConfig) -> Self:
        """Return this configuration with the options that are given in `flags`."""
        return msgspec.structs.replace(self, **_get_given_options(flags))

    def to_settings(self) -> dict[str, Any]:
        """Return the arguments of `Sweep.from_options`, with a user's own code still as names."""
        options = _get_given_options(self)
        for key in ("data", "labels", "label_column"):
            options.pop(key, None)
        for key in options.keys() & {"methods", "strategies", "selectors", "scenarios", "seeds"}:
            options[key] = expand_list(options[key])
        return options


def expand_list(option: ListOption) -> list[int | str]:
    """Return the elements of `option`, with commas and ranges expanded."""
    text = ",".join(map(str, option)) if isinstance(option, list) else str(option)
    result: list[int | str] = []
    for word in text.replace(",", " ").split():
        if numbers := re.fullmatch(r"([0-9]{1,20})(?:-([0-9]{1,20}))?", word):
            first, last = int(numbers[1]), int(numbers[2] or numbers[1])
            if not 0 <= last - first < MAX_RUNS:
                raise BirchlogError(f"The range {word} must rise, and by less than {MAX_RUNS:,}.")
            result += range(first, last + 1)
        else:
            result.append(word)
    return result


def _get_given_options(config: SweepConfig) -> dict[str, Any]:
    return {
        key: value for key, value in msgspec.structs.asdict(config).items() if value is not None
    }
