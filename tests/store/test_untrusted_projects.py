"""An untrusted project cannot run code, crash a kernel, or reach files outside its directory."""

import os
import shutil
from contextlib import closing, suppress

import numpy as np
import pytest
import xxhash
import zstandard
from fault_injection import users
from msgspec.structs import replace
from support.files import read_files

import birchlog
from birchlog import BirchlogError, DamageError
from birchlog.engine import events as ev
from birchlog.store.items import catalog
from birchlog.store.log.base import Record
from birchlog.store.log.lmdb_log import LmdbLog


def replace_log(path, events):
    shutil.rmtree(path / "log")
    with closing(LmdbLog.create(path)) as log:
        log.append(*(Record(position, 0.0, "", event) for position, event in enumerate(events, 1)))


def create_relabel_event(row, cluster):
    labels = ev.Changes.from_rows(np.array([row]), np.array([cluster]))
    return ev.Split(0, max(cluster, 0), ev.Update(labels, ev.Changes(), 1.0))


@pytest.mark.parametrize(
    "events",
    [
        [ev.Reviewed((ev.Accepted(0, 0, (users.ROW_COUNT,)),))],
        [ev.Reviewed((ev.Accepted(2**31 - 1, 0, (1,)),))],
        [ev.Reviewed((ev.Rejected(0, 0, (1, 2), (1, 1, 1)),))],
        [ev.ItemsRemoved((1,)), ev.Answered(1, 2, True, 0, 0)],
        [ev.ItemsRemoved(tuple(range(users.ROW_COUNT)))],
        [ev.Merged(1, 1, 0, (), (), ())],
        [ev.Merged(1, 2, 0, (), (), ()), ev.Merged(2, 1, 0, (), (), ())],
        [create_relabel_event(-1, 0)],
        [create_relabel_event(0, -7)],
        [ev.Split(0, 9, ev.Update(ev.Changes(2**31 - 1, b""), ev.Changes(), 1.0))],
        [ev.Split(0, 9, ev.Update(ev.Changes(1, b"no zstd"), ev.Changes(), 1.0))],
        [
            ev.ItemsAdded(
                ev.Batch(users.ROW_COUNT, 2**31 - 1, "", "", 0), create_relabel_event(0, 0).update
            )
        ],
        [ev.Undone(1, ())],
    ],
)
def test_an_impossible_event_is_named_before_any_kernel_sees_it(project_path, reference, events):
    replace_log(project_path, [reference.records[0].event, *events])
    with pytest.raises(DamageError, match=f"Event {len(events) + 1} .* is impossible"):
        birchlog.open(project_path)


@pytest.mark.parametrize("defect", ["bomb", "miscounted"])
def test_a_crafted_catalog_is_refused(project_path, reference, defect):
    part = catalog.Catalog.from_ids(range(users.ROW_COUNT)).parts[0]
    if defect == "bomb":
        compressor = zstandard.ZstdCompressor(1).compressobj(size=1 << 28)
        data = (
            b"".join(compressor.compress(bytes(1 << 20)) for _ in range(256)) + compressor.flush()
        )
    else:
        data = catalog.encode_batch_catalog(
            replace(part, ids=catalog.StringSegment(users.ROW_COUNT, b"one\0"))
        )
    (project_path / "catalog").write_bytes(data)
    first = reference.records[0].event
    batch = replace(first.batch, catalog=xxhash.xxh3_128_hexdigest(data), catalog_bytes=len(data))
    replace_log(project_path, [replace(first, batch=batch)])
    with (
        birchlog.open(project_path) as project,
        pytest.raises(DamageError, match="ids of rows 0 to"),
    ):
        project.catalog.ids.tolist()


PROJECT_ENTRIES = ["log", "log/data.mdb", "log/lock.mdb", "log/head", "points", "catalog", "cache"]


@pytest.mark.parametrize("name", [*PROJECT_ENTRIES, "cache/key", "seats", "seats/0", "lease"])
def test_no_write_follows_a_symlink_out_of_the_project(project_path, tmp_path, monkeypatch, name):
    monkeypatch.setattr(
        "birchlog.store.system.host_lease.is_network_directory", lambda _: name == "lease"
    )
    link, outside = project_path / name, tmp_path / "outside"
    outside.mkdir()
    link.parent.mkdir(exist_ok=True)
    if link.exists():
        link.rename(outside / "target")
    link.symlink_to(outside / "target" if name not in ("seats", "lease") else outside)
    before = read_files(outside)
    with birchlog.open(project_path) as project:
        project.share()
        for change in (project.new_cluster, lambda: project.add(users.generate_features(1, 2))):
            with suppress(BirchlogError):
                change()
    assert read_files(outside) == before


@pytest.mark.parametrize("name", ["log/data.mdb", "log/lock.mdb", "log/head", "points", "seats/0"])
def test_a_fifo_instead_of_a_file_does_not_block(project_path, name):
    (project_path / name).unlink(missing_ok=True)
    (project_path / name).parent.mkdir(exist_ok=True)
    os.mkfifo(project_path / name)
    try:
        with birchlog.open(project_path) as project:
            project.share()
            project.recluster()
    except BirchlogError as error:
        assert name in str(error)


def test_backup_and_fork_do_not_follow_symlinks(project_path, tmp_path):
    (secret := tmp_path / "secrets" / ("cd" * 16)).parent.mkdir()
    secret.write_bytes(b"my secret")
    (project_path / "thumbnails" / "cd").symlink_to(secret.parent)
    (project_path / "thumbnails" / "originals.jsonl").symlink_to(secret)
    birchlog.backup(project_path, tmp_path / "b.zip")
    birchlog.fork(project_path, tmp_path / "fork")
    assert b"my secret" not in (tmp_path / "b.zip").read_bytes()
    assert b"my secret" not in read_files(tmp_path / "fork").values()


def test_the_method_that_a_log_names_is_never_imported(
    project_path, reference, tmp_path, monkeypatch
):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    replace_log(
        project_path, [reference.records[0].event, ev.Switched("planted:Method", "6", True)]
    )
    with (
        birchlog.open(project_path) as project,
        pytest.raises(BirchlogError, match="never imports"),
    ):
        project.suggest()
        project.recluster()
