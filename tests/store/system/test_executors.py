import signal
import socket
import sys
from pathlib import Path

import pytest
from support.dask import start_dask_cluster

import birchlog
from birchlog import BirchlogError
from birchlog.sources.embedding.pipeline import process_images
from birchlog.sources.project_creation import create_project
from birchlog.sources.source import ReadOptions, Source
from birchlog.store.items.thumbnails import ThumbnailStore
from birchlog.store.progress import ignore_progress
from birchlog.store.system.executors import ClusterConfig, map_tasks

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.mark.parametrize("threads", [False, True])
def test_local_results_come_in_order(threads):
    assert list(map_tasks(abs, range(0, -30, -1), jobs=2, threads=threads)) == list(range(30))


def test_worker_processes_leave_ctrl_c_to_their_parent():
    before = signal.getsignal(signal.SIGINT)
    assert set(map_tasks(signal.getsignal, [signal.SIGINT] * 2, jobs=2)) == {signal.SIG_IGN}
    assert list(map_tasks(signal.getsignal, [signal.SIGINT], jobs=1)) == [before]


def test_a_cluster_that_loses_a_worker_embeds_as_this_machine_does(
    tmp_path, photo_directory, write_photo, weights_directory, monkeypatch
):
    for number in range(120):
        write_photo(photo_directory / f"more/{number}.jpg")

    def create_and_read_digest(name, scheduler=None, **extra_options):
        options = ReadOptions(
            weights=weights_directory, embedder="dinov2-fast", scheduler=scheduler
        )
        create_project(photo_directory, Path(name), options, **extra_options).close()
        with birchlog.open(name) as project:
            return project.digest, Path(name, "points").read_bytes()

    with start_dask_cluster(tmp_path) as cluster:

        def kill_worker(stage, done_count=0, total=None):
            if stage == "Embedding images" and done_count == 10:
                cluster.workers[0].kill()

        assert create_and_read_digest(
            "far.birchlog", cluster.address, on_progress=kill_worker
        ) == create_and_read_digest("near")
        assert cluster.workers[0].poll() is not None

        config = ClusterConfig(version_attribute="absent_package:__version__")
        with pytest.raises(BirchlogError, match=r"not installed on tcp://.*the scheduler"):
            list(map_tasks(abs, [1], scheduler=cluster.address, cluster_config=config))

        monkeypatch.chdir(photo_directory)  # A relative path means another file to the workers.
        unreachable_source = Source(image_paths=["red/1.jpg"])
        with pytest.raises(BirchlogError, match="worker cannot see red/1"):
            process_images(
                unreachable_source, ThumbnailStore(tmp_path), None, cluster.address, ignore_progress
            )
        with pytest.raises(FileNotFoundError):  # A task's own error is no lost connection.
            list(map_tasks(Path.read_text, [tmp_path / "absent"], scheduler=cluster.address))
        with pytest.raises(BirchlogError, match=r"connection .* was lost"):
            for _ in map_tasks(abs, range(1000), scheduler=cluster.address):
                cluster.scheduler.kill()


def test_an_unreachable_scheduler_gives_a_clear_message():
    config = ClusterConfig(connect_timeout_seconds=0.3)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        with pytest.raises(BirchlogError, match=f"No Dask scheduler answers at {address}"):
            list(map_tasks(abs, [1], scheduler=address, cluster_config=config))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(BirchlogError, match=r'clone.*pip install "\.\[dask\]"'):
        list(map_tasks(abs, [1], scheduler="unused"))
