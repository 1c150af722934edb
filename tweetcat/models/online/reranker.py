"""The reranker: a small network that maps the features of a post's candidate tags to probabilities.

Each candidate's features pass through the first layer. The second layer also receives the first layer max-pooled over
the post's candidates, so a tag is scored relative to the others, which a pointwise classifier cannot do.
"""

from typing import NamedTuple, Self

import numpy as np

from tweetcat.kernels import inlined, loop
from tweetcat.kernels.simd import broadcast, load, reduce_sum, store
from tweetcat.kernels.vectors import SIMD_WIDTH, approximate_log
from tweetcat.models.base import Arrays
from tweetcat.models.linear.calibration import sigmoid
from tweetcat.models.online.candidates import FEATURES, MAX_CANDIDATES, CandidateTags
from tweetcat.models.validation import require_array

INPUTS, FIRST_UNITS, SECOND_UNITS = len(FEATURES), 48, 16
#: The shape of each field of `Reranker` after `scaling`.
SHAPES = [
    (INPUTS, FIRST_UNITS),
    (FIRST_UNITS,),
    (FIRST_UNITS, SECOND_UNITS),
    (FIRST_UNITS, SECOND_UNITS),
    (SECOND_UNITS,),
    (SECOND_UNITS,),
    (1,),
]
_STORED_NAMES = [
    f"combiner_{name}"
    for name in ("scaling", "first", "first_bias", "second", "rivals", "second_bias", "last", "last_bias")
]


class Reranker(NamedTuple):
    #: Each feature's lower bound, upper bound and gain. The input is log(1 + gain * clip(feature, lower, upper)).
    scaling: np.ndarray
    first: np.ndarray
    first_bias: np.ndarray
    second: np.ndarray
    context: np.ndarray
    second_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray

    def compute_logits(self, candidates: CandidateTags) -> np.ndarray:
        logits = np.empty(len(candidates.tags), np.float32)
        _score_posts(self, candidates, allocate_layers(), logits)
        return logits

    def predict_probabilities(self, candidates: CandidateTags) -> np.ndarray:
        return sigmoid(self.compute_logits(candidates))

    def export(self) -> dict[str, np.ndarray]:
        return dict(zip(_STORED_NAMES, self, strict=True))

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        shapes = zip(_STORED_NAMES, [(3, INPUTS), *SHAPES], strict=True)
        return cls(*(require_array(arrays, name, np.float32, *shape).copy() for name, shape in shapes))


class Layers(NamedTuple):
    """The network's activations for one post."""

    inputs: np.ndarray
    first: np.ndarray
    pooled: np.ndarray
    #: The second layer's bias plus the contribution of `pooled`.
    bias: np.ndarray
    second: np.ndarray


def allocate_layers() -> Layers:
    shapes = (
        (MAX_CANDIDATES, INPUTS),
        (MAX_CANDIDATES, FIRST_UNITS),
        (1, FIRST_UNITS),
        (SECOND_UNITS,),
        (MAX_CANDIDATES, SECOND_UNITS),
    )
    return Layers(*(np.zeros(shape, np.float32) for shape in shapes))


@loop
def scale_features(features: np.ndarray, scaling: np.ndarray, inputs: np.ndarray) -> None:
    lower, upper, gain = load(scaling, 0, INPUTS), load(scaling, INPUTS, INPUTS), load(scaling, 2 * INPUTS, INPUTS)
    for index in range(0, features.size, INPUTS):
        store(inputs, index, approximate_log(1 + gain * min(max(load(features, index, INPUTS), lower), upper)))


@inlined
def _apply_dense_layer(
    inputs: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    tag_count: int,
    outputs: np.ndarray,
    input_count: int,
    unit_count: int,
) -> None:
    """A dense ReLU layer, unrolled so that four tags share each load of weights."""
    for tag in range(0, tag_count, 4):
        for unit in range(0, unit_count, SIMD_WIDTH):
            a = b = c = d = load(bias, unit, SIMD_WIDTH)
            for index in range(input_count):
                row = load(weights, index * unit_count + unit, SIMD_WIDTH)
                a, b = a + row * inputs[tag, index], b + row * inputs[tag + 1, index]
                c, d = c + row * inputs[tag + 2, index], d + row * inputs[tag + 3, index]
            for offset, sums in enumerate((a, b, c, d)):
                store(outputs, (tag + offset) * unit_count + unit, max(sums, 0))


@inlined
def run_forward(network: Reranker, layers: Layers, logits: np.ndarray) -> None:
    """Write the `logits` of one post's candidates, which are the first rows of `layers.inputs`."""
    tag_count = len(logits)
    _apply_dense_layer(layers.inputs, network.first, network.first_bias, tag_count, layers.first, INPUTS, FIRST_UNITS)
    for unit in range(0, FIRST_UNITS, SIMD_WIDTH):
        maxima = broadcast(np.float32(0), SIMD_WIDTH)
        for tag in range(tag_count):
            maxima = max(maxima, load(layers.first, tag * FIRST_UNITS + unit, SIMD_WIDTH))
        store(layers.pooled, unit, maxima)
    bias = load(network.second_bias, 0, SECOND_UNITS)
    for unit in range(FIRST_UNITS):
        bias += load(network.context, unit * SECOND_UNITS, SECOND_UNITS) * layers.pooled[0, unit]
    store(layers.bias, 0, bias)
    _apply_dense_layer(layers.first, network.second, layers.bias, tag_count, layers.second, FIRST_UNITS, SECOND_UNITS)
    output_weights = load(network.output, 0, SECOND_UNITS)
    for tag in range(tag_count):
        logits[tag] = (
            reduce_sum(load(layers.second, tag * SECOND_UNITS, SECOND_UNITS) * output_weights) + network.output_bias[0]
        )


@loop
def _score_posts(network: Reranker, candidates: CandidateTags, layers: Layers, logits: np.ndarray) -> None:
    for post in range(len(candidates.offsets) - 1):
        start, end = candidates.offsets[post], candidates.offsets[post + 1]
        scale_features(candidates.features[start:end], network.scaling, layers.inputs)
        run_forward(network, layers, logits[start:end])
