"""The two rules of `ProjectView.classify` in ONNX's text format, with their constant arrays.

A head maps `block`, a matrix of quantized points, to `block_probabilities`. Its text may use the
constants of `onnx_classifier.CLASSIFIER`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...engine.guided.classifier import ExampleFit
from ...engine.guided.links import LANDMARKS_PER_ROW, MAX_DOT_PRODUCT, SKETCH_NORM
from ...engine.guided.predictor import LandmarkPredictor
from ...engine.numerics.arrays import Ints
from ...engine.numerics.linalg import UNIT_NORM
from ...engine.queries.vote import VOTER_COUNT
from ..view import ProjectView
from .classes import Classes

EXCLUDED_SCORE = -100
"""The score of a cluster that is not a class of the model."""

QUANTIZE = """
    {name}_offsets = Sub({source}, {name}_centre)
    {name}_scaled = Mul({name}_offsets, {name}_scales)
    {name}_norms = ReduceL2({name}_scaled, one)
    {name}_relative_norms = Div({name}_norms, max_norm)
    {name}_divisors = Max({name}_relative_norms, unit)
    {name}_clipped = Div({name}_scaled, {name}_divisors)
    {name} = Round({name}_clipped)
"""
"""`engine.features.quantization.quantize_features`, from `source` to `name`."""

NEAREST_ROWS = """
    references = Cast<to = 1>(reference_points)
    reference_norms = ReduceSumSquare<keepdims = 0>(references, zero)
    products = MatMul(block, references)
    doubled = Add(products, products)
    partial_distances = Sub(reference_norms, doubled)
    nearest, voters = TopK<largest = 0>(partial_distances, voter_count)
    query_norms = ReduceSumSquare(block, one)
    distances = Add(nearest, query_norms)
    magnitudes = Abs(distances)
    gaps = Add(magnitudes, unit)
"""

SQUARE_ROOTS = """
    values = Add(block, zero_point)
    non_negative = Relu(values)
    roots = Sqrt(non_negative)
""" + QUANTIZE.format(source="roots", name="inputs")

NEAREST_LANDMARKS = """
    # `FeatureTransformer.transform`. The intercept is part of `projection_offsets`.
    projections = MatMul(inputs, projection)
    extended = Add(projections, projection_offsets)
    unit_vectors = LpNormalization(extended)
    scaled_vectors = Mul(unit_vectors, unit_norm)
    transformed = Round(scaled_vectors)

    # `CellIndex.fill_links`.
    cell_products = MatMul(transformed, cell_centres)
    cells = ArgMax<axis = 1, keepdims = 0>(cell_products)
    short_candidates = Gather(cell_candidates, cells)
    candidates = Cast<to = 7>(short_candidates)
    scaled_sketches = Mul(transformed, sketch_scale)
    sketches = Round(scaled_sketches)
    unit_sketches = LpNormalization(sketches)
    scaled_directions = Mul(unit_sketches, unit_norm)
    directions = Round(scaled_directions)
    landmarks = Cast<to = 1>(landmark_vectors)
    products = MatMul(directions, landmarks)
    candidate_products = GatherElements<axis = 1>(products, candidates)
    top_products, top_indexes = TopK(candidate_products, voter_count)
    voters = GatherElements<axis = 1>(candidates, top_indexes)
    differences = Sub(max_product, top_products)
    gaps = Max(differences, unit_norm)
"""

WEIGHTS = """
    squared_gaps = Mul(gaps, gaps)
    weights = Reciprocal(squared_gaps)
    total = ReduceSum(weights, one)
    shares = Div(weights, total)
    block_shape = Concat<axis = 0>(block_size, class_count)
    listed_classes = Gather(reference_classes, voters)
"""

VOTE = """
    # The votes are mixed with the uniform distribution as far as the voters are uncertain.
    voter_confidence = Gather(reference_confidence, voters)
    weighted_confidence = Mul(shares, voter_confidence)
    mean_confidence = ReduceSum(weighted_confidence, one)
    evidence = Clip(mean_confidence, min_evidence, unit)
    votes = Mul(shares, evidence)
    uncertainty = Sub(unit, evidence)
    uniform = Mul(uncertainty, chance)
    prior = Expand(uniform, block_shape)
    {result} = ScatterElements<axis = 1, reduction = "add">(prior, {voter_classes}, votes)
"""
PLAIN_VOTE = VOTE.format(voter_classes="listed_classes", result="block_probabilities")

INTERPOLATION = """
    # `Interpolant.rank_classes`.
    trend = MatMul(sketches, trend_coefficients)
    linear_scores = MatMul(block, linear_weights)
    voter_residuals = Gather(landmark_residuals, voters)
    share_rows = Unsqueeze(shares, one)
    residual_rows = MatMul(share_rows, voter_residuals)
    residuals = Squeeze(residual_rows, one)
    scores = Sum(trend, linear_scores, residuals)
    best_classes = Gather(landmark_best, voters)
    nearest_voters = Slice(voters, zero, runner_up_count, one)
    runner_up_classes = Gather(landmark_runner_up, nearest_voters)
    leading_scores, linear_classes = TopK(linear_scores, linear_candidate_count)
    candidate_classes = Concat<axis = 1>(best_classes, runner_up_classes, linear_classes)
    candidate_scores = GatherElements<axis = 1>(scores, candidate_classes)
    top_scores, top_candidates = TopK(candidate_scores, one)
    best = GatherElements<axis = 1>(candidate_classes, top_candidates)

    # No other class may exceed the best candidate.
    ceilings = Sub(top_scores, min_evidence)
    capped_scores = Min(scores, ceilings)
    ranked_scores = ScatterElements<axis = 1>(capped_scores, best, top_scores)
    logits = Mul(ranked_scores, inverse_temperature)
    model_probabilities = Softmax(logits)

    # `LandmarkPredictor.classify`.
    has_no_override = Less(listed_classes, zero)
    voter_classes = Where(has_no_override, best, listed_classes)
"""
INTERPOLATION += VOTE.format(voter_classes="voter_classes", result="vote_probabilities")
INTERPOLATION += """
    winners = ArgMax<axis = 1>(vote_probabilities)
    is_best = Equal(winners, best)
    block_probabilities = Where(is_best, model_probabilities, vote_probabilities)
"""

type Constants = dict[str, NDArray[Any]]


class Head(NamedTuple):
    """The nodes of a rule, its constants, and the number of points that it searches."""

    text: str
    constants: Constants
    reference_count: int


def build_vote_head(project: ProjectView, classes: Classes, rows: Ints) -> Head:
    """Return the vote of `engine.queries.vote.classify_points`, among `rows` of `project`."""
    constants: Constants = {
        "reference_points": project.points[rows].T,
        "reference_classes": classes.find_indexes(project.labels[rows]),
        "reference_confidence": project.confidence[rows].astype(np.float32),
        "voter_count": np.array([min(VOTER_COUNT, len(rows))]),
    }
    return Head(NEAREST_ROWS + WEIGHTS + PLAIN_VOTE, constants, len(rows))


def build_landmark_head(
    project: ProjectView, classes: Classes, predictor: LandmarkPredictor
) -> Head:
    """Return the rule of `predictor`, which interpolates all scores, even those of rare classes."""
    fit, overrides = predictor.fit, predictor.overrides
    graph, cell_index = fit.collection.graph, fit.collection.linker.get_cell_index()
    transformer, scales = graph.transformer, graph.transformer.whitening_scales
    floats: Constants = {
        "projection": np.pad(transformer.components * scales, ((0, 0), (1, 0))),
        "projection_offsets": np.append(
            transformer.intercept, -transformer.component_means * scales
        ),
        "cell_centres": cell_index.centres.T,
        "unit_norm": np.array(UNIT_NORM),
        "sketch_scale": np.array(SKETCH_NORM / UNIT_NORM),
        "max_product": np.array(MAX_DOT_PRODUCT),
        "reference_confidence": project.confidence[graph.landmarks],
    }
    constants: Constants = {
        "cell_candidates": cell_index.candidates.astype(np.int16),
        "landmark_vectors": graph.transformed.T,
        "reference_classes": np.where(overrides < 0, overrides, classes.find_indexes(overrides)),
        "voter_count": np.array([LANDMARKS_PER_ROW]),
    }
    text = "inputs = Identity(block)"
    if square_root := transformer.square_root:
        text = SQUARE_ROOTS
        floats["zero_point"] = square_root.zero
        floats["inputs_centre"] = np.array(square_root.quantization.centre)
        floats["inputs_scales"] = square_root.quantization.scales
    constants |= {name: array.astype(np.float32) for name, array in floats.items()}
    text += NEAREST_LANDMARKS + WEIGHTS
    if isinstance(fit, ExampleFit):
        constants |= _list_model_constants(fit, classes)
        return Head(text + INTERPOLATION, constants, len(graph.landmarks))
    return Head(text + PLAIN_VOTE, constants, len(graph.landmarks))


def _list_model_constants(fit: ExampleFit, classes: Classes) -> Constants:
    interpolant, indexes = fit.interpolant, classes.find_indexes(fit.training_set.clusters)

    def expand_columns(matrix: NDArray[Any], fill_value: float = 0) -> NDArray[np.float32]:
        expanded = np.full((len(matrix), len(classes.names)), fill_value, np.float32)
        expanded[:, indexes] = matrix
        return expanded

    linear_weights = np.zeros((fit.collection.points.shape[1], len(indexes)))
    linear_candidate_count = 0
    if exact_term := interpolant.exact_term:
        linear_weights = exact_term.scorer.weights.T * exact_term.scorer.scales
        linear_candidate_count = min(len(indexes), 2)
    return {
        "trend_coefficients": expand_columns(interpolant.coefficients.T * interpolant.scale),
        "linear_weights": expand_columns(linear_weights),
        "linear_candidate_count": np.array([linear_candidate_count]),
        "landmark_residuals": expand_columns(interpolant.residuals, EXCLUDED_SCORE),
        "landmark_best": indexes[fit.landmark_ranking.best],
        "landmark_runner_up": indexes[fit.landmark_ranking.runner_up],
        "runner_up_count": np.array([2]),
        "inverse_temperature": np.array(fit.model.calibration.inverse_temperature, np.float32),
    }
