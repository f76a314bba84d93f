"""Weighted sums over a user's ratings, under nine weighting schemes based on item similarity and time distance.

Scheme 0 uses the combined similarity; 1 to 3 the factor, spectral and attribute cosines; 4 the combined similarity
and time; and the others time alone, at each of `TIME_SCALES`.
"""

import numpy as np

from recsys.models.hybrid.kernels.common import ONE, ZERO, kernel
from recsys.models.hybrid.kernels.factors import compute_row_dot
from recsys.models.hybrid.kernels.simd import (
    SIMD_WIDTH,
    get_padded_width,
    load_vector,
    make_zero_vector,
    multiply_add,
    sum_vector,
)

TIME_SCALES = (0.1, 30.0, 200.0, 1500.0)  # seconds
FIRST_TIME_SCHEME = 4
SCHEME_COUNT = FIRST_TIME_SCHEME + 1 + len(TIME_SCALES)
# A longer history is subsampled at a constant stride, which bounds the cost per pair.
MAX_NEIGHBORS = 2048


@kernel
def _compute_time_weight(time_difference: np.float32, scale: float) -> np.float32:
    """Return the Cauchy weight of `time_difference`, or 0 if it is NaN."""
    ratio = time_difference * np.float32(1 / scale)
    return ONE / (ONE + ratio * ratio) if time_difference == time_difference else ZERO


@kernel
def _fill_weights(cosines: np.ndarray, time_differences: np.ndarray, weights: np.ndarray, count: int) -> None:
    for index in range(count):
        factor_cosine, spectral_cosine, attribute_cosine = cosines[0, index], cosines[1, index], cosines[2, index]
        mean_cosine = np.float32(0.42) * (factor_cosine + spectral_cosine) + np.float32(0.16) * attribute_cosine
        similarity = max(mean_cosine, ZERO) ** 2
        weights[0, index] = similarity**4
        weights[FIRST_TIME_SCHEME, index] = similarity * _compute_time_weight(time_differences[index], TIME_SCALES[2])
    for embedding in range(3):
        for index in range(count):
            power = max(cosines[embedding, index], ZERO) ** 4
            weights[1 + embedding, index] = power * power if embedding == 0 else power
    for scale_index in range(len(TIME_SCALES)):
        scheme = FIRST_TIME_SCHEME + 1 + scale_index
        for index in range(count):
            weights[scheme, index] = _compute_time_weight(time_differences[index], TIME_SCALES[scale_index])


@kernel
def compute_neighbor_sums(
    indptr: np.ndarray,
    history_items: np.ndarray,
    history_times: np.ndarray,
    history_ratings: np.ndarray,
    history_residuals: np.ndarray,
    factor_embedding: np.ndarray,
    spectral_embedding: np.ndarray,
    attribute_embedding: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    predictions: np.ndarray,
) -> np.ndarray:
    """Return the sums of weights, weighted residuals and weighted (rating - prediction) over each user's history.

    The shape is (len(users), 3, SCHEME_COUNT). `times` is empty if the pairs or the histories have no times.
    """
    sums = np.zeros((len(users), 3, SCHEME_COUNT), np.float32)
    cosines = np.empty((3, MAX_NEIGHBORS), np.float32)
    weights = np.zeros((SCHEME_COUNT, MAX_NEIGHBORS), np.float32)
    time_differences = np.zeros(MAX_NEIGHBORS, np.float32)
    residuals, deviations = np.zeros_like(time_differences), np.zeros_like(time_differences)
    for pair in range(len(users)):
        start, stop, item = indptr[users[pair]], indptr[users[pair] + 1], np.intp(items[pair])
        count = 0
        for row in range(start, stop, (stop - start) // MAX_NEIGHBORS + 1):
            neighbor = np.intp(history_items[row])
            if neighbor == item:  # a training rating must not predict itself
                continue
            cosines[0, count] = compute_row_dot(factor_embedding, item, factor_embedding, neighbor)
            cosines[1, count] = compute_row_dot(spectral_embedding, item, spectral_embedding, neighbor)
            cosines[2, count] = compute_row_dot(attribute_embedding, item, attribute_embedding, neighbor)
            time_differences[count] = history_times[row] - times[pair] if len(times) else np.nan
            residuals[count], deviations[count] = history_residuals[row], history_ratings[row] - predictions[pair]
            count += 1
        _fill_weights(cosines, time_differences, weights, count)
        weights[:, count : get_padded_width(count)] = 0
        for scheme in range(SCHEME_COUNT):
            weight_sum, residual_sum, deviation_sum = make_zero_vector(), make_zero_vector(), make_zero_vector()
            for offset in range(0, count, SIMD_WIDTH):
                weight = load_vector(weights, scheme * MAX_NEIGHBORS + offset)
                weight_sum = multiply_add(weight_sum, ONE, weight)
                residual_sum = multiply_add(residual_sum, weight, load_vector(residuals, offset))
                deviation_sum = multiply_add(deviation_sum, weight, load_vector(deviations, offset))
            sums[pair, 0, scheme], sums[pair, 1, scheme] = sum_vector(weight_sum), sum_vector(residual_sum)
            sums[pair, 2, scheme] = sum_vector(deviation_sum)
    return sums
