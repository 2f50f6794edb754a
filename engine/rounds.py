"""Run a method, for the first clustering or for a round, and turn its result into an event."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np

from . import events as ev
from .clustering.cftree import RowCountCallback, ignore_row_count
from .hard_constraints import enforce_hard_constraints
from .method import (
    Capabilities,
    InductiveMethod,
    Method,
    Outlook,
    Posterior,
    Predictor,
    Problem,
    Solution,
)
from .model.digest import compute_digests
from .model.evolve import advance_position, create_initial_state, evolve
from .model.feature_cache import FeatureCache
from .model.indexing import index_rows, index_sample
from .model.neighborhoods import Neighborhoods
from .model.state import State
from .numerics.arrays import Ints
from .numerics.random import METHOD_STREAM, SELECTOR_STREAM, RandomStream
from .paper.objective import compute_global_objective
from .paper.seeds import split_entries
from .selection.centroid_posterior import estimate_centroid_posterior
from .selection.query import Query, Selector
from .selection.queue import compute_queue, rank_alternatives
from .selection.variance_reduction import select_by_variance_reduction
from .solution_validation import validate_solution
from .strategy import Strategy


@dataclass(frozen=True)
class Engine:
    """A project's points, method, strategy and selector: all that a round needs beside a state."""

    cache: FeatureCache
    method: Method
    strategy: Strategy
    selector: Selector | None = select_by_variance_reduction
    """None skips the selection, for a caller that needs only the events."""

    def start(
        self, setup: ev.Setup, batch: ev.Batch, on_indexed: RowCountCallback = ignore_row_count
    ) -> tuple[ev.Created, Solution]:
        """Build the CF-tree of `batch`, and cluster without feedback (section 3.1).

        Args:
            setup: The settings of the new project.
            batch: Its items, whose points are in `cache`.
            on_indexed: Receives the number of rows that are indexed so far.

        Raises:
            BirchlogError: The method returned an invalid solution.
        """
        state = create_initial_state(setup, ev.REVISION)
        advance_position(state, ev.ItemsAdded(batch, ev.Update(ev.Changes(), ev.Changes(), 0.0)))
        assigns_entries = Capabilities.from_method(self.method).assigns_entries
        build_index = index_sample if assigns_entries else index_rows
        state.entries, state.threshold = build_index(
            state, self.cache, np.arange(batch.count), on_indexed
        )
        on_indexed(batch.count)
        problem = self._create_problem(state, Neighborhoods.from_knowledge(state.knowledge), 0)
        solution = validate_solution(self.method.start(problem), state)
        entries = state.entries if solution.entries is None else solution.entries
        rows = np.arange(batch.count)
        update = ev.Update(
            ev.Changes.from_rows(rows, solution.labels),
            ev.Changes.from_rows(rows, entries),
            state.threshold,
        )
        return ev.Created(setup, ev.REVISION, batch, update), self._select(problem, solution, 0)

    def solve(self, state: State) -> tuple[ev.Reclustered, Solution]:
        """Run one round (sections 3.2 and 3.4). `attach_digests` completes the event.

        Args:
            state: A snapshot that the caller does not change afterwards.

        Raises:
            BirchlogError: The method returned an invalid solution.
        """
        neighborhoods, round_number = (
            Neighborhoods.from_knowledge(state.knowledge),
            state.round_count + 1,
        )
        # CF entries are part of the logged state, so they are split for every method.
        entries = split_entries(self.cache.select_range(state).points, state.entries, neighborhoods)
        split_state = msgspec.structs.replace(state, entries=entries)
        problem = self._create_problem(split_state, neighborhoods, round_number)
        solution = validate_solution(self.method.solve(problem), split_state)
        if state.setup.pins:
            solution = enforce_hard_constraints(problem, solution)
        if solution.entries is not None:
            entries = solution.entries
        labels = ev.Changes.between(state.computed_labels, solution.labels)
        event = ev.Reclustered(
            solved_from=state.position,
            method=state.setup.method,
            revision=ev.REVISION,
            update=ev.Update(labels, ev.Changes.between(state.entries, entries), state.threshold),
            centres=solution.centres,
            constraints=solution.constraints,
            objective=compute_global_objective(
                state, problem.cache, solution.labels, neighborhoods
            ),
            digests=ev.Digests("", ""),
        )
        return event, self._select(problem, solution, round_number)

    def fit_predictor(self, state: State) -> Predictor | None:
        """Return the method's model for new points in the snapshot `state`, if it has one."""
        if not isinstance(self.method, InductiveMethod):
            return None
        neighborhoods = Neighborhoods.from_knowledge(state.knowledge)
        problem = self._create_problem(state, neighborhoods, state.round_count + 1)
        return self.method.fit_predictor(problem)

    def _create_problem(
        self, state: State, neighborhoods: Neighborhoods, round_number: int
    ) -> Problem:
        random = RandomStream(state.setup.seed, round_number, METHOD_STREAM)
        cache = self.cache.select_range(state)
        return Problem(state.freeze(), cache, self.strategy, random, neighborhoods)

    def apply_selector(self, state: State, outlook: Outlook) -> Outlook:
        """Return `outlook` with the selector's queue, for a method that gives no outlook."""
        neighborhoods = Neighborhoods.from_knowledge(state.knowledge)
        problem = self._create_problem(state, neighborhoods, state.round_count)
        return self._fill_queue(problem, outlook, None, state.labels, state.round_count)

    def _select(self, problem: Problem, solution: Solution, round_number: int) -> Solution:
        if solution.outlook is None:
            return solution
        outlook = self._fill_queue(
            problem, solution.outlook, solution.posterior, solution.labels, round_number
        )
        return replace(solution, outlook=outlook)

    def _fill_queue(
        self,
        problem: Problem,
        outlook: Outlook,
        posterior: Posterior | None,
        labels: Ints,
        round_number: int,
    ) -> Outlook:
        """Run the selector. Without a `posterior`, the default one keeps the queue of `outlook`."""
        if self.selector is None:
            return outlook
        if posterior is None:
            if self.selector is select_by_variance_reduction:
                return outlook
            posterior = estimate_centroid_posterior(problem, labels)
        random = RandomStream(problem.state.setup.seed, round_number, SELECTOR_STREAM)
        queue = compute_queue(self.selector, Query(problem, posterior, random))
        alternatives = rank_alternatives(posterior, queue)
        return msgspec.structs.replace(outlook, queue=queue, alternatives=alternatives)


def rebase_round(event: ev.Reclustered, solved: State, now: State) -> ev.Reclustered:
    """Return the round `event`, which was solved from `solved`, as it applies to `now`.

    Items that were embedded meanwhile have changed the entries. The round then keeps only its
    labels, and the next one splits the entries again.
    """
    if now.row_count == solved.row_count:
        return event
    update = ev.Update(event.update.labels, ev.Changes(), now.threshold)
    return msgspec.structs.replace(event, update=update)


def attach_digests(state: State, event: ev.Reclustered) -> ev.Reclustered:
    """Return `event` with the digests of the state that it leads to from `state`."""
    after = state.copy()
    evolve(after, event)
    return msgspec.structs.replace(event, digests=compute_digests(after))


def is_round_applicable(
    solution: Solution, solved: State, now: State, since: list[ev.Event]
) -> bool:
    """Return whether a round from the state `solved` still applies after the events `since`."""
    feedback = ev.Reviewed | ev.Answered | ev.ClusterOpened | ev.Named | ev.AuditDrawn
    background = ev.NamesEmbedded | ev.ItemsEmbedded | ev.EmbeddingFinished
    if not all(isinstance(event, feedback | background) for event in since):
        return False
    # The user and the round may each have opened a cluster, under the same number.
    opened_cluster = int(solution.labels.max()) >= solved.next_cluster
    return now.next_cluster == solved.next_cluster or not opened_cluster


def decide_upgrade(state: State, cache: FeatureCache) -> ev.Upgraded:
    """Return the event that rebuilds the entries of another revision. Labels do not change."""
    rows = np.flatnonzero(state.live)
    entries, threshold = index_rows(state, cache.select_range(state), rows)
    update = ev.Update(ev.Changes(), ev.Changes.from_rows(rows, entries[rows]), threshold)
    return ev.Upgraded(ev.REVISION, update)
