"""The rules of section 4.1, the expert, and the measures."""

from collections import Counter
from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import birchlog
from birchlog.engine import events as ev
from birchlog.engine.numerics.random import RandomStream
from birchlog.simulator.metrics import find_correct_rows
from birchlog.simulator.run import create_user
from birchlog.simulator.scenarios import PAPER_SCENARIOS, Scenario, find_scenario
from birchlog.simulator.users.agent import Agent, assign_principal_classes
from birchlog.simulator.users.base import add_label_noise
from birchlog.simulator.users.expert import Expert


def create_line_project(positions, size=21):
    """Return a project with a tight cluster at each of `positions`, and their cluster numbers."""
    jitter = np.random.default_rng(0).normal(0, 0.01, (len(positions) * size, 2))
    features = np.repeat(np.column_stack([positions, positions]), size, axis=0) + jitter
    project = birchlog.create(None, features, clusters=len(positions), method="hmrf")
    assert len(set(project.labels[::size])) == len(positions)
    return project, project.labels[::size].tolist()


def list_events(project, event_type, start=1):
    return [
        record.event for record in project.records(start) if isinstance(record.event, event_type)
    ]


def list_reviewed_clusters(project, start=1):
    """Return the clusters whose pages were reviewed from the position `start` on."""
    return [review.marks[0].cluster for review in list_events(project, ev.Reviewed, start)]


def assign_classes_by_paper(shown, min_images):
    """Follow section 4.1 step by step: define, find the principal, neutralise, and repeat."""
    counts = {cluster: Counter(shown_classes) for cluster, shown_classes in shown.items()}
    while True:
        most_common = {cluster: count.most_common(1) for cluster, count in counts.items()}
        classes = {c: top[0][0] for c, top in most_common.items() if top and top[0][1] > min_images}
        conflicts = [
            pair for pair in combinations(classes, 2) if len({classes[c] for c in pair}) == 1
        ]
        if not conflicts:
            return classes
        class_index = classes[conflicts[0][0]]
        del counts[min(conflicts[0], key=lambda cluster: counts[cluster][class_index])][class_index]


@given(st.permutations(range(12)), st.integers(0, 11))
def test_principal_clusters_are_those_of_the_papers_procedure(counts, min_images):
    shown = {c: np.repeat(range(3), counts[3 * c : 3 * c + 3]).tolist() for c in range(4)}
    assert assign_principal_classes(shown, min_images, {}) == assign_classes_by_paper(
        shown, min_images
    )


def test_a_class_must_show_more_than_min_images():
    assert assign_principal_classes({0: [7] * 5, 1: [8] * 6}, 5, {}) == {1: 8}


def test_the_agent_accepts_moves_and_rejects_as_the_paper_says():
    project, (first, second, third) = create_line_project([0, 10, 20])
    pages = [[0] * 15 + [1] * 4 + [2] * 2, [0] * 12 + [1] * 9, [0] * 5 + [3, 4, 5, 6] * 4]
    perceived_classes = np.concatenate(pages)
    agent = Agent(perceived_classes, PAPER_SCENARIOS["3"], RandomStream(0))
    agent.take_turn(project)
    # The second cluster loses class 0 to the first and becomes class 1. The third is noise.
    expected = {0: first, 1: second}
    for row, marks in enumerate(project.marks(range(63))):
        initial_cluster, target = (
            (first, second, third)[row // 21],
            expected.get(perceived_classes[row]),
        )
        assert marks == (target, () if target == initial_cluster else (initial_cluster,))
    assert (agent.shown, agent.actions) == (63, 6 + 12 + 21)


def test_closest_pairs_are_taken_until_there_are_c_clusters():
    project, clusters = create_line_project([0, 40, 41, 80, 83, 120, 122, 170])
    perceived_classes = np.arange(8).repeat(21)
    Agent(perceived_classes, Scenario("closest", "closest", 4, 5), RandomStream(0)).take_turn(
        project
    )
    assert set(list_reviewed_clusters(project)) == {clusters[index] for index in (1, 2, 5, 6)}


@pytest.mark.parametrize(("scenario_number", "count"), [("4", 5), ("5", 5), ("6", 10), ("7", 10)])
def test_the_agent_picks_among_30_shown_clusters(scenario_number, count):
    project, clusters = create_line_project([*range(30), *range(40, 80, 4)], size=4)
    agent, reviewed_clusters = (
        Agent(np.arange(40).repeat(4), PAPER_SCENARIOS[scenario_number], RandomStream(0)),
        set(),
    )
    for _ in range(8):
        start = project.position + 1
        agent.take_turn(project)
        assert len(set(list_reviewed_clusters(project, start))) == count
        reviewed_clusters.update(list_reviewed_clusters(project, start))
    assert len(reviewed_clusters) > 2 * count
    assert (reviewed_clusters <= set(clusters[:30])) == (scenario_number in "46")


def test_a_fully_reviewed_cluster_is_not_treated_as_noise():
    project, _ = create_line_project([0, 10])
    agent = Agent(np.arange(2).repeat(21), PAPER_SCENARIOS["3"], RandomStream(0))
    for _ in range(3):
        agent.take_turn(project)
        project.recluster()
    assert (agent.shown, agent.actions) == (42 + 2 + 2, 0)
    assert project.confirmed.all()


@pytest.mark.parametrize("scenario", ["2", "expert"])
@pytest.mark.parametrize("method", ["paper", "hmrf", "guided"])
def test_all_feedback_is_consistent_with_the_perceived_classes(small_dataset, method, scenario):
    project = birchlog.create(None, small_dataset.features, method=method, entries=30)
    user = create_user(small_dataset, scenario, 0.1, seed=0)
    for _ in range(5):
        user.take_turn(project)
        if method == "paper":
            assert not project.questions()
        project.recluster()
    class_sets = [set(user.perceived_classes[rows]) for rows in project.neighborhoods]
    assert max(map(len, class_sets)) == 1
    assert not any(
        class_sets[a] & class_sets[b] for a, bs in enumerate(project.cannot_link) for b in bs
    )
    assert user.questions == len(list_events(project, ev.Answered))
    assert (user.questions > 0) == (method == "paper" and scenario == "2")
    assert set(np.flatnonzero(user.is_seen)) == {
        row for rows in project.neighborhoods for row in rows
    }


def test_the_expert_names_merges_and_moves_and_counts_each():
    project, _ = create_line_project([0, 10, 20], size=7)
    perceived_classes = np.array([0] * 7 + [0] * 6 + [2] + [1] * 5 + [0] * 2)
    expert = Expert(perceived_classes, ["cat", "dog", "eel"])
    expert.take_turn(project)
    assert [project.names[c] for c in project.labels] == [
        ("cat", "dog", "eel")[k] for k in perceived_classes
    ]
    assert (expert.shown, expert.actions) == (21, 2 + 1 + 3)
    assert expert.effort == 21 + 4 * 6


def test_label_noise_has_the_requested_rate_and_is_uniform():
    classes = np.arange(20_000) % 4
    assert (add_label_noise(classes, 0, RandomStream(0)) == classes).all()
    assert (add_label_noise(classes, 1, RandomStream(0)) != classes).all()
    shifts = np.bincount((add_label_noise(classes, 0.3, RandomStream(0)) - classes) % 4) / len(
        classes
    )
    assert shifts == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.01)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_without_names_accuracy_is_that_of_the_best_matching(rows):
    labels, classes = np.array(rows).T
    best = max((np.array(order)[classes] == labels).sum() for order in permutations(range(4)))
    assert find_correct_rows(labels, classes).sum() == best


def test_with_names_only_the_named_cluster_is_right():
    is_correct = find_correct_rows(np.array([5, 5, 6, 7]), np.array([0, 1, 1, 2]), {0: 6, 1: 5})
    assert is_correct.tolist() == [False, True, False, False]


def test_custom_scenarios_accept_any_cluster_count():
    assert find_scenario("closest:5", class_count=10) == PAPER_SCENARIOS["1"]
    assert find_scenario("random:10", class_count=102) == PAPER_SCENARIOS["7"]


@pytest.mark.parametrize("is_corrected", [True, False])
def test_the_expert_rechecks_each_doubt_once_and_pays_for_it(small_dataset, is_corrected):
    classes = small_dataset.classes
    perceived_classes = classes.copy()
    perceived_classes[:5] = (classes[:5] + 1) % 10
    user = Expert(perceived_classes, None, classes if is_corrected else perceived_classes)
    project = birchlog.create(None, small_dataset.features)
    user.cluster_by_class.update(enumerate(project.add_classes(map(str, range(10)))))
    project.mark(
        birchlog.Accept(str(index), np.flatnonzero(perceived_classes[:300] == index))
        for index in range(10)
    )
    project.recluster()
    rows = [row for row, _ in project.doubts()]
    assert set(rows) & set(range(5))
    user.take_turn(project)
    expected = (classes if is_corrected else perceived_classes)[rows]
    assert [int(project.names[cluster]) for cluster in project.labels[rows]] == expected.tolist()
    assert user.effort == 21 + 4 * user.actions + 6 * len(rows)
    project.recluster()
    assert not set(rows) & {row for row, _ in project.doubts()}


def test_a_sweep_with_rechecks_counts_them_and_a_comparison_notes_it(run_sweep):
    options = {"methods": ["guided"], "scenarios": ["expert"], "seeds": [0], "error_rate": 0.1}
    old, new = (run_sweep(**options, rounds=8, recheck=recheck) for recheck in (False, True))
    assert new.runs[0].measures["rechecks"][-1] > 0
    assert birchlog.compare(old, new).notes == ["The expert rechecks only in the new results."]
