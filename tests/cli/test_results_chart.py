"""The line chart that `simulate` prints."""

import numpy as np

from birchlog.cli.results_chart import draw_chart


def test_a_rising_line_is_drawn_from_corner_to_corner():
    lines = [line.plain for line in draw_chart(np.arange(2.0), [np.array([0.2, 0.8])], columns=24)]
    assert lines[0] == " 0.800 │" + " " * 22 + "⡠⠊ a"
    assert lines[11] == " 0.200 │⡠⠊"
