"""Other formats, other revisions of the engine, and the stored project of this format.

`PYTHONPATH=tests python tests/store/log/test_format.py` records that project. Once a release has
shipped it, it must never be recorded again: a new format gets its own directory.
"""

import hashlib
import json
import os
import random
import shutil
import signal
import tempfile
from pathlib import Path
from typing import get_args

import lmdb
import msgspec
import numpy as np
import pytest
from fault_injection.processes import run_processes

import birchlog
from birchlog.engine import events as ev
from birchlog.store import factory
from birchlog.store.cache import file_cache
from birchlog.store.items.catalog import Catalog
from birchlog.store.log.format_version import FORMAT
from birchlog.store.log.lmdb_environment import LmdbEnvironment

FORMATS_DIRECTORY = Path(__file__).parent / "formats"


def read_user_state(project):
    """Return the ids, labels and feedback. Entries and digests may differ between releases."""
    return {
        "ids": project.catalog.ids.tolist(),
        "labels": project.labels.tolist(),
        "confirmed": np.flatnonzero(project.confirmed).tolist(),
        "names": [list(pair) for pair in sorted(project.names.items())],
        "neighborhoods": project.neighborhoods,
        "cannot_link": project.cannot_link,
    }


def patch_revision(patch, revision):
    patch.setattr(ev, "REVISION", revision)
    patch.setattr(file_cache, "LAYOUT", b"revision %d" % revision)


@pytest.mark.parametrize(
    "format_directory", sorted(FORMATS_DIRECTORY.glob("*")), ids=lambda directory: directory.name
)
@pytest.mark.parametrize("source", ["directory", "backup"])
def test_the_stored_project_opens_replays_and_reclusters(format_directory, source, tmp_path):
    if source == "directory":
        shutil.copytree(format_directory / "project", tmp_path / "p")
    else:
        birchlog.restore(format_directory / "backup.zip", tmp_path / "p")
    with birchlog.open(tmp_path / "p") as project:
        assert read_user_state(project) == json.loads((format_directory / "facts.json").read_text())
        project.recluster()
        assert project.replay().digest == project.digest


@pytest.fixture
def format_1_path(tmp_path):
    return shutil.copytree(FORMATS_DIRECTORY / "1" / "project", tmp_path / "p")


def read_log_values(path):
    with (
        lmdb.open(str(path / "log"), readonly=True, lock=False) as environment,
        environment.begin() as transaction,
    ):
        return list(transaction.cursor().iternext(keys=False))


def snapshot_files(path):
    return {
        file: (file.stat().st_mtime_ns, file.is_file() and file.read_bytes())
        for file in (path, *path.rglob("*"))
    }


def test_reading_format_1_changes_nothing(run_cli, format_1_path, tmp_path):
    before = snapshot_files(format_1_path)
    for command in ("status", "log", "replay", "doctor"):
        run_cli(command, format_1_path)
    run_cli("export", format_1_path, tmp_path / "labels.csv")
    run_cli("backup", format_1_path, tmp_path / "backup.zip")
    run_cli("fork", format_1_path, tmp_path / "fork")
    with birchlog.open(format_1_path) as project:
        assert project.suggest()
    assert snapshot_files(format_1_path) == before
    assert read_log_values(tmp_path / "fork")[0].startswith(b"birchlog format 2")


def test_the_first_write_migrates_and_changes_no_record(format_1_path):
    _, *records = read_log_values(format_1_path)
    with birchlog.open(format_1_path) as writer, birchlog.open(format_1_path) as other:
        writer.new_cluster("first")
        other.new_cluster("second")
        assert other.replay().digest == other.digest
    header, *migrated = read_log_values(format_1_path)
    assert header == b"birchlog format 2".ljust(32)
    assert migrated[: len(records)] == records


@pytest.mark.parametrize("seed", range(12))
def test_a_kill_during_the_migration_loses_nothing(format_1_path, seed):
    append = LmdbEnvironment.append

    def append_until_killed(*arguments):
        signal.setitimer(signal.ITIMER_REAL, random.Random(seed).uniform(1e-6, 1e-3))
        append(*arguments)
        os.kill(os.getpid(), signal.SIGALRM)

    def migrate():
        LmdbEnvironment.append = append_until_killed
        birchlog.open(format_1_path).new_cluster()

    record_count = len(read_log_values(format_1_path))
    assert run_processes(migrate) == [-signal.SIGALRM]
    values = read_log_values(format_1_path)
    assert values[0].startswith(b"birchlog format 2") == (len(values) > record_count)
    with birchlog.open(format_1_path) as project:
        assert read_user_state(project) == json.loads(
            (FORMATS_DIRECTORY / "1" / "facts.json").read_text()
        )
        project.recluster()


def test_the_stored_project_has_every_kind_of_event_and_reads_as_documented():
    log = str(FORMATS_DIRECTORY / str(FORMAT) / "project" / "log")
    with (
        lmdb.open(log, readonly=True, lock=False) as environment,
        environment.begin() as transaction,
    ):
        header, *values = transaction.cursor().iternext(keys=False)
    assert header == b"birchlog format 2".ljust(32)
    chain_hash = b"birchlog format 1".ljust(32)
    for value in values:
        assert (chain_hash := hashlib.sha256(chain_hash + value[32:]).digest()) == value[:32]
    event_types = {msgspec.msgpack.decode(value[32:])["event"]["type"] for value in values}
    assert event_types == {event_type.__name__ for event_type in get_args(ev.Event)}


def test_the_format_page_names_every_field():
    page = (Path(__file__).parents[3] / "docs" / "format.md").read_text()
    for event_type in get_args(ev.Event):
        (row,) = [
            line for line in page.splitlines() if line.startswith(f"| `{event_type.__name__}`")
        ]
        assert all(f"`{field}`" in row for field in event_type.__struct_fields__), row


@pytest.mark.parametrize("command", ["status", "log", "doctor", "replay"])
def test_a_newer_format_is_refused_untouched(run_cli, project_path, monkeypatch, command):
    with (
        lmdb.open(str(project_path / "log")) as environment,
        environment.begin(write=True) as transaction,
    ):
        transaction.put(bytes(8), b"birchlog format 3".ljust(32))
    monkeypatch.setattr("birchlog.store.system.host_lease.is_network_directory", lambda _: True)

    def read_mtimes():
        return {
            file: file.stat().st_mtime_ns
            for file in (project_path.parent, *project_path.parent.rglob("*"))
        }

    before = read_mtimes()
    assert "newer format (3)" in run_cli(command, project_path, status=1)
    assert read_mtimes() == before


def test_a_later_revision_keeps_the_labels_and_upgrades_at_its_first_write(
    run_cli, project_path, monkeypatch
):
    with birchlog.open(project_path) as project:
        expected, event_count, round_count = (
            read_user_state(project),
            project.position,
            project.replay().rounds,
        )
    patch_revision(monkeypatch, ev.REVISION + 1)
    monkeypatch.setattr("birchlog.engine.model.indexing.get_entry_budget", lambda state, rows: 9)
    with birchlog.open(project_path) as project:
        project.suggest()
        assert (read_user_state(project), project.position) == (expected, event_count)
        project.new_cluster()
        assert isinstance(next(project.records(event_count + 1)).event, ev.Upgraded)
        assert read_user_state(project) == expected and project.entries.max() < 9
        project.recluster()
        assert project.replay()[1:4] == (round_count + 1, event_count, round_count)
        project.undo()
        project.undo()
        project.recluster()
    assert "only the knowledge was checked" in run_cli("replay", project_path)


def record_project(directory):
    features = np.random.default_rng(0).normal(size=(48, 3)) + 6 * (np.arange(48) % 4)[:, None]
    ids = [f"{row}.png" for row in range(48)]
    with tempfile.TemporaryDirectory() as scratch_directory, pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIRCHLOG_AUTHOR", "recorder")
        revision, first = ev.REVISION, Path(scratch_directory, "first")
        # As the revision before, so that a better solver never has to compute these rounds.
        patch_revision(patch, revision - 1)
        sample = Catalog.from_ids(ids[:30], source_positions=range(30))
        with factory.create(
            first, features[:30], clusters=4, method="paper", catalog=sample, source_count=40
        ) as project:
            remainder = Catalog.from_ids(ids[30:40], source_positions=range(30, 40))
            project.add_embedded(features[30:40], remainder, 40)
            project.finish_embedding()
            a, b, c, d = project.labels[:4].tolist()
            project.rename(a, "größer")
            project.review(a, accept=[0, 4], reject=[8], move={12: "new"})
            project.answer(1, 5)
            project.answer(1, 2, same=False)
            project.recluster()
            project.new_cluster("empty")
            project.merge(c, into=d)
            project.split(b)
            project.add(features[40:], ids[40:])
            project.remove([39])
            project.audit(3)
            project.undo()
            project.redo()
            project.rename_items({0: "renamed.png"})
        birchlog.fork(first, directory / "project", method="guided")
        patch_revision(patch, revision)
        with birchlog.open(directory / "project") as project:
            project.rename(d, "last")
            project.add_classes(["declared"], [[1, 2, 3]])
            typed_name = ev.NameEmbedding("last", (3900, 0, 0), declared=False)
            project._session.commit(lambda _: ev.NamesEmbedded((typed_name,)))
            (directory / "facts.json").write_text(json.dumps(read_user_state(project)) + "\n")
    birchlog.backup(directory / "project", directory / "backup.zip")
    shutil.rmtree(directory / "project" / "cache")
    (directory / "project" / "log" / "lock.mdb").unlink()


if __name__ == "__main__":
    shutil.rmtree(FORMATS_DIRECTORY / str(FORMAT), ignore_errors=True)
    record_project(FORMATS_DIRECTORY / str(FORMAT))
