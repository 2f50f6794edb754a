"""A project that starts from a sample of its images, beside one that embedded them all first."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import birchlog
from birchlog import BirchlogError
from birchlog.sources import remaining_images
from birchlog.sources.notices import PathSkipped
from birchlog.sources.project_lookup import find_source_to_resume
from birchlog.sources.remaining_images import embed_remaining_images
from birchlog.sources.sampling import compute_source_positions
from birchlog.store.originals import find_original


@pytest.fixture
def project(create_partial_project, photo_directory, monkeypatch):
    monkeypatch.setattr(remaining_images, "MAX_BATCH_SIZE", 3)
    with birchlog.open(create_partial_project(photo_directory)) as opened:
        yield opened


def interrupt_after(image_count, action):
    """Return a progress callback that calls `action` once `image_count` images are done."""

    def on_progress(stage, done_count=0, total=None):
        if stage == remaining_images.EMBEDDING_STAGE and done_count == image_count:
            action()

    return on_progress


def raise_interrupt():
    raise KeyboardInterrupt


def test_an_interrupted_run_ends_with_the_items_of_a_whole_one(
    project, photo_directory, init_project
):
    assert project.embedding_progress == (4, 12)
    with pytest.raises(KeyboardInterrupt):
        embed_remaining_images(
            project, photo_directory, on_progress=interrupt_after(9, raise_interrupt)
        )
    assert project.embedding_progress == (7, 12)
    init_project(photo_directory, project.path)
    init_project(photo_directory, "whole.birchlog")
    project.refresh()
    with birchlog.open("whole.birchlog") as whole:
        expected, actual = whole.to_polars(features=True), project.to_polars(features=True)
    assert project.embedding_progress is None
    assert project.catalog.ids.tolist() != expected["id"].to_list() == actual["id"].to_list()
    np.testing.assert_allclose(actual["features"], expected["features"], atol=2e-3)
    project.export("labels.npy")
    assert np.load("labels.npy").tolist() == actual["cluster"].to_list()
    assert project.replay().digest == project.digest


def test_a_partial_project_is_never_shown_as_whole(project, invoke_cli, photo_directory):
    project.review(project.labels[0], accept=[0])
    status = json.loads(invoke_cli("status", project.path, "--json").stdout)
    assert not status["complete"]
    assert status["embedding"] == {"embedded_count": 4, "source_count": 12}
    assert "only 4 of 12" in invoke_cli("status", project.path).stdout
    assert "of 12" in repr(project)
    for refused in (
        project.audit,
        project.to_polars,
        lambda: project.to_polars(partial=True, split="50/50"),
        lambda: project.export("labels.npy"),
        lambda: invoke_cli("export", project.path, "-"),
        lambda: invoke_cli("import", project.path, photo_directory),
    ):
        with pytest.raises(BirchlogError, match="4 of 12 images are embedded"):
            refused()
    assert project.to_polars(confirmed=True).height == 1
    for command in (("export", project.path, "part.csv", "--partial"), ("check", project.path)):
        assert "4 of 12 images" in invoke_cli(*command).stderr
    assert pl.read_csv("part.csv").height == 4


def test_undo_passes_over_batches_and_leaves_no_trace_of_its_cluster(project, photo_directory):
    project.mark([birchlog.Accept("all", range(4))])
    embed_remaining_images(project, photo_directory)
    (cluster,) = project.names
    assert (project.labels == cluster).sum() > 4
    project.undo()
    assert not project.names and len(project.labels) == 12
    assert set(project.labels) == set(project.at(1).labels)


def test_a_source_that_changes_between_runs_keeps_its_order(project, photo_directory, write_photo):
    removed_id, moved_id = project.catalog.ids.tolist()[:2]
    project.remove([0])
    (photo_directory / moved_id).rename(photo_directory / "moved.jpg")
    write_photo(photo_directory / "amber" / "1.jpg")
    write_photo(photo_directory / "green" / "4.jpg")
    (photo_directory / "broken.jpg").write_bytes(b"not an image")
    notices = []
    embed_remaining_images(project, photo_directory, on_notice=notices.append)
    assert [type(notice) for notice in notices] == [PathSkipped]
    numbers = {"amber": [1], "blue": [1, 2, 3, 10], "green": [1, 2, 3, 4, 10], "red": [1, 2, 3, 10]}
    expected = [f"{colour}/{number}.jpg" for colour in numbers for number in numbers[colour]]
    expected.remove(removed_id)
    expected.remove(moved_id)
    ids = project.to_polars()["id"].to_list()
    ids.remove(moved_id)
    assert ids == expected


def test_a_source_that_disappears_leaves_the_project_partial(project, photo_directory, monkeypatch):
    stream_images, moved_path = remaining_images.stream_images, photo_directory.with_name("moved")
    notices = []

    def stream_after_move(*arguments):
        photo_directory.rename(moved_path)
        return stream_images(*arguments)

    with monkeypatch.context() as patch, pytest.raises(BirchlogError, match="There is no file"):
        patch.setattr(remaining_images, "stream_images", stream_after_move)
        embed_remaining_images(project, photo_directory, on_notice=notices.append)
    assert project.embedding_progress == (4, 12) and not notices
    with pytest.raises(BirchlogError, match="lacks most of its images"):
        embed_remaining_images(project, moved_path / "red")
    embed_remaining_images(project, moved_path)
    assert project.to_polars().height == 12
    for row, id_ in enumerate(project.catalog.ids.tolist()):
        assert find_original(project, row) == str(moved_path / id_)


def test_images_that_were_missing_for_a_while_are_embedded(project, photo_directory, monkeypatch):
    stream_images, moved_path = remaining_images.stream_images, photo_directory.with_name("moved")

    def stream_while_unmounted(*arguments):
        monkeypatch.setattr(remaining_images, "stream_images", stream_images)
        photo_directory.rename(moved_path)
        yield from stream_images(*arguments)
        moved_path.rename(photo_directory)

    monkeypatch.setattr(remaining_images, "stream_images", stream_while_unmounted)
    notices = []
    embed_remaining_images(project, photo_directory, on_notice=notices.append)
    assert project.to_polars().height == 12 and not notices


def test_add_tells_the_moved_source_from_other_images_with_its_names(
    project, photo_directory, invoke_cli
):
    expected_ids = [str(p.relative_to(photo_directory)) for p in photo_directory.glob("*/*.jpg")]
    other_path = shutil.copytree(photo_directory, "other")
    for path in Path(other_path).glob("*/*.jpg"):
        path.write_bytes(path.read_bytes() + b"\0")
    with pytest.raises(BirchlogError, match="lacks most of its images"):
        embed_remaining_images(project, Path(other_path))
    invoke_cli("add", project.path, photo_directory.rename("moved"))
    project.refresh()
    assert sorted(project.to_polars()["id"]) == sorted(expected_ids)


def test_a_table_resumes_with_its_options_and_takes_labels_in_its_order(
    create_partial_project, photo_directory, invoke_cli
):
    names = sorted(str(path.relative_to(photo_directory)) for path in photo_directory.glob("*/*"))
    pl.DataFrame({"id": range(100, 112), "image": names[::-1]}).write_csv("items.csv")
    path = create_partial_project(Path("items.csv"), images=photo_directory)
    with birchlog.open(path) as project:
        embed_remaining_images(project, Path("items.csv"))
    colours = [name.partition("/")[0] for name in names[::-1]]
    pl.DataFrame({"label": colours}).write_csv("labels.csv")
    invoke_cli("import", path, "labels.csv")
    with birchlog.open(path) as project:
        assert project.to_polars()["name"].to_list() == colours


def test_a_backup_goes_on_and_add_completes_it(project, photo_directory, invoke_cli):
    with pytest.raises(KeyboardInterrupt):
        embed_remaining_images(
            project, photo_directory, on_progress=interrupt_after(9, raise_interrupt)
        )
    birchlog.backup(project.path, "backup.zip")
    birchlog.restore("backup.zip", "restored")
    assert "Added 5 items" in invoke_cli("add", "restored", photo_directory).stderr
    with birchlog.open("restored") as restored:
        assert restored.to_polars().height == 12


def test_only_its_creator_resumes_a_project_without_naming_the_source(project, photo_directory):
    assert find_source_to_resume(project, project.path) == photo_directory
    with birchlog.open(shutil.copytree(project.path, "received")) as received:
        assert find_source_to_resume(received, received.path) is None
        assert find_source_to_resume(received, photo_directory) == photo_directory


@given(st.lists(st.sampled_from(["stored", "new", "deleted"]), max_size=12))
def test_positions_sort_any_later_listing(kinds):
    first_listing = [index for index, kind in enumerate(kinds) if kind != "new"]
    listing = [index for index, kind in enumerate(kinds) if kind != "deleted"]
    rows = np.array([first_listing.index(i) if i in first_listing else -1 for i in listing], int)
    positions = compute_source_positions(rows, np.arange(len(first_listing), dtype=float))
    assert (np.diff(positions) > 0).all()
    assert (positions[rows >= 0] == rows[rows >= 0]).all()
