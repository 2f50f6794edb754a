"""Compute the thumbnail and the features of images, without storing anything.

With onnxruntime, a thread on each core does all the work for its images. With a GPU, a process on
each core decodes, and this process only gathers their pixels into batches for the GPU.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain

from ...engine.errors import BirchlogError
from ...store.items.image_access import stat_locator
from ...store.items.images import MISSING_FILE_REASON
from ...store.items.locators import describe_locator
from ...store.system.executors import map_tasks
from ...store.system.worker_processes import WorkerProcesses
from ..readers.image_directory import escape_path
from .embedder import BatchEmbedder, Embedder
from .image_tasks import (
    PreparedImage,
    ProcessedImage,
    embed_prepared_images,
    find_device,
    prepare_images,
    process_task,
)

__all__ = ["ProcessedImage", "map_files", "stream_images"]

FILES_PER_TASK = 8
FILES_PER_CLUSTER_TASK = 32  # It is also the batch of a worker's GPU.
MAX_BATCH_SIZE = 128
MAX_BATCH_BYTES = 120 << 20  # of decoded pixels; torch rounds a pinned buffer up to a power of 2
MIN_FILES_FOR_PROCESSES = 256
MAX_DECODER_PROCESSES = 32


def stream_images(
    paths: Sequence[str], embedder: Embedder | None, scheduler: str | None
) -> Generator[tuple[str, ProcessedImage | str]]:
    """Yield each of `paths`, in order, with its result or the reason why it is skipped.

    A bounded number of images is processed ahead. Closing the generator cancels the rest.

    Args:
        paths: The locators of the images.
        embedder: Computes the vectors. Without it, they are None.
        scheduler: The address of a Dask scheduler. By default the work is local.

    Raises:
        BirchlogError: The model or the device is unavailable, or a Dask worker cannot see a file.
    """
    if not paths:
        return
    device = None if scheduler else find_device(embedder, len(paths))
    if device and isinstance(embedder, BatchEmbedder):
        batches = _process_in_stages(paths, embedder, device)
    else:
        # On the CPU an image takes long enough to be a task, so even a few use all cores.
        local_task_size = 1 if embedder else FILES_PER_TASK
        tasks = _split_paths(paths, FILES_PER_CLUSTER_TASK if scheduler else local_task_size)
        function = partial(process_task, embedder, len(paths))
        # Decoding, hashing and the embedders release the GIL, so threads can share one model.
        batches = map_tasks(function, tasks, scheduler=scheduler, threads=True)
    with closing(batches):
        for path, result in zip(paths, chain.from_iterable(batches), strict=True):
            if scheduler and result == MISSING_FILE_REASON and stat_locator(path):
                raise BirchlogError(
                    f"A Dask worker cannot see {escape_path(describe_locator(path))}. "
                    "The images must lie at the same path on every worker."
                )
            yield path, result


def map_files[Result](function: Callable[[str], Result], paths: Sequence[str]) -> Generator[Result]:
    """Yield `function(path)` for each of `paths`, computed in threads."""
    tasks = _split_paths(paths, FILES_PER_TASK)
    with closing(map_tasks(lambda task: list(map(function, task)), tasks, threads=True)) as batches:
        yield from chain.from_iterable(batches)


def count_decoder_processes(device: str, image_count: int) -> int:
    """Return the number of processes that decode for `device`, or 0 if threads are enough."""
    if device == "cpu" or image_count < MIN_FILES_FOR_PROCESSES:
        return 0
    return min(os.process_cpu_count() or 1, MAX_DECODER_PROCESSES)


def _process_in_stages(
    paths: Sequence[str], embedder: BatchEmbedder, device: str
) -> Generator[list[ProcessedImage | str]]:
    prepare: Callable[[Sequence[str]], list[PreparedImage | str]]
    prepare = partial(prepare_images, embedder)
    with ExitStack() as stack:
        if process_count := count_decoder_processes(device, len(paths)):
            workers = stack.enter_context(WorkerProcesses(process_count))
            prepare = partial(workers.call, prepare)
        tasks = _split_paths(paths, FILES_PER_TASK)
        prepared = map_tasks(prepare, tasks, jobs=process_count or -1, threads=True)
        stack.enter_context(closing(prepared))
        if process_count:
            stack.callback(workers.kill)  # first, so that no thread has to finish its task
        # One thread queues the kernels of a batch while the other waits for its results.
        embed = partial(embed_prepared_images, embedder, device)
        yield from map_tasks(
            embed, _group_images(chain.from_iterable(prepared)), jobs=2, threads=True
        )


def _group_images(images: Iterable[PreparedImage | str]) -> Iterator[list[PreparedImage | str]]:
    """Yield batches that double in size up to the limits, so that the first result comes early."""
    batch: list[PreparedImage | str] = []
    max_size, byte_count = FILES_PER_TASK, 0
    for image in images:
        batch.append(image)
        if isinstance(image, PreparedImage):
            byte_count += sum(array.nbytes for array in image.inputs.values())
        if len(batch) == max_size or byte_count >= MAX_BATCH_BYTES:
            yield batch
            batch, max_size, byte_count = [], min(2 * max_size, MAX_BATCH_SIZE), 0
    if batch:
        yield batch


def _split_paths(paths: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (paths[start : start + size] for start in range(0, len(paths), size))
