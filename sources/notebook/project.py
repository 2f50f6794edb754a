"""The project that `birchlog.create` and `birchlog.open` return.

The store's classes work on features alone. These add what needs a reader, an embedder or an
exporter, and import each of those on first use.
"""

import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

from ...engine.errors import BirchlogError
from ...engine.numerics.arrays import Floats, Ints
from ...store import project as store_project
from ...store import view as store_view
from ...store.items.catalog import Catalog
from ...store.progress import ProgressCallback, ignore_progress
from ..feature_extractors import create_extractor
from ..source import ReadOptions
from . import display, inputs
from .reporting import emit_warning, report_progress, translate_option_names, warn_about_notice

if TYPE_CHECKING:
    import polars as pl

    from ...store.export.exporter import ExportResult
    from ...store.export.splits import SplitSummary


class ProjectView(store_view.ProjectView):
    """A project at one position of its log. Reading changes nothing, and results are copies."""

    _weights: Path | None = None

    @classmethod
    def from_store(cls, view: store_view.ProjectView, weights: Path | None = None) -> Self:
        """Return `view` as an instance of this class, whose embedder is loaded from `weights`."""
        instance = cls.__new__(cls)
        vars(instance).update(vars(view), _weights=weights)
        return instance

    def at(self, position: SupportsIndex) -> ProjectView:
        """Return the project as it was after the event at `position`."""
        return ProjectView.from_store(super().at(position), self._weights)

    def __repr__(self) -> str:
        return display.format_text(self)

    def _repr_html_(self) -> str | None:
        """Jupyter falls back to `repr` for None. A closed project cannot load its points."""
        return None if self._session.closed else display.format_html(self)

    @translate_option_names()
    def classify(self, vectors: inputs.Items) -> tuple[Ints, Floats]:
        """Return a cluster and a confidence for each item, in order, without adding them.

        Args:
            vectors: Features, a DataFrame, the path of a file of items, or one or more image paths
                or texts. A string is a text in a project of texts, and a path in any other.

        Raises:
            BirchlogError: An item is unreadable, or is of a kind that this project cannot embed.
        """
        return super().classify(self._compute_features(vectors))

    @translate_option_names()
    def similar(self, vector: inputs.Items, count: SupportsIndex = 10) -> list[int]:
        """Return the `count` rows nearest to one item, nearest first.

        Args:
            vector: One item, in any form that `classify` takes. In a project of images, a string
                that names no file and has no image suffix is passed to `search_text`.
            count: The number of rows.

        Raises:
            BirchlogError: There are several items, or as for `classify`.
        """
        if isinstance(vector, str):
            from .queries import is_search_phrase

            if is_search_phrase(self, vector):
                return self.search_text(vector, count)
        return super().similar(self._compute_features(vector), count)

    def _compute_features(self, items: inputs.Items) -> inputs.Items:
        items = inputs.collect_items(items)
        if not inputs.is_source(items):
            return inputs.prepare_features(items, self.origin)
        from .queries import compute_query_features

        return compute_query_features(self, items, self._weights)

    @translate_option_names("features")
    def to_polars(
        self,
        *,
        confirmed: bool = False,
        min_confidence: float = 0.0,
        split: str | Sequence[float] | None = None,
        seed: int = 0,
        features: bool = False,
        probabilities: bool = False,
        partial: bool = False,
    ) -> pl.DataFrame:
        """Return the table of an export: id, cluster, name, status, confidence and row.

        Args:
            confirmed: Whether to keep only confirmed items.
            min_confidence: The lowest confidence to keep.
            split: Adds a column `split`, for shares such as "80/10/10" or (0.8, 0.1, 0.1).
            seed: The seed of the split.
            features: Whether to add the column `features`.
            probabilities: Whether to add a column `probability_NAME` for each class.
            partial: Whether to accept a project whose source is not completely embedded.

        Raises:
            BirchlogError: An argument is out of range.
        """
        import polars as pl

        from ...store.export.matrices import iterate_extended_frames
        from ...store.export.tables import ExportOptions, select_items

        options = ExportOptions(
            confirmed, min_confidence, split, seed, features, probabilities, partial
        )
        view = self.at(self.position)  # Other threads may be marking meanwhile.
        with report_progress() as on_progress:
            selection = select_items(view, options, on_progress)
        _warn_about_split(selection.split)
        return pl.concat(iterate_extended_frames(view, selection.table, options))

    def to_pandas(self, **options: Any) -> Any:
        """Return the result of `to_polars(**options)` as a pandas DataFrame.

        Raises:
            BirchlogError: pandas is not installed, or an argument is out of range.
        """
        try:
            return self.to_polars(**options).to_pandas()
        except ModuleNotFoundError as error:
            raise BirchlogError(
                "to_pandas needs pandas: run `pip install pandas`, or call to_polars."
            ) from error

    @translate_option_names("features")
    def export(
        self,
        path: str | os.PathLike[str],
        *,
        copy: bool = False,
        force: bool = False,
        annotations: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> ExportResult:
        """Write what `birchlog export` writes, and return the counts.

        Args:
            path: A .csv, .tsv, .jsonl, .parquet, .npy, .npz or .onnx file, or a new directory.
                For boxes, also a COCO .json file, or a YOLO data.yaml in a new directory.
            copy: Whether a directory of images holds copies instead of links.
            force: Whether to replace an existing file.
            annotations: The COCO or YOLO file to correct. By default, the project's source.
            **options: The arguments of `to_polars`. With `features`, an ONNX model takes features
                even if it could take pixels.

        Raises:
            BirchlogError: The format is unknown or does not support `options`, or `path` exists.
        """
        from ...store.export.exporter import export_project, is_annotation_path
        from ...store.export.tables import ExportOptions

        export_options, output_path = ExportOptions(**options), inputs.expand_path(path)
        with report_progress() as on_progress:
            if annotations or is_annotation_path(output_path):
                from ..box_export import export_annotations

                return export_annotations(
                    self,
                    output_path,
                    export_options,
                    annotations_path=inputs.expand_path(annotations) if annotations else None,
                    copy=copy,
                    force=force,
                    on_progress=on_progress,
                )
            result = export_project(
                self,
                output_path,
                export_options,
                copy=copy,
                force=force,
                create_extractor=functools.partial(
                    create_extractor, weights=self._weights, from_features=export_options.features
                ),
                on_progress=on_progress,
            )
        _warn_about_split(result.split)
        return result


class Project(ProjectView, store_project.Project):
    """An open project. Each change is on disk when its method returns, and is one step of undo.

    Threads may share a project, and processes on one host may each open it. A method that raises
    BirchlogError leaves the project unchanged.
    """

    @translate_option_names()
    def add(
        self,
        features: inputs.Items,
        ids: Iterable[object] | None = None,
        *,
        catalog: Catalog | None = None,
        on_progress: ProgressCallback = ignore_progress,
    ) -> list[int]:
        """Add items, and return their rows. They get a confidence in the next round.

        Args:
            features: Anything that `birchlog.create` takes. From anything but an array, only the
                items that the project lacks are added.
            ids: One new id for each item. By default as in `birchlog.create`.
            catalog: For an array: the ids with texts and image paths, in place of `ids`.
            on_progress: Receives the progress.

        Raises:
            BirchlogError: The items are invalid or far out of range, or an id is taken.
        """
        features = inputs.collect_items(features)
        if not inputs.is_source(features):
            features = inputs.prepare_features(features, self.origin)
            return super().add(features, ids, catalog=catalog, on_progress=on_progress)
        from ..add_items import add_items

        recorded = self.origin.settings
        options = ReadOptions(
            weights=self._weights,
            image_column=recorded.get("image_column"),
            text_column=recorded.get("text_column"),
        )
        path, options = inputs.resolve_source(features, ids, options)
        if ids is not None:  # They take the place of a recorded id column.
            options = replace(options, id_column=inputs.ID_COLUMN)
        result = add_items(self, path, options, on_progress)
        for notice in result.notices:
            warn_about_notice(notice)
        return result.rows


def _warn_about_split(summary: SplitSummary | None) -> None:
    if summary and summary.small_classes:
        emit_warning(summary.describe_small_classes())
    if summary and summary.moved_count:
        emit_warning(summary.describe_moved_items())
