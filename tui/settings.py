"""Configuration: timing, the user's keys.toml, and the state that is saved between runs."""

import os
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import xxhash
from platformdirs import user_config_path, user_state_path

from ..engine.errors import BirchlogError
from ..store.view import ProjectView
from .bindings import ACTIONS, Keymap


@dataclass(frozen=True)
class Timing:
    """Durations, in seconds."""

    # A confirmation that comes sooner after a page appears was meant for the previous page.
    min_view_seconds: float = 0.4
    # The wait for a round. A page from the previous round costs up to a quarter more effort.
    round_timeout_seconds: float = 2.0
    # The wait for the terminal to acknowledge a frame.
    acknowledgement_timeout_seconds: float = 15.0
    # The pause that ends a run of discarded typing.
    typing_pause_seconds: float = 1.0
    message_seconds: float = 6.0
    playback_interval_seconds: float = 1.2


class Preferences(msgspec.Struct):
    theme: str = "birch"
    tile_lines: int = 0  # 0 derives the tiles' height from the terminal's.
    pane_lines: int = 0  # The same for the pane below a list of texts.


class StateFile[T]:
    """The JSON file `name` in the user's state directory, which holds a value of `value_type`."""

    def __init__(self, name: str, value_type: type[T]) -> None:
        self._path = user_state_path("birchlog") / f"{name}.json"
        self._value_type = value_type

    def load(self) -> T:
        """Return the saved value, or the type's default if the file is missing or invalid."""
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=self._value_type)
        except OSError, msgspec.DecodeError:
            return self._value_type()

    def save(self, value: T) -> None:
        """Replace the file with `value`, unless the directory is not writable."""
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            staging_path = self._path.with_suffix(f".{os.getpid()}")
            staging_path.write_bytes(msgspec.json.encode(value))
            staging_path.replace(self._path)


def get_state_prefix(project: ProjectView) -> str:
    """Return the start of the names of this author's state files for `project`.

    It follows from the first event, so it stays the same when the project is moved or restored.
    """
    first = next(project.records(1, 1))
    return "projects/" + xxhash.xxh3_64_hexdigest(f"{first.time!r} {project.author}".encode())


def load_keymap() -> Keymap:
    """Return the default keys, overridden by the user's keys.toml.

    Raises:
        BirchlogError: The file is not valid TOML, or names an unknown action.
    """
    path = user_config_path("birchlog") / "keys.toml"
    if not path.exists():
        return Keymap({})
    try:
        overrides = msgspec.toml.decode(path.read_text("utf-8-sig"), type=dict[str, str])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BirchlogError(f'{path}: {error}. Write lines such as: reject = "d x"') from error
    if unknown_ids := sorted(overrides.keys() - ACTIONS.keys()):
        raise BirchlogError(
            f"{path}: no action is called {unknown_ids[0]}. Use: {', '.join(ACTIONS)}"
        )
    return Keymap(overrides)
