"""Files derived from private files are private too."""

import os
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.fixture(autouse=True)
def public_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_mode(path):
    return Path(path).stat().st_mode & 0o7777


def test_existing_targets_keep_their_modes(invoke_cli):
    np.save("x.npy", np.eye(4))
    Path("project").mkdir(0o700)
    invoke_cli("init", "x.npy", "project")
    invoke_cli("init", "x.npy", "public")
    Path("out.csv").touch(0o600)
    invoke_cli("export", "public", "out.csv", "--force")
    assert [get_mode(name) for name in ("project", "public", "out.csv")] == [0o700, 0o755, 0o600]


@pytest.mark.parametrize(
    ("private_path", "mode"), [(".", 0o700), ("red", 0o700), ("red/1.jpg", 0o600)]
)
def test_every_copy_of_private_photos_is_private(
    invoke_cli, init_project, photo_directory, private_path, mode
):
    (photo_directory / private_path).chmod(mode)
    init_project(photo_directory)
    invoke_cli("fork", "p.birchlog", "fork")
    invoke_cli("backup", "p.birchlog", "backup.zip")
    invoke_cli("restore", "backup.zip", "restored")
    invoke_cli("export", "p.birchlog", "tree", "--copy")
    invoke_cli("export", "p.birchlog", "labels.csv")
    for name in ("p.birchlog", "fork", "backup.zip", "restored", "tree", "labels.csv"):
        assert get_mode(name) & 0o077 == 0, name


def test_a_private_photo_that_is_added_later_hides_the_thumbnails(
    invoke_cli, init_project, photo_directory, write_photo
):
    init_project(photo_directory)
    assert get_mode("p.birchlog/thumbnails") == 0o755
    write_photo(Path("private.jpg")).chmod(0o600)
    invoke_cli("add", "p.birchlog", "private.jpg")
    assert get_mode("p.birchlog/thumbnails") == 0o700


def test_a_setgid_directory_stays_shared_with_its_group(invoke_cli):
    np.save("x.npy", np.eye(4))
    Path("x.npy").chmod(0o600)
    Path("project").mkdir()
    Path("project").chmod(0o2775)
    invoke_cli("init", "x.npy", "project")
    assert get_mode("project") == 0o2770
