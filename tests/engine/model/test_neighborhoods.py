from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import birchlog
from birchlog import BirchlogError

ROW_COUNT = 30
FEATURES = np.random.default_rng(0).normal(size=(ROW_COUNT, 3))
CLASSES = np.arange(ROW_COUNT) % 4


@pytest.fixture
def project():
    return birchlog.create(None, FEATURES, clusters=4, method="paper")


def list_constraints(project):
    groups = project.neighborhoods
    must = {pair for group in groups for pair in combinations(group, 2)}
    cannot = {
        pair
        for group, others in zip(groups, project.cannot_link, strict=True)
        for other in others
        for pair in product(group, groups[other])
    }
    return must, cannot


def compute_closure(must, cannot):
    graph = np.zeros((ROW_COUNT, ROW_COUNT))
    for a, b in must:
        graph[a, b] = 1
    component = connected_components(graph, directed=False)[1]
    separated_components = {(component[a], component[b]) for a, b in cannot} | {
        (component[b], component[a]) for a, b in cannot
    }
    return (
        {(a, b) for a, b in combinations(range(ROW_COUNT), 2) if component[a] == component[b]},
        {
            (a, b)
            for a, b in product(range(ROW_COUNT), repeat=2)
            if (component[a], component[b]) in separated_components
        },
    )


def test_the_papers_example(project):
    project.review(0, accept=[1, 2], reject=[3])
    project.recluster()
    project.review(1, accept=[1, 4])
    assert project.neighborhoods == [[1, 2, 4], [3]]
    assert project.cannot_link == [[1], [0]]


row_strategy = st.integers(0, ROW_COUNT - 1)
page_strategy = st.tuples(
    st.integers(0, 3), st.lists(row_strategy, min_size=1, max_size=6, unique=True), st.booleans()
)
round_strategy = st.tuples(
    st.permutations(range(4)),
    st.lists(page_strategy, max_size=4),
    st.lists(st.tuples(row_strategy, row_strategy), max_size=3),
)


@settings(max_examples=60)
@given(st.lists(round_strategy, min_size=1, max_size=4))
def test_consistent_feedback_gives_the_transitive_closure_of_its_pairs(history):
    project = birchlog.create(None, FEATURES, clusters=4, method="paper")
    must, cannot = [], []
    for (
        class_by_cluster,
        reviewed_pages,
        answered_pairs,
    ) in history:  # A cluster may stand for another class in each round.
        positives, negatives = [[], [], [], []], [[], [], [], []]
        for cluster, page, use_moves in reviewed_pages:
            matching_rows = [row for row in page if CLASSES[row] == class_by_cluster[cluster]]
            other_rows = [row for row in page if row not in matching_rows]
            if use_moves:
                move = {row: class_by_cluster.index(CLASSES[row]) for row in other_rows}
                project.review(cluster, accept=matching_rows, move=move)
                for row, target in move.items():
                    positives[target].append(row)
            else:
                project.review(cluster, accept=matching_rows, reject=other_rows)
            positives[cluster] += matching_rows
            negatives[cluster] += other_rows
        for a, b in answered_pairs:
            if a != b:
                project.answer(a, b, same=CLASSES[a] == CLASSES[b])
                if CLASSES[a] == CLASSES[b]:
                    must.append((a, b))
                else:
                    cannot.append((a, b))
        for positive_rows, negative_rows in zip(positives, negatives, strict=True):
            must += combinations(positive_rows, 2)
            cannot += product(positive_rows, negative_rows)
        project.recluster()
    assert list_constraints(project) == compute_closure(must, cannot)


@settings(max_examples=40)
@given(
    st.lists(row_strategy, max_size=5),
    st.lists(row_strategy, max_size=5),
    st.dictionaries(row_strategy, st.integers(0, 3), max_size=5),
)
def test_a_review_equals_its_marks_sent_singly(accept, reject, move):
    batched, sequential = (
        birchlog.create(None, FEATURES, clusters=4, method="paper") for _ in range(2)
    )
    for project in batched, sequential:
        project.review(1, accept=range(8), move={8: 2, 9: 2, 10: 3})
        project.review(0, accept=range(11, 16), reject=[1, 20])
        project.recluster()
    batched.review(0, accept=accept, reject=reject, move=move)
    for row in dict.fromkeys(accept):
        sequential.review(0, accept=[row])
    for row in dict.fromkeys(reject):
        sequential.review(0, reject=[row])
    for row, target in move.items():
        sequential.review(0, move={row: target})
    assert batched.digest == sequential.digest
    batched.recluster()
    sequential.recluster()
    assert batched.digest == sequential.digest


def test_a_corrected_mark_leaves_no_state(project):
    expected = birchlog.create(None, FEATURES, clusters=4, method="paper")
    expected.review(0, accept=[1, 2])
    project.review(0, accept=[1], reject=[2])
    assert project.review(0, accept=[2]) == [2]
    assert project.digest == expected.digest


@pytest.mark.parametrize("corrected_pair", [(1, 2), (2, 1)])
def test_a_corrected_answer_leaves_no_state(project, corrected_pair):
    project.answer(1, 2, same=False)
    project.answer(*corrected_pair, same=True)
    assert (project.neighborhoods, project.cannot_link) == ([[1, 2]], [[]])


def test_one_wrong_mark_never_merges_two_named_neighborhoods(project):
    for cluster, name, members in ((0, "cats", [1, 2]), (1, "dogs", [3, 4])):
        project.rename(cluster, name)
        project.review(cluster, accept=members)
    project.recluster()
    assert project.review(1, accept=[1]) == [1]
    assert project.neighborhoods == [[1, 3, 4], [2]]
    project.answer(3, 2, same=True)
    assert project.neighborhoods == [[1, 4], [2, 3]]
    assert project.labels[3] == 0


def test_one_wrong_mark_never_merges_two_cannot_linked_neighborhoods(project):
    project.review(0, accept=[1, 2], move={3: 1, 4: 1})
    project.review(1, accept=[1])
    assert project.neighborhoods == [[1, 3, 4], [2]]


def test_a_cluster_with_only_rejections_has_an_empty_neighborhood(project):
    cluster = project.labels[5]
    project.review(cluster, reject=[5])
    assert (project.neighborhoods, project.cannot_link) == ([[5], []], [[1], [0]])
    for _ in range(3):
        assert project.labels[5] != cluster
        project.recluster()


def test_when_all_clusters_reject_a_row_the_oldest_rejection_is_dropped(project):
    for cluster in (2, 0, 1, 3):
        project.review(cluster, reject=[5])
    assert project.labels[5] == 2
    project.recluster()
    assert project.labels[5] == 2


def test_merge_joins_what_was_confirmed_in_earlier_rounds_and_confirms_nothing(project):
    labels = project.labels
    first_rows, second_rows = (np.flatnonzero(labels == cluster)[:2] for cluster in (0, 1))
    project.review(0, accept=first_rows)
    project.review(1, accept=second_rows)
    project.recluster()
    project.merge(0, into=1)
    assert project.neighborhoods == [sorted([*first_rows, *second_rows])]
    assert project.confirmed.sum() == 4
    with pytest.raises(BirchlogError, match="merged into 1"):
        project.review(0, accept=[1])


def test_a_name_pins_what_was_confirmed_in_earlier_rounds(project):
    cats, dogs = (np.flatnonzero(project.labels == cluster)[:3].tolist() for cluster in (0, 1))
    project.review(0, accept=cats)
    project.review(1, accept=dogs)
    project.recluster()
    project.rename(0, "cats")
    project.rename(1, "dogs")
    assert project.review(1, accept=cats[:1]) == cats[:1]
    assert sorted(project.neighborhoods) == sorted([cats[1:], sorted(dogs + cats[:1])])
