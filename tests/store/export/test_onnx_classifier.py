"""An exported model, run by onnxruntime, beside `classify` and the embedders."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

import birchlog
from birchlog import Accept, BirchlogError
from birchlog.engine.events import Origin
from birchlog.engine.guided.method import Guided
from birchlog.sources.embedding.image_graph import build_image_model
from birchlog.sources.embedding.registry import create_embedder, restore_embedder
from birchlog.sources.source import ReadOptions
from birchlog.store.export import onnx_classifier
from birchlog.store.progress import ignore_progress

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


def run_model(inputs, path="model.onnx"):
    """Return the probabilities, the labels and the metadata."""
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    outputs = session.run(["probabilities", "label"], {session.get_inputs()[0].name: inputs})
    return *outputs, session.get_modelmeta().custom_metadata_map


@pytest.mark.parametrize(
    ("method", "confirmed_count"),
    [("paper", 80), ("guided", 0), ("guided", 80), (Guided(600, 300, 256), 400)],
)
def test_the_model_agrees_with_classify_on_unseen_items(
    digits, monkeypatch, method, confirmed_count
):
    monkeypatch.setattr(onnx_classifier, "MAX_DISTANCES", 64_000)  # Several blocks, and padding.
    features, classes = digits[0] + 1000, digits[1]
    features[:, 20] *= 500  # A column in other units.
    project = birchlog.create(None, features[:1000], method=method)
    project.mark(Accept(f"数字 {classes[row]}", [row]) for row in range(confirmed_count))
    project.remove(range(80, 100))
    project.recluster()
    project.export("model.onnx")
    probabilities, labels, metadata = run_model(features[1000:])
    names, clusters = (np.array(json.loads(metadata[key])) for key in ("class_names", "clusters"))
    is_different = clusters[probabilities.argmax(axis=1)] != project.classify(features[1000:])[0]
    assert not is_different.any()
    assert (names[probabilities.argmax(axis=1)] == labels).all()
    assert set(project.names.values()) <= set(names)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_a_tiny_project_without_labels_gives_a_model():
    features = np.array([[0], [1], [10], [11]], np.float32)
    project = birchlog.create(None, features, clusters=2)
    project.export("model.onnx")
    assert run_model(features + 0.2)[1].tolist() == [f"cluster {c}" for c in project.labels]
    with pytest.raises(BirchlogError, match="no examples"):
        project.export("empty.onnx", confirmed=True)


def test_past_the_size_limit_every_class_keeps_an_example(
    invoke_cli, labelled_project, monkeypatch
):
    monkeypatch.setattr(onnx_classifier, "MAX_REFERENCE_VALUES", 4 * 6)
    assert (
        "Left out 8 items" in invoke_cli("export", "p.birchlog", "model.onnx", "--confirmed").stderr
    )
    arrays = {array.name: array for array in onnx.load("model.onnx").graph.initializer}
    assert set(onnx.numpy_helper.to_array(arrays["reference_classes"])) == {0, 1, 2}


def test_a_photo_project_gives_a_model_of_pixels(
    invoke_cli, init_project, photo_directory, write_photo, tmp_path
):
    init_project(photo_directory)
    invoke_cli("import", "p.birchlog", photo_directory)
    assert "input `image`" in invoke_cli("export", "p.birchlog", "model.onnx").stderr
    colours = ["green", "red", "blue", "red"]
    paths = [write_photo(tmp_path / f"{i}.jpg", colour) for i, colour in enumerate(colours)]
    _, labels, metadata = run_model(np.stack([Image.open(path) for path in paths]))
    assert labels.tolist() == colours
    assert "uint8" in metadata["preprocessing"]

    invoke_cli("export", "p.birchlog", "head.onnx", "--features")
    invoke_cli("export", "p.birchlog", "items.npz")
    items = np.load("items.npz")
    assert (run_model(items["X"], "head.onnx")[1] == items["classes"][items["y"]]).all()


@pytest.mark.parametrize(
    ("name", "framing"),
    [("siglip2-dinov2", "whole"), ("dinov2", "crop"), ("dinov2-fast", "whole")],
)
def test_the_model_preprocesses_images_as_the_embedder_does(siglip_weights, name, framing):
    options = ReadOptions(embedder=name, weights=siglip_weights)
    settings = create_embedder(options, [], ignore_progress).settings
    origin = Origin("", name, settings | {"framing": framing})
    session = onnxruntime.InferenceSession(build_image_model(origin, None).SerializeToString())
    first, second = load_sample_images().images
    images = [first, second.transpose(1, 0, 2), first[::12, ::12]]
    expected = np.array([restore_embedder(origin)(Image.fromarray(image)) for image in images])
    actual = np.vstack([session.run(None, {"image": image[None]})[0] for image in images])
    error = np.linalg.norm(actual - expected, axis=1).max()
    assert error < 0.1 * np.linalg.norm(expected[0] - expected[1])
