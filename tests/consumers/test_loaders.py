"""Exports, read by the real `datasets` and torchvision: `make test-consumers`."""

import numpy as np
import pillow_heif
import pytest
import tifffile
from datasets import ClassLabel, load_dataset
from datasets import Image as ImageFeature
from PIL import Image
from torchvision.datasets import ImageFolder

import birchlog
from birchlog.sources.project_creation import create_project
from birchlog.sources.source import ReadOptions
from birchlog.store.export.exporter import export_project
from birchlog.store.export.tables import ExportOptions

NAMES = ["+ve", "None", "NA", "007", "หมู", "test"]
SUFFIXES = ["jpg", "heic", "avif", "jfif", "gif", "tif"]


@pytest.fixture(scope="module")
def tree_directory(tmp_path_factory):
    """An exported tree in which each class has four images of one format."""
    directory, generator = tmp_path_factory.mktemp("tree"), np.random.default_rng(0)
    (directory / "images").mkdir()
    pillow_heif.register_heif_opener()
    ids = [f"{index}.{suffix}" for suffix in SUFFIXES for index in range(4)]
    for id_ in ids:
        pixels = generator.integers(0, 256, (8, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        if id_.endswith("tif"):
            tifffile.imwrite(directory / "images" / id_, pixels / 255, photometric="rgb")
        else:
            Image.fromarray(pixels).save(directory / "images" / id_)
    np.savez(directory / "features.npz", X=generator.normal(size=(24, 4)), names=ids)
    options = ReadOptions(images=directory / "images")
    with create_project(directory / "features.npz", directory / "project", options) as project:
        project.mark(birchlog.Accept(NAMES[row // 4], [row]) for row in range(24))
        export_project(project, directory / "tree")
        project.mark([birchlog.Accept("NA", [0, 1])])  # "+ve" is now too small to split.
        options = ExportOptions(split="50/25/25", features=True, probabilities=True)
        export_project(project, directory / "items.parquet", options)
        export_project(project, directory / "split", ExportOptions(split="50/25/25"))
    return directory / "tree"


def test_datasets_reads_every_image_with_its_class(tree_directory, tmp_path):
    (dataset,) = load_dataset(
        "imagefolder", data_dir=str(tree_directory), cache_dir=str(tmp_path)
    ).values()
    feature = dataset.features["label"]
    assert isinstance(feature, ClassLabel)
    assert [feature.names[label] for label in dataset["label"]] == np.repeat(NAMES, 4).tolist()
    assert all(np.std(item["image"].convert("L")) > 20 for item in dataset)
    assert len(dataset.train_test_split(0.25, stratify_by_column="label")["test"]) == 6


def test_torchvision_reads_every_image_with_the_same_class_index(tree_directory, tmp_path):
    (dataset,) = load_dataset(
        "imagefolder", data_dir=str(tree_directory), cache_dir=str(tmp_path)
    ).values()
    paths = dataset.cast_column("image", ImageFeature(decode=False))["image"]
    expected = {image["path"]: label for image, label in zip(paths, dataset["label"], strict=True)}
    images = ImageFolder(tree_directory)
    assert len(images) == 24
    assert dict(images.samples) == expected
    assert all(np.std(image.convert("L")) > 20 for image, _ in images)


def test_both_loaders_read_each_split_with_the_same_class_indexes(tree_directory, tmp_path):
    directory = tree_directory.with_name("split")
    splits = load_dataset("imagefolder", data_dir=str(directory), cache_dir=str(tmp_path))
    assert splits.num_rows == {"train": 12, "validation": 6, "test": 6}
    for name, dataset in splits.items():
        assert dataset.features["label"] == splits["train"].features["label"]
        assert dataset.features["label"].int2str(list(dataset["label"])) == list(dataset["name"])
        paths = dataset.cast_column("image", ImageFeature(decode=False))["image"]
        expected = dict(zip((image["path"] for image in paths), dataset["label"], strict=True))
        assert dict(ImageFolder(directory / name, allow_empty=True).samples) == expected


def test_datasets_reads_features_and_probabilities_as_tensors(tree_directory, tmp_path):
    path = tree_directory.with_name("items.parquet")
    dataset = load_dataset("parquet", data_files=str(path), cache_dir=str(tmp_path))["train"]
    columns = dataset.with_format("torch")[:]
    np.testing.assert_allclose(
        columns["features"], np.load(path.with_name("features.npz"))["X"], atol=0.01
    )
    assert columns["probability_NA"].tolist() == [name == "NA" for name in columns["name"]]
