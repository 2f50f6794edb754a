"""What is wrong with the labels and the items, and how good each class is."""

from typing import TYPE_CHECKING, SupportsIndex

from ...engine.commands import RowsLike
from ...engine.model import audit
from ...engine.model.state import AuditWithdrawal, State
from ...engine.model.validation import (
    convert_rows,
    validate_cluster,
    validate_integer,
)
from ...engine.numerics.arrays import (
    Floats,
)
from ...engine.quality.class_scores import select_boundary_rows
from ...engine.quality.label_errors import compute_label_quality, list_label_errors
from ...engine.quality.results import FindingCounts, LabelError, Outlier, QualityReport
from ...engine.queries import suggestions
from ..findings.cache import FindingCache
from ..progress import ProgressCallback, ignore_progress
from .base import BaseView

if TYPE_CHECKING:
    pass


class QualityView(BaseView):
    """The audit and the quality checks. Results are cached until they are outdated."""

    def audit_rows(self) -> dict[int, list[int]]:
        """Return the audit's rows that still need a mark, by their predicted cluster."""
        with self._lock_state() as state:
            return suggestions.group_by_cluster(*audit.get_pending_rows(state))

    @property
    def accuracy(self) -> audit.AccuracyEstimate | None:
        """The newest audit's result; None while it is incomplete, and once it is withdrawn."""
        with self._lock_state() as state:
            result = audit.evaluate_audit(state)
        return result if isinstance(result, audit.AccuracyEstimate) else None

    @property
    def audit_withdrawal(self) -> AuditWithdrawal | None:
        """Why the newest audit no longer describes the project, if it does not."""
        with self._lock_state() as state:
            result = audit.evaluate_audit(state)
        return result if isinstance(result, AuditWithdrawal) else None

    @property
    def label_quality(self) -> Floats:
        """The probability that each confirmed label is correct, and NaN for other rows.

        It is 1 for a row that a user has accepted a second time.
        """
        state = self._copy_state()
        return compute_label_quality(state, self._findings.get_label_assessment(state))

    def find_label_errors(self) -> list[LabelError]:
        """Return the confirmed rows whose `label_quality` is under 0.5, worst first."""
        state = self._copy_state()
        return list_label_errors(state, self._findings.get_label_assessment(state))

    def doubts(self) -> list[tuple[int, int]]:
        """Return (row, likelier cluster) for each of `find_label_errors`."""
        return [(error.row, error.suggested_cluster) for error in self.find_label_errors()]

    def find_duplicates(self, on_progress: ProgressCallback = ignore_progress) -> list[list[int]]:
        """Return the groups of live rows that are copies of each other, by their lowest row.

        The row to keep is first in its group: a confirmed one, then one that is not a rotated copy,
        then the image with most pixels, then the oldest row.
        """
        state = self._copy_state()
        return self._findings.get_item_scan(state, on_progress).list_duplicates(state)

    def find_outliers(self, on_progress: ProgressCallback = ignore_progress) -> list[Outlier]:
        """Return the live rows that are unlike all others, worst first, except rechecked ones."""
        state = self._copy_state()
        return self._findings.get_item_scan(state, on_progress).list_outliers(state)

    def count_findings(self) -> FindingCounts:
        """Return the number of findings of each kind that is cached, or takes under a second."""
        state, findings = self._copy_state(), self._findings
        error_count = None
        if findings.is_label_assessment_ready(state):
            error_count = len(list_label_errors(state, findings.get_label_assessment(state)))
        if not findings.is_item_scan_ready(state):
            return FindingCounts(error_count, None, None)
        scan = findings.get_item_scan(state, ignore_progress)
        return FindingCounts(
            error_count, len(scan.list_duplicates(state)), len(scan.list_outliers(state))
        )

    def estimate_class_quality(self) -> QualityReport:
        """Return the precision and recall of each cluster with a confirmed row, and the confusions.

        A figure's source is "audit" if a valid audit has sampled enough of that class.
        """
        view = self._pin_view()
        return self._findings.get_class_quality(view._copy_state(), lambda: view.confidence)

    @property
    def is_class_quality_ready(self) -> bool:
        """Whether `estimate_class_quality` is cached, or takes about a second at most."""
        return self._findings.is_class_quality_ready(self._copy_state())

    def suggest_for_class(
        self, cluster: SupportsIndex, count: SupportsIndex = 21, skip: RowsLike = ()
    ) -> dict[int, list[int]]:
        """Return unconfirmed rows on both sides of a class's boundary, by their proposed cluster.

        Args:
            cluster: The class to improve.
            count: The maximum number of rows.
            skip: Rows to leave out.
        """
        state = self._copy_state()
        rows = select_boundary_rows(
            state,
            self._session.feature_cache.select_range(state).points,
            validate_cluster(state, cluster),
            validate_integer(count, "The number of suggestions"),
            convert_rows(skip),
        )
        return suggestions.group_by_cluster(rows, state.labels[rows])

    @property
    def _findings(self) -> FindingCache:
        return FindingCache(self._session)

    def _copy_state(self) -> State:
        """Return a snapshot, so that a long computation does not hold the session's lock."""
        with self._lock_state() as state:
            return state.copy()

    def _pin_view(self) -> QualityView:
        """Return a view of the present position, which later changes do not affect."""
        return QualityView(self._session, self._predictions, self._copy_state())
