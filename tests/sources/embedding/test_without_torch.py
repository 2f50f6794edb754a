"""The choice of a device, and the checks of `hf:NAME`. tests/torch_extra has the rest."""

import json
import sys
from pathlib import Path

import pytest

from birchlog import BirchlogError
from birchlog.sources.embedding import devices
from birchlog.sources.embedding.huggingface_files import ModelReference
from birchlog.store.progress import ignore_progress

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.mark.parametrize(
    ("setting", "driver", "is_small_job"),
    [("auto", "absent", False), ("", "/dev/null", True), ("CPU", "/dev/null", False)],
)
def test_torch_is_not_started_needlessly(monkeypatch, setting, driver, is_small_job):
    monkeypatch.setenv("BIRCHLOG_DEVICE", setting)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr(devices, "GPU_DRIVER_FILES", [driver])
    monkeypatch.setattr(devices, "find_spec", lambda _: object())
    monkeypatch.setattr(devices, "_find_usable_gpu", lambda: "cuda")
    assert devices.choose_torch_device(is_small_job=is_small_job) is None
    monkeypatch.setenv("BIRCHLOG_DEVICE", "auto")
    monkeypatch.setattr(devices, "GPU_DRIVER_FILES", ["/dev/null"])
    assert devices.choose_torch_device() == "cuda"


@pytest.mark.parametrize(
    ("setting", "embedder", "message"),
    [
        ("gpu", "dinov2", "BIRCHLOG_DEVICE must be auto, cpu, cuda.*got 'gpu'"),
        ("cuda", "dinov2", r'needs torch.*pip install "\.\[torch\]"'),
        ("auto", "hf:owner/name", r'hf:owner/name needs torch.*pip install "\.\[torch\]"'),
    ],
)
def test_an_unusable_choice_names_the_remedy(
    init_project, photo_directory, monkeypatch, setting, embedder, message
):
    monkeypatch.setenv("BIRCHLOG_DEVICE", setting)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(BirchlogError, match=message):
        init_project(photo_directory, "p.birchlog", "--embedder", embedder)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pytorch_model.bin": {}}, "no pickled weights"),
        ({"model.safetensors.index.json": {"weight_map": {"a": "a.bin"}}}, "no pickled weights"),
        ({"model.safetensors.index.json": {"weight_map": {"a": "a.safetensors"}}}, "lacks a.safe"),
        ({"adapter_config.json": {}}, "holds an adapter"),
        ({"config.json": []}, "no config.json"),
        ({"config.json": {"transformers_weights": "a.bin"}}, "sets transformers_weights"),
        ({"config.json": {"text_config": {"attn_implementation": "a/b"}}}, "sets attn_impl"),
    ],
)
def test_a_model_that_is_not_plain_data_is_refused(files, message):
    for name, content in ({"config.json": {"model_type": "bert"}} | files).items():
        Path(name).write_text(json.dumps(content))
    with pytest.raises(BirchlogError, match=message):
        ModelReference.create("hf:.", None, ignore_progress)


def test_an_unreachable_hub_suggests_a_local_copy(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(BirchlogError, match=r"owner/name.*--weights"):
        ModelReference.create("hf:owner/name", None, ignore_progress)
