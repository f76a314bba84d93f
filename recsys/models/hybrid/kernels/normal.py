"""Branch-free float32 approximations of the standard normal distribution, and a counter-based random generator.

A random number is a hash of a key and a counter, so it does not depend on the thread that draws it, and a checkpoint
needs no generator state.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from recsys.models.hybrid.kernels.common import HALF, ONE, ZERO, kernel

MAX_Z_SCORE = np.float32(6)  # the CDF is constant beyond this
MIN_PROBABILITY = np.float32(1e-9)  # approximately the tail mass beyond MAX_Z_SCORE


def _fit_polynomial(function: Callable[[float], float], low: float, high: float) -> tuple[np.float32, ...]:
    """Return the coefficients, highest degree first, that interpolate `function` at nine Chebyshev nodes."""
    nodes = low + (high - low) * (1 + np.cos(np.pi * (np.arange(9) + 0.5) / 9)) / 2
    return tuple(np.polyfit(nodes, [function(node) for node in nodes], 8).astype(np.float32))


_LOG_COEFFICIENTS = _fit_polynomial(lambda x: math.log(1.5 + x), -0.5, 0.5)
_TAIL_COEFFICIENTS = (
    *_fit_polynomial(lambda x: (math.erfc(x / math.sqrt(2)) ** (-1 / 16) - 1) / x, 0, float(MAX_Z_SCORE)),
    ONE,
)
_QUANTILE_COEFFICIENTS = _fit_polynomial(lambda x: NormalDist().inv_cdf(math.exp(-((x + 1.5) ** 4))), -0.6, 0.64)


@kernel
def _evaluate_polynomial(coefficients: tuple[np.float32, ...], x: np.float32) -> np.float32:
    value = ZERO
    for coefficient in coefficients:
        value = value * x + coefficient
    return value


@kernel
def compute_log(x: np.float32) -> np.float32:
    bits = np.float32(x).view(np.int32)
    mantissa = np.int32((bits & 0x7FFFFF) | 0x3F800000).view(np.float32)
    exponent = np.float32(np.int32((bits >> 23) - 127))
    return exponent * np.float32(math.log(2)) + _evaluate_polynomial(_LOG_COEFFICIENTS, mantissa - np.float32(1.5))


@kernel
def compute_cdf(x: np.float32) -> np.float32:
    """Return the standard normal CDF, with a small relative error in the lower tail too."""
    power = _evaluate_polynomial(_TAIL_COEFFICIENTS, min(abs(x), MAX_Z_SCORE))
    for _ in range(4):
        power *= power
    tail = HALF / power
    return tail if x < 0 else ONE - tail


@kernel
def compute_quantile(probability: np.float32) -> np.float32:
    """Return the inverse of the standard normal CDF."""
    tail = max(min(probability, ONE - probability), MIN_PROBABILITY)
    quantile = _evaluate_polynomial(_QUANTILE_COEFFICIENTS, np.sqrt(np.sqrt(-compute_log(tail))) - np.float32(1.5))
    return quantile if probability < HALF else -quantile


@kernel
def draw_uniform(rng_key: int, counter: int) -> np.float32:
    """Return a uniform variate in the open interval (0, 1), from the SplitMix64 mixing function."""
    bits = (np.uint64(rng_key) + np.uint64(counter)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.float32(np.int32(bits >> np.uint64(41))) + HALF) * np.float32(2.0**-23)


@kernel
def fill_standard_normal(out: np.ndarray, rng_key: int) -> None:
    for index in range(len(out)):
        out[index] = compute_quantile(draw_uniform(rng_key, index))
