"""Export the project as an ONNX model: the rule of `ProjectView.classify`."""

import json
from collections.abc import Callable
from string import Template
from typing import NamedTuple

import numpy as np
import onnx

from ...engine.errors import BirchlogError
from ...engine.events import Origin
from ...engine.features.quantization import MAX_NORM
from ...engine.guided.predictor import LandmarkPredictor
from ...engine.numerics.arrays import NONE, Ints
from ..view import ProjectView
from .classes import list_classes
from .onnx_heads import QUANTIZE, build_landmark_head, build_vote_head

MAX_REFERENCE_VALUES = 1 << 29
"""As int16, they take 1 GiB. An ONNX file is limited to 2 GiB."""
MAX_DISTANCES = 1 << 24
"""The model divides a batch into blocks that have at most this many distances."""

# `build_classifier` inserts a head, and adds the arrays.
CLASSIFIER = Template("""
<ir_version: 8, opset_import: ["": 18]>
classifier (float[batch, $width] features)
    => (float[batch, $class_count] probabilities, string[batch] label)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] minus_one = {-1}, int64[1] width = {$width},
 int64[1] class_count = {$class_count},
 int64[1] max_block_size = {$max_block_size}, float max_norm = {$max_norm}, float unit = {1},
 float min_evidence = {0.001}, float chance = {$chance}>
{
    $quantization

    # Pad the batch to whole blocks.
    batch_size = Shape<end = 1>(queries)
    block_size = Min(batch_size, max_block_size)
    negative_size = Neg(batch_size)
    padding = Mod(negative_size, block_size)
    pads = Concat<axis = 0>(zero, zero, padding, zero)
    padded = Pad(queries, pads)
    blocks_shape = Concat<axis = 0>(minus_one, block_size, width)
    blocks = Reshape(padded, blocks_shape)

    stacked_probabilities = Scan<num_scan_inputs = 1, body = head (block) => (block_probabilities) {
        $head
    }>(blocks)

    padded_probabilities = Flatten<axis = 2>(stacked_probabilities)
    probabilities = Slice(padded_probabilities, zero, batch_size)
    class_index = ArgMax<axis = 1, keepdims = 0>(probabilities)
    label = Gather(class_names, class_index)
}
""")


class FeatureExtractor(NamedTuple):
    """How a model's input becomes the project's features."""

    preprocessing: str
    """What the caller must do, in words."""
    model: onnx.ModelProto | None = None
    """The part that runs inside the model. Its only output is `features`."""


type FeatureExtractorFactory = Callable[[Origin], FeatureExtractor]


class ModelSummary(NamedTuple):
    """The name of the model's input, its number of classes, and the items that did not fit."""

    input_name: str
    class_count: int
    omitted_count: int


def build_classifier(
    project: ProjectView, rows: Ints, extractor: FeatureExtractor
) -> tuple[onnx.ModelProto, ModelSummary]:
    """Return a model and its summary.

    If `rows` are all the live rows of a `guided` project, it is that method's model. Otherwise it
    takes a vote among `rows`.

    Raises:
        BirchlogError: `rows` is empty.
    """
    if not len(rows):
        raise BirchlogError("No item passes the filter, so the model would have no examples.")
    grid, references = project.setup.grid, rows
    predictor = project.get_predictor() if len(rows) == (project.labels != NONE).sum() else None
    if isinstance(predictor, LandmarkPredictor):
        classes = list_classes(project, predictor.fit.training_set.clusters.tolist())
        head = build_landmark_head(project, classes, predictor)
    else:
        references = _select_references(project, rows, MAX_REFERENCE_VALUES // len(grid.centre))
        classes = list_classes(project)
        head = build_vote_head(project, classes, references)
    model = onnx.parser.parse_model(
        CLASSIFIER.substitute(
            quantization=QUANTIZE.format(source="features", name="queries"),
            head=head.text,
            width=len(grid.centre),
            class_count=len(classes.names),
            max_block_size=max(MAX_DISTANCES // head.reference_count, 1),
            max_norm=MAX_NORM,
            chance=1 / len(classes.names),
        )
    )
    constants = head.constants | {
        "queries_centre": np.array(grid.centre, np.float32),
        "queries_scales": grid.scales.astype(np.float32),
        "class_names": np.array(classes.names, object),
    }
    for name, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    if extractor.model:
        model = onnx.compose.merge_models(extractor.model, model, [("features", "features")])
    metadata = {
        "class_names": json.dumps(classes.names, ensure_ascii=False),
        "clusters": json.dumps(classes.clusters.tolist()),
        "preprocessing": extractor.preprocessing,
        "embedder": project.origin.embedder,
        "digest": project.digest,
    }
    if names := project.origin.settings.get("features"):
        metadata["feature_names"] = json.dumps(names.splitlines(), ensure_ascii=False)
    onnx.helper.set_model_props(model, metadata)
    model.producer_name, model.graph.name, model.graph.doc_string = "birchlog", "classifier", ""
    model.doc_string = (
        f"{extractor.preprocessing} The output `probabilities` has a column for each of the "
        "metadata's `class_names`, and `label` is the name of the most probable class."
    )
    omitted_count = len(rows) - len(references)
    return model, ModelSummary(model.graph.input[0].name, len(classes.names), omitted_count)


def _select_references(project: ProjectView, rows: Ints, max_count: int) -> Ints:
    """Return `rows` or, if there are over `max_count`, a sample that includes every class."""
    if len(rows) <= max_count:
        return rows
    priorities = np.random.default_rng(0).random(len(rows)) + project.confirmed[rows]
    priorities[np.unique(project.labels[rows], return_index=True)[1]] = np.inf
    return np.sort(rows[np.argsort(-priorities)[:max_count]])
