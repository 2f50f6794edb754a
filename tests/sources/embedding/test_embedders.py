import errno
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax
from sklearn.datasets import load_sample_images

import birchlog
from birchlog import BirchlogError
from birchlog.engine.events import Origin
from birchlog.sources.embedding import dinov2, networks
from birchlog.sources.embedding.registry import create_embedder, restore_embedder
from birchlog.sources.source import ReadOptions
from birchlog.store.items.images import compute_fingerprint
from birchlog.store.progress import ignore_progress

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.fixture(scope="module")
def sample_images():
    return [Image.fromarray(array) for array in load_sample_images().images]


def run_reference_transformer(arrays, pixels):
    """Compute the model in float64, without fusion, quantization or pruning."""

    def apply_dense(x, name):
        matrix = arrays[f"{name}.weight"]
        return x @ matrix.reshape(len(matrix), -1).T + arrays[f"{name}.bias"]

    def apply_layer_norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * arrays[f"{name}.weight"] + arrays[f"{name}.bias"]

    patches = pixels.astype(float).reshape(3, 16, 14, 16, 14).transpose(1, 3, 0, 2, 4)
    x = apply_dense(patches.reshape(256, -1), "embeddings.patch_embeddings.projection")
    x = np.vstack([arrays["embeddings.cls_token"][0], x])
    x += arrays["embeddings.position_embeddings"][0]
    for block in ("encoder.layer.0", "encoder.layer.1"):
        q, k, v = (
            np.hsplit(
                apply_dense(
                    apply_layer_norm(x, f"{block}.norm1"), f"{block}.attention.attention.{part}"
                ),
                2,
            )
            for part in ("query", "key", "value")
        )
        heads = np.hstack([softmax(q[h] @ k[h].T / 8, axis=1) @ v[h] for h in range(2)])
        attended = apply_dense(heads, f"{block}.attention.output.dense")
        x += attended * arrays[f"{block}.layer_scale1.lambda1"]
        h = apply_dense(apply_layer_norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        h = apply_dense(h * (1 + erf(h / 2**0.5)) / 2, f"{block}.mlp.fc2")
        x += h * arrays[f"{block}.layer_scale2.lambda1"]
    vector = apply_layer_norm(x, "layernorm")[0]
    return vector / np.linalg.norm(vector)


def test_the_graph_computes_a_vision_transformer(weights_directory, sample_images):
    embed = create_embedder(ReadOptions(weights=weights_directory), [], ignore_progress)
    arrays = load_file(weights_directory / "model.safetensors")
    expected = [
        run_reference_transformer(arrays, dinov2.preprocess_image(image, 224)[0])
        for image in sample_images
    ]
    error = max(np.linalg.norm(embed(s) - e) for s, e in zip(sample_images, expected, strict=True))
    assert error < 0.03
    assert np.linalg.norm(expected[0] - expected[1]) > 10 * error


def test_no_pair_of_products_saturates_sixteen_bits(weights_directory):
    import onnx

    model = networks.build_dinov2(weights_directory / "model.safetensors", 112)
    arrays = map(onnx.numpy_helper.to_array, model.graph.initializer)
    largest = max(np.abs(array.astype(int)).max() for array in arrays if array.dtype == np.int8)
    assert 2 * 255 * largest < 2**15


def test_the_crop_is_that_of_scaling_and_then_cropping(sample_images):
    expected = (
        sample_images[0].resize((383, 256), Image.Resampling.BICUBIC).crop((79, 16, 303, 240))
    )
    actual = (
        dinov2.preprocess_image(sample_images[0], 224, "crop")[0].transpose(1, 2, 0)
        * dinov2.STANDARD_DEVIATION
        + dinov2.MEAN
    )
    assert np.abs(actual * 255 - np.asarray(expected)).max() < 1.5
    narrow_image = Image.new("RGB", (1, 60_000))
    assert dinov2.preprocess_image(narrow_image, 224, "crop").shape == (1, 3, 224, 224)


def test_the_offline_error_suggests_the_weights_option(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(BirchlogError, match=r"model\.safetensors.*--weights"):
        dinov2.WEIGHTS.locate(None)


def test_new_projects_see_the_whole_frame_and_old_ones_keep_the_crop(
    weights_directory, sample_images
):
    edited = sample_images[0].copy()
    edited.paste("red", (0, 0, 100, edited.height))
    embed = create_embedder(ReadOptions(weights=weights_directory), [], ignore_progress)
    stored = restore_embedder(Origin("", "dinov2", embed.settings))
    format_1 = restore_embedder(
        Origin("", "dinov2", {"checksum": embed.checksum}), weights_directory
    )
    assert np.array_equal(stored(edited), embed(edited))
    assert not np.array_equal(embed(edited), embed(sample_images[0]))
    assert np.array_equal(format_1(edited), format_1(sample_images[0]))


@pytest.mark.parametrize("cached", [b"weights", b"corrupt", None])
def test_the_pinned_revision_is_downloaded_unless_it_is_cached_intact(monkeypatch, cached):
    path = Path("model.safetensors")
    path.write_bytes(b"weights")
    model_file = replace(dinov2.WEIGHTS, checksum=compute_fingerprint(path))
    path.write_bytes(cached or b"")
    requests, stages = [], []

    def download(*_, revision, force_download, tqdm_class):
        requests.append((revision, force_download))
        path.write_bytes(b"weights")
        return str(path)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    cached_path = str(path) if cached else None
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: cached_path)
    assert model_file.locate(None, stages.append).read_bytes() == b"weights"
    assert requests == ([] if cached == b"weights" else [(model_file.revision, bool(cached))])
    assert len(stages) == len(requests)


def test_an_unwritable_model_cache_is_named(monkeypatch):
    def download(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: None)
    with pytest.raises(BirchlogError, match=r"Read-only.*HF_HUB_CACHE"):
        dinov2.WEIGHTS.locate(None)


def test_weights_with_register_tokens_are_refused(weights_directory, sample_images):
    arrays = load_file(weights_directory / "model.safetensors")
    arrays["embeddings.register_tokens"] = np.zeros((1, 4, 128), np.float32)
    save_file(arrays, "model.safetensors")
    with pytest.raises(BirchlogError, match="register_tokens"):
        create_embedder(ReadOptions(weights=Path()), [], ignore_progress)(sample_images[0])


def test_other_weights_than_the_projects_are_refused(weights_directory, sample_images):
    with pytest.raises(BirchlogError, match="not the model that made"):
        restore_embedder(Origin("", "dinov2", {"checksum": "0" * 32}), weights_directory)(
            sample_images[0]
        )


@pytest.mark.parametrize("name", ["os:system", "../model", ""])
def test_a_stored_embedder_name_is_never_imported(name):
    with pytest.raises(BirchlogError, match=r"no embedder|ready features"):
        restore_embedder(Origin("", name))


def test_rgsift_counts_200_words_and_the_project_keeps_them(invoke_cli, sample_images):
    Path("crops").mkdir()
    for name, image in zip(("temple", "flower"), sample_images, strict=True):
        for shift in range(4):
            crop = image.crop((150 + 9 * shift, 100, 350 + 9 * shift, 300))
            directory = Path("crops") if shift else Path()  # The unshifted crop is the query.
            crop.save(directory / f"{name}{shift}.png")
    invoke_cli("init", "crops", "p.birchlog", "-k", 2, "--embedder", "rgsift")
    with birchlog.open("p.birchlog") as project:
        assert len(set(project.labels[:3])) == len(set(project.labels[3:])) == 1
        embed = restore_embedder(project.origin)
    histogram = embed(sample_images[0])
    assert histogram.shape == (200,) and histogram.sum() == pytest.approx(1)
    assert not embed(Image.new("RGB", (50, 50))).any()
    result = invoke_cli("search", "p.birchlog", "temple0.png", "-n", 3).stdout.splitlines()[1:]
    assert [line[:6] for line in result] == ["temple"] * 3


def test_rgsift_without_opencv_names_the_extra(invoke_cli, photo_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(BirchlogError, match=r'clone.*pip install "\.\[rgsift\]"'):
        invoke_cli("init", photo_directory, "p.birchlog", "--embedder", "rgsift")
    assert [path.name for path in Path().iterdir()] == ["photos"]
