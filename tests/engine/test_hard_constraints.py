"""Under `guided`, feedback is a hard constraint on the labels, whatever the classifier predicts."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import birchlog

ROW_STRATEGY = st.integers(0, 23)
STEP_STRATEGY = st.tuples(
    st.sampled_from(["accept", "reject", "same", "differ", "merge", "split", "remove", "round"]),
    ROW_STRATEGY,
    ROW_STRATEGY,
)


def apply_action(project, action_name, row, other):
    cluster, second = project.labels[[other, row]]
    actions = {
        "accept": lambda: project.review(cluster, accept=[row]),
        "reject": lambda: project.review(cluster, reject=[row]),
        "same": lambda: project.answer(row, other, same=True),
        "differ": lambda: project.answer(row, other, same=False),
        "merge": lambda: project.merge(second, into=cluster),
        "split": lambda: project.split(cluster),
        "remove": lambda: project.remove([row]),
        "round": project.recluster,
    }
    with suppress(birchlog.BirchlogError):  # Such as a mark on a removed row.
        actions[action_name]()


@settings(max_examples=60)
@given(st.lists(STEP_STRATEGY, max_size=30))
def test_any_feedback_holds_after_a_round(steps):
    features = np.random.default_rng(0).integers(0, 4, (24, 2))
    with birchlog.create(None, features, clusters=3, method="guided") as project:
        for step in steps:
            apply_action(project, *step)
        before, confirmed = project.labels, project.confirmed
        project.recluster()
        labels = project.labels
        assert (labels[confirmed] == before[confirmed]).all()
        clusters_by_neighborhood = [set(labels[rows].tolist()) for rows in project.neighborhoods]
        assert all(len(clusters) <= 1 for clusters in clusters_by_neighborhood)
        for clusters, cannot_linked in zip(
            clusters_by_neighborhood, project.cannot_link, strict=True
        ):
            assert not any(clusters & clusters_by_neighborhood[other] for other in cannot_linked)
        assert ((project.confidence >= 0) & (project.confidence <= 1)).all()
        project.replay()


def test_a_row_cannot_linked_to_both_ends_gets_its_own_cluster(create_project):
    project = create_project([[0.0], [10.0], [5.0]], 2)
    project.answer(2, 0, same=False)
    project.answer(2, 1, same=False)
    project.recluster()
    low, high, middle = project.labels
    assert low == high != middle


def test_a_row_that_is_rejected_everywhere_opens_a_cluster(
    create_project, generate_blobs, confirm_and_recluster
):
    features, classes = generate_blobs(50, 50)
    project = create_project(features, 2)
    confirm_and_recluster(project, classes, [1, 2, 51, 52])
    for cluster in project.names:
        project.review(cluster, reject=[0])
    for _ in range(2):
        project.recluster()
        assert project.labels[0] not in project.names


def test_a_rejected_row_never_returns(create_project, generate_blobs, confirm_and_recluster):
    features, classes = generate_blobs(100, 100, 100)
    project = create_project(features[::2], 3)
    cluster = confirm_and_recluster(project, classes[::2], range(1, 150, 5))[0]
    project.review(cluster, reject=[0])
    project.add(features[1::2])
    for _ in range(5):
        project.recluster()
        assert project.labels[0] != cluster


def test_a_split_survives_rounds(create_project, generate_blobs, confirm_and_recluster):
    features, classes = generate_blobs(200, 100)
    project = create_project(features, 2)
    new_cluster = project.split(confirm_and_recluster(project, classes, range(0, 300, 10))[0])
    is_moved = project.labels == new_cluster
    for _ in range(3):
        project.recluster()
    assert (project.labels[is_moved] == new_cluster).all()


def test_a_merge_survives_rounds(create_project, generate_blobs, confirm_and_recluster):
    features, classes = generate_blobs(100, 100, 100)
    project = create_project(features, 3)
    cluster = confirm_and_recluster(project, classes, range(10))[0]
    project.merge(project.labels[150], into=cluster)
    for _ in range(3):
        project.recluster()
    assert (project.labels[:200] == cluster).all()
    assert cluster not in project.labels[200:]


def test_a_name_without_examples_stays_with_its_group(
    create_project, digits, confirm_and_recluster
):
    features, classes = digits
    project = create_project(features, 20)
    cluster = project.labels[0]
    is_member = project.labels == cluster
    project.rename(cluster, "mine")
    confirm_and_recluster(project, classes, np.flatnonzero(~is_member)[:200])
    assert (project.labels[is_member] == cluster).all()


def test_a_round_without_feedback_moves_nothing(create_project, digits):
    project = create_project(digits[0])
    assert not len(project.recluster().moved)


@pytest.mark.parametrize(
    "features",
    [np.ones((20, 4)), np.ones((500, 1)), np.eye(3), np.arange(40.0)[:, None], np.eye(2, 900)],
    ids=["identical", "one value", "three rows", "one column", "wide"],
)
def test_degenerate_features_can_be_labelled_to_the_end(create_project, features):
    project = create_project(features, 2)
    while page := project.suggest(200):
        for cluster, rows in page.items():
            project.review(cluster, accept=rows)
        project.recluster()
    assert project.confirmed.all()
