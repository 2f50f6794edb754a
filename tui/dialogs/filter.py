"""The prompt for a page's filter, which completes field names and values."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ...engine.errors import BirchlogError
from ...store import filters
from ...store.filters import RowFilter, quote_value
from ...store.history.authors import read_mark_history
from ...store.view import ProjectView
from ..services import Services
from ..tasks import do_nothing
from .prompt import Choice, Prompt

MAX_VALUE_COUNT = 50
CONFIDENCE_VALUES = ("50%", "70%", "90%", "99%")


class FilterPrompt(Prompt):
    """Edits `row_filter`, and calls `on_apply` with the new one."""

    def __init__(
        self, services: Services, row_filter: RowFilter, on_apply: Callable[[RowFilter], object]
    ) -> None:
        text = f"{row_filter.text} " if row_filter else ""
        super().__init__("Filter", self._build_choices, text)
        self._services, self._apply_callback = services, on_apply
        self._values_by_field: dict[str, list[str]] = {field: [] for field in filters.FIELDS} | {
            "class": [cluster.title for cluster in services.client.summary.clusters],
            "status": list(filters.STATUSES),
            "confidence": list(CONFIDENCE_VALUES),
        }

    def on_mount(self) -> None:
        reader = partial(_read_field_values, load_columns=self._services.client.load_columns)
        self._services.start_read(reader, self._add_field_values, (self, "values"))

    def on_unmount(self) -> None:
        self._services.tasks.cancel(self)

    def _add_field_values(self, values_by_field: dict[str, list[str]]) -> None:
        """The highlighted choice stays, since the user may be about to take it."""
        self._values_by_field |= values_by_field
        labels = [choice.label for choice in self.choices[self.highlighted_index :][:1]]
        self.update_choices()
        indexes = (index for index, choice in enumerate(self.choices) if choice.label in labels)
        self.highlighted_index = next(indexes, 0)

    def _build_choices(self, text: str) -> list[Choice]:
        completions = self._list_completions(self.input.value)
        try:
            row_filter = filters.parse_filter(text)
        except BirchlogError as error:
            return completions or [Choice(str(error), do_nothing, completion=self.input.value)]
        apply = Choice("apply" if text else "no filter", partial(self._apply_callback, row_filter))
        # A value that is partly typed is most likely meant as the first one that it begins.
        is_partial_value = bool(completions) and completions[0].completion.endswith(" ")
        return [*completions, apply] if is_partial_value else [apply, *completions]

    def _list_completions(self, text: str) -> list[Choice]:
        matches = [match for match in filters.TERM_PATTERN.finditer(text) if match[0]]
        start, term = len(text), filters.Term("", ":", "")
        if matches and matches[-1].end() == len(text):
            start, term = matches[-1].start("value"), filters.parse_term(matches[-1])
        typed = term.value.casefold()
        if term.field:
            values = self._values_by_field.get(term.field, [])
            if typed in map(str.casefold, values):
                return []
            is_comparison = term.operator != ":"
            if (is_comparison and typed) or (term.field == "confidence" and not is_comparison):
                return []
            endings = {value: f"{quote_value(value)} " for value in values}
        else:
            endings = {
                field: quote_value(field) + ("<" if field == "confidence" else ":")
                for field in self._values_by_field
            }
        return [
            Choice(label, do_nothing, completion=text[:start] + ending)
            for label, ending in endings.items()
            if label.casefold().startswith(typed)
        ]

    def get_hint(self) -> str:
        return "as in: class:cats confidence<70% -path:old/*"


def _read_field_values(
    view: ProjectView, load_columns: filters.ColumnLoader
) -> dict[str, list[str]]:
    """Return the authors, and the values of each column that has few."""
    values_by_field = {"author": read_mark_history(view).authors}
    with suppress(BirchlogError):  # A filter that names a column will give the cause.
        for column in load_columns(view):
            prefix = filters.COLUMN_PREFIX if column.name.lower() in filters.FIELDS else ""
            values = column.drop_nulls().unique().sort()
            has_few = len(values) <= MAX_VALUE_COUNT
            values_by_field[prefix + column.name] = list(filter(None, values)) if has_few else []
    return values_by_field
