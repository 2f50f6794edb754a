"""Embed texts as items, with a small sentence encoder."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...engine.events import Origin
from ...store.progress import ProgressCallback
from ...store.system.executors import map_tasks
from .devices import choose_torch_device, describe_stage
from .model_files import ModelFile, find_weights_directory

if TYPE_CHECKING:
    from .batch_runner import Network

TEXTS_PER_TASK = 128
TEXTS_PER_GPU_TASK = 1024
MIN_TEXTS_FOR_GPU = 4096  # The CPU embeds fewer in the time that torch takes to start.


class SentenceModel(NamedTuple):
    """The files of a BERT sentence encoder, and the number of tokens that it was trained on."""

    weights: ModelFile
    tokenizer: ModelFile
    max_length: int


_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_MULTILINGUAL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
)
SENTENCE_MODELS = {
    "minilm": SentenceModel(
        ModelFile(*_ENGLISH, "model.safetensors", 90, "340d94e989ceea9234cb29e344fee166"),
        ModelFile(*_ENGLISH, "tokenizer.json", 1, "b55340f19efb832a84a0e7eee88c83ee"),
        256,
    ),
    "minilm-multilingual": SentenceModel(
        ModelFile(*_MULTILINGUAL, "model.safetensors", 470, "4281c567279c8953312b19a4fece4e4a"),
        ModelFile(*_MULTILINGUAL, "tokenizer.json", 9, "9844e04a75e1bbc8f767ef5a35ba3a82"),
        128,
    ),
}

_load_lock = Lock()


@dataclass(frozen=True)
class SentenceEncoder:
    """A `TextEmbedder`. It is a reference: a process loads the network once."""

    name: str
    directory: Path | None  # None: the Hugging Face cache
    checksum: str

    @classmethod
    def create(cls, name: str, weights: Path | None, on_progress: ProgressCallback) -> Self:
        """Locate the model `name` in the directory `weights`, or else download it."""
        on_progress("Loading the model")
        model, directory = SENTENCE_MODELS[name], weights.resolve() if weights else None
        model.tokenizer.locate(directory, on_progress)
        _, checksum = model.weights.locate_with_checksum(directory, on_progress)
        return cls(name, directory, checksum)

    @classmethod
    def restore(cls, origin: Origin, weights: Path | None) -> Self:
        """Use `weights`, else the recorded directory if it exists, else the Hugging Face cache."""
        directory = find_weights_directory(origin, weights)
        return cls(origin.embedder, directory, origin.settings.get("checksum", ""))

    @property
    def settings(self) -> dict[str, str]:
        """What a project records to restore this encoder."""
        settings = {"checksum": self.checksum}
        return settings | ({"weights": str(self.directory)} if self.directory else {})

    def is_available(self) -> bool:
        """Return whether the network can be loaded without a download."""
        model = SENTENCE_MODELS[self.name]
        return all(file.is_present(self.directory) for file in (model.weights, model.tokenizer))

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector for each of `texts`."""
        with _load_lock:
            embed_text = _load_network(self)
        return np.array([embed_text(text) for text in texts], np.float32)

    def embed_items(
        self, texts: Sequence[str], scheduler: str | None, on_progress: ProgressCallback
    ) -> NDArray[np.float32]:
        """See `TextEmbedder`."""
        device = None if scheduler else _choose_device(len(texts))
        embed_task = partial(self._embed_task, len(texts))
        return embed_text_items(embed_task, texts, scheduler, device, on_progress)

    def _embed_task(self, text_count: int, texts: Sequence[str]) -> NDArray[np.float32]:
        """Embed `texts` on the device that the calling process has for a job of `text_count`."""
        if (device := _choose_device(text_count)) is None:
            return self.embed_texts(texts)
        from .batch_runner import get_runner

        with _load_lock:
            tokenize_text = _load_tokenizer(self)
        runner = get_runner(_load_torch_network, self, device)
        return runner.run_sorted([tokenize_text(text) for text in texts])


def embed_text_items(
    embed_texts: Callable[[Sequence[str]], NDArray[np.float32]],
    texts: Sequence[str],
    scheduler: str | None,
    device: str | None,
    on_progress: ProgressCallback,
) -> NDArray[np.float32]:
    """Apply `embed_texts` to slices of `texts`, and return the rows in a mapped temporary file.

    Args:
        embed_texts: Must be thread-safe and picklable.
        texts: At least one text.
        scheduler: The address of a Dask scheduler. By default the work is local.
        device: The torch device that `embed_texts` uses locally, if any.
        on_progress: Receives the number of embedded texts.
    """
    task_size = TEXTS_PER_TASK if device in (None, "cpu") else TEXTS_PER_GPU_TASK
    starts = range(0, len(texts), task_size)
    tasks = (texts[start : start + task_size] for start in starts)
    # With torch, one thread tokenizes while the other runs the network.
    jobs = 2 if device else -1
    batches = map_tasks(embed_texts, tasks, scheduler=scheduler, jobs=jobs, threads=True)
    stage = describe_stage("Embedding texts", device)
    with TemporaryFile() as file, closing(batches):
        for start, vectors in zip(starts, batches, strict=True):
            file.write(vectors.tobytes())
            on_progress(stage, start + len(vectors), len(texts))
        file.flush()
        return np.memmap(file, np.float32, "r").reshape(len(texts), -1)


def _choose_device(text_count: int) -> str | None:
    return choose_torch_device(is_small_job=text_count < MIN_TEXTS_FOR_GPU)


@lru_cache(maxsize=1)
def _load_tokenizer(encoder: SentenceEncoder) -> Callable[[str], list[int]]:
    from .tokenization import load_tokenizer

    _, tokenizer, max_length = SENTENCE_MODELS[encoder.name]
    return load_tokenizer(tokenizer.locate(encoder.directory), max_length, pad=False)


def _load_torch_network(encoder: SentenceEncoder, device: str, dtype: object) -> Network[list[int]]:
    from .torch_networks import load_sentence_encoder

    weights = SENTENCE_MODELS[encoder.name].weights
    path = weights.locate_verified(encoder.directory, encoder.checksum)
    return load_sentence_encoder(path, device, dtype)


@lru_cache(maxsize=1)
def _load_network(encoder: SentenceEncoder) -> Callable[[str], NDArray[np.float32]]:
    from .networks import load_sentence_encoder

    weights, tokenizer, max_length = SENTENCE_MODELS[encoder.name]
    path = weights.locate_verified(encoder.directory, encoder.checksum)
    return load_sentence_encoder(path, tokenizer.locate(encoder.directory), max_length)
