"""Features and class probabilities in .npz and Parquet files."""

import numpy as np
import pandas as pd
import pytest
from support.exchange import FEATURES, IDS, read_confirmed_names

import birchlog
from birchlog import Accept, BirchlogError
from birchlog.store.export import matrices


def test_npz_and_parquet_hold_the_same_features_and_probabilities(
    invoke_cli, labelled_project, monkeypatch
):
    monkeypatch.setattr(matrices, "VALUES_PER_CHUNK", 100)
    for name in ("out.npz", "out.parquet"):
        invoke_cli(
            "export", "p.birchlog", name, "--features", "--probabilities", "--split", "80/20"
        )
    arrays, table = np.load("out.npz"), pd.read_parquet("out.parquet")
    assert arrays["names"].tolist() == table["id"].tolist() == IDS[:20] + IDS[21:]
    step = 1 / labelled_project.setup.grid.scale
    np.testing.assert_allclose(arrays["X"], np.delete(FEATURES, 20, axis=0), atol=0.51 * step)
    np.testing.assert_array_equal(np.stack(table["features"]), arrays["X"])
    columns = [f"probability_{name}" for name in arrays["classes"]]
    np.testing.assert_array_equal(table[columns], arrays["probabilities"])
    expected_names = table["name"].fillna("cluster " + table["cluster"].astype(str))
    assert arrays["classes"][arrays["y"]].tolist() == expected_names.tolist()
    assert (arrays["confirmed"] == (table["status"] == "confirmed")).all()
    assert arrays["split"].tolist() == table["split"].tolist()


@pytest.mark.parametrize("method", ["guided", "paper"])
def test_probabilities_agree_with_the_label_and_the_confidence(digits, tmp_path, method):
    features, classes = digits[0][:600], digits[1][:600]
    project = birchlog.create(None, features, method=method)
    project.mark(Accept(str(classes[row]), [row]) for row in range(40))
    project.recluster()
    project.add(digits[0][600:610])  # They have no confidence yet.
    project.export(tmp_path / "out.npz")
    arrays = np.load(tmp_path / "out.npz")
    probabilities, chance = arrays["probabilities"], 1 / len(arrays["classes"])
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), arrays["y"])
    expected = np.maximum(project.confidence, chance)
    np.testing.assert_allclose(probabilities.max(axis=1), expected, atol=1e-4)


def test_the_second_class_is_the_nearest_one_that_has_not_rejected_the_item():
    features = np.random.default_rng(0).normal(size=(200, 2))
    features[:, 0] += np.repeat([0, 4, 12, 24], 50)
    project = birchlog.create(None, features, clusters=4)
    project.mark(Accept(name, range(50 * i, 50 * i + 5)) for i, name in enumerate("abcd"))
    project.review(project.labels[50], reject=[10])
    project.recluster()
    table = project.to_pandas(probabilities=True).query("name == 'a' and confidence < 1")
    second = table[["probability_b", "probability_c", "probability_d"]].idxmax(axis=1)
    assert second.pop(10) == "probability_c" and table["probability_b"][10] == 0
    assert set(second) == {"probability_b"}


@pytest.mark.parametrize("name", ["out.npz", "out.parquet"])
def test_an_export_is_a_source_and_imports_only_its_confirmed_rows(
    labelled_project, invoke_cli, name
):
    labelled_project.export(name, features=True, probabilities=True)
    with birchlog.create("copy.birchlog", name, clusters=4) as copy:
        assert copy.points.shape == (59, 4) and not copy.confirmed.any()
    with birchlog.create("other.birchlog", FEATURES, IDS, clusters=4) as other:
        invoke_cli("import", "other.birchlog", name)
        other.refresh()
        assert read_confirmed_names(other) == read_confirmed_names(labelled_project)


def test_an_empty_selection_keeps_its_columns(labelled_project):
    view = labelled_project.at(1)
    view.export("out.npz", confirmed=True)
    view.export("out.parquet", confirmed=True, features=True, probabilities=True)
    assert np.load("out.npz")["probabilities"].shape == (0, 4)
    assert pd.read_parquet("out.parquet").shape == (0, 11)


def test_an_unnamed_cluster_does_not_share_a_class_with_a_named_one():
    project = birchlog.create(None, FEATURES, clusters=2)
    project.rename(0, "cluster 1")
    assert project.to_polars(probabilities=True).columns[-2:] == [
        "probability_cluster 1",
        "probability_cluster 1 (unnamed)",
    ]


@pytest.mark.parametrize(
    "arguments",
    ["out.csv --features", "- --probabilities", "tree --features", "out.npy --split 80/20"],
)
def test_a_format_that_cannot_hold_an_option_is_refused(invoke_cli, labelled_project, arguments):
    with pytest.raises(BirchlogError, match=f"Leave out {arguments.split()[1]}.*parquet"):
        invoke_cli("export", "p.birchlog", *arguments.split())
