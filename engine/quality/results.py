"""The result types of the quality checks."""

from typing import Literal, NamedTuple

type EstimateSource = Literal["audit", "model"]


class LabelError(NamedTuple):
    """A confirmed row that probably belongs in `suggested_cluster`, and not in `cluster`."""

    row: int
    cluster: int
    suggested_cluster: int
    quality: float
    """The probability that `cluster` is correct."""


class Outlier(NamedTuple):
    """A row that is far from all others. `score` is its isolation divided by the limit."""

    row: int
    score: float


class FindingCounts(NamedTuple):
    """The number of findings of each kind. None means that they have not been computed."""

    label_errors: int | None
    duplicates: int | None
    """The number of groups."""
    outliers: int | None


class Estimate(NamedTuple):
    """A proportion with its 95% interval."""

    value: float
    low: float
    high: float
    source: EstimateSource


class ClassQuality(NamedTuple):
    """The precision and the recall of the items that are in `cluster` now."""

    cluster: int
    precision: Estimate
    recall: Estimate


class Confusion(NamedTuple):
    """An estimated `item_count` items are in `cluster`, and belong in `true_cluster`."""

    cluster: int
    true_cluster: int
    item_count: float
    source: EstimateSource


class QualityReport(NamedTuple):
    """The classes, weakest first, and the confusions between them, largest first."""

    classes: list[ClassQuality]
    confusions: list[Confusion]
