"""Copy a project up to a position, optionally with another method, strategy or selector."""

import os
from contextlib import closing
from pathlib import Path
from typing import SupportsIndex

import numpy as np
from msgspec.structs import replace

from ...engine import events as ev
from ...engine.commands import Accept
from ...engine.model.validation import validate_integer
from ...engine.registry import (
    choose_plugins,
    create_method,
    create_selector,
    create_strategy,
    get_parameters,
    get_plugin_name,
    uses_strategy,
)
from ..factory import open_session
from ..predictions import PredictionCache
from ..progress import ProgressCallback, ignore_progress
from ..project import Project
from ..session import PluginOverrides, Session
from .rebuild import collect_contents, rebuild_project, refuse_inside


def fork(
    project: str | os.PathLike[str],
    target: str | os.PathLike[str],
    at: SupportsIndex | None = None,
    *,
    method: object = None,
    strategy: object = None,
    selector: object = None,
    on_progress: ProgressCallback = ignore_progress,
) -> None:
    """Copy a project as it was after an event.

    Args:
        project: The project's directory.
        target: A new or empty directory.
        at: The position of the last event to keep. By default, all.
        method: Another method, under which a round runs at once.
        strategy: Another strategy, likewise.
        selector: Another selector, which changes no label.
        on_progress: Receives the progress.

    Raises:
        BirchlogError: `target` exists, or the position or a plugin is invalid.
    """
    with closing(open_session(project)) as source:
        stop = source.state.position
        stop = stop if at is None else validate_integer(at, "A position in this log", 1, stop)
        contents = collect_contents(Path(project), source.log.iterate_forwards(1, stop), stop)
        refuse_inside(Path(target), Path(project))
        setup = source.timeline.compute_state(stop).setup
        switch = _describe_switch(setup, method, strategy, selector)
        overrides = PluginOverrides(method, strategy, selector=selector)
        with rebuild_project(Path(target), contents, on_progress, overrides) as copy:
            if switch is not None:
                on_progress("Clustering")
                _apply_switch(copy, switch)


def _describe_switch(
    setup: ev.Setup, method: object, strategy: object, selector: object
) -> ev.Switched | None:
    """Return the event that applies the plugins to `setup`, or None for no change."""
    current = ev.Switched(
        setup.method, setup.strategy, setup.pins, setup.parameters, setup.selector
    )
    requested = current
    if selector is not None:
        create_selector(selector)
        requested = replace(requested, selector=get_plugin_name(selector))
    if strategy is not None:
        create_strategy(strategy)
        requested = replace(requested, strategy=get_plugin_name(strategy))
        if method is None and not uses_strategy(setup.method):
            method, _ = choose_plugins(None, strategy)
    if method is not None:
        instance, name = create_method(method), get_plugin_name(method)
        requested = replace(requested, method=name, pins=bool(instance.pins))
        # A name or a class stands for the logged method with its logged parameters.
        if name != setup.method or instance is method:
            requested = replace(requested, parameters=get_parameters(instance))
    return None if requested == current else requested


def _apply_switch(session: Session, event: ev.Switched) -> None:
    previous_setup = session.setup
    session.commit(lambda _: event)
    if not event.changes_labels(previous_setup):
        return
    with Project(session, PredictionCache(session)) as project:
        if event.pins and not previous_setup.pins:
            # Only named clusters were pinned. Accepting the confirmed rows again pins the others.
            labels, confirmed = project.labels, project.confirmed
            unnamed = sorted(set(labels[confirmed].tolist()) - set(project.names))
            project.mark(
                Accept(cluster, np.flatnonzero(confirmed & (labels == cluster)))
                for cluster in unnamed
            )
        project.recluster()
