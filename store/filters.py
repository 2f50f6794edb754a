"""Filters such as `class:cats confidence<70%`: their syntax, and the rows that match them."""

import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..engine.errors import BirchlogError
from ..engine.numerics.arrays import Bools
from ..engine.text import format_names
from .history.authors import read_mark_history
from .history.descriptions import get_cluster_title
from .view import ProjectView

if TYPE_CHECKING:
    import polars as pl

FIELDS = ("class", "status", "confidence", "author", "path", "text")
STATUSES = ("predicted", "confirmed", "rejected", "skipped")
COLUMN_PREFIX = "column."  # Selects a column whose name is also in FIELDS.
COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
TERM_PATTERN = re.compile(
    r"""(?P<negation>-(?=\S))?
    (?:(?P<field>"[^"]+"|[^\s":<>=]+)(?P<operator><=|>=|[:<>=]))?
    (?P<value>"(?:[^"]|"")*"?|\S*)""",
    re.VERBOSE,
)

type ColumnLoader = Callable[[ProjectView], pl.DataFrame]
"""Returns the source table's other columns as text, with one row for each row of the project."""


class Term(NamedTuple):
    """One condition. An empty `field` stands for the text or the path."""

    field: str
    operator: str
    value: str
    is_negated: bool = False


@dataclass(frozen=True)
class RowFilter:
    """All terms must hold, except that `:` terms for one field are alternatives."""

    text: str = ""
    terms: tuple[Term, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.terms)

    def list_values(self, field: str) -> list[str]:
        """Return the values that the terms ask for in `field`, in lower case."""
        return [t.value.lower() for t in self.terms if t.field == field and not t.is_negated]


def quote_value(value: str) -> str:
    """Return `value` as it is written in a filter."""
    if re.fullmatch(r'[^\s":<>=]+', value):
        return value
    return '"' + value.replace('"', '""') + '"'


def _unquote(text: str) -> str:
    if not text.startswith('"'):
        return text
    return re.sub(r'"("?)', r"\1", text[1:])


def parse_term(match: re.Match[str]) -> Term:
    """Return the term of a match of `TERM_PATTERN`, without validating it."""
    field = _unquote(match["field"] or "")
    return Term(
        field.lower() if field.lower() in FIELDS else field,
        match["operator"] if match["operator"] in COMPARISONS else ":",
        _unquote(match["value"]),
        bool(match["negation"]),
    )


def parse_filter(text: str) -> RowFilter:
    """Return the filter that `text` spells.

    Raises:
        BirchlogError: A term has a value or an operator that its field does not take.
    """
    terms = tuple(parse_term(match) for match in TERM_PATTERN.finditer(text) if match[0])
    for term in terms:
        if term.field == "confidence" and term.operator == ":":
            raise BirchlogError("Compare the confidence, as in confidence<70%.")
        if term.operator != ":":
            if term.field in FIELDS and term.field != "confidence":
                raise BirchlogError(f"{term.field} is not a number: write {term.field}:VALUE.")
            _parse_number(term)
        elif term.field == "status" and term.value.lower() not in STATUSES:
            raise BirchlogError(f"status must be one of {', '.join(STATUSES)}.")
        elif term.field in FIELDS and not term.value:
            raise BirchlogError(f"{term.field}: needs a value.")
    return RowFilter(text.strip(), terms)


def _parse_number(term: Term) -> float:
    """Return the number in `term`. A confidence above 1 is a percentage."""
    is_confidence = term.field == "confidence"
    try:
        number = float(term.value.removesuffix("%") if is_confidence else term.value)
    except ValueError:
        raise BirchlogError(
            f"{term.field}{term.operator} needs a number, got {term.value!r}."
        ) from None
    is_percentage = is_confidence and (term.value.endswith("%") or number > 1)
    return number / 100 if is_percentage else number


def match_rows(
    view: ProjectView,
    row_filter: RowFilter,
    skipped_rows: Collection[int],
    load_columns: ColumnLoader,
) -> Bools:
    """Return a mask of the live rows of `view` that match `row_filter`.

    Args:
        view: The project.
        row_filter: The filter.
        skipped_rows: The rows that have the status "skipped".
        load_columns: Called only if a term names a column.

    Raises:
        BirchlogError: A term names an unknown class, author or column.
    """
    is_match = view.labels >= 0

    def match_term(term: Term) -> Bools:
        # Another process may have added rows meanwhile.
        return _match_term(view, term, skipped_rows, load_columns)[: len(is_match)]

    for (_, term_operator, is_negated), group in groupby(
        sorted(row_filter.terms, key=_get_group_key), _get_group_key
    ):
        terms = list(group)
        masks = np.array(list(map(match_term, terms)))
        if is_negated:
            is_match &= ~masks.any(axis=0)
        elif term_operator == ":" and terms[0].field:
            is_match &= masks.any(axis=0)
        else:
            is_match &= masks.all(axis=0)
    return is_match


def _get_group_key(term: Term) -> tuple[str, str, bool]:
    return term.field, term.operator, term.is_negated


def _match_term(
    view: ProjectView, term: Term, skipped_rows: Collection[int], load_columns: ColumnLoader
) -> Bools:
    catalog = view.catalog
    match term.field:
        case "class":
            numbers = [cluster.number for cluster in view.clusters()]
            names = view.names
            titles = [get_cluster_title(number, names) for number in numbers]
            return np.isin(view.labels, np.array(numbers)[_match_known(titles, term)])
        case "status":
            return _match_status(view, term.value.lower(), skipped_rows)
        case "confidence":
            threshold = np.float32(_parse_number(term))
            return np.asarray(COMPARISONS[term.operator](view.confidence, threshold))
        case "author":
            history = read_mark_history(view)
            is_by_author = _match_known(history.authors, term)[history.author_indexes]
            return np.isin(np.arange(len(catalog)), history.rows[is_by_author])
        case "path":
            return _match_strings(catalog.ids.tolist(), term.value, is_substring=True)
        case "text":
            return _match_strings(catalog.texts.tolist(), term.value, is_substring=True)
        case "":
            in_path = _match_strings(catalog.ids.tolist(), term.value, is_substring=True)
            return in_path | _match_strings(catalog.texts.tolist(), term.value, is_substring=True)
    return _match_column(load_columns(view), term)


def _match_status(view: ProjectView, status: str, skipped_rows: Collection[int]) -> Bools:
    is_confirmed = view.confirmed
    rows = np.arange(len(is_confirmed))
    if status == "skipped":
        return np.isin(rows, list(skipped_rows))
    if status == "rejected":
        history = read_mark_history(view)
        return np.isin(rows, history.rows[~history.is_accepted]) & ~is_confirmed
    return is_confirmed if status == "confirmed" else ~is_confirmed


def _match_known(values: Sequence[str], term: Term) -> Bools:
    is_match = _match_strings(values, term.value, is_substring=False)
    if not is_match.any():
        known = f" Use: {format_names(values, 10)}" if values else ""
        raise BirchlogError(f"There is no {term.field} {term.value!r}.{known}")
    return is_match


def _match_column(columns: pl.DataFrame, term: Term) -> Bools:
    name_by_key = {name.lower(): name for name in columns.columns}
    field = term.field.removeprefix(COLUMN_PREFIX)
    name = field if field in columns else name_by_key.get(field.lower())
    if name is None:
        raise BirchlogError(
            f"There is no field {field!r}. Use: {format_names([*FIELDS, *columns.columns], 20)}"
        )
    if term.operator == ":":
        return _match_strings(columns[name], term.value, is_substring=False)
    numbers = columns[name].cast(float, strict=False).to_numpy()
    if np.isnan(numbers).all():
        raise BirchlogError(f"The column {name!r} has no numbers to compare with {term.value}.")
    return np.asarray(COMPARISONS[term.operator](numbers, _parse_number(term)))


def _match_strings(values: Sequence[str] | pl.Series, pattern: str, is_substring: bool) -> Bools:
    """Match in any letter case. `*` stands for any text, and makes the pattern cover the value."""
    import polars as pl

    if not isinstance(values, pl.Series):
        values = pl.Series([value.encode(errors="replace") for value in values], dtype=pl.Binary)
    expression = ".*".join(map(pl.escape_regex, pattern.split("*")))
    if "*" in pattern or not is_substring:
        expression = f"^{expression}$"
    matches = values.cast(pl.String).str.contains(f"(?is){expression}")
    return matches.fill_null(False).to_numpy()
