"""The lease that keeps a project to one host. Two bindfs mounts of a directory act as two hosts."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

import birchlog
from birchlog import BirchlogError
from birchlog.store.log.lmdb_environment import LmdbEnvironment
from birchlog.store.system import process_identity

HOLDER_SCRIPT = (
    "import birchlog, sys; p = birchlog.open(sys.argv[1]); p.new_cluster('x'); print(); input()"
)


@pytest.fixture
def mounts(project_path, tmp_path_factory):
    """The project's path under each of two mounts."""
    if not shutil.which("bindfs"):
        pytest.skip("bindfs is not installed")
    with ExitStack() as stack:
        mount_points = [tmp_path_factory.mktemp("a host") for _ in range(2)]
        for mount_point in mount_points:
            if subprocess.run(
                ["bindfs", "--no-allow-other", project_path.parent, mount_point]
            ).returncode:
                pytest.skip("FUSE is not usable here")
            stack.callback(subprocess.run, ["fusermount", "-uz", mount_point], check=True)
        yield [mount_point / project_path.name for mount_point in mount_points]


def test_a_second_host_gets_an_error_that_names_the_holder(mounts, run_cli):
    first_mount, second_mount = mounts
    with birchlog.open(first_mount) as first, birchlog.open(first_mount) as second:
        first.new_cluster("one")
        second.new_cluster("two")
        message = run_cli("status", second_mount, status=1)
        assert f"{os.uname().nodename} (process {os.getpid()}" in message
        assert "doctor --unlock" in message
    for step in range(4):
        with birchlog.open(mounts[(step + 1) % 2]) as project:
            assert {"one", "two", *map(str, range(step))} <= set(project.names.values())
            project.new_cluster(str(step))


def test_the_server_of_the_directory_is_a_host_too(mounts, project_path):
    with birchlog.open(project_path) as local, birchlog.open(mounts[0]):
        with pytest.raises(BirchlogError, match="taken over"):
            local.new_cluster()
        with pytest.raises(BirchlogError, match="one host at a time"):
            birchlog.open(project_path)


def test_a_process_that_exits_without_closing_leaves_no_lease(mounts, project_path):
    subprocess.run([sys.executable, "-c", HOLDER_SCRIPT, mounts[0]], input=b"\n", check=True)
    assert not list((project_path / "lease").iterdir())


def test_a_dead_holder_on_this_host_needs_no_unlocking(mounts):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER_SCRIPT, mounts[0]], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(BirchlogError, match=f"process {holder.pid}"):
            birchlog.open(mounts[1])
        holder.kill()
    with birchlog.open(mounts[1]) as project:
        assert "x" in project.names.values()


def test_a_holder_on_another_host_is_never_assumed_dead(mounts, project_path, run_cli):
    (project_path / "lease").mkdir()
    tag = process_identity.ProcessIdentity("abc", 9_999_999, "def").create_tag()
    (project_path / "lease" / f"{tag},7,ann@far").touch()
    assert "ann@far" in run_cli("status", mounts[0], status=1)
    assert "taken from  ann@far" in run_cli("doctor", "--unlock", mounts[0])
    run_cli("status", mounts[0])


def test_a_holder_that_was_replaced_stops_writing(mounts, run_cli):
    with birchlog.open(mounts[0]) as old:
        old.new_cluster("before")
        run_cli("doctor", "--unlock", mounts[1])
        with birchlog.open(mounts[1]) as new:
            new.new_cluster("after")
            for change in (old.new_cluster, lambda: old.add([[0] * 6])):
                with pytest.raises(BirchlogError, match="taken over"):
                    change()
            assert {"before", "after"} <= set(new.names.values())


def test_a_holder_replaced_in_the_middle_of_a_commit_overwrites_nothing(
    mounts, run_cli, monkeypatch
):
    append = LmdbEnvironment.append

    def append_during_takeover(environment, first, values, check):
        def take_over():
            check()
            monkeypatch.setattr(LmdbEnvironment, "append", append)
            run_cli("doctor", "--unlock", mounts[1])
            with birchlog.open(mounts[1]) as new:
                new.new_cluster("acknowledged")

        return append(environment, first, values, take_over)

    with birchlog.open(mounts[0]) as old, pytest.raises(BirchlogError, match="taken over"):
        monkeypatch.setattr(LmdbEnvironment, "append", append_during_takeover)
        old.new_cluster("too late")
    with birchlog.open(mounts[1]) as project:
        assert {"acknowledged", "too late"} & set(project.names.values()) == {"acknowledged"}
    assert "sound" in run_cli("doctor", mounts[1])
