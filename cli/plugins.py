"""A user's own method, strategy or selector, imported only because the user typed its name."""

import sys
from pathlib import Path

from ..engine.errors import BirchlogError


def load_plugin(name: str | None) -> object:
    """Import the object that `module:name` names. A built-in `name` is returned unchanged.

    Raises:
        BirchlogError: It cannot be imported.
    """
    from pkgutil import resolve_name

    if name is None or ":" not in name:
        return name
    if (working_directory := str(Path.cwd())) not in sys.path:
        sys.path.append(working_directory)
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BirchlogError(f"Cannot load {name}: {error}") from error
