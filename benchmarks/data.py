"""The features that benchmarks run on."""

import gzip
from pathlib import Path

import numpy as np

FASHION_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")
"""The install directory of Debian's dataset-fashion-mnist."""


def load_fashion_mnist() -> tuple[np.ndarray, np.ndarray]:
    """Return all 70,000 Fashion-MNIST images as rows of 784 bytes, and their classes."""

    def read_idx_files(file_type: str, header_size: int) -> np.ndarray:
        files = [FASHION_DIRECTORY / f"{split}-{file_type}-ubyte.gz" for split in ("train", "t10k")]
        payloads = [gzip.decompress(file.read_bytes())[header_size:] for file in files]
        return np.frombuffer(b"".join(payloads), np.uint8)

    return read_idx_files("images-idx3", 16).reshape(-1, 784), read_idx_files(
        "labels-idx1", 8
    ).astype(np.int64)


def generate_blobs(
    row_count: int, column_count: int, class_count: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return overlapping Gaussian classes whose variance decreases by column, as in embeddings."""
    generator = np.random.default_rng(seed)
    column_scales = (np.arange(1, column_count + 1) ** -0.5).astype(np.float32)
    centres = generator.standard_normal((class_count, column_count), np.float32)
    y = generator.integers(class_count, size=row_count)
    x = generator.standard_normal((row_count, column_count), np.float32)
    for start in range(0, row_count, 50_000):
        chunk = slice(start, start + 50_000)
        x[chunk] = (x[chunk] + centres[y[chunk]]) * column_scales
    return x, y


def generate_noise(row_count: int, column_count: int, seed: int = 0) -> np.ndarray:
    """Return standard normal features, which have no cluster structure."""
    return np.random.default_rng(seed).standard_normal((row_count, column_count), np.float32)


def generate_embeddings(
    data_directory: Path | None, row_count: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return Caltech101's DINOv2 rows, each mixed with half of another row and with noise.

    If `data_directory` is None, return 100 Gaussian classes in the same 384 columns.
    """
    if data_directory is None:
        return generate_blobs(row_count, 384, 100, seed)
    with np.load(data_directory / "effort" / "caltech101-dinov2s.npz") as file:
        real_features, classes = file["X"].astype(np.float32), file["y"]
    generator = np.random.default_rng(seed)
    primary_rows, secondary_rows = generator.integers(len(real_features), size=(2, row_count))
    x = generator.standard_normal((row_count, real_features.shape[1]), np.float32)
    for start in range(0, row_count, 50_000):
        chunk = slice(start, start + 50_000)
        x[chunk] = (
            real_features[primary_rows[chunk]]
            + 0.5 * real_features[secondary_rows[chunk]]
            + 0.01 * x[chunk]
        )
    return x, classes[primary_rows]


def generate_text_embeddings(data_directory: Path, row_count: int, seed: int = 0) -> np.ndarray:
    """Return random convex combinations of four of Banking77's MiniLM rows, at unit length."""
    with np.load(data_directory / "names" / "banking77-minilm.npz") as file:
        real_features = file["X"].astype(np.float32)
    generator = np.random.default_rng(seed)
    x = np.empty((row_count, real_features.shape[1]), np.float32)
    for chunk in np.array_split(x, 1 + row_count // 10_000):
        rows = generator.integers(len(real_features), size=(len(chunk), 4))
        weights = generator.dirichlet(np.full(4, 0.5), len(chunk)).astype(np.float32)
        chunk[:] = np.einsum("ij,ijk->ik", weights, real_features[rows])
        chunk /= np.linalg.norm(chunk, axis=1, keepdims=True)
    return x


def generate_shifted_images(row_count: int, seed: int = 0) -> np.ndarray:
    """Return Fashion-MNIST images, each shifted by up to 2 pixels and reduced to 14 x 14.

    There are 1,750,000 distinct rows, and none is drawn twice.
    """
    images = np.pad(load_fashion_mnist()[0].reshape(-1, 28, 28), ((0, 0), (2, 2), (2, 2)))
    windows = np.lib.stride_tricks.sliding_window_view(images, (28, 28), axis=(1, 2))
    draws = np.random.default_rng(seed).choice(len(images) * 25, row_count, replace=False)
    shifted = windows[np.unravel_index(draws, windows.shape[:3])]
    halved = shifted[:, ::2].astype(np.uint16) + shifted[:, 1::2]
    return (halved[:, :, ::2] + halved[:, :, 1::2]).reshape(row_count, -1).astype(np.float32)
