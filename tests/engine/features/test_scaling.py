"""Quantization keeps columns in different units, and rows outside the first range."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.decomposition import PCA
from support.labelling import label_pages

import birchlog


def measure_accuracy(project, classes, page_count):
    label_pages(project, classes, page_count)
    names = project.names
    return np.mean([names.get(c) == str(y) for c, y in zip(project.labels, classes, strict=True)])


@pytest.mark.parametrize("noise_columns", [1, 3])
@pytest.mark.parametrize("unit", [1e3, 1e9])
def test_a_column_with_small_units_is_not_erased(unit, noise_columns):
    generator = np.random.default_rng(0)
    classes = generator.integers(3, size=900)
    ages = 25 + 20 * classes + generator.normal(0, 2, 900)
    incomes = generator.normal(3 * unit, unit, (900, noise_columns))
    project = birchlog.create(None, np.column_stack([incomes, ages]), clusters=3)
    assert measure_accuracy(project, classes, 4) > 0.95


def test_a_rare_flag_beside_a_large_column_is_not_erased():
    generator = np.random.default_rng(0)
    flags = generator.random(900) < 0.05
    project = birchlog.create(None, np.column_stack([flags, generator.normal(0, 1e5, 900)]))
    assert np.ptp(project.points[:, 0]) > np.ptp(project.points[:, 1]) / 3


@pytest.mark.parametrize("load_table", [load_wine, load_breast_cancer])
def test_the_units_of_a_real_table_do_not_matter(load_table):
    features = load_table().data
    units = 10.0 ** np.random.default_rng(0).integers(-4, 5, features.shape[1])
    points = [birchlog.create(None, table).points for table in (features, features * units)]
    assert np.abs(points[0] - points[1]).max() <= 1


def test_pixels_embeddings_and_principal_components_keep_one_scale(digits):
    embeddings = np.random.default_rng(0).normal(size=(500, 96))
    components = PCA(55).fit_transform(digits[0])
    for features in (digits[0], embeddings, components, load_iris().data):
        assert birchlog.create(None, features).setup.grid.column_scales == ()


def create_line(centres, column_count=2):
    classes = np.repeat(range(len(centres)), 150)
    features = np.random.default_rng(0).normal(0, 0.3, (len(classes), column_count))
    features[:, 0] += np.array(centres)[classes]
    return features, classes


@pytest.mark.parametrize("centres", [(0, 3, 15, 30), (0, 3, 200, 400)])
def test_rows_added_outside_the_range_stay_apart(centres, tmp_path):
    features, classes = create_line(centres)
    with birchlog.create(tmp_path / "p", features[:300], clusters=2) as project:
        project.recluster()
        project.add(features[300:])
        expected = measure_accuracy(birchlog.create(None, features, clusters=2), classes, 5)
        assert measure_accuracy(project, classes, 5) >= max(0.95, expected - 0.01)
        points = project.points
    with birchlog.open(tmp_path / "p") as project:
        assert np.array_equal(project.points, points)
        assert np.abs(project.quantize(features) - points).max() <= 1
        assert project.replay().digest == project.digest


def test_undoing_an_add_restores_the_resolution():
    features, _ = create_line((0, 3, 200))
    project = birchlog.create(None, features[:300])
    points = project.points
    project.add(features[300:])
    project.undo()
    project.add(features[:10])
    project.recluster()
    assert np.array_equal(project.points[:300], points)
    assert np.array_equal(project.points[450:], points[:10])
    assert project.replay().digest == project.digest


def test_an_added_outlier_does_not_change_the_resolution():
    features, _ = create_line((0, 3))
    project = birchlog.create(None, features)
    points = project.points
    project.add([[1e6, 0]])
    assert np.array_equal(project.points[:300], points)


def test_rows_that_would_erase_the_first_ones_are_refused():
    features, _ = create_line((0, 3), column_count=64)
    project = birchlog.create(None, features)
    with pytest.raises(birchlog.BirchlogError, match="same units"):
        project.add(features * 1e4)
    assert len(project.labels) == 300


def test_rare_distant_classes_stay_apart_from_the_start():
    features = np.random.default_rng(0).normal(0, 1, (2000, 2))
    features[:6] += 20
    features[6:12] += 40
    points = birchlog.create(None, features).points
    assert points[6:12].min() > 1.5 * points[:6].max()
