"""The outcome of the regression gate, as text, Markdown or JSON."""

import re
from dataclasses import dataclass
from itertools import chain

import msgspec

from ...engine.text import escape_unprintable, format_count
from ..gate import FALSE_ALARM_RATE, Difference, Verdict
from .tables import align_table

HEADINGS = ["", "old", "new", "change", "95% interval", "p", ""]


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. It is true if the gate passed, and prints as a table."""

    differences: list[Difference]
    tolerance: float
    effort_tolerance: float
    notes: list[str]
    """What was left out, and which settings differ."""

    @property
    def outcome(self) -> str:
        """One of "failed", "undecided" (too few seeds), "inconclusive" and "passed"."""
        verdicts = {difference.verdict for difference in self.differences}
        if Verdict.DROPPED in verdicts:
            return "failed"
        if Verdict.TOO_FEW_SEEDS in verdicts:
            return "undecided"
        return "inconclusive" if Verdict.INCONCLUSIVE in verdicts else "passed"

    @property
    def passed(self) -> bool:
        """Whether `outcome` is "passed" or "inconclusive"."""
        return self.outcome in ("passed", "inconclusive")

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        table = [HEADINGS, *map(_format_cells, self.differences)]
        top, *rows = (f"  {line}" for line in align_table(table, left_aligned=(0, 6)))
        blocks = ([heading, *lines] for heading, lines in self._group_rows(rows).items())
        lines = [top, *chain.from_iterable(blocks), "", *self.notes, self._format_conclusion()]
        return "\n".join(map(escape_unprintable, lines))

    def to_markdown(self) -> str:
        """Return the conclusion and a table for each scenario and variant, as GitHub's Markdown."""
        header = _format_markdown_row(["score", *HEADINGS[1:-1], "verdict"])
        alignment = "|:--|--:|--:|--:|--:|--:|:--|"
        rows = [_format_markdown_row(_format_cells(difference)) for difference in self.differences]
        tables = (
            "\n".join([_format_code_span(heading), "", header, alignment, *lines])
            for heading, lines in self._group_rows(rows).items()
        )
        notes = (f"- {_format_code_span(note)}" for note in self.notes)
        title = f"### birchlog compare: {self.outcome}"
        return "\n\n".join([title, self._format_conclusion(), *tables, *notes])

    def to_json(self) -> str:
        """Return the comparison as JSON. With one seed, the bounds are null."""
        differences = [
            difference._asdict()
            | {
                "change": difference.change.mean,
                "low": difference.change.low,
                "high": difference.change.high,
                "dropped": difference.dropped,
            }
            for difference in self.differences
        ]
        fields = {"passed": self.passed, "outcome": self.outcome, **vars(self)}
        return msgspec.json.encode(fields | {"differences": differences}).decode()

    def _group_rows(self, rows: list[str]) -> dict[str, list[str]]:
        """Return `rows`, one for each difference, by scenario, variant and seed count."""
        groups: dict[str, list[str]] = {}
        for difference, row in zip(self.differences, rows, strict=True):
            seeds = format_count(difference.seeds, "seed")
            heading = f"scenario {difference.scenario}, {difference.variant}, {seeds}"
            groups.setdefault(heading, []).append(row)
        return groups

    def _format_conclusion(self) -> str:
        limit = f"by more than {self.tolerance:g}"
        if any(difference.is_cost for difference in self.differences):
            limit += f" (effort: {100 * self.effort_tolerance:g}%)"
        if self.outcome == "passed":
            return f"Passed: nothing dropped {limit}."
        if self.outcome == "failed":
            scores = format_count(sum(item.dropped for item in self.differences), "score")
            return (
                f"Failed: {scores} dropped {limit}, significantly at {FALSE_ALARM_RATE:.0%} over "
                "the whole comparison."
            )
        seed_counts = [item.seeds_needed for item in self.differences if item.seeds_needed]
        prefix = "Passed, but inconclusive" if self.passed else "Not passed"
        return (
            f"{prefix}: {format_count(len(seed_counts), 'score')} dropped {limit}, with too few "
            f"seeds to decide whether by chance. Run both sides with --seeds "
            f"0-{min(seed_counts) - 1} or more."
        )


def _format_cells(difference: Difference) -> list[str]:
    precision, change = (",.0f" if difference.is_cost else ".3f"), difference.change
    numbers = [format(value, precision) for value in (difference.old, difference.new)]
    test = ["one seed", "-"]
    if difference.seeds > 1:
        interval = f"{change.low:+{precision}} to {change.high:+{precision}}"
        test = [interval, f"{difference.p_value:.3f}"]
    return [difference.score, *numbers, f"{change.mean:+{precision}}", *test, difference.verdict]


def _format_markdown_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _format_code_span(text: str) -> str:
    """Return `text` as inline code. Unlike backslashes, that also disables mentions and links."""
    fence = "`" + max(re.findall("`*", text), key=len)
    return f"{fence} {escape_unprintable(text)} {fence}"
