"""The cache files of `guided` save work, and never change a result."""

import shutil

import numpy as np
import pytest
from support.labelling import confirm_rows

import birchlog
from birchlog.engine.guided import row_table
from birchlog.engine.guided.base_model import BaseModel
from birchlog.engine.guided.gaussian_process import STORED_BLOCK_SIZE, IncrementalGaussianProcess
from birchlog.engine.guided.landmarks import LandmarkGraph
from birchlog.engine.guided.links import CellIndex
from birchlog.engine.queries import pages
from birchlog.engine.rounds import Engine
from birchlog.store.cache import artifact_files


@pytest.fixture
def project_path(tmp_path, digits, small_method, monkeypatch):
    """A closed project with a base model, added and removed rows, and several blocks of links."""
    monkeypatch.setattr(row_table, "BLOCK_ROWS", 512)
    monkeypatch.setattr(row_table, "SAVE_INTERVAL", 64)
    monkeypatch.setattr(artifact_files, "MIN_FREE_BYTES", 0)
    order = np.random.default_rng(0).permutation(len(digits[0]))
    features, classes = digits[0][order], digits[1][order]
    with birchlog.create(tmp_path / "p", features[:1200], method=small_method) as project:
        confirm_rows(project, classes, range(400))
        project.recluster()
        project.add(features[1200:])
        project.remove([700])
        project.recluster()
    return tmp_path / "p"


def solve_round(path):
    """Return the labels and the confidence of the next round, without logging it."""
    with birchlog.open(path) as project:
        session = project._session
        solution = session.engine.solve(session.state.copy())[1]
    outlook = solution.outlook
    return solution.labels.tobytes(), outlook.confidence.tobytes(), outlook.queue.tobytes()


def list_artifacts(path):
    return sorted((path / "cache").glob("*.guided-*"))


def test_a_reopened_project_loads_what_it_would_compute(project_path, monkeypatch):
    with monkeypatch.context() as patch:
        for owner, name in (
            (LandmarkGraph, "from_points"),
            (CellIndex, "fill_links"),
            (BaseModel, "fit"),
            (BaseModel, "fill_candidates"),
        ):
            patch.setattr(owner, name, None)
        appended_counts = []
        append_observations = IncrementalGaussianProcess._append_observations

        def count_rows(process, collection, rows):
            appended_counts.append(len(rows))
            append_observations(process, collection, rows)

        patch.setattr(IncrementalGaussianProcess, "_append_observations", count_rows)
        actual = solve_round(project_path)
    assert sum(appended_counts) < STORED_BLOCK_SIZE
    shutil.rmtree(project_path / "cache")
    assert actual == solve_round(project_path)


def test_damaged_and_exchanged_files_are_replaced(project_path):
    expected, file_count = solve_round(project_path), len(list_artifacts(project_path))
    for first_index in range(2):
        files = list_artifacts(project_path)
        contents = [file.read_bytes() for file in files]
        for index in range(first_index, len(files), 2):
            content = contents[index]
            flipped = content[:-1] + bytes([content[-1] ^ 1])
            files[index].write_bytes([flipped, content[:60], contents[index - 1]][index % 3])
        assert solve_round(project_path) == expected
    assert len(list_artifacts(project_path)) == file_count


def test_a_copied_cache_is_not_loaded(project_path, tmp_path, monkeypatch):
    expected, calls, from_points = solve_round(project_path), [], LandmarkGraph.from_points
    shutil.copytree(project_path, tmp_path / "copy")
    monkeypatch.setattr(
        LandmarkGraph, "from_points", lambda *args: calls.append(args) or from_points(*args)
    )
    assert solve_round(tmp_path / "copy") == expected
    assert len(calls) == 1


def test_replay_neither_loads_nor_saves_artifacts(project_path, monkeypatch):
    for name in ("load", "save"):
        monkeypatch.setattr(artifact_files.ArtifactFiles, name, None)
    with birchlog.open(project_path) as project:
        assert project.replay().digest == project.digest


def test_no_artifact_is_written_to_a_nearly_full_disk(project_path, monkeypatch):
    shutil.rmtree(project_path / "cache")
    monkeypatch.setattr(artifact_files, "MIN_FREE_BYTES", 1 << 62)
    solve_round(project_path)
    assert not list_artifacts(project_path)


def test_confidence_without_an_outlook_needs_no_round_and_no_silhouettes(
    tmp_path, digits, monkeypatch
):
    with birchlog.create(tmp_path / "paper", digits[0][:300], method="paper") as project:
        confirm_rows(project, digits[1], range(40))
        project.recluster()
        expected = project.confidence
    monkeypatch.setattr(Engine, "solve", None)
    monkeypatch.setattr(pages, "compute_silhouettes", None)
    with birchlog.open(tmp_path / "paper") as project:
        assert np.array_equal(project.confidence, expected)
