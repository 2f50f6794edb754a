"""The History tab: steps through the rounds, with what people did and which items moved."""

import asyncio
from functools import partial
from itertools import groupby
from typing import ClassVar, NamedTuple

import numpy as np
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content

from ...engine import events as ev
from ...engine.numerics.arrays import subsample_evenly
from ...engine.text import escape_unprintable, format_count
from ...store.history.descriptions import describe_event, get_cluster_title
from ...store.history.steps import Step, find_flows, read_steps
from ...store.view import ProjectView
from ..bindings import CURSOR_ACTIONS, create_bindings
from ..services import Services
from ..view_models import Summary, Tiles, read_prototypes, read_summary, read_tiles
from ..widgets.bars import KEY_STYLE, MUTED_STYLE, Bar, BarItem
from ..widgets.text_panel import TextPanel
from .base import MainScreen

MAX_LISTED_LINES = 200
DEBOUNCE_SECONDS = 0.03  # While a key is held down, only the step at which it stops is loaded.


class StepDetails(NamedTuple):
    summary: Summary
    actions: list[tuple[str, str]]  # (author, description)
    flows: list[tuple[int, str]]  # (item count, description), the largest first
    tiles: Tiles


def read_step_details(project: ProjectView, step: Step, tile_count: int) -> StepDetails:
    """Return the actions of `step`, and a sample of `tile_count` items that it moved."""
    before, after = project.at(max(1, step.start - 1)), project.at(step.stop)
    names = before.names | after.names
    actions = [
        (escape_unprintable(record.author), describe_event(record.event, names))
        for record in project.records(max(step.start, step.stop - MAX_LISTED_LINES), step.stop)
        if not isinstance(record.event, ev.Reclustered)
    ]
    old_labels, new_labels = before.labels, after.labels
    flows = find_flows(old_labels, new_labels, MAX_LISTED_LINES)
    if flows:
        rows = subsample_evenly(np.concatenate([flow.rows for flow in flows]), tile_count)
        items = [
            (row, new_labels[row], f"← {get_cluster_title(old_labels[row], names)}") for row in rows
        ]
        tiles = read_tiles(after, items)
    else:
        tiles = read_prototypes(after, after.choose(tile_count)) if step.stop == 1 else ()
    flow_lines = [
        (
            len(flow.rows),
            f"{get_cluster_title(flow.source, names)} → {get_cluster_title(flow.target, names)}",
        )
        for flow in flows
    ]
    return StepDetails(read_summary(after), actions, flow_lines, tiles)


class HistoryScreen(MainScreen):
    BINDINGS: ClassVar[list[BindingType]] = create_bindings(
        *CURSOR_ACTIONS, "play", "visit", "larger", "smaller"
    )
    footer_actions = ("play", "visit", "first", "last", "back")
    help_text = (
        "Each dot is a round, and a cross is one that was undone. {left} and {right} step, and "
        "{play} plays. The images are a sample of the items that changed cluster. {visit} shows "
        "every tab as it was then, read-only, until you press {back}."
    )

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self.grid = self.create_grid()
        self._timeline, self._panel = Bar(), TextPanel(classes="sidebar")
        self._steps: list[Step] = []
        self._step_index = 0
        self._is_playing = False

    def compose_body(self) -> ComposeResult:
        yield self._timeline
        yield Horizontal(self._panel, self.grid)

    def on_mount(self) -> None:
        self.call_after_refresh(self.handle_project_change)

    def get_hint(self) -> str:
        return "{left} {right} step through the rounds. The images are items that moved."

    def handle_project_change(self) -> None:
        project = self.client.project  # The timeline is whole, also while the past is shown.
        self.services.start_read(lambda _: read_steps(project), self._set_steps, (self, "steps"))

    def _set_steps(self, steps: list[Step]) -> None:
        index = self._step_index
        if index >= len(self._steps) - 1:
            index = sum(step.start <= self.client.summary.position for step in steps) - 1
        self._steps = steps
        self._go_to_step(index)

    def _go_to_step(self, index: int) -> None:
        if not self._steps:
            return
        self._step_index = max(0, min(len(self._steps) - 1, index))
        client, step, tile_count = self.client, self._steps[self._step_index], self.grid.capacity

        async def load_details() -> StepDetails:
            await asyncio.sleep(DEBOUNCE_SECONDS)
            return await client.read(lambda _: read_step_details(client.project, step, tile_count))

        def handle_result(details: StepDetails) -> None:
            self.preload_images(self.grid, details.tiles, partial(self._show_step, step, details))

        self.services.tasks.start(load_details, handle_result, key=(self, "load"))

    def _show_step(self, step: Step, details: StepDetails) -> None:
        self.grid.tiles, self.grid.empty_text = details.tiles, "Nothing moved"
        self._panel.set_lines(_format_step(step, details))
        if self._step_index == len(self._steps) - 1:
            self._is_playing = False
        if self._is_playing:
            pause = partial(asyncio.sleep, self.services.timing.playback_interval_seconds)
            self.services.tasks.start(
                pause, lambda _: self._continue_playback(), key=(self, "load")
            )

    def _continue_playback(self) -> None:
        if self._is_playing:
            self._go_to_step(self._step_index + 1)

    def update_bars(self) -> None:
        super().update_bars()
        current, step_count = self._step_index, len(self._steps)
        icon = "▶ " if self._is_playing else ""
        counter = BarItem.from_text(f" {icon}{current + 1} of {step_count} ", MUTED_STYLE)
        visible_count = max(1, (self.app.size.width - counter.width - 2) // 2)
        first = max(0, min(current - visible_count // 2, step_count - visible_count))
        items = [BarItem.from_text(" ")]
        for index, step in enumerate(self._steps[first : first + visible_count], first):
            link, style = ("━", KEY_STYLE) if index <= current else ("─", MUTED_STYLE)
            glyph = "✗" if step.is_undone else "•"
            if index == current:
                glyph = "◆"
            text = glyph if index == first else link + glyph
            items.append(BarItem(Content.styled(text, style), partial(self._go_to_step, index)))
        self._timeline.set_items(items, [counter])

    def action_move_cursor(self, dx: int, dy: int) -> None:
        if dx:
            self._is_playing = False
            self._go_to_step(self._step_index + dx)
        else:
            self._panel.scroll_lines(dy)

    def action_go_to_first(self) -> None:
        self._go_to_step(0)

    def action_go_to_last(self) -> None:
        self._go_to_step(len(self._steps))

    def action_resize_tiles(self, step: int) -> None:
        if self.grid.resize_tiles(step):
            self._go_to_step(self._step_index)

    def action_toggle_playback(self) -> None:
        self._is_playing = not self._is_playing
        if self._is_playing:
            self._go_to_step((self._step_index + 1) % max(1, len(self._steps)))

    def action_open_step(self) -> None:
        if self._steps:
            self.show_position(self._steps[self._step_index].stop, "clusters")


def _format_step(step: Step, details: StepDetails) -> list[Content]:
    if step.round_number:
        step_title = f"Round {step.round_number}"
    else:
        step_title = "The first clustering" if step.stop == 1 else "Since the last round"
    span = f"events {step.start} to {step.stop}" if step.start < step.stop else f"event {step.stop}"
    clusters = format_count(len(details.summary.clusters), "cluster")
    lines = [
        Content.assemble(
            (step_title, "bold"), (" (undone)" if step.is_undone else "", "$text-warning")
        ),
        Content.styled(span, MUTED_STYLE),
        Content(f"{clusters}, {details.summary.confirmed_count:,} confirmed"),
    ]
    for author, actions in groupby(details.actions, lambda action: action[0]):
        lines += [Content(), Content.styled(author, KEY_STYLE)]
        lines += [Content(f"· {description}") for _, description in actions]
    if details.flows:
        width = len(f"{details.flows[0][0]:,}")
        lines += [Content(), Content.styled("What moved", KEY_STYLE)]
        lines += [Content.assemble((f"{n:>{width},} ", "bold"), text) for n, text in details.flows]
    return lines
