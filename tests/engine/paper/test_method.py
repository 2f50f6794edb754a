from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix
from support.geometry import sum_squared_differences

import birchlog
from birchlog.engine.clustering.penalties import CONSTRAINT_WEIGHT


def review_pages(project, classes, clusters):
    for cluster in clusters:
        if len(page := np.array(project.page(cluster))):
            is_majority_class = classes[page] == np.bincount(classes[page]).argmax()
            project.review(cluster, accept=page[is_majority_class], reject=page[~is_majority_class])


@pytest.mark.parametrize(("method", "strategy"), list(product(["paper", "hmrf"], range(1, 7))))
def test_the_objective_never_rises_within_a_round(digits, method, strategy):
    features, classes = (part[:700] for part in digits)
    project = birchlog.create(None, features, clusters=10, method=method, strategy=strategy)
    for _ in range(4):
        review_pages(project, classes, range(10))
        trace = project.recluster().trace
        assert trace == sorted(trace, reverse=True)


@pytest.mark.parametrize(("method", "strategy"), list(product(["paper", "hmrf"], range(1, 7))))
def test_reviewing_some_rows_improves_the_other_labels(digits, method, strategy):
    features, classes = (part[:700] for part in digits)
    project = birchlog.create(None, features, clusters=10, method=method, strategy=strategy)
    initial_labels = project.labels
    expected_labels = linear_sum_assignment(
        contingency_matrix(classes, initial_labels), maximize=True
    )[1][classes]
    for row in range(0, 700, 3):
        if initial_labels[row] == expected_labels[row]:
            project.review(initial_labels[row], accept=[row])
        else:
            project.review(initial_labels[row], move={row: expected_labels[row]})
    project.recluster()
    is_unreviewed = np.arange(700) % 3 > 0
    assert (project.labels == expected_labels)[is_unreviewed].mean() > (
        initial_labels == expected_labels
    )[is_unreviewed].mean() + 0.03


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("answered", [False, True])
def test_splits_leave_no_entry_or_pair_of_entries_in_conflict(digits, seed, answered):
    features, classes = (part[:400] for part in digits)
    project = birchlog.create(None, features, clusters=8, entries=20, method="paper", seed=seed)
    generator = np.random.default_rng(seed)
    for _ in range(4):
        for a, b in generator.permutation(400)[:60].reshape(-1, 2):
            project.answer(a, b, same=classes[a] == classes[b])
        review_pages(project, classes, generator.permutation(8)[:2])
        questions = project.questions()
        if answered:
            for a, b in questions:
                assert project.entries[a] == project.entries[b]
                project.answer(a, b, same=classes[a] == classes[b])
        project.recluster()
        entries_by_neighborhood = [
            set(project.entries[group].tolist()) for group in project.neighborhoods
        ]
        must = {pair for entries in entries_by_neighborhood for pair in product(entries, repeat=2)}
        cannot = {
            pair
            for entries, others in zip(entries_by_neighborhood, project.cannot_link, strict=True)
            for other in others
            for pair in product(entries, entries_by_neighborhood[other])
        }
        assert cannot
        assert not must & cannot
        assert project.questions() == []


def test_an_entry_splits_around_its_seeds_and_asks_about_the_unrelated_ones():
    features = np.array([[0], [1], [2], [4], [6], [7], [10], [11], [900], [901]])
    project = birchlog.create(None, features, clusters=2, entries=2, method="paper")
    assert len(set(project.entries[:8])) == 1
    project.answer(0, 1)
    project.answer(2, 1)
    project.answer(4, 1, same=False)
    project.answer(7, 8, same=False)
    assert project.questions() == [(1, 7), (4, 7)]
    project.recluster()
    entries = project.entries
    assert [np.flatnonzero(entries == entries[row]).tolist() for row in (0, 4, 7)] == [
        [0, 1, 2],
        [3, 4, 5],
        [6, 7],
    ]


def test_the_global_objective_equals_a_sum_over_all_pairs():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(60, 4)) * 30
    project = birchlog.create(None, features, clusters=3, method="paper")
    for a, b in generator.integers(30, size=(40, 2)) + np.array([0, 30]):
        project.answer(a, b, same=a % 5 == b % 5 or a % 2 == b % 2 == 0)
    labels, groups = project.labels, project.neighborhoods
    marked_features = (
        features[[row for group in groups for row in group]] - project.setup.grid.centre
    )
    max_distance = np.sort(np.linalg.norm(marked_features, axis=1))[-2:].sum() ** 2
    total = sum(
        sum_squared_differences(features[labels == k], features[labels == k].mean(axis=0))
        for k in range(3)
    )
    for index, group in enumerate(groups):
        for a, b in combinations(group, 2):
            if labels[a] != labels[b]:
                total += CONSTRAINT_WEIGHT * sum_squared_differences(features[a], features[b])
        for other in project.cannot_link[index]:
            for a, b in product(group, groups[other]):
                if labels[a] == labels[b]:
                    total += (
                        CONSTRAINT_WEIGHT
                        * (max_distance - sum_squared_differences(features[a], features[b]))
                        / 2
                    )
    assert project.objective == pytest.approx(total, rel=1e-3)
    assert project.recluster().objective == pytest.approx(project.objective)


def test_one_rejection_neither_empties_a_cluster_of_one_entry_nor_comes_back_with_it():
    features = np.repeat([[0.0], [50], [100]], 10, axis=0) + np.linspace(0, 1, 30)[:, None]
    project = birchlog.create(None, features, clusters=3, entries=3, method="paper")
    cluster = project.labels[0]
    project.review(cluster, reject=[0])
    project.recluster()
    assert np.flatnonzero(project.labels == cluster).tolist() == list(range(1, 10))


def test_a_rejected_row_does_not_return_with_an_entry_that_is_named_later():
    features = np.repeat([[0.0], [9], [100]], 10, axis=0) + np.linspace(0, 1, 30)[:, None]
    project = birchlog.create(None, features, clusters=2, entries=3, method="paper")
    cluster = project.labels[0]
    project.review(cluster, reject=[0])
    project.recluster()
    project.rename(cluster, "near")
    project.review(cluster, accept=[1])
    project.recluster()
    assert project.labels[0] != cluster == project.labels[1]


def test_an_emptied_cluster_is_used_again_to_keep_a_cannot_link():
    features = np.array([[0], [1], [10], [11], [90]])
    project = birchlog.create(None, features, clusters=2, method="paper")
    project.review(project.labels[4], move={4: project.labels[0]})
    project.answer(0, 3, same=False)
    project.recluster()
    assert project.labels[0] != project.labels[3]
