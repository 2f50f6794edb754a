import json
import math
import threading
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, ZipFile

import pytest
from fault_injection import users
from msgspec.structs import replace

import birchlog
from birchlog import BirchlogError
from birchlog.store.log.json_codec import decode_json_record, encode_record


def repack_backup(reference, file, changes, compression=ZIP_STORED):
    with ZipFile(reference.backup) as source, ZipFile(file, "w", compression) as target:
        members = {name: source.read(name) for name in source.namelist()} | changes
        for name, data in members.items():
            target.writestr(name, data)
    return file


def test_restore_recovers_the_whole_project(run_cli, reference, tmp_path):
    run_cli("backup", reference.path, tmp_path / "b.zip")
    run_cli("restore", tmp_path / "b.zip", tmp_path / "again")
    with birchlog.open(tmp_path / "again") as project:
        assert list(project.records()) == reference.records
        assert users.read_visible_state(project) == reference.visible_state
    assert users.has_thumbnail(tmp_path / "again")
    assert "already exists" in run_cli("backup", reference.path, tmp_path / "b.zip", status=1)
    assert "already exists" in run_cli("restore", tmp_path / "b.zip", tmp_path / "again", status=1)


def test_a_directory_whose_name_is_not_utf8_holds_a_project(reference, tmp_path):
    birchlog.restore(reference.backup, path := tmp_path / "caf\udce9")
    with birchlog.open(path) as project:
        assert project.new_cluster() in [cluster.number for cluster in project.clusters()]


def test_a_backup_is_read_with_zipfile_and_json_alone(reference):
    with ZipFile(reference.backup) as archive:
        ids = json.loads(archive.read("ids.json"))
        first, second = map(json.loads, archive.read("events.jsonl").splitlines()[:2])
    with birchlog.open(reference.path) as project:
        assert first["event"]["update"]["labels"]["values"] == project.at(1).labels.tolist()
    (row, *_) = second["event"]["marks"][0]["rows"]
    assert ids[row] == f"item {row}"


def test_an_infinite_objective_survives_json(reference):
    record = next(record for record in reference.records if hasattr(record.event, "objective"))
    record = replace(record, event=replace(record.event, objective=math.inf))
    assert decode_json_record(encode_record(record)) == record


def test_a_backup_during_writes_is_a_consistent_snapshot(project_path, tmp_path):
    stop_event = threading.Event()

    def write_until_stopped(user):
        while not stop_event.is_set():
            user.act(user.add)
            user.act(user.accept)

    with birchlog.open(project_path) as project:
        writer = threading.Thread(target=write_until_stopped, args=[users.RandomUser(project, 1)])
        writer.start()
        try:
            backup_result = birchlog.backup(project_path, tmp_path / "b.zip")
        finally:
            stop_event.set()
            writer.join()
        birchlog.restore(tmp_path / "b.zip", tmp_path / "again")
        with birchlog.open(tmp_path / "again") as restored:
            assert restored.digest == project.at(backup_result.events).digest


def test_member_names_cannot_escape_the_target_directory(reference, tmp_path):
    names = ["../evil", str(tmp_path / "evil"), "thumbnails/../../evil", "cache/1.state", "lease/x"]
    file = repack_backup(reference, tmp_path / "b.zip", dict.fromkeys(names, b"evil"), ZIP_DEFLATED)
    birchlog.restore(file, tmp_path / "again")
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and f.read_bytes() == b"evil"]


@pytest.mark.parametrize(
    ("changes", "compression", "cause"),
    [
        ({"events.jsonl": bytes(1 << 24)}, ZIP_DEFLATED, "over 20 times its size"),
        ({}, ZIP_BZIP2, "other than deflate"),
        ({"birchlog.json": b'{"format": 3}'}, ZIP_STORED, "newer format"),
        ({"events.jsonl": b"[" * 100_000}, ZIP_STORED, "is damaged"),
        ({"events.jsonl": b"{}\n"}, ZIP_STORED, "Line 1 of events.jsonl"),
        ({"events.jsonl": b""}, ZIP_STORED, "0 events"),
        ({"points": b"short"}, ZIP_STORED, "points is cut short"),
    ],
    ids=["bomb", "bzip2", "newer", "nested", "line", "empty", "short"],
)
def test_a_bad_backup_is_refused_and_leaves_nothing(
    reference, tmp_path, changes, compression, cause
):
    file = repack_backup(reference, tmp_path / "b.zip", changes, compression)
    with pytest.raises(BirchlogError, match=cause):
        birchlog.restore(file, tmp_path / "again")
    assert list(tmp_path.iterdir()) == [file]
