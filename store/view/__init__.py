"""`ProjectView`: everything that can be read from a project.

Modules that need numba are imported where they are used: it adds 0.2 s to `status` and `log`.
"""

from typing import SupportsIndex

from ...engine.model.validation import validate_integer
from .base import Marks
from .clusters import ClusterInfo, ClusterView
from .quality import QualityView
from .search import SearchView

__all__ = ["ClusterInfo", "Marks", "ProjectView"]


class ProjectView(ClusterView, QualityView, SearchView):
    """A project at one position of its log. Reading changes nothing, and results are copies.

    Methods raise BirchlogError for an unknown or removed row, an unknown or merged cluster, and an
    argument of the wrong type or range.
    """

    def at(self, position: SupportsIndex) -> ProjectView:
        """Return the project as it was after the event at `position`."""
        position = validate_integer(position, "A position in this log", 1, self.position)
        return ProjectView(
            self._session, self._predictions, self._session.timeline.compute_state(position)
        )
