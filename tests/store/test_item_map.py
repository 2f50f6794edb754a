"""The layout of the map."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from support.tui import create_project

from birchlog.store import item_map


def test_rows_that_are_placed_among_the_landmarks_lie_with_their_class(tmp_path, monkeypatch):
    monkeypatch.setattr(item_map, "MAX_LANDMARKS", 45)
    with create_project(tmp_path / "p") as project:
        position, layout, classes = project.position, project.get_map_layout(), project.labels
        assert layout.min() >= 0 and layout.max() <= 1 + 1e-6 and project.position == position
        classifier = KNeighborsClassifier(1).fit(layout[::2], classes[::2])
        assert classifier.score(layout[1::2], classes[1::2]) == 1
        monkeypatch.setattr(
            "birchlog.store.view.clusters.compute_layout", lambda p: np.zeros(len(p))
        )
        assert np.array_equal(project.get_map_layout(), layout)
        project.add(np.zeros((1, 4)))
        assert len(project.get_map_layout()) == len(layout) + 1


@pytest.mark.parametrize("shape", [(2, 3), (6, 1)])
def test_few_and_equal_points_get_positions(shape):
    layout = item_map.compute_layout(np.zeros(shape, np.int16))
    assert layout.shape == (shape[0], 2) and np.isfinite(layout).all()
