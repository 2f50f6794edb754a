"""The `log`, `replay`, `diff` and `fork` commands."""

import json
import subprocess
import sys

import numpy as np
import pytest
from fault_injection import users

import birchlog


@pytest.fixture
def small_project_path(tmp_path):
    """A project with four distant clusters, in which row r is with row r % 4."""
    path = tmp_path / "short"
    features = np.tile(100 * np.eye(4), (10, 1)) + users.generate_features(0, 40)[:, :4]
    ids = [f"{row}.jpg" for row in range(40)]
    with birchlog.create(path, features, ids, clusters=4, author="ann") as ann:
        cats, dogs = ann.labels[:2].tolist()
        ann.rename(cats, "cats")  # Event 2
        ann.rename(dogs, "dogs")
        ann.review(cats, accept=[0, 4])
        with birchlog.open(path, author="bob") as bob:
            bob.review(cats, move={8: dogs})  # Event 5
            bob.review(cats, reject=[12])
            bob.undo()
    return path


def parse_descriptions(output):
    return [line.split("  ")[-1] for line in output.splitlines()]


def test_log_lists_events_newest_first(run_cli, small_project_path):
    assert parse_descriptions(run_cli("log", small_project_path, "-n", 4)) == [
        "undid event 6",
        "(undone) rejected 1 from cats",
        "moved 1 to dogs",
        "accepted 2 in cats",
    ]
    assert (
        parse_descriptions(run_cli("log", small_project_path, "--author", "bob", "--reverse"))[0]
        == "moved 1 to dogs"
    )


def test_log_as_json_has_one_line_for_each_event(run_cli, reference):
    lines = [json.loads(line) for line in run_cli("log", reference.path, "--json").splitlines()][
        ::-1
    ]
    assert [(line["position"], line["event"]["type"]) for line in lines] == [
        (record.position, type(record.event).__name__) for record in reference.records
    ]


@pytest.mark.parametrize(
    ("item", "reason", "positions"),
    [
        (
            "8.jpg",
            "8.jpg (row 8) is in dogs, confirmed by bob at event 5. It was rejected from cats.",
            [5, 1],
        ),
        ("12.jpg", "12.jpg (row 12) is in cats, predicted since event 1.", [7, 6, 1]),
    ],
)
def test_log_explains_the_label_of_an_item(run_cli, small_project_path, item, reason, positions):
    first, _, *lines = run_cli("log", small_project_path, "--item", item).splitlines()
    assert (first, [int(line.split()[0]) for line in lines]) == (reason, positions)


def test_log_shows_the_size_changes_of_a_cluster(run_cli, small_project_path):
    assert "+1 (from cats), now 11: moved 1 to dogs" in run_cli(
        "log", small_project_path, "--cluster", "dogs"
    )
    lines = run_cli(
        "log", small_project_path, "--cluster", "dogs", "--item", "8.jpg", "--json"
    ).splitlines()
    assert [json.loads(line)["position"] for line in lines] == [5, 1]
    assert "no cluster 'mice'" in run_cli("log", small_project_path, "--cluster", "mice", status=1)
    assert "No item has the id 'x'" in run_cli("log", small_project_path, "--item", "x", status=1)


def test_log_escapes_control_characters_in_names_and_authors(run_cli, small_project_path):
    with birchlog.open(small_project_path, author="\x1b[2J\udcff") as project:
        project.rename(project.labels[0], "\x1b]0;x\a\nnext")
    for output in (
        run_cli("log", small_project_path),
        run_cli("log", small_project_path, "--item", "0.jpg"),
        run_cli("diff", small_project_path),
    ):
        assert "\\x1b" in output and "\x1b" not in output
    assert len(run_cli("log", small_project_path).splitlines()) == 8


def test_log_loads_no_numba(reference):
    command = [sys.executable, "-X", "importtime", "-m", "birchlog", "log", reference.path]
    assert "numba" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_replay_reaches_the_digest_of_any_point(run_cli, reference):
    assert reference.digests[30] in run_cli("replay", reference.path, "--to", 30)
    assert "at most" in run_cli("replay", reference.path, "--to", 9999, status=1)


def test_replay_scores_another_method_for_compare(run_cli, small_project_path, tmp_path):
    assert "predicted" in run_cli(
        "replay", small_project_path, "--method", "paper", "-o", tmp_path / "score.json"
    )
    run_cli("compare", tmp_path / "score.json", tmp_path / "score.json")
    (unrelated_file := tmp_path / "notes.json").write_text("mine")
    run_cli("replay", small_project_path, "-o", unrelated_file, status=1)
    assert unrelated_file.read_text() == "mine"


def test_diff_of_two_points_counts_the_labels_that_differ(run_cli, reference):
    diff = json.loads(run_cli("diff", reference.path, "--from", 2, "--to", 90, "--json", "--items"))
    with birchlog.open(reference.path) as project:
        before, after = project.at(2).labels, project.at(90).labels
    is_kept = after[: len(before)] >= 0
    moved = np.flatnonzero(is_kept & (before != after[: len(before)]))
    assert [item["id"] for item in diff["items"]] == [f"item {row}" for row in moved]
    assert (diff["removed"], diff["added"]) == ((~is_kept).sum(), (after[len(before) :] >= 0).sum())
    assert sum(flow["items"] for flow in diff["flows"]) == len(moved) > 0


def test_diff_of_two_projects_pairs_items_by_id_and_clusters_by_overlap(
    run_cli, small_project_path, tmp_path
):
    rows = np.arange(39, 0, -1)
    features, ids = 100 * np.eye(4)[rows % 4], [f"{row}.jpg" for row in rows]
    birchlog.create(tmp_path / "other", features, ids, clusters=4, seed=5).close()
    diff = json.loads(run_cli("diff", small_project_path, tmp_path / "other", "--json", "--items"))
    assert ([item["id"] for item in diff["items"]], diff["removed"]) == (["8.jpg"], 1)


@pytest.mark.parametrize("position", [1, 20, None])
def test_a_fork_copies_the_history_up_to_a_position_and_is_writable(
    run_cli, reference, tmp_path, position
):
    options = ["--at", position] if position else []
    run_cli("fork", reference.path, tmp_path / "fork", *options)
    with birchlog.open(tmp_path / "fork") as fork:
        assert list(fork.records()) == reference.records[:position]
        assert fork.digest == reference.digests[position or -1]
        fork.add(users.generate_features(1, 3))
        assert users.has_thumbnail(fork.path)
    assert "sound" in run_cli("doctor", tmp_path / "fork")
    assert "already exists" in run_cli("fork", reference.path, tmp_path / "fork", status=1)


def test_a_fork_to_another_method_and_back_keeps_the_feedback(
    run_cli, small_project_path, tmp_path
):
    run_cli("fork", small_project_path, tmp_path / "paper", "--method", "paper", "--strategy", 1)
    with birchlog.open(small_project_path) as source, birchlog.open(tmp_path / "paper") as fork:
        assert (fork.method, fork.setup.strategy, fork.rounds) == ("paper", "1", 1)
        assert (fork.names, fork.neighborhoods) == (source.names, source.neighborhoods)
        fork.review(unnamed := fork.labels[2], accept=[2, 3])
    run_cli("fork", tmp_path / "paper", tmp_path / "guided", "--method", "guided")
    with birchlog.open(tmp_path / "guided") as fork:
        assert fork.labels[[2, 3]].tolist() == [unnamed] * 2
        assert fork.replay().rounds == 2
    assert "no method" in run_cli(
        "fork", small_project_path, tmp_path / "x", "--method", "y", status=1
    )
    assert "inside the project" in run_cli(
        "fork", small_project_path, small_project_path / "x", status=1
    )


def test_label_refuses_to_declare_classes_in_the_past(run_cli):
    message = run_cli("label", "project", "--at", "1", "--classes", "a,b", status=1)
    assert "cannot be combined with --classes" in message
