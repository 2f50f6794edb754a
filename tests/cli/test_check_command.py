import json
from pathlib import Path

import numpy as np
import pytest

import birchlog
from birchlog.store.findings import cache


@pytest.fixture
def import_result(invoke_cli, generate_blobs):
    """The result of importing labels into the project `p`. i3 is wrong, and i51 copies i50."""
    features, labels = generate_blobs(40, 40, 40)
    features[51], labels[3] = features[50], 2
    features[20] += 3 * np.random.default_rng(1).standard_normal(24)
    birchlog.create("p", features, [f"i{row}" for row in range(120)], clusters=3).close()
    names = ["cat", "dog", "[bold]bird"]
    lines = ["id,label", *(f"i{row},{names[label]}" for row, label in enumerate(labels))]
    Path("labels.csv").write_text("\n".join(lines))
    return invoke_cli("import", "p", "labels.csv")


def test_check_lists_the_findings_as_json_and_as_tables(invoke_cli, import_result):
    findings = json.loads(invoke_cli("check", "p", "--json").stdout)
    (error,) = findings["label_errors"]
    assert (error["id"], error["name"], error["suggested_name"]) == ("i3", "[bold]bird", "cat")
    assert 0.5 < error["score"] <= 1
    assert [[item["id"] for item in group] for group in findings["duplicates"]] == [["i50", "i51"]]
    assert findings["outliers"][0]["id"] == "i20"
    lines = [line.split() for line in invoke_cli("check", "p").stdout.splitlines()]
    assert lines[2][1:] == ["[bold]bird", "cat", "i3"]
    assert ["1", "keep", "dog", "i50"] in lines and ["1", "copy", "dog", "i51"] in lines


def test_import_and_status_mention_the_findings(invoke_cli, import_result):
    for text in (import_result.stderr, invoke_cli("status", "p").stdout):
        assert "1 suspected label error, 1 duplicate group" in text and "birchlog check p" in text


def test_status_gives_each_class_with_its_source(invoke_cli, import_result):
    summary = json.loads(invoke_cli("status", "p", "--json").stdout)
    precision_by_name = {item["name"]: item["precision"] for item in summary["class_quality"]}
    assert precision_by_name["[bold]bird"]["value"] == pytest.approx(40 / 41, abs=0.01)
    assert precision_by_name["cat"]["source"] == "model"
    assert "~1  model   labelled [bold]bird, belong in cat" in invoke_cli("status", "p").stdout


def test_status_computes_nothing_slow_and_shows_it_after_check(
    invoke_cli, import_result, monkeypatch
):
    monkeypatch.setattr(cache, "MAX_QUICK_ROWS", 0)
    invoke_cli("remove", "p", "i0")
    summary = json.loads(invoke_cli("status", "p", "--json").stdout)
    assert summary["findings"]["label_errors"] is None and summary["class_quality"] is None
    assert "precision and recall: birchlog check p" in invoke_cli("status", "p").stdout
    invoke_cli("check", "p")
    summary = json.loads(invoke_cli("status", "p", "--json").stdout)
    assert summary["findings"]["label_errors"] == 1 and len(summary["class_quality"]) == 3


def test_check_without_labels_says_so_and_escapes_ids(invoke_cli):
    birchlog.create("p", np.ones((2, 3)), ["a\x1b[2J", "b"], clusters=1).close()
    result = invoke_cli("check", "p")
    assert "No label is confirmed" in result.stderr
    assert "a\\x1b[2J" in result.stdout and "\x1b" not in result.stdout
