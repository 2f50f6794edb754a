"""Build transformer encoders as int8 ONNX graphs from published weights, so torch is not needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from .architectures import Architecture, open_weights

FUSED_OPERATOR_DOMAIN = "com.microsoft"  # the domain of onnxruntime's fused operators

# On x86 without VNNI, onnxruntime adds two 8-bit products in 16 bits, and the sum can saturate.
# 2 * 255 * 64 fits, so with weights up to 64 every CPU multiplies exactly.
MAX_QUANTIZED_WEIGHT = 64

ROTATION_SIZE = 64
ROTATION = reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32)] * 6) / np.float32(8)
"""An orthogonal Hadamard matrix. Rotating both the input and the weights changes no product."""

type Tensor = NDArray[np.float32]


@contextmanager
def open_graph_builder(path: Path, architecture: Architecture) -> Iterator[GraphBuilder]:
    """Yield a builder that reads its tensors from the safetensors file at `path`.

    Raises:
        BirchlogError: The file is damaged, or lacks a tensor.
    """
    with open_weights(path) as weights:
        yield GraphBuilder(weights, architecture)


def create_session(model: ModelProto) -> Any:
    """Return a one-thread session of `model`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Items in parallel use the cores better.
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


class GraphBuilder:
    """Each `add_` method adds nodes, and returns the name of their result."""

    def __init__(self, weights: Any, architecture: Architecture) -> None:
        self._weights, self._architecture = weights, architecture
        self._rotated_tokens: dict[str, str] = {}
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def build_model(self, input_shape: list[int | str], output: str, width: int) -> ModelProto:
        """Return the model from the float32 tensor `input` to `output`."""
        return helper.make_model(
            helper.make_graph(
                self._nodes,
                "encoder",
                [helper.make_tensor_value_info("input", TensorProto.FLOAT, input_shape)],
                [helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, 1, width])],
                self._constants,
            ),
            opset_imports=[
                helper.make_opsetid("", 18),
                helper.make_opsetid(FUSED_OPERATOR_DOMAIN, 1),
            ],
            ir_version=8,
        )

    def add_encoder(self, tokens: str, prefix: str, output_token: int | None = None) -> str:
        """Add all layers `prefix`.0, .1, ... With `output_token`, the last computes only that."""
        layer_count = self._architecture.count_layers(self._weights.keys(), prefix)
        for layer in range(layer_count):
            is_last = layer == layer_count - 1
            tokens = self._add_layer(tokens, f"{prefix}.{layer}", output_token if is_last else None)
        return tokens

    def _add_layer(self, tokens: str, prefix: str, output_token: int | None) -> str:
        architecture = self._architecture
        query, key, value, output = (f"{prefix}.{name}" for name in architecture.attention)
        first_norm, second_norm = (f"{prefix}.{name}" for name in architecture.norms)
        first_scale, second_scale = (
            name and f"{prefix}.{name}" for name in architecture.layer_scales
        )
        keys = queries = (
            self.add_layer_norm(tokens, first_norm) if architecture.is_pre_norm else tokens
        )
        if output_token is not None:
            index = np.array([output_token], np.int64)
            tokens = self.add_node("Gather", tokens, index, axis=1)
            queries = self.add_node("Gather", queries, index, axis=1)
        attended = self.add_attention(
            self.add_linear(queries, query),
            self.add_linear(keys, key),
            self.add_linear(keys, value),
            len(self.get_tensor(f"{query}.bias")),
        )
        tokens = self.add_node("Add", tokens, self.add_linear(attended, output, first_scale))
        if architecture.is_pre_norm:
            residual = self.add_mlp(self.add_layer_norm(tokens, second_norm), prefix, second_scale)
            return self.add_node("Add", tokens, residual)
        tokens = self.add_layer_norm(tokens, first_norm)
        tokens = self.add_node("Add", tokens, self.add_mlp(tokens, prefix))
        return self.add_layer_norm(tokens, second_norm)

    def add_attention(self, queries: str | Tensor, keys: str, values: str, width: int) -> str:
        """Add multi-head attention over projected inputs of `width` columns."""
        head_count = width // self._architecture.head_size
        return self.add_node(
            "MultiHeadAttention",
            queries,
            keys,
            values,
            domain=FUSED_OPERATOR_DOMAIN,
            num_heads=head_count,
        )

    def add_mlp(self, tokens: str, prefix: str, layer_scale: str | None = None) -> str:
        """Add the two-layer perceptron under `prefix`."""
        first, second = (f"{prefix}.{name}" for name in self._architecture.mlp)
        hidden = self.add_linear(tokens, first)
        hidden = self.add_node(self._architecture.activation, hidden, domain=FUSED_OPERATOR_DOMAIN)
        return self.add_linear(
            hidden, second, layer_scale, per_token=self._architecture.has_outliers
        )

    def add_linear(
        self, tokens: str, name: str, layer_scale: str | None = None, *, per_token: bool = False
    ) -> str:
        """Add the dense layer `name` in 8-bit integers, with a scale for each of its outputs."""
        matrix, bias = self.get_weight_and_bias(name)
        if layer_scale:
            factors = self.get_tensor(layer_scale)
            matrix, bias = matrix * factors[:, None], bias * factors
        if self._architecture.has_outliers and not per_token:
            tokens = self._add_rotation(tokens, matrix.shape[1])
            matrix = (matrix.reshape(-1, ROTATION_SIZE) @ ROTATION).reshape(matrix.shape)
        scales = np.abs(matrix).max(axis=1) / MAX_QUANTIZED_WEIGHT + np.finfo(np.float32).tiny
        quantized = np.rint(matrix.T / scales).astype(np.int8)
        operator, domain = "DynamicQuantizeMatMul", FUSED_OPERATOR_DOMAIN
        if not per_token:
            return self.add_node(operator, tokens, quantized, scales, "", bias, domain=domain)
        # The input follows a GELU, so its maximum is its magnitude unless it is below 1.
        maxima = self.add_node(
            "Max", self.add_node("ReduceMax", tokens, np.array([-1])), np.ones(1, np.float32)
        )
        product = self.add_node(
            operator, self.add_node("Div", tokens, maxima), quantized, scales, domain=domain
        )
        return self.add_node("Add", self.add_node("Mul", product, maxima), bias)

    def _add_rotation(self, tokens: str, width: int) -> str:
        """Rotate each block of channels, which spreads an outlier channel over the whole block."""
        if tokens not in self._rotated_tokens:
            blocks = self.add_node("Reshape", tokens, np.array([-1, ROTATION_SIZE], np.int64))
            rotated = self.add_node("MatMul", blocks, ROTATION)
            shape = np.array([1, -1, width], np.int64)
            self._rotated_tokens[tokens] = self.add_node("Reshape", rotated, shape)
        return self._rotated_tokens[tokens]

    def add_float_linear(self, tokens: str, matrix: Tensor, bias: Tensor) -> str:
        """Add a dense layer in float32. `matrix` has a row for each output."""
        return self.add_node("Add", self.add_node("MatMul", tokens, matrix.T), bias)

    def add_layer_norm(self, tokens: str, name: str) -> str:
        """Add the layer normalization `name`."""
        weight, bias = self.get_weight_and_bias(name)
        epsilon = self._architecture.epsilon
        return self.add_node("LayerNormalization", tokens, weight, bias, epsilon=epsilon)

    def add_patch_tokens(self, feature_map: str, width: int) -> str:
        """Turn a `feature_map` of `width` channels into a sequence of tokens."""
        patches = self.add_node("Reshape", feature_map, np.array([1, width, -1], np.int64))
        return self.add_node("Transpose", patches, perm=[0, 2, 1])

    def add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Add any ONNX `operator`. An array among its `inputs` becomes a constant."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def get_tensor(self, name: str) -> Tensor:
        """Read the tensor `name` as float32."""
        return np.asarray(self._weights.get_tensor(name), np.float32)

    def get_weight_and_bias(self, name: str) -> tuple[Tensor, Tensor]:
        """Read the two tensors of the layer `name`."""
        return self.get_tensor(f"{name}.weight"), self.get_tensor(f"{name}.bias")

    def _add_constant(self, array: NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name
