"""forge N projects whose hash chains are valid, but in which one event has a changed value"""

import json
import random
import shutil
from collections import Counter
from contextlib import closing, suppress
from functools import partial

import birchlog
from birchlog import BirchlogError
from birchlog.store.factory import open_session
from birchlog.store.history import event_history
from birchlog.store.log.json_codec import decode_json_record, encode_record
from birchlog.store.log.lmdb_log import LmdbLog
from birchlog.store.maintenance.salvage import verify_project

from . import users
from .processes import call_in_child_process

BOUNDARY_VALUES = [-1, 0, 1, 2, 3, 149, 150, 400, 4999, 65_000, 10**6, 2**31 - 1, 2**63, 1e308]


def mutate_json(value, rng):
    """Return a copy of the JSON `value` with one nested element changed."""
    if isinstance(value, dict) and value:
        key = rng.choice([key for key in value if key != "type"])
        return value | {key: mutate_json(value[key], rng)}
    if isinstance(value, list) and value and rng.random() < 0.8:
        index = rng.randrange(len(value))
        return [*value[:index], mutate_json(value[index], rng), *value[index + 1 :]]
    if isinstance(value, list):
        return rng.choice([[], value[1:], value * 2, [*value, rng.choice(BOUNDARY_VALUES)]])
    if isinstance(value, str):
        return rng.choice(["", "os:abort", "hmrf", "\x1b[2J", "../x"])
    if isinstance(value, bool):
        return not value
    return rng.choice([*BOUNDARY_VALUES, (value or 0) + 1, (value or 0) - 1, rng.randrange(150)])


def forge_log_lines(records, rng):
    """Return a log that ends soon after a mutated event. All event types are equally likely."""
    lines = [encode_record(record) for record in records]
    event_type = rng.choice(sorted({type(record.event).__name__ for record in records}))
    index = rng.choice([r.position - 1 for r in records if type(r.event).__name__ == event_type])
    record_json = json.loads(lines[index])
    lines[index] = (
        json.dumps(record_json | {"event": mutate_json(record_json["event"], rng)}).encode() + b"\n"
    )
    return lines[: index + rng.choice([1, 1, 5, 20])]


def run_trial(seed, directory, reference):
    rng, path = random.Random(seed), directory / "project"
    try:
        records = [
            decode_json_record(line) for line in forge_log_lines(reference.records[:40], rng)
        ]
    except ValueError:  # The value has the wrong type, which the log's decoder also refuses.
        return Counter()
    shutil.copytree(reference.path, path, ignore=shutil.ignore_patterns("log", "cache"))
    with closing(LmdbLog.create(path)) as log:
        log.append(*records)
    return Counter(["forgeries", call_in_child_process(partial(exercise_project, path, seed))])


def exercise_project(path, seed):
    """Call every operation. Each may raise `BirchlogError`, but nothing else, and none may hang."""
    with suppress(BirchlogError):
        verify_project(path)
    try:
        project = birchlog.open(path)
    except BirchlogError:
        return "refused"
    with project, closing(open_session(path)) as session:
        user = users.RandomUser(project, seed)
        history_queries = [
            lambda: list(event_history.read_history(session)),
            lambda: event_history.explain_label(
                session, 0, event_history.read_item_history(session, 0)
            ),
            lambda: event_history.read_cluster_history(session, 0),
        ]
        reads = [user.read, project.audit_rows, project.replay, lambda: project.objective]
        changes = [project.undo, project.redo, user.recluster, user.add, user.split, user.merge]
        for function in history_queries + reads + changes + [user.recluster]:
            with suppress(BirchlogError):
                function()
    return "a possible history"
