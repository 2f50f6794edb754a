"""Features with their true classes, which only simulated users and the measures may see."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from ..engine.errors import BirchlogError
from ..engine.events import Quantization
from ..engine.features.quantization import Features, dequantize_points, validate_features
from ..engine.model.validation import validate_name
from ..engine.numerics.arrays import NONE, Floats, Ints
from ..store import factory
from ..store.project import Project
from ..store.view import ProjectView

HASHED_ROWS = 4096


@dataclass(frozen=True)
class Dataset:
    """Features with their true classes."""

    name: str
    features: Features
    classes: Ints
    """Numbered in order of appearance, so that what the classes are called changes no result."""
    class_names: list[str]
    project_factory: Callable[..., Project] | None = None
    """Creates a project that also has the items' ids and images, from a path and settings."""
    class_vectors: Floats | None = None
    """The embedding of each of `class_names`. With it, the expert declares the classes first."""
    quantization: Quantization | None = None
    """That of the project which the features came from, so that each run has its exact points."""

    @classmethod
    def of(cls, features: ArrayLike, classes: ArrayLike, name: str = "data") -> Self:
        """Return a data set of `features`, with one of `classes` for each row.

        Raises:
            BirchlogError: The shapes differ, a class is missing, or there is only one class.
        """
        array, given = validate_features(features), np.asarray(classes)
        if given.shape != (len(array),):
            raise BirchlogError(
                f"Give one class for each of the {len(array):,} rows, "
                f"not an array of shape {given.shape}."
            )
        index_by_name: dict[str, int] = {}
        indexes = [
            index_by_name.setdefault(_validate_class_name(row, value), len(index_by_name))
            for row, value in enumerate(given.tolist())
        ]
        if len(index_by_name) < 2:
            raise BirchlogError(f"All of {name} is of one class, and a simulation needs two.")
        return cls(name, array, np.array(indexes), list(index_by_name))

    @classmethod
    def from_project(cls, project: ProjectView, classes: ArrayLike) -> Self:
        """Return a data set of the features that `project` stores. Its marks are not used.

        Args:
            project: An open project, which is only read.
            classes: The true class of each item that is not removed, in the order of the rows.

        Raises:
            BirchlogError: The counts differ, a class is missing, or there is only one class.
        """
        quantization = project.setup.grid
        features = dequantize_points(project.points[project.labels != NONE], quantization)
        name = project.path.name if project.path else "data"
        return replace(cls.of(features, classes, name), quantization=quantization)

    @classmethod
    def digits(cls) -> Self:
        """Return scikit-learn's handwritten digits."""
        from sklearn.datasets import load_digits

        features, classes = load_digits(return_X_y=True)
        return cls.of(features, classes, "digits")

    def digest(self) -> str:
        """Return a checksum of the values, independent of their type and their file."""
        digest = xxhash.xxh3_128(self.classes.astype("<i8").tobytes())
        for start in range(0, len(self.features), HASHED_ROWS):
            digest.update(self.features[start : start + HASHED_ROWS].astype("<f8").tobytes())
        return digest.hexdigest()

    def create(self, path: Path | None, **settings: Any) -> Project:
        """Create a project of the features at `path`, with the `settings` of `birchlog.create`."""
        settings["quantization"] = self.quantization
        if path and self.project_factory:
            return self.project_factory(path, **settings)
        return factory.create(path, self.features, **settings)


def _validate_class_name(row: int, value: object) -> str:
    if value is None or value != value or not str(value).strip():  # NaN differs from itself.
        raise BirchlogError(f"Row {row} has no class. Every item needs one.")
    return validate_name(str(value))
