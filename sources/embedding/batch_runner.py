"""Run a torch network in batches that fit the device's memory, in a precision that it tolerates."""

import re
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...engine.errors import BirchlogError
from .devices import DEVICE_VARIABLE

GPU_BATCH_SIZE = 128
CPU_BATCH_SIZE = 16
# Only CUDA's allocator raises torch.OutOfMemoryError. MPS, cuBLAS and the CPU raise RuntimeError.
OUT_OF_MEMORY_PATTERN = re.compile(r"out of memory|ALLOC_FAILED|can't allocate memory")

type Network[Item] = Callable[[Sequence[Item]], torch.Tensor]
"""Maps a batch of items in host memory to a row of features for each, on the device."""

_cache_lock = Lock()


class BatchRunner[Item]:
    """A thread-safe function from items to their features.

    Args:
        load_network: Loads the network onto `device`, with the dtype that it is given.
        device: A torch device. A GPU starts with float16, and the CPU with float32.
    """

    def __init__(self, load_network: Callable[[torch.dtype], Network[Item]], device: str) -> None:
        self.batch_size = CPU_BATCH_SIZE if device == "cpu" else GPU_BATCH_SIZE
        self.dtype = torch.float32 if device == "cpu" else torch.float16
        self._load_network, self._device = load_network, device
        self._network: Network[Item] | None = None
        self._lock = Lock()

    def __call__(self, items: Sequence[Item]) -> NDArray[np.float32]:
        """Return a row for each of `items`, of which there must be at least one.

        Running out of memory halves `batch_size`. An overflow changes `dtype` to float32.

        Raises:
            BirchlogError: A single item does not fit, or the output is not finite in float32.
        """
        batches: list[NDArray[np.float32]] = []
        start = 0
        while start < len(items):
            batch = items[start : start + self.batch_size]
            if (vectors := self._try_batch(batch)) is not None:
                batches.append(vectors)
                start += len(batch)
        return np.concatenate(batches)

    def run_sorted(
        self: BatchRunner[list[int]], id_lists: Sequence[list[int]]
    ) -> NDArray[np.float32]:
        """Like a call, but put token lists of similar length together, which saves padding."""
        order = np.argsort([len(ids) for ids in id_lists], kind="stable")
        return self([id_lists[index] for index in order])[np.argsort(order)]

    def _try_batch(self, batch: Sequence[Item]) -> NDArray[np.float32] | None:
        """Return the features of `batch`, or None after adjusting the size or the dtype."""
        # Pinned memory would otherwise start a context on the first GPU. -1 selects nothing.
        gpu_index = torch.device(self._device).index
        select_gpu = torch.cuda.device(-1 if gpu_index is None else gpu_index)
        with self._lock, select_gpu, torch.inference_mode():
            dtype = self.dtype
            try:
                self._network = self._network or self._load_network(dtype)
                output = self._network(batch)
            except RuntimeError as error:
                if not OUT_OF_MEMORY_PATTERN.search(str(error)):
                    raise
                if self._network is None or len(batch) == 1:
                    raise BirchlogError(
                        f"The device {self._device} has too little free memory for this model. "
                        f"Free some, or choose another device with {DEVICE_VARIABLE}."
                    ) from error
                self.batch_size = min(self.batch_size, len(batch) // 2)
                return None
        # This waits for the GPU outside the lock, so that another thread can queue the next batch.
        vectors = np.asarray(output.cpu().numpy(), np.float32)
        if np.isfinite(vectors).all():
            return vectors
        if dtype == torch.float32:
            raise BirchlogError(
                "The model's output is not finite, so its weights are damaged or incomplete."
            )
        with self._lock:
            if self.dtype == dtype:
                self.dtype, self._network = torch.float32, None
        return None


def get_runner[Model: Hashable, Item](
    load_network: Callable[[Model, str, torch.dtype], Network[Item]], model: Model, device: str
) -> BatchRunner[Item]:
    """Return this process's runner of `load_network(model, device, dtype)`."""
    with _cache_lock:
        return _create_runner(load_network, model, device)


@lru_cache(maxsize=2)
def _create_runner(load_network: Any, model: Hashable, device: str) -> BatchRunner[Any]:
    return BatchRunner(partial(load_network, model, device), device)


def copy_to_device(array: NDArray[np.generic], device: str) -> torch.Tensor:
    """Return `array` as a tensor on `device`, without waiting for CUDA's queued kernels."""
    return torch.from_numpy(array).to(device, non_blocking=device.startswith("cuda"))


def normalize_rows(vectors: torch.Tensor) -> torch.Tensor:
    """Return `vectors` in float32, with rows of unit length."""
    return torch.nn.functional.normalize(vectors.float())
