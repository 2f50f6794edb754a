"""Look up methods, strategies and selectors by their logged names, without importing any."""

import inspect
import math
import sys
from collections.abc import Mapping
from typing import cast

import numpy as np

from .errors import BirchlogError
from .events import DEFAULT_SELECTOR, Parameters
from .method import Capabilities, Method
from .selection.query import Selector
from .strategy import Strategy

METHODS = ("guided", "paper", "hmrf")
STRATEGIES = ("1", "2", "3", "4", "5", "6")
SELECTORS = (DEFAULT_SELECTOR, "margin", "herding", "random")
DEFAULT_METHOD, DEFAULT_STRATEGY = "guided", 6


def _import_methods() -> dict[str, type[Method]]:
    """Return the built-in methods. They import numba, which read-only commands do not need."""
    from .guided.method import Guided
    from .paper import Hmrf, Paper

    return dict(zip(METHODS, (Guided, Paper, Hmrf), strict=True))


def get_plugin_name(plugin: object) -> str:
    """Return the logged name of a plugin: a built-in name, or `module:name`."""
    if isinstance(plugin, str) or hasattr(plugin, "__index__"):
        name = str(plugin).strip()
        return name if ":" in name else name.lower()
    definition = plugin if hasattr(plugin, "__qualname__") else type(plugin)
    names = {method_class: name for name, method_class in _import_methods().items()}
    if isinstance(definition, type) and definition in names:
        return names[definition]
    return f"{definition.__module__}:{definition.__qualname__}"


def get_parameters(method: Method) -> Parameters:
    """Return the constructor parameters that `method` keeps as numbers, strings or None."""
    parameters: Parameters = {}
    for name in inspect.signature(type(method)).parameters:
        value: object = getattr(method, name, NotImplemented)
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            continue  # A backup is JSON, which cannot hold it.
        if value is None or isinstance(value, int | float | str):
            parameters[name] = value
    return parameters


def create_method(method: object) -> Method:
    """Return the method for a name, a class or an instance that a user gave.

    Raises:
        BirchlogError: The name is unknown, or the object is not a method.
    """
    return resolve_method(get_plugin_name(method), method, {})


def create_strategy(strategy: object) -> Strategy:
    """Return the strategy for a number, a class or a function that a user gave.

    Raises:
        BirchlogError: The number is unknown, or the object is not callable.
    """
    return resolve_strategy(get_plugin_name(strategy), strategy)


def create_selector(selector: object) -> Selector:
    """Return the selector for a name, a class or a function that a user gave.

    Raises:
        BirchlogError: The name is unknown, or the object is not callable.
    """
    from .selection.baselines import select_by_herding, select_by_margin, select_randomly
    from .selection.variance_reduction import select_by_variance_reduction

    functions = select_by_variance_reduction, select_by_margin, select_by_herding, select_randomly
    name = get_plugin_name(selector)
    selector = _find_plugin(
        "selector", name, selector, dict(zip(SELECTORS, functions, strict=True))
    )
    if isinstance(selector, type):
        selector = selector()
    if not callable(selector):
        raise BirchlogError(f"{name} is not a selector: it must be a function of a Query.")
    return cast(Selector, selector)


def uses_strategy(method: object) -> bool:
    """Return whether the method that a user gave calls a strategy."""
    return Capabilities.from_method(create_method(method)).uses_strategy


def choose_plugins(method: object, strategy: object) -> tuple[object, object]:
    """Return `method` and `strategy`, with defaults for None. A strategy alone implies `paper`.

    Raises:
        BirchlogError: Either is invalid, or the method would ignore a user's own strategy.
    """
    if method is None:
        method = DEFAULT_METHOD if strategy is None else "paper"
    if strategy is None:
        strategy = DEFAULT_STRATEGY
    create_strategy(strategy)
    if not uses_strategy(method) and ":" in get_plugin_name(strategy):
        raise BirchlogError(
            f"The method {get_plugin_name(method)} would not use your strategy. Choose paper or "
            "hmrf, or a method with `uses_strategy = True`."
        )
    return method, strategy


def resolve_method(name: str, override: object, parameters: Parameters) -> Method:
    """Return the method that the log calls `name`.

    Args:
        name: A built-in name, or `module:name`.
        override: The class or instance that the user gave, if any. It is used if it has `name`.
        parameters: The logged parameters. A class is constructed with them.

    Raises:
        BirchlogError: The method is unknown or invalid, or an instance has other parameters.
    """
    method = _find_plugin("method", name, override, _import_methods())
    if isinstance(method, type):
        try:
            method = method(**parameters)
        except TypeError as error:
            raise BirchlogError(f"Cannot create the method {name}: {error}") from error
    if not isinstance(method, Method):
        raise BirchlogError(f"{name} is not a method: it needs `pins`, `start` and `solve`.")
    actual = get_parameters(method)
    for key, expected in parameters.items():
        if actual.get(key, expected) != expected:
            raise BirchlogError(
                f"The project uses {name} with {key}={expected!r}, not {key}={actual[key]!r}. "
                "Fork it to change a parameter."
            )
    return method


def resolve_strategy(name: str, override: object) -> Strategy:
    """Return the strategy that the log calls `name`: a built-in one, or `override`.

    Raises:
        BirchlogError: It is unknown, or not callable.
    """
    from .paper.strategies import STRATEGY_BY_NAME

    strategy = _find_plugin("strategy", name, override, STRATEGY_BY_NAME)
    if isinstance(strategy, type):
        strategy = strategy()
    if not callable(strategy):
        raise BirchlogError(f"{name} is not a strategy: it must be a function of the feedback.")
    return cast(Strategy, strategy)


def _find_plugin(kind: str, name: str, override: object, built_in: Mapping[str, object]) -> object:
    if is_defined_as(override, name):
        return override
    if name in built_in:
        return built_in[name]
    if ":" in name:
        raise BirchlogError(
            f"This needs the {kind} {name}, which birchlog never imports by itself. If you trust "
            f"it, pass it as `{kind}=` in Python, or add --{kind} {name} to the command."
        )
    raise BirchlogError(f"There is no {kind} {name!r}. Choose from {', '.join(built_in)}.")


def is_defined_as(plugin: object, name: str) -> bool:
    """Return whether `name` is that of the object `plugin`, or an imported module's name for it."""
    if plugin is None or isinstance(plugin, str) or hasattr(plugin, "__index__"):
        return False
    module_name, _, attribute = name.partition(":")
    exported = getattr(sys.modules.get(module_name), "__dict__", {}).get(attribute)
    return get_plugin_name(plugin) == name or exported is plugin or exported is type(plugin)
