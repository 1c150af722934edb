"""Fitting the reranker by gradient descent on the log loss of its candidates."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from tweetcat.kernels import inlined, inlined_early, loop
from tweetcat.kernels.simd import broadcast, load, store
from tweetcat.kernels.vectors import SIMD_WIDTH
from tweetcat.models.online.candidates import FEATURES, MAX_CANDIDATES, CandidateTags
from tweetcat.models.online.reranker import (
    FIRST_UNITS,
    INPUTS,
    SECOND_UNITS,
    SHAPES,
    Layers,
    Reranker,
    allocate_layers,
    run_forward,
    scale_features,
)

_POSTS_PER_STEP = 48
_EPOCHS, _MIN_STEPS = 15, 300
_LEARNING_RATE = 0.006
#: The L2 penalty over the whole training set, so it regularises a smaller set more strongly.
_L2_PENALTY = 40.0
_GAIN = 0.6
_TEXT_SOURCES = (("margin",), ("word", "flwcd"), ("near", "overlap", "history_near"))
_DROPOUT = 0.05
_SIZES = [prod(shape) for shape in SHAPES]


def fit_reranker(candidates: CandidateTags, targets: np.ndarray, seed: int) -> Reranker:
    random = np.random.default_rng(seed)
    sample = candidates.features if len(targets) else np.zeros((1, INPUTS), np.float32)
    sample = sample[:: max(1, len(sample) // 20_000)].copy()
    scaling = np.array(
        [sample.min(axis=0), sample.max(axis=0), [_compute_gain(column) for column in sample.T]], np.float32
    )
    scale_features(sample, scaling, sample)
    means, scales = sample.mean(axis=0), sample.std(axis=0) + np.float32(0.1)
    inputs = _apply_dropout(candidates, random)
    scale_features(inputs, scaling, inputs)
    inputs -= means
    inputs /= scales
    network = _run_adam(scaling, candidates._replace(features=inputs), targets, random)
    first = network.first / scales[:, None]
    return network._replace(first=first, first_bias=network.first_bias - means @ first)


def _compute_gain(values: np.ndarray) -> float:
    nonzero = values[values > 0.001]
    return max(_GAIN / max(float(np.median(nonzero)), 0.01), 0.3) if len(nonzero) else 0.0


def _apply_dropout(candidates: CandidateTags, random: np.random.Generator) -> np.ndarray:
    """Zero each source of text evidence on a `_DROPOUT` fraction of posts, so that the network relies on none alone."""
    sources = np.array([[feature.startswith(names) for feature in FEATURES] for names in _TEXT_SOURCES])
    dropped = (random.random((len(candidates.offsets) - 1, len(sources))) < _DROPOUT) @ sources
    return candidates.features * ~dropped[candidates.get_post_indices()]


def _make_network_view(scaling: np.ndarray, parameters: np.ndarray) -> Reranker:
    """Return a network whose weights are views of `parameters`."""
    arrays = np.split(parameters, np.cumsum(_SIZES)[:-1])
    return Reranker(scaling, *(array.reshape(shape) for array, shape in zip(arrays, SHAPES, strict=True)))


def _run_adam(
    scaling: np.ndarray, candidates: CandidateTags, targets: np.ndarray, random: np.random.Generator
) -> Reranker:
    """Adam, with a learning rate that decays linearly to zero so that the last steps do not disturb calibration."""
    is_weight = np.repeat([1, 0, 1, 1, 0, 1, 0], _SIZES).astype(np.float32)
    parameters = random.standard_normal(sum(_SIZES), np.float32) * np.float32(0.15) * is_weight
    gradient = np.zeros_like(parameters)
    first_moment = np.zeros_like(parameters)
    second_moment = np.zeros_like(parameters)
    network, gradients = _make_network_view(scaling, parameters), _make_network_view(scaling, gradient)
    layers, deltas = allocate_layers(), allocate_deltas()

    post_count = len(candidates.offsets) - 1
    steps = max(_MIN_STEPS, _EPOCHS * post_count // _POSTS_PER_STEP)
    order = np.concatenate([random.permutation(post_count) for _ in range(steps * _POSTS_PER_STEP // post_count + 1)])
    penalties = np.float32(_L2_PENALTY * _POSTS_PER_STEP / post_count) * is_weight
    for step, posts in enumerate(order[: steps * _POSTS_PER_STEP].reshape(steps, -1), 1):
        np.multiply(penalties, parameters, out=gradient)
        add_gradients(network, candidates, targets, posts, layers, deltas, gradients)
        rate = _LEARNING_RATE * (1 - step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        _apply_adam_step(parameters, gradient, first_moment, second_moment, np.float32(rate))
    return network


@loop
def _apply_adam_step(
    weights: np.ndarray, gradient: np.ndarray, first_moment: np.ndarray, second_moment: np.ndarray, rate: Any
) -> None:
    for index in range(len(weights)):
        first_moment[index] += np.float32(0.1) * (gradient[index] - first_moment[index])
        second_moment[index] += np.float32(0.01) * (gradient[index] * gradient[index] - second_moment[index])
        weight = weights[index] - rate * first_moment[index] / (np.sqrt(second_moment[index]) + np.float32(5e-6))
        # Unused weights would decay to subnormal numbers, which are slow.
        weights[index] = weight if abs(weight) > np.float32(1e-12) else np.float32(1e-12)


class _Deltas(NamedTuple):
    """The derivatives of one post's loss with respect to each layer's pre-activations."""

    logits: np.ndarray
    second: np.ndarray
    bias: np.ndarray
    pooled: np.ndarray
    first: np.ndarray
    #: The weights `second` and `context`, transposed for the backward pass.
    second_transposed: np.ndarray
    context_transposed: np.ndarray


def allocate_deltas() -> _Deltas:
    shapes = (
        (MAX_CANDIDATES,),
        (MAX_CANDIDATES, SECOND_UNITS),
        (1, SECOND_UNITS),
        (FIRST_UNITS,),
        (MAX_CANDIDATES, FIRST_UNITS),
    )
    return _Deltas(
        *(np.zeros(shape, np.float32) for shape in (*shapes, (SECOND_UNITS, FIRST_UNITS), (SECOND_UNITS, FIRST_UNITS)))
    )


@loop
def add_gradients(
    network: Reranker,
    candidates: CandidateTags,
    targets: np.ndarray,
    posts: np.ndarray,
    layers: Layers,
    deltas: _Deltas,
    gradients: Reranker,
) -> None:
    """Add the gradient of the log loss of `posts` to `gradients`. The features must already be scaled."""
    for unit in range(FIRST_UNITS):
        for second_unit in range(SECOND_UNITS):
            deltas.second_transposed[second_unit, unit] = network.second[unit, second_unit]
            deltas.context_transposed[second_unit, unit] = network.context[unit, second_unit]
    for post in posts:
        start = candidates.offsets[post]
        tag_count = candidates.offsets[post + 1] - start
        for tag in range(tag_count):
            store(layers.inputs[tag], 0, load(candidates.features[start + tag], 0, INPUTS))
        run_forward(network, layers, deltas.logits[:tag_count])
        _run_backward(network, targets[start : start + tag_count], layers, deltas, gradients)
        _add_outer_products(layers.inputs, deltas.first, tag_count, gradients.first, INPUTS, FIRST_UNITS)
        _add_outer_products(layers.first, deltas.second, tag_count, gradients.second, FIRST_UNITS, SECOND_UNITS)
        _add_outer_products(layers.pooled, deltas.bias, 1, gradients.context, FIRST_UNITS, SECOND_UNITS)


@inlined_early
def _run_backward(network: Reranker, targets: np.ndarray, layers: Layers, deltas: _Deltas, gradients: Reranker) -> None:
    """Compute one post's `deltas`, and accumulate the gradients of the biases and of the output layer."""
    one, bias_delta = np.float32(1), broadcast(np.float32(0), SECOND_UNITS)
    for tag in range(len(targets)):
        error = one / (one + np.exp(min(-deltas.logits[tag], np.float32(25)))) - np.float32(targets[tag])
        gradients.output_bias[0] += error
        second = load(layers.second[tag], 0, SECOND_UNITS)
        store(gradients.output, 0, load(gradients.output, 0, SECOND_UNITS) + second * error)
        second_delta = load(network.output, 0, SECOND_UNITS) * error * _compute_relu_gradient(second)
        store(deltas.second[tag], 0, second_delta)
        bias_delta += second_delta
    store(deltas.bias, 0, bias_delta)
    store(gradients.second_bias, 0, load(gradients.second_bias, 0, SECOND_UNITS) + bias_delta)
    pooled_delta = _compute_vector_matrix_product(deltas.bias[0], deltas.context_transposed)
    pooled = load(layers.pooled, 0, FIRST_UNITS)
    for tag in range(len(targets)):
        first = load(layers.first[tag], 0, FIRST_UNITS)
        first_delta = _compute_vector_matrix_product(deltas.second[tag], deltas.second_transposed) + pooled_delta * (
            one - _compute_relu_gradient(pooled - first)
        )
        first_delta *= _compute_relu_gradient(first)
        store(deltas.first[tag], 0, first_delta)
        store(gradients.first_bias, 0, load(gradients.first_bias, 0, FIRST_UNITS) + first_delta)


@inlined
def _compute_relu_gradient(values: Any) -> Any:
    """Return 1 where `values` is positive, and 0 where it is 0."""
    return min(values * np.float32(1e20), np.float32(1))


@inlined
def _compute_vector_matrix_product(deltas: np.ndarray, weights: np.ndarray) -> Any:
    sums = broadcast(np.float32(0), FIRST_UNITS)
    for unit in range(SECOND_UNITS):
        sums += load(weights, unit * FIRST_UNITS, FIRST_UNITS) * deltas[unit]
    return sums


@inlined
def _add_outer_products(
    inputs: np.ndarray, deltas: np.ndarray, row_count: int, sums: np.ndarray, input_count: int, unit_count: int
) -> None:
    """Add `inputs[:row_count].T @ deltas[:row_count]` to `sums`. Four inputs share each load of `deltas`."""
    for index in range(0, input_count, 4):
        for unit in range(0, unit_count, SIMD_WIDTH):
            a = b = c = d = broadcast(np.float32(0), SIMD_WIDTH)
            for row in range(row_count):
                slope, values = load(deltas, row * unit_count + unit, SIMD_WIDTH), inputs[row]
                a, b = a + slope * values[index], b + slope * values[index + 1]
                c, d = c + slope * values[index + 2], d + slope * values[index + 3]
            for offset, products in enumerate((a, b, c, d)):
                start = (index + offset) * unit_count + unit
                store(sums, start, load(sums, start, SIMD_WIDTH) + products)
