import numpy as np
import pytest

import birchlog
from birchlog.engine.guided.method import Guided
from birchlog.simulator.users.expert import Expert


@pytest.fixture
def generate_blobs():
    """A function that returns (features, classes) for well-separated classes of `sizes`."""

    def create(*sizes, column_count=24, seed=0):
        generator = np.random.default_rng(seed)
        classes = np.repeat(np.arange(len(sizes)), sizes)
        centres = 2 * generator.standard_normal((len(sizes), column_count))
        return centres[classes] + generator.standard_normal((len(classes), column_count)), classes

    return create


@pytest.fixture
def create_project():
    """A factory of in-memory projects, which are closed after the test."""
    projects = []

    def create(features, clusters=10, method="guided", **settings):
        projects.append(birchlog.create(None, features, None, clusters, method, **settings))
        return projects[-1]

    yield create
    for project in projects:
        project.close()


@pytest.fixture
def run_expert():
    """A function that simulates `page_count` pages and returns (expert, expected labels)."""

    def run(project, classes, page_count):
        user = Expert(classes)
        for _ in range(page_count):
            user.take_turn(project)
            project.recluster()
        return user, np.array(
            [user.cluster_by_class.get(class_index, -2) for class_index in classes.tolist()]
        )

    return run


@pytest.fixture
def confirm_and_recluster():
    """A function that confirms `rows`, runs a round, and returns every row's expected label."""

    def confirm(project, classes, rows):
        rows = np.asarray(rows)
        present_classes = np.unique(classes[rows])
        project.mark(
            [birchlog.Accept(f"class {k}", rows[classes[rows] == k]) for k in present_classes]
        )
        project.recluster()
        cluster_by_name = {name: cluster for cluster, name in project.names.items()}
        return np.array(
            [cluster_by_name.get(f"class {class_index}", -2) for class_index in classes.tolist()]
        )

    return confirm


@pytest.fixture
def small_method():
    """A `Guided` whose limits make the digits take the code paths of large collections."""
    return Guided(max_landmarks=600, max_exact_examples=300, basis_size=256)


def confirm_rows(project, classes, rows):
    """Accept each of `rows` in the cluster that is named after its class."""
    project.mark([birchlog.Accept(str(classes[row]), [row]) for row in rows])


def label_pages(project, classes, page_count):
    """Confirm `page_count` pages of suggestions, with a round after each."""
    for _ in range(page_count):
        rows = [row for group in project.suggest(21).values() for row in group]
        confirm_rows(project, classes, rows)
        project.recluster()
