from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from birchlog.sources.project_creation import create_project
from birchlog.sources.source import ReadOptions

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}


@pytest.fixture(scope="session")
def weights_directory(tmp_path_factory):
    """A directory with a small random model in DINOv2's layout."""
    generator, width = np.random.default_rng(0), 128
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + 16 * 16, width),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (width, width)
        layers |= {f"{block}.mlp.fc1": (256, width), f"{block}.mlp.fc2": (width, 256)}
        for suffix in "12":
            layers[f"{block}.norm{suffix}"] = shapes[f"{block}.layer_scale{suffix}.lambda1"] = (
                width,
            )
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    arrays = {
        name: generator.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        for name, shape in shapes.items()
    }
    directory = tmp_path_factory.mktemp("weights")
    save_file({k: v.astype(np.float32) for k, v in arrays.items()}, directory / "model.safetensors")
    return directory


@pytest.fixture
def write_photo():
    """A function that saves a JPEG of one `colour` at `path`, with new noise at each call."""
    generator = np.random.default_rng(1)

    def write_photo(path, colour="red"):
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = generator.integers(-25, 25, (12, 16, 3)).repeat(6, 0).repeat(6, 1)
        Image.fromarray((noise + COLOURS[colour]).astype(np.uint8)).save(path, "JPEG")
        return path

    return write_photo


@pytest.fixture
def photo_directory(tmp_path, write_photo):
    """A directory with twelve images in three class subdirectories."""
    for colour in COLOURS:
        for number in (1, 2, 3, 10):
            write_photo(tmp_path / "photos" / colour / f"{number}.jpg", colour)
    return tmp_path / "photos"


@pytest.fixture
def init_project(invoke_cli, weights_directory):
    """A function that runs `init` on `source` with the small model."""

    def init_project(source, project="p.birchlog", *extra_arguments):
        model = "--weights", weights_directory, "--embedder", "dinov2-fast"
        return invoke_cli("init", source, project, "-k", 3, *model, *extra_arguments)

    return init_project


@pytest.fixture
def create_partial_project(temporary_working_directory, weights_directory, monkeypatch):
    """A function that creates p.birchlog from a sample of `size` images of `source`."""

    def create_partial_project(source, size=4, **options):
        monkeypatch.setattr("birchlog.sources.sampling.FIRST_SAMPLE_SIZE", size)
        monkeypatch.setattr("birchlog.sources.sampling.MIN_ROWS_PER_CLUSTER", 1)
        read_options = ReadOptions(embedder="dinov2-fast", weights=weights_directory, **options)
        # With this seed, no colour of `photo_directory` is a lone outlier in a sample of four.
        create_project(
            source, Path("p.birchlog"), read_options, sample_first=True, clusters=3, seed=1
        ).close()
        return Path("p.birchlog").absolute()

    return create_partial_project
