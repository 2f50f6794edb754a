"""The base model: its logistic regression, its accuracy, and how rarely it is fitted."""

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from birchlog.engine.guided.base_model import BaseModel
from birchlog.engine.guided.softmax_regression import SoftmaxRegression
from birchlog.engine.numerics.lbfgs import minimize_lbfgs


def test_lbfgs_finds_the_minimum_of_the_rosenbrock_function():
    def evaluate(point):
        return float(rosen(point)), rosen_der(point).astype(np.float32)

    assert minimize_lbfgs(evaluate, np.zeros(4, np.float32), 200) == pytest.approx(1, abs=0.01)


def test_softmax_regression_matches_scikit_learn(create_project, digits):
    points, classes = create_project(digits[0]).points, digits[1]
    model = SoftmaxRegression.create_initial(points, 10).improve(points, classes, 1.0, 100)
    features = points * model.point_scale
    expected = (
        LogisticRegression(alpha=1.0, tol=1e-6).fit(features, classes).predict_proba(features)
    )
    assert np.abs(softmax(model.predict_logits(points).T, axis=1) - expected).max() < 0.05


def test_linear_boundaries_are_learned_as_well_as_by_logistic_regression(
    create_project, confirm_and_recluster, small_method
):
    generator = np.random.default_rng(0)
    features = generator.standard_normal((8000, 40)) / np.sqrt(40)
    classes = (features @ generator.standard_normal((40, 5))).argmax(axis=1)
    project = create_project(features, 5, small_method)
    is_correct = confirm_and_recluster(project, classes, range(3000)) == project.labels
    peer = LogisticRegression(alpha=1 / 30).fit(features[:3000], classes[:3000])
    assert is_correct[3000:].mean() > peer.score(features[3000:], classes[3000:]) - 0.003
    assert project.confidence[3000:].mean() == pytest.approx(is_correct[3000:].mean(), abs=0.08)


def test_more_classes_than_the_process_holds_are_learned_from_one_example_each(
    create_project, confirm_and_recluster, small_method
):
    generator = np.random.default_rng(0)
    classes = np.arange(1500) % 500
    features = 2 * generator.normal(size=(500, 64))[classes] + generator.normal(size=(1500, 64))
    project = create_project(features, 10, small_method)
    assert (confirm_and_recluster(project, classes, range(500)) == project.labels).mean() > 0.95


def test_the_base_model_is_fitted_again_only_when_more_examples_settle(
    create_project, digits, confirm_and_recluster, small_method, monkeypatch
):
    fitted_sizes, fit = [], BaseModel.fit

    def record_fit(graph, ridge, rows, labels):
        fitted_sizes.append(len(rows))
        return fit(graph, ridge, rows, labels)

    monkeypatch.setattr(BaseModel, "fit", record_fit)
    project = create_project(digits[0], method=small_method)
    for start, stop in [(0, 500), (500, 540), (540, 590), (590, 620), (620, 640)]:
        confirm_and_recluster(project, digits[1], range(start, stop))
    assert fitted_sizes == [500, 620]
