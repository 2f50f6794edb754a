"""kill N processes that create and label projects, three at a time"""

import json
import random
import signal
import time
from collections import Counter
from functools import partial

import birchlog
from birchlog.engine import events as ev
from birchlog.engine.registry import DEFAULT_METHOD
from birchlog.store import factory
from birchlog.store.cache import checkpoints, file_cache
from birchlog.store.log.lmdb_environment import LmdbEnvironment
from birchlog.store.project import Project

from . import invariants, users
from .processes import FORK_CONTEXT, run_processes

WRITER_COUNT, GENERATION_COUNT = 3, 5
PHASES = {
    "init": (factory, "create"),
    "commit": (LmdbEnvironment, "append"),
    "checkpoint": (file_cache.FileCache, "save"),
    "add": (Project, "add"),
    "round": (Project, "recluster"),
    "undo": (Project, "undo"),
    "open": (factory, "open"),
}
DURATIONS = FORK_CONTEXT.RawArray("d", [0.005] * len(PHASES))
"""The seconds that each phase took when it last completed."""


class KillTimer:
    """Terminates this process at a random time during `phase`, possibly inside LMDB.

    An unhandled SIGALRM terminates a process as SIGKILL does, but can be timed to microseconds.
    """

    def __init__(self, seed, phase):
        self.random, self.phase = random.Random(seed), phase
        self.calls_left = self.random.randint(0, {"commit": 12, "checkpoint": 1}.get(phase, 0))
        self.is_active = FORK_CONTEXT.RawArray("b", len(PHASES))

    def install(self):
        for index, (phase, (owner, name)) in enumerate(PHASES.items()):
            setattr(owner, name, self.wrap_phase(index, phase, getattr(owner, name)))

    def wrap_phase(self, index, phase, function):
        def wrapper(*arguments, **options):
            if phase == self.phase:
                self.calls_left -= 1
                if self.calls_left == -1:
                    delay = self.random.uniform(1e-6, 1.1 * DURATIONS[index])
                    DURATIONS[index] *= 1.3  # Otherwise an underestimate would persist.
                    signal.setitimer(signal.ITIMER_REAL, delay)
            self.is_active[index], start = 1, time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                self.is_active[index], DURATIONS[index] = 0, time.perf_counter() - start

        return wrapper

    def list_active_phases(self):
        return [
            f"during {phase}"
            for phase, is_active in zip(PHASES, self.is_active, strict=True)
            if is_active
        ]


def run_trial(seed, directory, reference):
    rng, path, counts = random.Random(seed), directory / "project", Counter()
    method = rng.choice([DEFAULT_METHOD, DEFAULT_METHOD, "paper"])
    for _ in range(2):
        if not path.exists():
            counts += run_until_killed(
                [KillTimer(rng.random(), "init")], [partial(create_and_pause, path, seed, method)]
            )
    if not path.exists():
        users.create_project(path, seed, method).close()
    assert [file.name for file in directory.iterdir()] == ["project"], "A staging path remains."
    records = []
    for generation in range(GENERATION_COUNT):
        revision = ev.REVISION
        if rng.random() < 0.1:
            revision += 1
        timers = [
            KillTimer(rng.random(), rng.choice(list(PHASES)[1:])) for _ in range(WRITER_COUNT)
        ]
        acknowledgement_paths = [
            directory / f"{generation}-{writer_index}" for writer_index in range(WRITER_COUNT)
        ]
        functions = [
            partial(run_writer, path, rng.random(), revision, file)
            for file in acknowledgement_paths
        ]
        counts += run_until_killed(timers, functions)
        lines = [
            line
            for file in acknowledgement_paths
            if file.exists()
            for line in file.read_text().splitlines()
        ]
        counts["acknowledged"] += len(lines)
        with birchlog.open(path) as project:
            invariants.assert_acknowledged_events_logged(
                project, [json.loads(line) for line in lines]
            )
            invariants.assert_log_append_only(project, records)
            invariants.assert_marks_and_names_hold(project)
            invariants.assert_undone_events_ignored(project)
            if rng.random() < 0.3:
                invariants.assert_caches_redundant(project)
            records = list(project.records())
    with birchlog.open(path) as project:
        invariants.assert_upgrades_keep_labels(project)
        invariants.assert_replay_matches(project)
    return counts + Counter(events=len(records), projects=1)


def run_until_killed(timers, functions):
    def run_with_timer(timer, function):
        timer.install()
        function()

    exit_codes = run_processes(
        *(partial(run_with_timer, *pair) for pair in zip(timers, functions, strict=True))
    )
    assert exit_codes == [-signal.SIGALRM] * len(functions)
    return Counter(kills=len(timers)) + Counter(
        phase for timer in timers for phase in timer.list_active_phases()
    )


def create_and_pause(path, seed, method):
    users.create_project(path, seed, method).close()
    signal.pause()


def run_writer(path, seed, revision, acknowledgement_path):
    """Act until killed, and append each acknowledged event to `acknowledgement_path`."""
    checkpoints.CHECKPOINT_INTERVAL = 8
    file_cache.LAYOUT += bytes(revision - ev.REVISION)
    ev.REVISION = revision
    project = factory.open(path, author=acknowledgement_path.name)
    user = users.RandomUser(project, seed)
    with acknowledgement_path.open("ab", buffering=0) as file:
        while True:
            if event_type := user.act():
                acknowledgement = project.position, project.author, event_type, project.digest
                file.write(f"{json.dumps(acknowledgement)}\n".encode())
