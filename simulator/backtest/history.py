"""Score a method on a recorded history: how many of the marks did it predict before they came?"""

import os
from collections.abc import Iterable, Iterator
from functools import partial

import msgspec
import xxhash

from ...engine import events as ev
from ...engine.errors import BirchlogError
from ...engine.features.quantization import dequantize_points
from ...engine.model.evolve import create_initial_state, evolve
from ...engine.model.undo import ResolvedRecord, resolve_undo_status
from ...engine.numerics.arrays import Floats
from ...engine.registry import DEFAULT_STRATEGY, choose_plugins, resolve_method, uses_strategy
from ...store import factory
from ...store.progress import ProgressCallback, ignore_progress
from ...store.project import Project
from ...store.view import ProjectView
from ..results import HISTORY, Conditions, DatasetInfo, Results, Run
from ..run import AUTHOR, Case, Measures
from ..sweep import validate_seeds
from .event_translator import EventTranslator
from .name_encoder import RecordedNameEncoder


def score_history(
    project: ProjectView | str | os.PathLike[str],
    method: object = None,
    strategy: object = None,
    *,
    selector: object = None,
    seeds: Iterable[int] | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> Results:
    """Score the share of each round's marks that a method predicts before they are given.

    Args:
        project: The recorded project, or its directory. It is only read.
        method: The method to score. By default the project's own.
        strategy: The strategy to score. By default the project's own.
        selector: The selector to run and to name in the results. The marks are the recorded ones,
            so it does not affect the score.
        seeds: One run is made for each. By default, the project's seed.
        on_progress: Receives the progress.

    Returns:
        A run for each seed, with the measures `round`, `marks` and `predicted`, for `compare`.

    Raises:
        BirchlogError: The history has no marks, or a plugin or a seed is invalid.
    """
    if isinstance(project, ProjectView):
        return _score_view(project, method, strategy, selector, seeds, on_progress)
    with factory.open(project) as view:
        return _score_view(view, method, strategy, selector, seeds, on_progress)


def _score_view(
    view: ProjectView,
    method: object,
    strategy: object,
    selector: object,
    seeds: Iterable[int] | None,
    on_progress: ProgressCallback,
) -> Results:
    setup = view.setup
    history = list(resolve_undo_status(reversed(list(view.records()))))[::-1]
    if not any(record.is_active and _has_marks(record.event) for record in history):
        raise BirchlogError("This history has no marks to predict. Label some items first.")
    if method is None:
        method = resolve_method(setup.method, None, setup.parameters)
        if strategy is not None and not uses_strategy(method):
            method, _ = choose_plugins(None, strategy)
    if strategy is None:
        strategy = setup.strategy if uses_strategy(method) else DEFAULT_STRATEGY
    if selector is None:
        selector = ev.DEFAULT_SELECTOR
    runs = [
        _score_run(view, history, Case(HISTORY, method, strategy, seed, selector), on_progress)
        for seed in validate_seeds([setup.seed] if seeds is None else seeds)
    ]
    name = view.path.name if view.path else "a project in memory"
    rows, columns = view.points.shape
    data = DatasetInfo(name, rows, columns, len(view.names), _hash_history(history))
    conditions = Conditions(len(runs[0].measures["round"]), 0.0, setup.clusters, setup.entries)
    return Results(1, ev.REVISION, data, conditions, runs)


def _score_run(
    view: ProjectView, history: list[ResolvedRecord], case: Case, on_progress: ProgressCallback
) -> Run:
    created = history[0].event
    assert isinstance(created, ev.Created)
    setup, recorded = created.setup, create_initial_state(created.setup, created.revision)
    evolve(recorded, created)
    name_encoder = RecordedNameEncoder()
    on_progress("Clustering")
    with factory.create(
        None,
        _load_features(view, created.batch),
        clusters=setup.clusters,
        entries=setup.entries,
        quantization=view.setup.grid,
        author=AUTHOR,
        origin=ev.Origin(embedder="recorded"),
        create_text_encoder=lambda _: name_encoder,
        **case.settings,
    ) as project:
        translator = EventTranslator(project, recorded, partial(_load_features, view), name_encoder)
        rounds: list[Measures] = [
            {"round": number, "marks": len(outcomes), "predicted": sum(outcomes) / len(outcomes)}
            for number, outcomes in enumerate(
                _iterate_rounds(project, translator, history, on_progress), 1
            )
            if outcomes
        ]
        return case.create_run(project, rounds)


def _iterate_rounds(
    project: Project,
    translator: EventTranslator,
    history: list[ResolvedRecord],
    on_progress: ProgressCallback,
) -> Iterator[list[bool]]:
    """For each recorded round, and for the marks after the last, which marks were predicted."""
    outcomes: list[bool] = []
    for record in history[1:]:
        on_progress("Feeding the history", record.position, len(history))
        if not record.is_active:
            translator.advance_position(record.event)
            continue
        outcomes += translator.translate_event(record.event)
        if isinstance(record.event, ev.Reclustered):
            yield outcomes
            outcomes = []
            translator.copy_typed_names()
            project.recluster()
            translator.begin_round()
    yield outcomes


def _load_features(view: ProjectView, batch: ev.Batch) -> Floats:
    """Features that land on the very points that the project has stored."""
    return dequantize_points(view.points[batch.first_row :][: batch.count], view.setup.grid)


def _has_marks(event: ev.Event) -> bool:
    return isinstance(event, ev.Reviewed) and bool(event.marks)


def _hash_history(history: list[ResolvedRecord]) -> str:
    """Covers the items and what was done to them, so a copy of the project has the same."""
    digest = xxhash.xxh3_128()
    for event in (record.event for record in history if record.is_active):
        if isinstance(event, ev.Created | ev.ItemsEmbedded):
            digest.update(event.batch.points.encode())
        elif isinstance(event, ev.Action):
            digest.update(msgspec.msgpack.encode(event))
    return digest.hexdigest()
