"""A cache file is used only if it is intact and belongs to this directory."""

import shutil
from contextlib import closing

from fault_injection import users
from support.files import flip_bit

import birchlog
from birchlog.store.factory import open_session


def test_damaged_caches_are_rebuilt(project_path, reference):
    with birchlog.open(project_path) as project:
        project.suggest()
    for cache_file in (project_path / "cache").glob("*.*"):
        flip_bit(cache_file, cache_file.stat().st_size // 2)
    (project_path / "cache" / "99999.state").write_bytes(b"stray")
    with birchlog.open(project_path) as project:
        assert users.read_visible_state(project) == reference.visible_state


def test_a_checkpoint_is_valid_only_in_its_original_directory(project_path, reference, tmp_path):
    with closing(open_session(project_path)) as session:
        crafted = session.state.copy()
    crafted.labels[:] = 10**9
    with closing(open_session(project_path)) as session:
        session.file_cache.save("state", crafted.position, crafted)
    with birchlog.open(project_path) as project:
        assert project.labels[0] == 10**9
    with birchlog.open(shutil.copytree(project_path, tmp_path / "sent")) as copied_project:
        assert copied_project.digest == reference.digests[-1]
