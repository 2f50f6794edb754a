"""Sessions on one host share the rows to label."""

import os
import time

import birchlog
from birchlog.store.system import session_slots


def test_concurrent_sessions_get_disjoint_rows(project_path):
    with birchlog.open(project_path) as ann, birchlog.open(project_path) as reader:
        assert ann.share() == (0, 1)
        with birchlog.open(project_path) as bob:
            assert (bob.share(), ann.share()) == ((1, 2), (0, 2))
            pages = [p.suggest(10, share=p.share()).values() for p in (ann, bob)]
            assert len({row for page in pages for rows in page for row in rows}) == 20
        assert (ann.share(), reader.share()) == ((0, 1), (1, 2))


def test_an_idle_session_gets_no_share(project_path):
    with birchlog.open(project_path) as idle_session, birchlog.open(project_path) as project:
        idle_session.share()
        last_used = time.time() - session_slots.IDLE_SECONDS - 1
        os.utime(project_path / "seats" / "0", (last_used, last_used))
        assert project.share() == (0, 1)
