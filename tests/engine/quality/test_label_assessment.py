import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge as ReferenceRidge
from sklearn.metrics import average_precision_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from birchlog.engine.quality import label_assessment
from birchlog.engine.quality.kernel_ridge import DEFAULT_PENALTY, KernelRidge
from birchlog.engine.quality.label_assessment import assess_labels


def assess(features, labels):
    return assess_labels((16 * features).astype(np.int16), np.arange(len(labels)), labels)


@pytest.mark.parametrize("max_landmarks", [70, 69], ids=["exact", "Nystroem"])
def test_leave_one_out_scores_equal_those_of_refitting(digits, max_landmarks):
    points, rows = digits[0].astype(np.int16), np.arange(70)
    points[69] = points[0]  # So 69 landmarks span all rows.
    targets = np.eye(10, dtype=np.float32)[digits[1][rows]]
    ridge = KernelRidge(points, rows, max_landmarks)
    weights, scores = ridge.fit(targets)
    reference = ReferenceRidge(alpha=DEFAULT_PENALTY, kernel="rbf", gamma=0.5)
    vectors = ridge.projection.project(np.arange(100))
    expected = cross_val_predict(reference, vectors[:70], targets, cv=LeaveOneOut())
    assert scores == pytest.approx(expected, abs=0.01)
    expected = reference.fit(vectors[:70], targets).predict(vectors[70:])
    assert ridge.predict(np.arange(70, 100), weights) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("max_training_rows", [1000, 400])
@pytest.mark.parametrize("kind", ["random", "systematic"])
def test_planted_errors_are_found_with_their_classes(digits, monkeypatch, kind, max_training_rows):
    monkeypatch.setattr(label_assessment, "MAX_TRAINING_ROWS", max_training_rows)
    features, classes = digits[0][:1000], digits[1][:1000]
    generator = np.random.default_rng(0)
    is_wrong = generator.random(1000) < 0.05
    offsets = generator.integers(1, 10, 1000) if kind == "random" else 1
    result = assess(features, (classes + is_wrong * offsets) % 10)
    assert average_precision_score(is_wrong, result.error_probabilities) > 0.97
    assert result.error_probabilities.sum() == pytest.approx(is_wrong.sum(), rel=0.15)
    assert np.mean(result.alternatives[is_wrong] == classes[is_wrong]) > 0.9


def test_correct_labels_of_rare_classes_are_not_suspected(digits):
    features, classes = digits
    sizes = [170, 170, 170, 170, 30, 10, 5, 3, 2, 1]
    rows = np.concatenate([np.flatnonzero(classes == k)[:size] for k, size in enumerate(sizes)])
    assert (assess(features[rows], classes[rows]).error_probabilities > 0.5).sum() <= 1


def test_errors_are_found_in_two_columns_where_only_the_norm_separates_classes():
    classes = np.repeat([0, 1, 2, 3], 100)
    features = np.random.default_rng(0).normal(size=(400, 2)) + 10 * classes[:, None]
    labels = classes.copy()
    labels[[5, 150, 399]] = 1, 0, 2
    suspects = np.flatnonzero(assess(features, labels).error_probabilities > 0.5)
    assert suspects.tolist() == [5, 150, 399]


@pytest.mark.parametrize("labels", [[], [3], [3, 3], [3, 7], [3, 7, 7], [3, 7] * 20])
def test_too_few_or_identical_rows_give_no_suspect(labels):
    result = assess(np.zeros((len(labels), 4)), np.array(labels, np.int64))
    assert ((result.error_probabilities >= 0) & (result.error_probabilities < 0.5)).all()


def test_few_correct_examples_of_many_overlapping_classes_are_not_suspected(generate_blobs):
    features, classes = generate_blobs(*[4] * 80, column_count=8)
    assert assess(features, classes).error_probabilities.sum() < 0.02 * len(classes)


@pytest.mark.parametrize(("class_size", "error_count"), [(5, 1), (30, 3), (100, 10)])
@pytest.mark.parametrize("seed", range(3))
def test_every_error_among_separate_classes_is_found(generate_blobs, class_size, error_count, seed):
    features, labels = generate_blobs(*[class_size] * 3, seed=seed)
    labels[:error_count] = 1
    suspects = np.flatnonzero(assess(features, labels).error_probabilities > 0.5)
    assert suspects.tolist() == list(range(error_count))
