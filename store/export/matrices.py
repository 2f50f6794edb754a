"""Export features and class probabilities beside the labels, a chunk of rows at a time."""

import zipfile
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.lib import format as npy
from numpy.typing import NDArray
from pyarrow import parquet

from ...engine.features.quantization import dequantize_points
from ...engine.numerics.arrays import Ints
from ..progress import ProgressCallback, ignore_progress
from ..view import ProjectView
from .classes import list_classes
from .probabilities import ProbabilityEstimator
from .tables import ExportOptions

VALUES_PER_CHUNK = 1 << 22
PROBABILITY_PREFIX = "probability_"


def iterate_extended_frames(
    project: ProjectView,
    table: pl.DataFrame,
    options: ExportOptions,
    on_progress: ProgressCallback = ignore_progress,
) -> Iterator[pl.DataFrame]:
    """Yield the export `table` in at least one chunk, with the matrices that `options` asks for."""
    classes = list_classes(project)
    estimator = ProbabilityEstimator(project, classes) if options.probabilities else None
    chunk_size = _get_chunk_size(project)
    for start in range(0, max(table.height, 1), chunk_size):
        on_progress("Exporting", start, table.height)
        frame = table.slice(start, chunk_size)
        rows = frame["row"].to_numpy()
        if estimator:
            probabilities = estimator.estimate_probabilities(rows)
            frame = frame.hstack(
                [
                    pl.Series(PROBABILITY_PREFIX + name, column)
                    for name, column in zip(classes.names, probabilities.T, strict=True)
                ]
            )
        if options.features:
            frame = frame.with_columns(pl.Series("features", _restore_features(project, rows)))
        yield frame


def write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """Write each of `frames`, which must not be empty, as a row group of `file`."""
    first = next(frames).to_arrow()
    with parquet.ParquetWriter(file, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(frame.to_arrow())


def write_npz(
    project: ProjectView, table: pl.DataFrame, file: BinaryIO, on_progress: ProgressCallback
) -> None:
    """Write the export `table` with features and probabilities, in the layout of a source."""
    classes, rows = list_classes(project), table["row"].to_numpy()
    arrays: dict[str, NDArray[Any]] = {
        "names": np.array(table["id"].to_list(), np.str_),
        "y": classes.find_indexes(table["cluster"].to_numpy()),
        "classes": np.array(classes.names, np.str_),
        "confirmed": (table["status"] == "confirmed").to_numpy(),
        **{name: table[name].to_numpy() for name in ("confidence", "cluster", "row")},
    }
    if "split" in table:
        arrays["split"] = np.array(table["split"].to_list(), np.str_)
    chunk_size = _get_chunk_size(project)

    def write_matrix(name: str, width: int, compute: Callable[[Ints], NDArray[np.float32]]) -> None:
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), width)}
            npy.write_array_header_1_0(member, header)
            for start in range(0, len(rows), chunk_size):
                on_progress(f"Exporting {name}", start, len(rows))
                member.write(compute(rows[start : start + chunk_size]).tobytes())

    with zipfile.ZipFile(file, "w") as archive:
        write_matrix("X", project.points.shape[1], lambda rows: _restore_features(project, rows))
        estimator = ProbabilityEstimator(project, classes)
        write_matrix("probabilities", len(classes.names), estimator.estimate_probabilities)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def _get_chunk_size(project: ProjectView) -> int:
    return VALUES_PER_CHUNK // (len(project.setup.grid.centre) + len(project.clusters()))


def _restore_features(project: ProjectView, rows: Ints) -> NDArray[np.float32]:
    return dequantize_points(project.points[rows], project.setup.grid).astype(np.float32)
