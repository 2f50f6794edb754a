"""`init`, `add`, `remove` and `search`, and finding a project again."""

import csv
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

import birchlog
from birchlog import BirchlogError
from birchlog.sources.demo import open_digits
from birchlog.sources.embedding import image_tasks
from birchlog.sources.project_creation import create_project, open_or_create
from birchlog.sources.source import ReadOptions
from birchlog.sources.source_changes import find_source_changes
from birchlog.store.items.catalog import Catalog
from birchlog.store.originals import find_original, load_item_image
from birchlog.store.progress import ignore_progress

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


def read_mtimes(directory):
    return {path: path.lstat().st_mtime_ns for path in [directory, *directory.rglob("*")]}


def list_names(directory):
    return sorted(path.name for path in Path(directory).iterdir())


def parse_csv(result):
    return list(csv.DictReader(result.stdout.splitlines()))


def read_ids_and_digest(path="p.birchlog"):
    with birchlog.open(path) as project:
        return project.catalog.ids.tolist(), project.digest


def test_a_directory_becomes_a_project_that_needs_no_originals(init_project, photo_directory):
    before = read_mtimes(photo_directory)
    init_project(photo_directory)
    assert read_mtimes(photo_directory) == before
    assert list_names(".") == ["p.birchlog", "photos"]
    shutil.rmtree(photo_directory)
    with birchlog.open("p.birchlog") as project:
        assert project.catalog.ids.tolist()[2:5] == ["blue/3.jpg", "blue/10.jpg", "green/1.jpg"]
        groups = project.labels.reshape(3, 4)
        assert (groups == groups[:, :1]).all() and len(set(groups[:, 0])) == 3
        assert np.argmax(load_item_image(project, 5, original=True).getpixel((9, 9))) == 1


def test_bad_files_are_listed_and_shift_no_row(init_project, photo_directory):
    init_project(photo_directory, "clean.birchlog")
    (photo_directory / "blue/0.jpg").touch()
    (photo_directory / "green/5.jpg").write_bytes(
        (photo_directory / "red/1.jpg").read_bytes()[:900]
    )
    messages = init_project(photo_directory).stderr
    assert "blue/0.jpg: it is empty" in messages and "green/5.jpg: it is damaged" in messages
    assert read_ids_and_digest() == read_ids_and_digest("clean.birchlog")


def test_an_interrupted_run_leaves_no_project_and_resumes(
    init_project, photo_directory, weights_directory, monkeypatch
):
    def interrupt(stage, done_count=0, total=None):
        if stage == "Embedding images" and done_count == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        options = ReadOptions(weights=weights_directory, embedder="dinov2-fast")
        create_project(photo_directory, Path("p.birchlog"), options, on_progress=interrupt)
    assert not Path("p.birchlog").exists()
    for file in Path(".p.birchlog.embedding/thumbnails").glob("*.*"):
        file.write_bytes(file.read_bytes()[:-5])  # as a kill might leave the last record

    decode = Mock(wraps=image_tasks.load_image)
    monkeypatch.setattr(image_tasks, "load_image", decode)
    assert "Resumed: 6 images" in init_project(photo_directory).stderr
    assert len({call.args[0] for call in decode.call_args_list}) == 6
    init_project(photo_directory, "whole.birchlog")
    assert read_ids_and_digest() == read_ids_and_digest("whole.birchlog")
    assert list_names(".") == ["p.birchlog", "photos", "whole.birchlog"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["photos", "nan.npy"], "already exists"),
        (["photos", "photos/p.birchlog"], "inside the photo directory"),
        (["photos", "p", "-k", 13], "too few for 13 clusters"),
        (["photos", "p", "--method", "best"], "no method"),
        (["photos", "p", "--embedder", "clip"], "no embedder"),
        (["photos", "p", "--weights", "nan.npy"], "does not hold the weights"),
        (["photos", "p", "--weights", "nan.npy", "--entries", 1], "budget of entries"),
        (["nan.npy", "p"], "NaN|nan"),
        (["nan.npy", "p", "--images", "photos"], "does not name its images"),
        (["missing.csv", "p"], "no file or directory"),
    ],
)
def test_a_refused_init_changes_no_file(invoke_cli, photo_directory, arguments, cause):
    np.save("nan.npy", [[1, 2], [np.nan, 3], [0, 0]])
    before = set(Path().rglob("*"))
    with pytest.raises(BirchlogError, match=cause):
        invoke_cli("init", *arguments)
    assert set(Path().rglob("*")) == before


def test_images_are_found_by_name_and_a_missing_one_keeps_its_row(invoke_cli, photo_directory):
    np.savez("x.npz", X=np.eye(3), names=["red/1.jpg", "gone.jpg", "blue\\2.jpg"])
    assert (
        "gone.jpg" in invoke_cli("init", "x.npz", "p.birchlog", "--images", photo_directory).stderr
    )
    with birchlog.open("p.birchlog") as project:
        red, missing, blue = (load_item_image(project, row) for row in range(3))
    assert missing is None
    assert [np.argmax(image.getpixel((0, 0))) for image in (red, blue)] == [0, 2]


def test_a_table_of_paths_is_embedded_and_its_labels_confirmed_on_request(
    init_project, photo_directory
):
    lines = [
        "photos/red/1.jpg,red,96",
        "photos/red/2.jpg,,96",
        "photos/blue/1.jpg,blue,96",
        "photos/blue/2.jpg,,96",
    ]
    Path("list.csv").write_text("\n".join(["file,kind,width", *lines]))
    init_project("list.csv", "p.birchlog", "--label-column", "kind")
    with birchlog.open("p.birchlog") as project:
        assert project.origin.embedder == "dinov2-fast"
        assert project.confirmed.tolist() == [True, False, True, False]


def test_label_makes_a_project_outside_the_photos_and_finds_it_again(
    photo_directory, weights_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(photo_directory / "red")
    with open_or_create(
        Path(".."), options=ReadOptions(weights=weights_directory), clusters=3
    ) as project:
        assert project.path == tmp_path / "photos.birchlog"
        project.rename(0, "kept")
    (tmp_path / "other/photos").mkdir(parents=True)
    for directory in (tmp_path / "other", tmp_path):
        monkeypatch.chdir(directory)
        with open_or_create(photo_directory) as project:
            assert project.names == {0: "kept"}
    with pytest.raises(BirchlogError, match="was made from"):
        open_or_create(Path("other/photos"))


def test_add_takes_only_new_content_and_finds_moved_photos(
    invoke_cli, init_project, photo_directory, write_photo
):
    init_project(photo_directory)
    invoke_cli("import", "p.birchlog", photo_directory)
    moved = photo_directory.rename("moved")
    (moved / "red/1.jpg").rename(moved / "renamed.jpg")
    write_photo(moved / "red/new.jpg")
    write_photo(moved / "red/2.jpg", "blue")  # another image under an old name
    assert "Added 2 items from moved; 11 known" in invoke_cli("add", "p.birchlog", moved).stderr
    assert "Added 0 items" in invoke_cli("add", "p.birchlog", moved).stderr
    with birchlog.open("p.birchlog") as project:
        assert project.confirmed.tolist() == [True] * 12 + [False] * 2
        assert [project.names[cluster] for cluster in project.labels[-2:]] == ["blue", "red"]
        assert project.catalog.ids[9].startswith("red/2.jpg#")
        assert project.rows_of(["renamed.jpg", "red/2.jpg"]).tolist() == [8, 12]
        assert Path(find_original(project, 8)).name == "renamed.jpg"
        assert find_original(project, 9) is None


def test_a_removed_photo_stays_out_but_an_undone_add_can_be_repeated(
    invoke_cli, init_project, photo_directory, write_photo
):
    init_project(photo_directory)
    with pytest.raises(BirchlogError, match="Nothing was removed"):
        invoke_cli("remove", "p.birchlog", "red/1.jpg", "red/7.jpg")
    invoke_cli("remove", "p.birchlog", "-", stdin="red/1.jpg\nphotos/blue/2.jpg\n")
    write_photo(photo_directory / "new.jpg")
    assert "Added 1 item" in invoke_cli("add", "p.birchlog", photo_directory).stderr
    with birchlog.open("p.birchlog") as project:
        project.undo()
    assert "Added 1 item" in invoke_cli("add", "p.birchlog", photo_directory).stderr
    invoke_cli("add", "p.birchlog", photo_directory / "red/1.jpg")
    ids = [row["id"] for row in parse_csv(invoke_cli("export", "p.birchlog", "-"))]
    assert ids[-2:] == ["new.jpg", "red/1.jpg"] and len(ids) == 12 and "blue/2.jpg" not in ids


def test_rows_added_from_a_table_are_matched_by_column_name(invoke_cli):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), ["a", "b", "c"])
    table = table.with_row_index("id")
    table[:30].write_csv("old.csv")
    table.select("c", "id", "a", "b").write_parquet("all.parquet")
    invoke_cli("init", "old.csv", "p.birchlog")
    assert "Added 10 items" in invoke_cli("add", "p.birchlog", "all.parquet").stderr
    with birchlog.open("p.birchlog") as project:
        assert project.similar(table.drop("id").row(35), 1) == [35]
    table[:1].with_columns(pl.col("a", "b", "c") * -100).write_csv("clash.csv")
    with pytest.raises(BirchlogError, match="for other items"):
        invoke_cli("add", "p.birchlog", "clash.csv")


def test_search_by_item_or_image_and_classify_change_nothing(
    invoke_cli, init_project, photo_directory, write_photo
):
    init_project(photo_directory)
    invoke_cli("import", "p.birchlog", photo_directory)
    write_photo(Path("new/a.jpg"), "green")
    write_photo(Path("new/b.jpg"), "blue")
    before = read_ids_and_digest()
    result = parse_csv(invoke_cli("search", "p.birchlog", "red/1.jpg", "-n", 3))
    assert {row["id"] for row in result} == {"red/2.jpg", "red/3.jpg", "red/10.jpg"}
    result = parse_csv(invoke_cli("search", "p.birchlog", "new/a.jpg", "-n", 4))
    assert [row["name"] for row in result] == ["green"] * 4
    result = parse_csv(invoke_cli("search", "p.birchlog", "new", "--classify"))
    assert [(row["id"], row["name"]) for row in result] == [("a.jpg", "green"), ("b.jpg", "blue")]
    assert read_ids_and_digest() == before


def test_a_file_name_that_is_not_utf8_keeps_its_image(
    invoke_cli, init_project, photo_directory, write_photo
):
    write_photo(photo_directory / os.fsdecode(b"caf\xe9.jpg"))
    init_project(photo_directory)
    assert "caf\\xe9.jpg" in invoke_cli("export", "p.birchlog", "-").stdout
    with birchlog.open("p.birchlog") as project:
        assert Path(find_original(project, 4)).is_file()


def test_an_untrusted_project_reaches_no_file_outside_its_directory(
    invoke_cli, init_project, photo_directory, write_photo
):
    secret = write_photo(Path("private/secret.jpg")).resolve()
    catalog = Catalog.from_ids(
        ["a", "b"], None, [str(secret)] * 2, ["../../private/secret.jpg", "0" * 32]
    )
    with birchlog.create("theirs.birchlog", np.eye(2), catalog=catalog) as project:
        assert load_item_image(project, 0) is None
        assert load_item_image(project, 1, original=True) is None
    with pytest.raises(BirchlogError, match="None of these items has an image"):
        invoke_cli("export", "theirs.birchlog", "tree", "--copy")

    init_project(photo_directory)
    shutil.rmtree("p.birchlog/thumbnails")
    Path("p.birchlog/thumbnails").symlink_to(secret.parent)
    with pytest.raises(BirchlogError, match="leads through a link"):
        invoke_cli("add", "p.birchlog", write_photo(Path("new.jpg")))
    assert list_names("private") == ["secret.jpg"]


def test_the_demo_has_images_and_resumes(digits):
    with open_digits() as project:
        pixels = np.asarray(load_item_image(project, 7))[..., 0]
        assert np.abs(pixels.ravel() - digits[0][7] * 255 / 16).max() <= 0.5
        project.rename(1, "one")
    with open_digits() as project:
        assert project.names == {1: "one"}


def test_one_known_id_with_other_features_stops_an_add(invoke_cli):
    features, ids = np.random.default_rng(0).normal(size=(50, 8)), list(map(str, range(100, 150)))
    np.savez("first.npz", X=features, names=ids)
    invoke_cli("init", "first.npz", "p.birchlog")
    features += 1e-3
    np.savez("recomputed.npz", X=features, names=ids)
    assert "Added 0 items" in invoke_cli("add", "p.birchlog", "recomputed.npz").stderr
    features[37] *= -1
    np.savez("second.npz", X=features, names=ids)
    with pytest.raises(BirchlogError, match="1 id, such as '137'"):
        invoke_cli("add", "p.birchlog", "second.npz")


def find_changes(source):
    with birchlog.open("p.birchlog") as project:
        return find_source_changes(project, Path(source), ReadOptions(), ignore_progress)


def test_a_replaced_file_is_noticed_and_its_new_rows_can_be_added(invoke_cli):
    features = np.random.default_rng(0).normal(size=(60, 8))
    np.save("x.npy", features[:40])
    invoke_cli("init", "x.npy", "p.birchlog")
    assert find_changes("x.npy") == (0, 0, 0)
    np.save("x.npy", features[10:])
    assert find_changes("x.npy") == (20, 0, 10)
    assert "Added 20 items" in invoke_cli("add", "p.birchlog", "x.npy").stderr
    assert find_changes("x.npy") == (0, 0, 0)


def test_changed_photos_are_noticed(init_project, photo_directory, write_photo):
    init_project(photo_directory)
    assert find_changes(photo_directory) == (0, 0, 0)
    write_photo(photo_directory / "new.jpg")
    write_photo(photo_directory / "red/1.jpg")
    (photo_directory / "red/2.jpg").unlink()
    assert find_changes(photo_directory) == (1, 1, 1)


def test_an_empty_directory_is_filled_in_place(
    invoke_cli, init_project, photo_directory, monkeypatch
):
    for name in ("project", "fork", "tree"):
        Path(name, "lost+found").mkdir(parents=True)
    inodes = {path: path.stat().st_ino for path in Path().absolute().iterdir()}
    monkeypatch.chdir("project")
    init_project(photo_directory, ".")
    invoke_cli("fork", ".", "../fork")
    invoke_cli("export", ".", "../tree")
    assert "items     12" in invoke_cli("status", ".").stdout
    assert not [name for name in list_names(".") if name.startswith(".")]
    assert {path: path.stat().st_ino for path in inodes} == inodes
