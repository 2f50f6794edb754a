"""A partly labelled project for the tests of `export` and `import`."""

import numpy as np
import pytest

import birchlog

SPECIAL_IDS = ["=1+1", "../x", "[bold]x", "\x1b[31mred", "007", "a,b\nc", "'@x", "NA", "-5", "-1"]
IDS = [*SPECIAL_IDS, *(f"item {row}" for row in range(len(SPECIAL_IDS), 60))]
FEATURES = np.random.default_rng(0).normal(size=(60, 4)) + 9 * np.eye(4).repeat(15, axis=0)


@pytest.fixture
def labelled_project(temporary_working_directory):
    """Two named clusters, one named but unconfirmed, one confirmed but unnamed, a removed row."""
    with birchlog.create("p.birchlog", FEATURES, IDS, clusters=4) as project:
        first, second, third, fourth = project.labels[::15]
        for cluster, name in ((first, "=SUM(A1)"), (second, "NA"), (third, "only a name")):
            project.rename(cluster, name)
        for cluster, rows in ((first, range(10)), (second, [16, 17]), (fourth, [50, 51])):
            project.review(cluster, accept=rows)
        project.remove([20])
        yield project


def read_confirmed_names(project):
    """Return the cluster name of each confirmed row, and the set of all names."""
    confirmed = np.flatnonzero(project.confirmed)
    names = {int(row): project.names.get(project.labels[row]) for row in confirmed}
    return names, set(project.names.values())
