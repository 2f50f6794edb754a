"""Choose where networks run. torch takes seconds to import, so it is imported only for a GPU."""

import os
import platform
import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ...engine.errors import BirchlogError

DEVICE_VARIABLE = "BIRCHLOG_DEVICE"
DEVICE_PATTERN = re.compile(r"auto|cpu|torch-cpu|mps|cuda(:(0|[1-9][0-9]?))?")
GPU_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL and ROCm
MIN_FREE_GPU_BYTES = 1 << 30  # With less, `auto` leaves the GPU to its other users.
INSTALL_ADVICE = 'In a clone of birchlog, run: pip install ".[torch]"'


def may_use_gpu() -> bool:
    """Return whether embedding is likely to run on a GPU, without importing torch."""
    setting = _read_setting()
    if setting != "auto":
        return not setting.endswith("cpu")
    is_apple_silicon = sys.platform == "darwin" and platform.machine() == "arm64"
    has_driver = is_apple_silicon or any(Path(file).exists() for file in GPU_DRIVER_FILES)
    return has_driver and find_spec("torch") is not None


def choose_torch_device(*, is_small_job: bool = False) -> str | None:
    """Return the torch device for this process, or None to use the CPU without torch.

    Args:
        is_small_job: Whether the CPU would finish before torch has started. It affects only `auto`.

    Raises:
        BirchlogError: BIRCHLOG_DEVICE is invalid, or names a device that cannot be used.
    """
    setting = _read_setting()
    if setting == "cpu":
        return None
    if setting == "auto":
        return _find_usable_gpu() if may_use_gpu() and not is_small_job else None
    device = setting.removeprefix("torch-")
    if find_spec("torch") is None:
        raise BirchlogError(f"{DEVICE_VARIABLE}={setting} needs torch. {INSTALL_ADVICE}")
    if reason := _probe_device(device):
        raise BirchlogError(
            f"{DEVICE_VARIABLE}={setting}, but torch cannot use that device: {reason}. "
            f"Correct or unset {DEVICE_VARIABLE}."
        )
    return device


def describe_stage(stage: str, device: str | None) -> str:
    """Return the name of a progress `stage`, with the `device` if that is a GPU."""
    return stage if device in (None, "cpu") else f"{stage} on {device}"


def _read_setting() -> str:
    setting = os.environ.get(DEVICE_VARIABLE, "").strip().lower() or "auto"
    if not DEVICE_PATTERN.fullmatch(setting):
        raise BirchlogError(
            f"{DEVICE_VARIABLE} must be auto, cpu, cuda, cuda:N, mps or torch-cpu, got {setting!r}."
        )
    return setting


@cache
def _find_usable_gpu() -> str | None:
    device = "mps" if sys.platform == "darwin" else "cuda"
    if _probe_device(device):
        return None
    import torch

    if device == "cuda" and torch.cuda.mem_get_info()[0] < MIN_FREE_GPU_BYTES:
        return None
    return device


@cache
def _probe_device(device: str) -> str | None:
    """Run a kernel on `device`, and return the reason if that fails."""
    try:
        import torch

        torch.ones(1, device=device).item()
    except (AssertionError, ImportError, OSError, RuntimeError) as error:
        return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or repr(error)
    return None
