"""Gibbs updates of the factors: each entity's conditional is a Bayesian linear regression on its counterparts' factors.

Ratings are in CSR order by entity, with the counterparts in `indices`. A row of `design` is a counterpart's
(1, latent factors) times the square root of its noise precision; a row of `counterpart_terms` is its bias and that
square root. Casts to `uint64` remove numba's check for negative indices.
"""

import numpy as np

from recsys.models.hybrid.kernels.common import ONE, ZERO, kernel
from recsys.models.hybrid.kernels.normal import fill_standard_normal
from recsys.models.hybrid.kernels.simd import (
    SIMD_WIDTH,
    allocate_aligned,
    load_vector,
    make_zero_vector,
    multiply_add,
    store_vector,
    sum_vector,
)

# Adler's over-relaxation: anticorrelating successive draws keeps the stationary distribution and speeds up mixing.
OVERRELAXATION = -0.6
_CHUNK_SIZE = 192  # design rows that stay in the CPU cache while all tiles of the Gram matrix are updated


@kernel
def compute_row_dot(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> np.float32:
    """Return `left[left_row] @ right[right_row]` for two padded arrays of equal width."""
    width = left.shape[1]
    sums = make_zero_vector()
    for column in range(0, width, SIMD_WIDTH):
        left_vector = load_vector(left, left_row * width + column)
        sums = multiply_add(sums, left_vector, load_vector(right, right_row * width + column))
    return sum_vector(sums)


@kernel
def compute_pair_means(
    user_factors: np.ndarray, item_factors: np.ndarray, users: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Return user bias + item bias + factor product for each pair of indices."""
    means = np.empty(len(users), np.float32)
    for pair in range(len(users)):
        user, item = np.intp(users[pair]), np.intp(items[pair])
        user_bias, item_bias = user_factors[user, 0], item_factors[item, 0]
        product = compute_row_dot(user_factors, user, item_factors, item)
        means[pair] = product - user_bias * item_bias + user_bias + item_bias
    return means


@kernel
def fill_score_distributions(
    indptr: np.ndarray,
    indices: np.ndarray,
    factors: np.ndarray,
    noise_precisions: np.ndarray,
    design: np.ndarray,
    counterpart_terms: np.ndarray,
    means: np.ndarray,
    sqrt_precisions: np.ndarray,
) -> None:
    """Fill `means` (without time effects) and `sqrt_precisions` for each rating's latent score."""
    for entity in range(len(factors)):
        entity_scale = np.sqrt(noise_precisions[entity])
        for row in range(indptr[entity], indptr[entity + 1]):
            counterpart = indices[row]
            counterpart_scale = counterpart_terms[counterpart, 1]
            product = compute_row_dot(factors, entity, design, np.intp(counterpart))
            means[row] = counterpart_terms[counterpart, 0] + product / counterpart_scale
            sqrt_precisions[row] = entity_scale * counterpart_scale


@kernel
def _accumulate_gram(gram: np.ndarray, design: np.ndarray, indices: np.ndarray, dimension: int) -> None:
    """Add the upper triangle of `design[indices].T @ design[indices]` to `gram`, in register tiles of 8 rows."""
    width = design.shape[1]
    flat_design = design.reshape(-1)
    for tile_row in range(0, dimension, 8):
        for tile_column in range(tile_row // SIMD_WIDTH * SIMD_WIDTH, width, SIMD_WIDTH):
            offset = tile_row * width + tile_column
            sum0, sum1 = load_vector(gram, offset), load_vector(gram, offset + width)
            sum2, sum3 = load_vector(gram, offset + 2 * width), load_vector(gram, offset + 3 * width)
            sum4, sum5 = load_vector(gram, offset + 4 * width), load_vector(gram, offset + 5 * width)
            sum6, sum7 = load_vector(gram, offset + 6 * width), load_vector(gram, offset + 7 * width)
            for index in range(len(indices)):
                row_offset = indices[index] * width
                vector, base = load_vector(flat_design, row_offset + tile_column), np.uint64(row_offset + tile_row)
                sum0 = multiply_add(sum0, flat_design[base], vector)
                sum1 = multiply_add(sum1, flat_design[base + np.uint64(1)], vector)
                sum2 = multiply_add(sum2, flat_design[base + np.uint64(2)], vector)
                sum3 = multiply_add(sum3, flat_design[base + np.uint64(3)], vector)
                sum4 = multiply_add(sum4, flat_design[base + np.uint64(4)], vector)
                sum5 = multiply_add(sum5, flat_design[base + np.uint64(5)], vector)
                sum6 = multiply_add(sum6, flat_design[base + np.uint64(6)], vector)
                sum7 = multiply_add(sum7, flat_design[base + np.uint64(7)], vector)
            for row, sums in enumerate((sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7)):
                store_vector(gram, offset + row * width, sums)


@kernel
def _solve_ldl(matrix: np.ndarray, mean: np.ndarray, noise: np.ndarray, dimension: int) -> None:
    """Factorize `matrix` in place as L D L', set `mean` to matrix^-1 mean, and give `noise` covariance matrix^-1.

    `noise` must be standard normal on entry.
    """
    width = matrix.shape[1]
    for pivot in range(dimension):
        diagonal = max(matrix[pivot, pivot], np.float32(1e-3))
        inverse = ONE / diagonal
        noise[pivot] *= np.sqrt(diagonal)
        for column in range(pivot // SIMD_WIDTH * SIMD_WIDTH, width, SIMD_WIDTH):
            scaled_row = multiply_add(make_zero_vector(), -inverse, load_vector(matrix, pivot * width + column))
            for row in range(pivot + 1, min(dimension, column + SIMD_WIDTH)):
                offset = row * width + column
                updated_row = multiply_add(load_vector(matrix, offset), matrix[pivot, np.uint64(row)], scaled_row)
                store_vector(matrix, offset, updated_row)
        scaled_mean = mean[pivot] * inverse
        for row in range(np.uint64(pivot + 1), np.uint64(dimension)):
            mean[row] -= matrix[pivot, row] * scaled_mean
        matrix[pivot, pivot] = inverse
    for step in range(dimension):
        index = np.uint64(dimension - 1 - step)
        mean_value, noise_value = mean[index] * matrix[index, index], noise[index] * matrix[index, index]
        mean[index], noise[index] = mean_value, noise_value
        for row in range(index):
            mean[row] -= matrix[row, index] * mean_value
            noise[row] -= matrix[row, index] * noise_value


@kernel
def draw_factors(
    indptr: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    design: np.ndarray,
    counterpart_terms: np.ndarray,
    prior_information: np.ndarray,
    prior_precision: np.ndarray,
    noise_prior: np.ndarray,
    dimension: int,
    stream_offsets: np.ndarray,
    rng_key: int,
    factors: np.ndarray,
    conditional_means: np.ndarray,
    noise_precisions: np.ndarray,
) -> None:
    """Draw each entity's noise precision and then its factors, and store the factors' conditional mean.

    A row of `prior_information` is the prior mean times `prior_precision`. `noise_prior` is a gamma shape and rate.
    Entities without ratings are not updated.
    """
    width = design.shape[1]
    gram = allocate_aligned(width, width)
    mean, noise = np.empty(width, np.float32), np.empty(width + SIMD_WIDTH, np.float32)
    for entity in range(len(factors)):
        start, stop = np.int64(indptr[entity]), np.int64(indptr[entity + 1])
        if start == stop:
            continue
        for offset in range(0, width * width, SIMD_WIDTH):
            store_vector(gram, offset, make_zero_vector())
        mean[:] = 0
        squared_error = ZERO
        for chunk_start in range(start, stop, _CHUNK_SIZE):
            chunk_stop = min(int(stop), chunk_start + _CHUNK_SIZE)
            for row in range(np.uint64(chunk_start), np.uint64(chunk_stop)):
                counterpart = indices[row]
                target = (targets[row] - counterpart_terms[counterpart, 0]) * counterpart_terms[counterpart, 1]
                error = target - compute_row_dot(factors, entity, design, np.intp(counterpart))
                squared_error += error * error
                for offset in range(0, width, SIMD_WIDTH):
                    design_vector = load_vector(design, counterpart * width + offset)
                    store_vector(mean, offset, multiply_add(load_vector(mean, offset), target, design_vector))
            _accumulate_gram(gram, design, indices[chunk_start:chunk_stop], dimension)

        fill_standard_normal(noise, rng_key + stream_offsets[entity])
        # The Wilson-Hilferty approximation of a gamma variate, which is accurate at these shapes.
        shape = noise_prior[0] + (stop - start) / 2
        cube_root = max(1 - 1 / (9 * shape) + noise[width] / np.sqrt(9 * shape), 0.1)
        precision = np.float32(shape * cube_root**3 / (noise_prior[1] + squared_error / 2))
        noise_precisions[entity] = precision

        for offset in range(0, dimension * width, SIMD_WIDTH):
            prior_vector = load_vector(prior_precision, offset)
            store_vector(gram, offset, multiply_add(prior_vector, precision, load_vector(gram, offset)))
        for column in range(dimension):
            mean[column] = prior_information[entity, column] + precision * mean[column]
        _solve_ldl(gram, mean, noise, dimension)
        for column in range(dimension):
            conditional_means[entity, column] = mean[column]
            factors[entity, column] = (
                mean[column]
                + np.float32(OVERRELAXATION) * (factors[entity, column] - mean[column])
                + np.float32(np.sqrt(1 - OVERRELAXATION**2)) * noise[column]
            )
