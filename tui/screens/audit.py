"""The Audit tab: a random sample of the predictions, and the accuracy that it shows."""

from functools import partial
from math import sqrt
from typing import ClassVar

from textual.binding import BindingType

from ...engine.text import format_count
from ...store.history.descriptions import describe_audit_withdrawal
from ...store.view import ProjectView
from ..bindings import create_bindings
from ..dialogs.prompt import Choice, Prompt
from ..services import Services
from ..status_messages import describe_estimate, format_lower_bound
from ..tasks import do_nothing
from ..view_models import read_tiles
from .page import PageScreen
from .page_sources import Page, PageRequest, PageSource

AUDIT_SIZE = 100
SUGGESTED_SIZES = (50, 100, 200, 400, 1000)


class AuditSource(PageSource):
    help_text = (
        "Suggestions are the hardest items, so they say little about the rest. An audit draws "
        "predicted items at random. Correct them as on any page. The sample is scored once every "
        "item in it has an answer, and the answers count as labels too."
    )
    footer_actions = ("confirm", "move", "reject", "zoom", "undo", "back")
    empty_footer_actions = ("draw", "draw_size", "export", "back")
    optional_actions = ("cluster",)  # Labelling unseen items of the sample would bias the result.
    starts_rounds = False  # A round would change the predictions that are being audited.
    repeats_skipped = True  # Leaving out the hard items would bias the estimate upwards.

    def read_page(self, view: ProjectView, request: PageRequest) -> Page:
        items = [(row, cluster, "") for cluster, rows in view.audit_rows().items() for row in rows]
        hint = f"Audit: {len(items):,} to go. Correct the wrong ones, then press {{confirm}}."
        items = [item for item in items if request.is_match[item[0]]]
        items.sort(key=lambda item: not request.is_eligible[item[0]])
        # The tiles show no confidence, which would bias the answers.
        return Page(read_tiles(view, items[: request.count]), hint, self._describe_result(view))

    def _describe_result(self, view: ProjectView) -> str:
        if view.embedding_progress:
            return (
                "An audit needs the whole collection\nIts sample must be drawn from all images. "
                "Come back when they are embedded."
            )
        again = f"{{draw}} draws {AUDIT_SIZE} more, and {{draw_size}} another number."
        if estimate := view.accuracy:
            title = f"At least {format_lower_bound(estimate)} of the predictions are right"
            return f"{title}\n{describe_estimate(estimate)} {again}"
        if withdrawal := view.audit_withdrawal:
            return f"The audit was withdrawn\n{describe_audit_withdrawal(withdrawal)} {again}"
        return (
            f"How good are the predictions?\nPress {{draw}} to draw {AUDIT_SIZE} at random, or "
            "{draw_size} to choose the number. Correct the wrong ones, and you get the accuracy "
            "of the rest, with its margin."
        )


class AuditScreen(PageScreen):
    BINDINGS: ClassVar[list[BindingType]] = create_bindings("draw", "draw_size")

    def __init__(self, services: Services) -> None:
        super().__init__(services, AuditSource())

    def _allow_new_sample(self) -> bool:
        if self.row_filter:
            self.services.show_message("Clear the filter first: a sample covers all predictions.")
        elif self.grid.tiles:
            text = "Finish this sample first: dropping one that looks bad would bias the result."
            self.services.show_message(text)
        return self.guard.is_page_visible and not (self.row_filter or self.grid.tiles)

    def _draw_sample(self, size: int) -> None:
        self.guard.block()
        self.services.start_write(
            lambda project: project.audit(size), lambda _: self.restart_pages(), self.guard.unblock
        )

    def action_draw_sample(self) -> None:
        if self._allow_new_sample():
            self._draw_sample(AUDIT_SIZE)

    async def action_choose_sample_size(self) -> None:
        summary = self.client.summary
        population = summary.item_count - summary.confirmed_count

        def create_choice(size: int) -> Choice:
            if size >= population:
                label = f"all {format_count(population, 'prediction')}"
            else:
                # The half-width of a 95% interval at an accuracy of one half, where it is widest.
                margin = 98 * sqrt((1 - size / population) / size)
                label = f"{size:,} (about ±{min(50, margin):.2g} points)"
            return Choice(label, partial(self._draw_sample, size))

        def get_choices(text: str) -> list[Choice]:
            if not text:
                return [create_choice(size) for size in SUGGESTED_SIZES if size < population]
            digits = text.replace(",", "")
            if digits.isdecimal() and len(digits) < 10 and int(digits) > 0:
                return [create_choice(int(digits))]
            return [Choice("Type a whole number above 0.", do_nothing, completion=text)]

        if self._allow_new_sample():
            await self.app.push_screen(Prompt("Size of the sample", get_choices))
        else:
            self.guard.discard_typing()
