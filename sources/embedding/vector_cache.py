"""Store feature vectors as they are computed, so that an interrupted run can resume."""

from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile

import numpy as np
import xxhash
from numpy.typing import NDArray

from ...store.items.thumbnails import ThumbnailStore
from .embedder import Embedder


class VectorCache:
    """The features computed so far: an append-only file of (fingerprint, vector) records."""

    def __init__(self, thumbnails: ThumbnailStore, embedder: Embedder) -> None:
        embedder_hash = xxhash.xxh3_64_hexdigest(repr(embedder).encode())
        self.file = thumbnails.prepare_path(f"{embedder_hash}.vectors")
        self.record_dtype = np.dtype([("fingerprint", "S32"), ("vector", "<f4", (embedder.width,))])
        with self.file.open("ab") as file:  # A kill may have cut the last record short.
            file.truncate(file.tell() - file.tell() % self.record_dtype.itemsize)
        self.index_by_fingerprint = {
            key.decode("ascii", "replace"): index
            for index, key in enumerate(
                key for block in self._read_blocks() for key in block["fingerprint"].tolist()
            )
        }

    def __contains__(self, fingerprint: str) -> bool:
        return fingerprint in self.index_by_fingerprint

    def put_many(self, pairs: list[tuple[str, NDArray[np.float32] | None]]) -> None:
        """Append each (fingerprint, vector) of `pairs`."""
        with self.file.open("ab") as file:
            first_index = file.tell() // self.record_dtype.itemsize
            file.write(np.array(pairs, self.record_dtype).tobytes())
        for index, (fingerprint, _) in enumerate(pairs, first_index):
            self.index_by_fingerprint[fingerprint] = index

    def gather(self, fingerprints: Sequence[str]) -> NDArray[np.float32]:
        """Return the vectors of `fingerprints`, mapped from a temporary file."""
        shape = len(fingerprints), *self.record_dtype["vector"].shape
        if not fingerprints:
            return np.empty(shape, np.float32)
        stored = np.memmap(self.file, self.record_dtype, "r")["vector"]
        with TemporaryFile(dir=self.file.parent) as file:
            for fingerprint in fingerprints:
                file.write(stored[self.index_by_fingerprint[fingerprint]].tobytes())
            file.flush()
            return np.memmap(file, "<f4", "r", shape=shape)

    def _read_blocks(self) -> Iterator[NDArray[np.void]]:
        with self.file.open("rb") as file:
            while block := file.read(4096 * self.record_dtype.itemsize):
                yield np.frombuffer(block, self.record_dtype)


def discard_vectors(thumbnails: ThumbnailStore) -> None:
    """Delete the cached vectors in `thumbnails`, once their features are in the log."""
    for file in thumbnails.directory.glob("*.vectors"):
        thumbnails.prepare_path(file.name).unlink()
