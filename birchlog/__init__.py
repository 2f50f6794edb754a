"""Sort a large collection of images, texts or embeddings, with a log that replays exactly.

Names are imported on first use, so that `birchlog --help` loads neither NumPy nor numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .engine.commands import Accept, Reject
    from .engine.errors import BirchlogError, DamageError, ReplayError
    from .engine.method import Method, Outlook, Posterior, Problem, Solution
    from .engine.selection.query import Query, Selector
    from .engine.strategy import Constraints, Feedback, Strategy
    from .simulator.backtest.history import score_history
    from .simulator.comparison import compare
    from .simulator.dataset import Dataset
    from .simulator.results import Results
    from .simulator.sweep import simulate
    from .sources.api import create, open
    from .sources.notebook.project import Project
    from .store.maintenance.backup import backup, restore
    from .store.maintenance.fork import fork

_MODULES = {
    ".engine.commands": ("Accept", "Reject"),
    ".engine.errors": ("BirchlogError", "DamageError", "ReplayError"),
    ".engine.strategy": ("Constraints", "Feedback", "Strategy"),
    ".engine.selection.query": ("Query", "Selector"),
    ".engine.method": ("Method", "Outlook", "Posterior", "Problem", "Solution"),
    ".simulator.backtest.history": ("score_history",),
    ".simulator.dataset": ("Dataset",),
    ".simulator.comparison": ("compare",),
    ".simulator.results": ("Results",),
    ".simulator.sweep": ("simulate",),
    ".store.maintenance.backup": ("backup", "restore"),
    ".store.maintenance.fork": ("fork",),
    ".sources.api": ("create", "open"),
    ".sources.notebook.project": ("Project",),
}

__all__ = [
    "Accept", "BirchlogError", "Constraints", "DamageError", "Dataset", "Feedback", "Method",
    "Outlook", "Posterior", "Problem", "Project", "Query", "Reject", "ReplayError", "Results",
    "Selector", "Solution", "Strategy", "backup", "compare", "create", "fork", "open", "restore",
    "score_history", "simulate",
]  # fmt: skip


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
