"""Tests of the `torch` extra, which `make test-torch` runs. They need no GPU and no download."""

import pytest
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_images


@pytest.fixture(autouse=True)
def torch_on_the_cpu(monkeypatch):
    monkeypatch.setenv("BIRCHLOG_DEVICE", "torch-cpu")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    transformers.utils.logging.disable_progress_bar()


@pytest.fixture(scope="session")
def photos():
    """Real photos in four sizes."""
    temple, flower = (Image.fromarray(array) for array in load_sample_images().images)
    return [
        temple,
        flower.crop((200, 0, 431, 427)),
        flower.resize((50, 33)),
        temple.resize((1600, 900)),
    ]
