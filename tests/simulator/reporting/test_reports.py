"""The figures and the HTML report of a sweep."""

import re
from base64 import b64decode

import pytest
from msgspec.structs import replace

from birchlog.simulator.reporting.figures import Plot, draw_plot, list_plots
from birchlog.simulator.reporting.html_report import render_html_report
from birchlog.simulator.results import get_curves


def test_the_figures_show_each_variants_mean_and_spread(run_sweep):
    results = run_sweep(methods=["paper", "hmrf"], strategies=[2, 6], scenarios=[1, 2], rounds=1)
    first, second, third, *_ = list_plots(results)
    assert (first.title, second.title) == ("Strategies under paper", "Strategies under hmrf")
    assert list(map(str, third.variants)) == ["paper 6", "hmrf 6"]
    panel = draw_plot(results, Plot("", third.variants)).axes[1]
    values = get_curves(results.runs[-2:], "v_measure")
    assert panel.lines[1].get_ydata() == pytest.approx(values.mean(axis=0))
    upper_bound = panel.collections[1].get_paths()[0].vertices[:, 1].max()
    assert upper_bound == pytest.approx((values.mean(axis=0) + values.std(axis=0, ddof=1)).max())


def test_the_report_needs_no_other_file_and_keeps_names_as_text(run_sweep):
    results, name = run_sweep(seeds=[0], rounds=1), r"<b>$\no$"
    runs = [replace(results.runs[0], method=name)]
    page = render_html_report(replace(results, data=replace(results.data, name=name), runs=runs))
    assert "<b>" not in page
    assert page.count(r"&lt;b&gt;$\no$") == 4
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 7
    assert all(b"<svg" in b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources)
