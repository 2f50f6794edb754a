"""The layout of prototypes."""

from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from birchlog.tui.widgets.principal_plane import assign_slots


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=12))
def test_prototypes_never_overlap(points):
    slots = assign_slots(np.array(points, float), 4, 3)
    assert len(set(slots)) == len(points)


def test_prototypes_keep_their_positions_where_there_is_space():
    expected = {(0, 0): (0, 2), (8, 0): (4, 2), (4, 6): (2, 0), (2, 3): (1, 1)}
    for points in permutations(expected):
        assert assign_slots(np.array(points, float), 5, 3) == [expected[point] for point in points]
