"""An image embedder as one ONNX model, from pixels of any size to the project's features."""

from pathlib import Path
from string import Template

import numpy as np
import onnx
from numpy.typing import ArrayLike

from ...engine.events import Origin
from . import dinov2, siglip
from .networks import build_dinov2, build_siglip_vision

PIXEL_EMBEDDERS = (siglip.SiglipDinov2.name, *dinov2.INPUT_SIDES)
IMAGE_PREPROCESSING = (
    "The input `image` is uint8, of shape (batch, height, width, 3): RGB from 0 to 255, turned "
    "upright by its EXIF orientation, at any size. The model resizes and normalizes it."
)

# The networks take one image a run, so the batch is scanned.
EMBEDDER = Template("""
<ir_version: 8, opset_import: ["": 18, "com.microsoft": 1]>
embedder (uint8[batch, height, width, 3] image) => (float[batch, $width] features) {
    features = Scan<num_scan_inputs = 1, body = embed (uint8[height, width, 3] item)
        => (float[$width] item_features) <int64[1] batch_axis = {0}> {
        channels = Transpose<perm = [2, 0, 1]>(item)
        single_batch = Unsqueeze(channels, batch_axis)
        pixels = Cast<to = 1>(single_batch)
    }>(image)
}
""")
# Like Pillow, it resizes one axis at a time and rounds to 8 bits after each. The int8 networks
# would amplify any difference.
PREPROCESSING = Template("""
preprocess (pixels) => (input)
<int64[2] input_shape = {$side, $side}, int64[1] shorter_side = {$shorter_side},
 float black = {0}, float white = {255}, float half = {0.5}> {
    shape = Shape<start = 2>(pixels)
    min_length = ReduceMin(shape)
    scaled_shape = Mul(shape, shorter_side)
    proportional_shape = Div(scaled_shape, min_length)
    height, width = Split<num_outputs = 2>($resized_shape)
    first_resized = Resize<axes = [3], $filter>(pixels, , , width)
    first_shifted = Add(first_resized, half)
    first_rounded = Floor(first_shifted)
    first_clipped = Clip(first_rounded, black, white)
    resized = Resize<axes = [2], $filter>(first_clipped, , , height)
    shifted = Add(resized, half)
    rounded = Floor(shifted)
    clipped = Clip(rounded, black, white)
    cropped = CenterCropPad<axes = [2, 3]>(clipped, input_shape)
    fractions = Div(cropped, white)
    centred = Sub(fractions, mean)
    input = Div(centred, deviation)
}
""")
BILINEAR = 'mode = "linear", antialias = 1, exclude_outside = 1'
BICUBIC = 'mode = "cubic", antialias = 1, exclude_outside = 1, cubic_coeff_a = -0.5'
NORMALIZATION = Template("""
normalize ($output) => (vector) <int64[1] vector_shape = {-1}, float weight = {$weight}> {
    flat = Reshape($output, vector_shape)
    length = ReduceL2(flat)
    unit_vector = Div(flat, length)
    vector = Mul(unit_vector, weight)
}
""")


def build_image_model(origin: Origin, weights: Path | None) -> onnx.ModelProto:
    """Return the model of the embedder that `origin` records, which is in `PIXEL_EMBEDDERS`.

    Raises:
        BirchlogError: The weights are not in the directory `weights` or the cache, or differ from
            the project's.
    """
    if origin.embedder == siglip.SiglipDinov2.name:
        embedder = siglip.SiglipDinov2.restore(origin, weights)
        branches = [
            _build_siglip_branch(embedder),
            _build_dinov2_branch(embedder.dinov2, siglip.DINOV2_WEIGHT),
        ]
    else:
        branches = [_build_dinov2_branch(dinov2.Dinov2.restore(origin, weights), 1.0)]
    width = sum(branch.output[0].type.tensor_type.shape.dim[-1].dim_value for branch in branches)
    model = onnx.parser.parse_model(EMBEDDER.substitute(width=width))
    body = onnx.helper.get_node_attr_value(model.graph.node[0], "body")
    prefixes = [f"network{index}/" for index in range(len(branches))]
    for prefix, branch in zip(prefixes, branches, strict=True):
        onnx.compose.add_prefix_graph(branch, prefix, inplace=True)
        body.node.append(onnx.helper.make_node("Identity", ["pixels"], [f"{prefix}pixels"]))
        body.node.extend(branch.node)
        body.initializer.extend(branch.initializer)
    vectors = [f"{prefix}vector" for prefix in prefixes]
    body.node.append(onnx.helper.make_node("Concat", vectors, ["item_features"], axis=0))
    return model


def _build_siglip_branch(embedder: siglip.SiglipDinov2) -> onnx.GraphProto:
    path = siglip.WEIGHTS.locate_verified(embedder.dinov2.directory, embedder.checksum)
    side = siglip.INPUT_SIDE
    preprocessing = PREPROCESSING.substitute(
        side=side, shorter_side=side, resized_shape="input_shape", filter=BILINEAR
    )
    return _build_branch(build_siglip_vision(path, side).graph, preprocessing, 0.5, 0.5, 1.0)


def _build_dinov2_branch(embedder: dinov2.Dinov2, weight: float) -> onnx.GraphProto:
    path = dinov2.WEIGHTS.locate_verified(embedder.directory, embedder.checksum)
    side, is_cropped = dinov2.INPUT_SIDES[embedder.name], embedder.framing == "crop"
    preprocessing = PREPROCESSING.substitute(
        side=side,
        shorter_side=round(side / dinov2.CROP_FRACTION),
        resized_shape="proportional_shape" if is_cropped else "input_shape",
        filter=BICUBIC,
    )
    network = build_dinov2(path, side).graph
    return _build_branch(network, preprocessing, dinov2.MEAN, dinov2.STANDARD_DEVIATION, weight)


def _build_branch(
    network: onnx.GraphProto,
    preprocessing: str,
    mean: ArrayLike,
    deviation: ArrayLike,
    weight: float,
) -> onnx.GraphProto:
    """Return a graph from `pixels` to `vector`: the output of `network`, of length `weight`.

    `mean` and `deviation` are those of pixels between 0 and 1.
    """
    branch = onnx.parser.parse_graph(preprocessing)
    for name, values in (("mean", mean), ("deviation", deviation)):
        array = np.asarray(values, np.float32).reshape(-1, 1, 1)
        branch.initializer.append(onnx.numpy_helper.from_array(array, name))
    normalization = NORMALIZATION.substitute(output=network.output[0].name, weight=weight)
    for graph in (network, onnx.parser.parse_graph(normalization)):
        branch.node.extend(graph.node)
        branch.initializer.extend(graph.initializer)
    branch.output[0].name = "vector"
    branch.output[0].type.CopyFrom(network.output[0].type)
    return branch
