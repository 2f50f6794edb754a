"""Feedback generalises, new classes are discovered, and confidence matches accuracy."""

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression

import birchlog


def select_first_rows(classes, selected_classes, count=12):
    return np.concatenate(
        [np.flatnonzero(classes == class_index)[:count] for class_index in selected_classes]
    )


def test_the_first_page_shows_every_digit_and_labels_most_correctly(
    create_project, digits, run_expert
):
    features, classes = digits
    project = create_project(features)
    user, expected_labels = run_expert(project, classes, 1)
    assert len(user.cluster_by_class) == 10
    assert (project.labels == expected_labels).mean() > 0.85


def test_a_row_rejected_twice_is_not_suggested_again(create_project, digits, run_expert):
    project = create_project(digits[0])
    run_expert(project, digits[1], 1)
    for _ in range(2):
        project.review(project.labels[0], reject=[0])
        project.recluster()
    assert not any(0 in rows for rows in project.suggest(1000).values())


def test_three_pages_label_the_digits(create_project, digits, run_expert):
    features, classes = digits
    project = create_project(features)
    user, expected_labels = run_expert(project, classes, 3)
    assert (project.labels == expected_labels).mean() > 0.95
    assert user.effort < 200


@pytest.mark.parametrize("cluster_count", [2, 40])
def test_accuracy_does_not_depend_on_the_initial_cluster_count(
    create_project, digits, run_expert, cluster_count
):
    features, classes = digits
    project = create_project(features, cluster_count)
    expected_labels = run_expert(project, classes, 5)[1]
    assert (project.labels == expected_labels).mean() > 0.96


def test_non_convex_classes_are_learned(create_project, run_expert):
    features, classes = make_moons(1000, noise=0.08, random_state=0)
    project = create_project(features, 2)
    expected_labels = run_expert(project, classes, 3)[1]
    assert (project.labels == expected_labels).mean() > 0.98


@pytest.mark.parametrize("confirmed_count", [200, 900], ids=["process", "ridge"])
def test_landmarks_are_as_accurate_as_logistic_regression_on_all_rows(
    create_project, digits, confirm_and_recluster, small_method, confirmed_count
):
    features, classes = digits
    rows = np.random.default_rng(0).permutation(len(classes))[:confirmed_count]
    project = create_project(features, method=small_method)
    expected_labels = confirm_and_recluster(project, classes, rows)
    peer = LogisticRegression(alpha=1 / 30, max_iter=500).fit(features[rows] / 16, classes[rows])
    is_unconfirmed = ~project.confirmed
    peer_accuracy = peer.score(features[is_unconfirmed] / 16, classes[is_unconfirmed])
    assert (project.labels == expected_labels)[is_unconfirmed].mean() > peer_accuracy - 0.005


def test_unseen_classes_stay_in_their_own_clusters(create_project, digits, confirm_and_recluster):
    features, classes = digits
    project = create_project(features)
    before = project.labels
    confirm_and_recluster(project, classes, select_first_rows(classes, range(5)))
    assert (project.labels == before)[classes >= 5].mean() > 0.85
    shown = np.concatenate(list(project.suggest(21).values()))
    assert {5, 6, 7, 8, 9} <= set(classes[shown].tolist())


def test_an_added_class_gets_a_cluster_and_is_suggested(
    create_project, generate_blobs, confirm_and_recluster
):
    features, classes = generate_blobs(200, 200, 200, 15)
    project = create_project(features[:600], 3)
    confirm_and_recluster(project, classes[:600], range(0, 600, 10))
    added = project.add(features[600:])
    project.recluster()
    (cluster,) = set(project.labels[added].tolist())
    assert cluster not in project.names
    assert cluster in project.suggest(21)


def test_a_rare_class_is_found_within_three_pages(create_project, generate_blobs, run_expert):
    features, classes = generate_blobs(1500, 700, 300, 6)
    project = create_project(features, 3)
    expected_labels = run_expert(project, classes, 3)[1]
    assert (project.labels == expected_labels).all()


@pytest.mark.parametrize("step", [100, 10], ids=["process", "ridge"])
def test_a_class_with_few_landmarks_is_learned_from_one_example(
    create_project, generate_blobs, confirm_and_recluster, small_method, step
):
    features, classes = generate_blobs(3000, 3000, 3000, 10)
    project = create_project(features, 3, small_method)
    expected_labels = confirm_and_recluster(project, classes, range(0, 9001, step))
    assert (project.labels == expected_labels)[9001:].mean() > 0.7


def test_non_landmark_rows_are_classified_among_hundreds_of_classes(
    create_project, confirm_and_recluster
):
    generator = np.random.default_rng(0)
    classes = np.arange(30_000) % 600
    features = generator.normal(size=(600, 96))[classes] + generator.normal(size=(30_000, 96))
    project = create_project(features, 600)
    expected_labels = confirm_and_recluster(project, classes, range(1800))
    assert (project.labels == expected_labels).mean() > 0.99


def test_rejections_move_similar_items_too(create_project, generate_blobs, confirm_and_recluster):
    features, classes = generate_blobs(100, 100, 100)
    features[100:200] += 0.65 * (features[:100].mean(axis=0) - features[100:200].mean(axis=0))
    project = create_project(features, 2)
    cluster = confirm_and_recluster(project, classes, [0, 1, 2, 3, 200, 201])[0]
    assert (project.labels[100:200] == cluster).mean() > 0.6
    project.review(cluster, reject=range(100, 110))
    project.recluster()
    assert (project.labels[110:200] != cluster).mean() > 0.9
    assert (project.labels[:100] == cluster).mean() > 0.9


def test_confidence_matches_accuracy(create_project, digits, run_expert):
    features, classes = digits
    project = create_project(features + np.random.default_rng(0).normal(0, 7, features.shape))
    is_correct = run_expert(project, classes, 8)[1] == project.labels
    predicted = np.flatnonzero(~project.confirmed)
    predicted = predicted[np.argsort(project.confidence[predicted])]
    for rows in np.array_split(predicted, 3):
        assert project.confidence[rows].mean() == pytest.approx(is_correct[rows].mean(), abs=0.1)


def test_mislabelled_rows_are_reported_as_doubts(create_project, digits, confirm_and_recluster):
    features, classes = digits
    perceived_classes, mislabelled_rows = classes.copy(), [10, 21, 33, 44]
    perceived_classes[mislabelled_rows] = (perceived_classes[mislabelled_rows] + 5) % 10
    project = create_project(features)
    confirm_and_recluster(project, perceived_classes, range(200))
    suggested_names = {row: project.names[cluster] for row, cluster in project.doubts()}
    assert all(suggested_names[row] == f"class {classes[row]}" for row in mislabelled_rows)
    assert len(suggested_names) <= len(mislabelled_rows) + 2


def test_removed_rows_are_never_suggested(create_project, digits):
    project = create_project(digits[0])
    project.remove(range(1700))
    project.recluster()
    assert min(min(rows) for rows in project.suggest(97).values()) == 1700


def test_guided_is_the_default(digits):
    with birchlog.create(None, digits[0][:50]) as project:
        assert project.method == "guided"
