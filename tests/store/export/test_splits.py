"""`export --split`: its proportions, its priorities, and its stability under `add`."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_files

import birchlog
from birchlog import Accept, BirchlogError
from birchlog.store.view import ProjectView

CLASS_SIZES = (200, 100, 50, 20)


def generate_items(seed, class_sizes=CLASS_SIZES):
    generator = np.random.default_rng(seed)
    classes = generator.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    return generator.normal(size=(len(classes), 16)) + 6 * np.eye(16)[classes], classes


FEATURES, CLASSES = generate_items(0)


def confirm_rows(project, rows, classes=CLASSES):
    project.mark(Accept(f"class {classes[row]}", [row]) for row in rows)


def create_project(confirmed_rows, method="guided"):
    project = birchlog.create(None, FEATURES, clusters=4, method=method)
    confirm_rows(project, confirmed_rows)
    project.recluster()
    return project


def get_splits(project, split="80/10/10", **options):
    return project.to_polars(split=split, **options)["split"].to_numpy()


def count_by_class(table):
    return pd.crosstab(table["cluster"], table["split"])


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("80/10/10", {"train": 0.8, "validation": 0.1, "test": 0.1}),
        ((0.7, 0.2, 0.1), {"train": 0.7, "validation": 0.2, "test": 0.1}),
        ("70% / 30%", {"train": 0.7, "test": 0.3}),
        ("90/10/0", {"train": 0.9, "validation": 0.1}),
    ],
)
def test_each_class_has_the_requested_proportions(split, expected):
    counts = count_by_class(create_project(range(370)).to_pandas(split=split))
    assert counts.div(counts.sum(axis=1), axis=0).to_dict("records") == [expected] * 4


def test_many_small_classes_do_not_bias_the_totals():
    features, classes = generate_items(0, [15] * 16)
    project = birchlog.create(None, features)
    confirm_rows(project, range(240), classes)
    counts = count_by_class(project.to_pandas(split="80/10/10"))
    assert counts.sum().to_dict() == {"train": 192, "validation": 24, "test": 24}


def test_rounding_in_one_class_leaves_an_exact_class_exact():
    features, classes = generate_items(0, (4, 6, 4, 4, 4))
    project = birchlog.create(None, features)
    confirm_rows(project, range(22), classes)
    counts = count_by_class(project.to_pandas(split="50/25/25"))
    assert sorted(counts["test"]) == sorted(counts["validation"]) == [1, 1, 1, 1, 2]


def test_the_seed_determines_the_split():
    first, second = create_project(range(370)), create_project(range(370))
    assert (get_splits(first) == get_splits(second)).all()
    assert (get_splits(first) != get_splits(first, seed=1)).mean() > 0.2


@pytest.mark.parametrize("confirmed_count", [40, 200])
def test_confirmed_items_fill_validation_and_test_first(confirmed_count):
    table = create_project(range(confirmed_count)).to_pandas(split="80/10/10")
    for _, items in table.groupby("cluster"):
        is_confirmed, is_held_out = items["status"] == "confirmed", items["split"] != "train"
        assert (is_confirmed & is_held_out).sum() == min(is_confirmed.sum(), is_held_out.sum())
        counts = items["split"][is_confirmed].value_counts()
        assert abs(counts.get("test", 0) - counts.get("validation", 0)) <= 1


def test_a_filter_applies_before_the_split():
    splits = get_splits(create_project(range(200)), confirmed=True)
    assert pd.Series(splits).value_counts().tolist() == [160, 20, 20]


@pytest.mark.filterwarnings("ignore:Too small")
@pytest.mark.parametrize("method", ["guided", "paper"])
@pytest.mark.parametrize("confirmed_count", [0, 40, 370])
def test_adding_and_labelling_new_items_moves_no_old_one(method, confirmed_count):
    project = create_project(range(confirmed_count), method)
    classes, splits = CLASSES, get_splits(project)
    for seed in (1, 2):
        features, new_classes = generate_items(seed, (10, 60, 5, 40))
        classes = np.append(classes, new_classes)
        rows = project.add(features)
        confirm_rows(project, rows[:60], classes)
        project.recluster()
        old_splits, splits = splits, get_splits(project)
        assert (splits[: len(old_splits)] == old_splits).all()
        assert (splits == "train").mean() == pytest.approx(0.8, abs=0.03)


def test_duplicates_share_a_split_and_new_ones_join_their_originals():
    originals = np.append(np.arange(370), np.arange(100).repeat(2))
    project = birchlog.create(None, FEATURES[originals], clusters=4)
    confirm_rows(project, range(0, 570, 2), CLASSES[originals])
    project.recluster()
    splits = get_splits(project)
    assert (splits == splits[originals]).all()
    assert (splits == "test").mean() == pytest.approx(0.1, abs=0.015)
    project.add(FEATURES[200:300])
    assert (get_splits(project) == np.append(splits, splits[200:300])).all()


def test_a_large_group_of_duplicates_does_not_swamp_a_small_split():
    originals = np.append(np.arange(370), np.zeros(100, int))
    project = birchlog.create(None, FEATURES[originals], clusters=4)
    confirm_rows(project, [*range(20), *range(370, 470)], CLASSES[originals])
    project.recluster()
    assert set(get_splits(project)[originals == 0]) == {"train"}


def test_a_class_of_only_large_groups_is_in_every_split():
    originals = np.append(np.arange(370), np.arange(3).repeat(4))
    project = birchlog.create(None, FEATURES[originals], clusters=4)
    confirm_rows(project, range(382), np.where(originals < 3, 9, CLASSES[originals]))
    assert sorted(get_splits(project)[:3]) == ["test", "train", "validation"]


def test_an_add_that_links_two_splits_moves_the_group_to_train(monkeypatch):
    project = create_project(range(370))
    expected = get_splits(project)
    train_row, test_row = (expected.tolist().index(name) for name in ("train", "test"))
    project.add(FEATURES[:1] + 1)
    groups = {370: [], 371: [[test_row, 370, train_row]]}
    monkeypatch.setattr(ProjectView, "find_duplicates", lambda view, _: groups[len(view.labels)])
    expected[test_row] = "train"
    with pytest.warns(UserWarning, match="1 item changed split"):
        assert get_splits(project).tolist() == [*expected, "train"]


def test_an_undone_add_leaves_no_trace():
    project = create_project(())
    project.add(FEATURES[:50] + 0.5)
    project.undo()
    confirm_rows(project, range(370))
    assert (get_splits(project) == get_splits(create_project(range(370)))).all()


def test_items_that_are_confirmed_after_an_add_replace_predicted_ones():
    project = create_project(range(20))
    project.add(generate_items(1, (5, 5, 0, 0))[0])
    confirm_rows(project, range(200))
    held_out = project.to_polars(split="80/10/10").filter(pl.col("split") != "train")
    assert held_out["status"].to_list() == ["confirmed"] * 76


def test_labels_that_are_imported_after_an_add_are_stratified():
    project = birchlog.create(None, FEATURES[:360], clusters=2)
    project.add(FEATURES[360:])
    confirm_rows(project, range(370))
    counts = count_by_class(project.to_pandas(split="80/10/10"))
    assert sorted(counts["test"]) == sorted(counts["validation"]) == [2, 5, 10, 20]


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ("80/10/20", "sums to 110"),
        ("80", "not two or three"),
        ("", "not two or three"),
        ("70/10/10/10", "not two or three"),
        ("a/b", "not two or three"),
        (0.8, "not two or three"),
        ("110/-10", "negative"),
        ("nan/1", "non-finite"),
        ("0/50/50", "leaves train empty"),
        ("100/0/0", "leaves validation and test empty"),
    ],
)
def test_bad_fractions_are_refused(labelled_project, split, cause):
    with pytest.raises(BirchlogError, match=cause):
        labelled_project.export("out.csv", split=split)
    assert not Path("out.csv").exists()


def test_a_class_that_is_too_small_is_named_and_goes_to_train(invoke_cli, labelled_project):
    labelled_project.mark([Accept("pair", [30, 31]), Accept("triple", [32, 33, 34])])
    result = invoke_cli("export", "p.birchlog", "-", "--split", "80/10/10")
    assert "Too small to split: 'pair'." in result.stderr
    splits = pl.read_csv(result.stdout_bytes).filter(pl.col("row").is_between(30, 34))["split"]
    assert sorted(splits[:2]) == ["train"] * 2 and splits[2:].n_unique() == 3
    with pytest.warns(UserWarning, match="'pair'"):
        labelled_project.to_polars(split="80/10/10")


def test_an_empty_selection_has_an_empty_split():
    assert create_project(()).to_polars(confirmed=True, split="80/20").is_empty()


def test_a_split_tree_matches_its_table_and_can_be_imported(
    invoke_cli, init_project, photo_directory
):
    init_project(photo_directory)
    invoke_cli("import", "p.birchlog", photo_directory)
    invoke_cli("export", "p.birchlog", "tree", "--split", "50/25/25")
    table = pl.read_csv("tree/labels.csv")
    for split, size in (("train", 2), ("validation", 1), ("test", 1)):
        files = load_files(f"tree/{split}", load_content=False)
        assert files.target_names == ["blue", "green", "red"]
        assert np.bincount(files.target).tolist() == [size] * 3
        expected = "tree/" + table.filter(split=split)["file_name"]
        assert sorted(files.filenames) == sorted(expected)

    moved = table.filter(split="test", name="red").row(0, named=True)
    Path("tree", moved["file_name"]).rename("tree/train/blue/moved.jpg")
    invoke_cli("import", "p.birchlog", "tree")
    with birchlog.open("p.birchlog") as project:
        assert sorted(project.names.values()) == ["blue", "green", "red"]
        assert project.names[project.labels[moved["row"]]] == "blue"
