"""The Progress tab: how far the work has come, and whether the user can stop."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from ...engine.model.audit import AccuracyEstimate
from ...engine.quality.results import ClassQuality, QualityReport
from ...engine.text import format_count
from ...store.history.authors import AuthorProgress, find_disagreements, read_author_progress
from ...store.history.descriptions import describe_audit_withdrawal
from ...store.history.steps import read_steps
from ...store.view import ProjectView
from ..bindings import CURSOR_ACTIONS, create_bindings, escape_template
from ..services import Services
from ..status_messages import describe_estimate, format_lower_bound
from ..view_models import Summary, read_summary
from ..widgets.bars import KEY_STYLE, MUTED_STYLE, Bar, create_view_items, style_text
from ..widgets.text_layout import format_meter
from ..widgets.text_panel import TextPanel
from .base import MainScreen
from .page import PageScreen
from .page_sources import ClassBoundarySource
from .progress_tables import (
    format_author_table,
    format_class_header,
    format_class_line,
    format_confusion,
    format_interval,
    get_title,
)

BIN_LOWER_BOUNDS = {"99% or more": 0.99, "90 to 99%": 0.9, "70 to 90%": 0.7, "under 70%": 0.0}
CHART_GLYPHS = " ▁▂▃▄▅▆▇█"
# The clusters are stable once this many rounds in a row each move at most this share of the items.
STABLE_ROUND_COUNT, STABLE_MOVED_SHARE = 3, 0.01
LABEL_WIDTH = 14
MAX_WIDTH = 100
END_DISTANCE = 1_000_000  # More lines than any view has.
VIEWS = ("Overview", "Classes", "Team")
CLASSES_NOTE = (
    "Weakest first, with 95% intervals. Precision: the share of a class's items that belong in it. "
    "Recall: the share of those that belong in it which it has. For measured figures, audit in tab "
    "{audit}."
)


@dataclass(frozen=True)
class Progress:
    summary: Summary
    confidence_histogram: dict[str, int]  # Of the predicted items.
    moved_counts: tuple[int, ...]  # One for each round.
    estimate: AccuracyEstimate | None
    withdrawal_text: str
    pending_audit_count: int
    authors: list[AuthorProgress]
    disagreement_count: int

    @property
    def predicted_count(self) -> int:
        return self.summary.item_count - self.summary.confirmed_count


def read_progress(view: ProjectView) -> Progress:
    """Return the figures of the Progress tab."""
    confidence = view.confidence[(view.labels >= 0) & ~view.confirmed]
    rated = confidence[confidence > 0]
    cumulative_counts = [int((rated >= bound).sum()) for bound in BIN_LOWER_BOUNDS.values()]
    bin_counts = np.diff(cumulative_counts, prepend=0).tolist()
    histogram = dict(zip(BIN_LOWER_BOUNDS, bin_counts, strict=True))
    withdrawal = view.audit_withdrawal
    return Progress(
        read_summary(view),
        histogram | {"no evidence": len(confidence) - len(rated)},
        tuple(s.moved_count for s in read_steps(view) if s.round_number and not s.is_undone),
        view.accuracy,
        describe_audit_withdrawal(withdrawal) if withdrawal else "",
        sum(map(len, view.audit_rows().values())),
        read_author_progress(view),
        len(find_disagreements(view)),
    )


def read_model_findings(view: ProjectView) -> tuple[QualityReport, int]:
    """Return the quality of the classes, and the number of suspected label errors."""
    return view.estimate_class_quality(), len(view.doubts())


def get_verdict(progress: Progress) -> tuple[str, str]:
    """Return the answer to "Can I stop?", and a template with the reason.

    Only the lower bound of an audit says yes, since a method may be confident and wrong.
    """
    if embedding := progress.summary.embedding_progress:
        return "Not yet.", f"Only {embedding}, and the figures below cover only those."
    if not progress.predicted_count:
        return "Yes.", "Every item is confirmed. {export} exports the labels."
    if progress.pending_audit_count:
        items = format_count(progress.pending_audit_count, "item")
        return "Finish the audit to find out.", f"It has {items} to go, in tab {{audit}}."
    if estimate := progress.estimate:
        return (
            f"Yes, if {format_lower_bound(estimate)} right is enough.",
            f"In the last audit, {describe_estimate(estimate)} {{export}} exports the labels.",
        )
    if progress.withdrawal_text:
        return "Audit again to find out.", progress.withdrawal_text + " Draw one in tab {audit}."
    recent_counts = progress.moved_counts[-STABLE_ROUND_COUNT:]
    max_moved_count = STABLE_MOVED_SHARE * progress.summary.item_count
    if len(recent_counts) == STABLE_ROUND_COUNT and max(recent_counts) <= max_moved_count:
        return "Perhaps.", "The last rounds moved little. An audit, in tab {audit}, will tell."
    return "Probably not yet.", "The clusters still change. To measure now, audit in tab {audit}."


class ProgressScreen(MainScreen):
    BINDINGS: ClassVar[list[BindingType]] = create_bindings(
        *CURSOR_ACTIONS, "next", "previous", "view", "improve"
    )
    footer_actions = ("improve", "view", "export", "recluster", "undo", "back")
    help_text = (
        "Confirmed items are those that a person has accepted; all others are predicted. A class's "
        "precision is the share of its items that belong in it, and its recall is the share of "
        "those that belong in it which it has. Each has a 95% interval. Figures from the model are "
        "its own estimates. Those from an audit, in tab {audit}, are measurements. {improve} opens "
        "the items that teach most about a class."
    )

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._view_bar, self._panel = Bar(), TextPanel()
        self._view_index = 0
        self._class_index = 0
        self._suspect_count = 0
        self._progress: Progress | None = None
        self._quality: QualityReport | None = None

    def compose_body(self) -> ComposeResult:
        yield self._view_bar
        yield self._panel

    def on_mount(self) -> None:
        self.handle_project_change()

    def on_resize(self) -> None:
        self._update_panel()

    def update_bars(self) -> None:
        super().update_bars()
        key = self.services.keymap.format_keys("view")
        self._view_bar.set_items(create_view_items(key, VIEWS, self._view_index, self._show_view))

    def get_footer_actions(self) -> tuple[str, ...]:
        can_improve = self._current_class and self._progress and self._progress.predicted_count
        return self.footer_actions if can_improve else self.footer_actions[1:]

    def handle_project_change(self) -> None:
        """The quality of the classes needs a fit, so the rest does not wait for it."""

        def show_progress(progress: Progress) -> None:
            self._progress = progress
            self._update_panel()
            if not self.services.tasks.is_running((self, "quality")):
                start_fit()

        def start_fit() -> None:
            on_result = partial(show_findings, self.client.summary.position)
            self.services.start_read(read_model_findings, on_result, (self, "quality"))

        def show_findings(position: int, findings: tuple[QualityReport, int]) -> None:
            if position != self.client.summary.position:
                start_fit()
            current, (self._quality, self._suspect_count) = self._current_class, findings
            numbers = [quality.cluster for quality in self._quality.classes]
            has_cursor = current and current.cluster in numbers and self._class_index
            self._class_index = numbers.index(current.cluster) if current and has_cursor else 0
            self._update_panel()

        self.services.start_read(read_progress, show_progress, (self, "load"))

    # Keys

    @property
    def _current_class(self) -> ClassQuality | None:
        """The class at the cursor. The overview names the weakest, which is the first."""
        if not (self._quality and self._quality.classes) or VIEWS[self._view_index] == "Team":
            return None
        return self._quality.classes[self._class_index]

    def _show_view(self, index: int) -> None:
        self._view_index, self._class_index = index % len(VIEWS), 0
        self._panel.scroll_home(animate=False)
        self._update_panel()

    def action_cycle_view(self) -> None:
        self._show_view(self._view_index + 1)

    def action_move_cursor(self, dx: int, dy: int) -> None:
        if dx:
            self._show_view(self._view_index + dx)
        elif VIEWS[self._view_index] == "Classes" and self._quality:
            self._class_index = max(0, min(len(self._quality.classes) - 1, self._class_index + dy))
            self._update_panel()
        else:
            self._panel.scroll_lines(dy)

    def action_show_next_page(self) -> None:
        self.action_move_cursor(0, self._panel.size.height // 2)

    def action_show_previous_page(self) -> None:
        self.action_move_cursor(0, -(self._panel.size.height // 2))

    def action_go_to_first(self) -> None:
        self.action_move_cursor(0, -END_DISTANCE)

    def action_go_to_last(self) -> None:
        self.action_move_cursor(0, END_DISTANCE)

    async def action_improve_class(self) -> None:
        if quality := self._current_class:
            source = ClassBoundarySource(quality.cluster)
            await self.app.push_screen(PageScreen(self.services, source))

    # The three views

    def _update_panel(self) -> None:
        if self._progress:
            formatters = self._format_overview, self._format_classes, self._format_team
            width = min(MAX_WIDTH, self.size.width) - 5
            self._panel.set_lines(formatters[self._view_index](self._progress, width))

    def _format_template(self, template: str, style: str = "") -> Content:
        return style_text(self.services.keymap.format_template(template), style)

    def _format_overview(self, progress: Progress, width: int) -> list[Content]:
        summary, meter_width = progress.summary, max(4, width - LABEL_WIDTH - 17)
        answer, reason = get_verdict(progress)
        if self._suspect_count and not (progress.predicted_count or summary.embedding_progress):
            answer = "After a recheck."
        lines = [
            Content(),
            Content.assemble(("Can I stop?  ", KEY_STYLE), (answer, "bold")),
            self._format_template(reason),
        ]
        if weakest := self._current_class:
            advice = " {improve} labels more of it." if progress.predicted_count else ""
            lines.append(self._format_template(_describe_weakest(weakest, summary) + advice))
        if self._suspect_count:
            labels = format_count(self._suspect_count, "label")
            lines.append(self._format_template(f"Tab {{doubts}} has {labels} to recheck."))
        clusters = format_count(len(summary.clusters), "cluster")
        named_count = sum(cluster.size for cluster in summary.clusters if cluster.name)
        counts = {"confirmed": summary.confirmed_count, "under a name": named_count}
        lines += _format_title(f"{format_count(summary.item_count, 'item')} in {clusters}")
        lines += _format_meters(counts, summary.item_count, meter_width)
        if predicted_count := progress.predicted_count:
            predictions = format_count(predicted_count, "prediction")
            lines += _format_title(f"Confidence in the {predictions}")
            lines += _format_meters(progress.confidence_histogram, predicted_count, meter_width)
        if progress.moved_counts:
            height = max(2, min(8, self.size.height - 25))
            lines += _format_title("Items moved by each round")
            lines += _format_bar_chart(progress.moved_counts, meter_width, height)
        return lines

    def _format_classes(self, progress: Progress, width: int) -> list[Content]:
        if self._quality is None:
            return [Content(), Content("Estimating…")]
        classes, summary = self._quality.classes, progress.summary
        if not classes:
            return [Content(), Content("A class is rated once it has a confirmed item.")]
        height = self.size.height - 4
        confusions = [c for c in self._quality.confusions if c.item_count >= 0.5][: height // 5]
        line_count = max(1, height - 6 - (len(confusions) + 2 if confusions else 0))
        first = max(0, min(self._class_index - line_count // 2, len(classes) - line_count))
        styles = self.services.class_styles
        lines = [Content(), format_class_header(width)]
        lines += [
            format_class_line(quality, summary, styles, width, index == self._class_index)
            for index, quality in enumerate(classes[first : first + line_count], first)
        ]
        if confusions:
            lines += _format_title("Most often confused")
            lines += [format_confusion(confusion, summary, width) for confusion in confusions]
        return [*lines, Content(), self._format_template(CLASSES_NOTE, MUTED_STYLE)]

    def _format_team(self, progress: Progress, width: int) -> list[Content]:
        if not progress.authors:
            return [Content(), Content("Nobody has marked an item yet.")]
        note = "No two authors disagree."
        if count := progress.disagreement_count:
            note = (
                f"Authors disagree on {format_count(count, 'item')}. Settle that in tab {{doubts}}."
            )
        table = format_author_table(progress.authors, width)
        return [Content(), *table, Content(), self._format_template(note)]


def _describe_weakest(quality: ClassQuality, summary: Summary) -> str:
    """Return a template that gives the lower of a class's two figures."""
    is_precision = quality.precision.value <= quality.recall.value
    estimate = quality.precision if is_precision else quality.recall
    title = escape_template(get_title(summary, quality.cluster))
    figure = "of its items belong in it" if is_precision else "of those that belong in it are found"
    source = "the audit" if estimate.source == "audit" else "the model"
    return (
        f"The weakest class is {title}: {estimate.value:.0%} {figure} "
        f"({format_interval(estimate)}, by {source})."
    )


def _format_title(text: str) -> list[Content]:
    return [Content(), Content.styled(text, "bold")]


def _format_meters(counts: dict[str, int], total: int, width: int) -> list[Content]:
    return [
        Content.assemble(
            label.ljust(LABEL_WIDTH),
            *format_meter(count / total, width),
            f"{count:>10,}",
            (f"{count / total:>6.0%}", MUTED_STYLE),
        )
        for label, count in counts.items()
    ]


def _format_bar_chart(counts: tuple[int, ...], width: int, height: int) -> list[Content]:
    stride = max(1, min(3, width // len(counts)))
    counts = counts[-(width // stride) :]
    heights_in_eighths = [max(1, round(count / max(1, *counts) * 8 * height)) for count in counts]
    axis_labels = {0: "0", height - 1: f"{max(counts):,}"}
    lines = []
    for y in reversed(range(height)):
        glyphs = [CHART_GLYPHS[max(0, min(8, eighths - 8 * y))] for eighths in heights_in_eighths]
        bars = "".join((glyph * max(1, stride - 1)).ljust(stride) for glyph in glyphs)
        axis = f"{axis_labels.get(y, ''):>{LABEL_WIDTH - 1}} "
        suffix = f" last: {counts[-1]:,}" if y == 0 else ""
        lines.append(Content.assemble((axis, MUTED_STYLE), (bars, "$primary"), suffix))
    return lines
