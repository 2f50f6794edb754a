"""A full disk, a read-only directory, a memory limit, and files left by a killed process."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from fault_injection import users
from support.files import read_files

import birchlog
from birchlog import BirchlogError
from birchlog.store.maintenance.salvage import verify_project
from birchlog.store.system.files import STAGING_PREFIX
from birchlog.store.system.process_identity import ProcessIdentity

NOBODY_UID = 65534


@contextmanager
def limit_resource(resource_id, soft_limit):
    before = resource.getrlimit(resource_id)
    resource.setrlimit(resource_id, (soft_limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource_id, before)


def test_a_write_fails_on_a_full_disk_and_succeeds_afterwards(project_path):
    with birchlog.open(project_path) as project:
        saved_count = project.position
        with (
            limit_resource(
                resource.RLIMIT_FSIZE, (project_path / "log" / "data.mdb").stat().st_size
            ),
            pytest.raises(
                BirchlogError, match=r"Cannot write to .* Nothing that was saved is lost"
            ),
        ):
            while True:
                project.new_cluster(f"{saved_count} " * 100)
                saved_count += 1
        assert project.position == saved_count
        project.new_cluster("later")
    assert verify_project(project_path) == saved_count + 1


def test_a_write_that_exceeds_the_disk_leaves_no_files(project_path, reference, tmp_path):
    features, new_path = users.generate_features(1, 2000), tmp_path / "new"
    birchlog.open(project_path).close()
    with birchlog.open(project_path) as project:
        before = read_files(tmp_path)
        for operation in (
            lambda: project.add(features),
            lambda: birchlog.create(new_path, features),
            lambda: birchlog.fork(project_path, new_path),
            lambda: birchlog.backup(project_path, new_path),
            lambda: birchlog.restore(reference.backup, new_path),
        ):
            with (
                limit_resource(resource.RLIMIT_FSIZE, 20_000),
                pytest.raises(BirchlogError, match="Cannot write"),
            ):
                operation()
    assert read_files(tmp_path) == before


def test_a_read_only_project_is_read_and_says_why_it_cannot_be_changed(reference):
    with tempfile.TemporaryDirectory() as directory:
        path = shutil.copytree(reference.path, Path(directory, "p"))
        for file in (Path(directory), *Path(directory).rglob("*")):
            file.chmod(0o555)
        original_uid = os.geteuid()
        os.seteuid(original_uid or NOBODY_UID)  # root may write anywhere.
        try:
            with birchlog.open(path) as project:
                assert (users.read_visible_state(project), project.share()) == (
                    reference.visible_state,
                    (0, 1),
                )
                for change in (
                    project.new_cluster,
                    lambda: project.add(users.generate_features(1, 2)),
                ):
                    with pytest.raises(BirchlogError, match=r"Permission denied.*birchlog fork"):
                        change()
        finally:
            os.seteuid(original_uid)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_the_log_grows_past_its_first_map_under_a_memory_limit(project_path):
    with birchlog.open(project_path) as project:
        used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        with (
            limit_resource(resource.RLIMIT_AS, used_bytes + (1 << 20)),
            pytest.raises(BirchlogError, match="memory limit"),
        ):
            project.new_cluster("refused")
    with (
        limit_resource(resource.RLIMIT_AS, used_bytes + (1 << 29)),
        birchlog.open(project_path, author="a" * 2**20) as project,
    ):
        for _ in range(20):
            project.new_cluster()
        assert "refused" not in project.names.values()
    assert (project_path / "log" / "data.mdb").stat().st_size > 1 << 24


def test_only_the_staging_paths_of_dead_processes_are_removed(tmp_path):
    with subprocess.Popen(["true"]) as exited_process:
        identity = ProcessIdentity.from_current_process()
    owners = [
        identity._replace(pid=exited_process.pid),
        identity._replace(start_time="0"),
        identity,
        identity._replace(machine="f"),
    ]
    staging_paths = [tmp_path / f"{STAGING_PREFIX}{owner.create_tag()}" for owner in owners]
    for staging_path in staging_paths:
        (staging_path / "log").mkdir(parents=True)
    birchlog.create(tmp_path / "p", np.eye(3)).close()
    assert [staging_path.exists() for staging_path in staging_paths] == [False, False, True, True]
