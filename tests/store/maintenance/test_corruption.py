"""Specific kinds of corruption. `fault_injection` applies random ones."""

import json
import os
import shutil
import struct

import lmdb
import pytest
from fault_injection import users
from support.files import flip_bit, read_files

import birchlog
from birchlog import BirchlogError, DamageError


def corrupt_event(path, position):
    """Flip one bit of the event at `position`, in every copy of its page, stale ones included."""
    with lmdb.open(str(path / "log")) as environment, environment.begin() as transaction:
        value = transaction.get(position.to_bytes(8))
    file = path / "log" / "data.mdb"
    file.write_bytes(file.read_bytes().replace(value, value[:-1] + bytes([value[-1] ^ 1])))


def test_doctor_names_the_event_and_copies_what_came_before(run_cli, project_path, reference):
    corrupt_event(project_path, 50)
    before, salvaged = read_files(project_path), project_path.with_name("p-salvaged.birchlog")
    assert "Event 50 does not match its hash" in run_cli("doctor", project_path, status=1)
    assert read_files(project_path) == before
    with birchlog.open(salvaged) as project:
        assert project.digest == reference.digests[49]
        assert users.has_thumbnail(salvaged)
    stranded = {json.loads(line)["position"] for line in (salvaged / "stranded.jsonl").open()}
    assert stranded == {
        r.position for r in reference.records[50:] if not hasattr(r.event, "update")
    }
    assert "--salvage" in run_cli("doctor", project_path, status=1)


def test_a_checkpoint_does_not_allow_writes_to_a_corrupt_log(project_path):
    birchlog.open(project_path).close()
    corrupt_event(project_path, 50)
    with birchlog.open(project_path) as project, pytest.raises(DamageError, match="Event 50"):
        project.new_cluster()


def test_a_log_replaced_by_an_older_copy_is_detected(run_cli, project_path, reference):
    with birchlog.open(project_path) as project:
        project.new_cluster()
    shutil.copy(reference.path / "log" / "data.mdb", project_path / "log")
    assert "lost its last events" in run_cli("status", project_path, status=1)
    assert f"{len(reference.records)} events, into" in run_cli("doctor", project_path, status=1)


@pytest.mark.parametrize("bit", range(8))
def test_one_bit_of_a_commit_number_never_rolls_the_log_back(project_path, bit):
    (project_path / "log" / "head").unlink()
    data, page_size = (project_path / "log" / "data.mdb").read_bytes(), os.sysconf("SC_PAGE_SIZE")
    newest_offset = max(
        (144, page_size + 144), key=lambda offset: struct.unpack_from("<Q", data, offset)
    )
    flip_bit(project_path / "log" / "data.mdb", newest_offset, bit)
    with pytest.raises(DamageError):
        birchlog.open(project_path)


@pytest.mark.parametrize("name", ["log/data.mdb", "points", "catalog"])
def test_a_missing_file_is_named(run_cli, project_path, name):
    (project_path / name).unlink()
    assert f"{name} is missing" in run_cli("doctor", project_path, status=1)


def test_corrupt_points_of_a_later_batch_lose_only_later_events(
    run_cli, project_path, reference, tmp_path
):
    flip_bit(project_path / "points", 2 * users.ROW_COUNT * users.COLUMN_COUNT)
    assert f"points of rows {users.ROW_COUNT} to" in run_cli(
        "doctor", project_path, "--salvage", tmp_path / "s", status=1
    )
    add_position = next(r.position for r in reference.records[1:] if hasattr(r.event, "batch"))
    with birchlog.open(tmp_path / "s") as project:
        assert project.digest == reference.digests[add_position - 1]
    assert "damaged" in run_cli("backup", project_path, tmp_path / "b.zip", status=1)


@pytest.mark.parametrize(
    "corrupt",
    [shutil.rmtree, lambda project_path: os.truncate(project_path / "log" / "data.mdb", 8192)],
)
def test_no_write_is_acknowledged_after_the_open_log_is_deleted_or_truncated(project_path, corrupt):
    with birchlog.open(project_path) as project:
        project.new_cluster()
        corrupt(project_path)
        with pytest.raises(BirchlogError, match=r"deleted|cut short"):
            project.new_cluster()
