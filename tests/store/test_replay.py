import os
import platform
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from sklearn.datasets import make_blobs

import birchlog
from birchlog import ReplayError
from birchlog.engine import rounds
from birchlog.engine.events import Changes
from birchlog.engine.registry import METHODS

FEATURES, CLASSES = make_blobs(9000, 70, centers=8, cluster_std=14, random_state=0)
REPLAY_SCRIPT = (
    "import birchlog, sys; print(*(birchlog.open(p).replay().digest for p in sys.argv[1:]))"
)
OLD_BLAS = {"OPENBLAS_CORETYPE": "Nehalem"} if platform.machine() == "x86_64" else {}


def apply_actions(project):
    for _ in range(2):
        for cluster, rows in project.suggest(40).items():
            project.review(cluster, reject=rows[:1], move={r: str(CLASSES[r]) for r in rows[1:]})
        project.recluster()
    project.add(FEATURES[:300] * 1.1)
    project.split(max(project.clusters(), key=lambda info: info.size).number)
    project.recluster()
    return project.digest


@pytest.fixture(scope="module")
def digest_by_path(tmp_path_factory):
    digests = {}
    for method in METHODS:
        path = tmp_path_factory.mktemp("exact") / method
        with birchlog.create(path, FEATURES, clusters=8, method=method) as project:
            digests[str(path)] = apply_actions(project)
    return digests


@pytest.mark.parametrize(
    "environment",
    [
        {"NUMBA_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "3"},
        {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "NUMBA_CPU_NAME": "generic"}
        | OLD_BLAS,
    ],
    ids=["more threads", "one old core"],
)
def test_another_machine_replays_to_the_same_digest(digest_by_path, environment):
    command = [sys.executable, "-c", REPLAY_SCRIPT, *digest_by_path]
    output = subprocess.check_output(command, env=os.environ | environment, text=True)
    assert output.split() == list(digest_by_path.values())


def create_digest_corrupter(layer):
    def corrupt(event):
        digests = msgspec.structs.replace(event.digests, **{layer: "0" * 32})
        return msgspec.structs.replace(event, digests=digests)

    return corrupt


def corrupt_labels(event):
    update = msgspec.structs.replace(
        event.update, labels=Changes.from_rows(np.arange(9), np.zeros(9, int))
    )
    return msgspec.structs.replace(event, update=update)


@pytest.mark.parametrize(
    ("corrupt", "layer"),
    [
        (create_digest_corrupter("knowledge"), "knowledge"),
        (create_digest_corrupter("partition"), "partition"),
        (corrupt_labels, "labels"),
    ],
)
def test_replay_names_the_event_that_is_wrong(monkeypatch, corrupt, layer):
    project = birchlog.create(None, FEATURES[:200])
    project.review(0, accept=[1, 2])
    attach_digests = rounds.attach_digests
    with monkeypatch.context() as patch:
        patch.setattr(
            rounds, "attach_digests", lambda state, event: corrupt(attach_digests(state, event))
        )
        project.recluster()
    project.review(0, accept=[3])
    assert project.at(2).replay().events == 2
    with pytest.raises(ReplayError, match=f"Event 3 .*{layer}"):
        project.replay()
