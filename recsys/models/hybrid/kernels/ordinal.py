"""The ordinal probit likelihood: a user's cutpoints partition the latent score into the rating levels.

Level `k` is the interval from `cutpoints[user, k]` to `cutpoints[user, k + 1]`. Ratings are in CSR order by user, and
the latent score of a rating is normal with mean `means[row]` and standard deviation `1 / sqrt_precisions[row]`.
"""

import numpy as np

from recsys.models.hybrid.kernels.common import ONE, ZERO, kernel
from recsys.models.hybrid.kernels.normal import (
    MAX_Z_SCORE,
    MIN_PROBABILITY,
    compute_cdf,
    compute_log,
    compute_quantile,
    draw_uniform,
)


@kernel
def _compute_interval_mass(low: np.float32, high: np.float32) -> np.float32:
    """Return P(low < Z < high) for a standard normal Z, reflected into the lower tail for accuracy."""
    return max(compute_cdf(min(high, -low)) - compute_cdf(min(low, -high)), MIN_PROBABILITY)


@kernel
def _propose_cutpoint(
    cutpoints: np.ndarray, level_counts: np.ndarray, log_width_prior: np.ndarray, index: int, step: float
) -> tuple[float, float]:
    """Return a random-walk proposal in log level widths for `cutpoints[index]`, and its log prior ratio."""
    lower_width, upper_width = cutpoints[index] - cutpoints[index - 1], cutpoints[index + 1] - cutpoints[index]
    min_count = min(level_counts[index - 1], level_counts[index])
    if index == 1:
        proposal = cutpoints[2] - upper_width * np.exp(step / np.sqrt(log_width_prior[1, 1] + min_count))
    else:
        multiplier = np.exp(step / np.sqrt(log_width_prior[index - 1, 1] + min_count))
        is_last = index == len(cutpoints) - 2
        normalizer = 1.0 if is_last else (lower_width + upper_width) / (lower_width * multiplier + upper_width)
        proposal = cutpoints[index - 1] + lower_width * multiplier * normalizer
    log_prior_ratio = 0.0
    for level, width, proposed_width in (
        (index - 1, lower_width, proposal - cutpoints[index - 1]),
        (index, upper_width, cutpoints[index + 1] - proposal),
    ):
        if not proposed_width > 1e-5:
            return cutpoints[index], 0.0
        mean, precision = log_width_prior[level, 0], log_width_prior[level, 1]
        deviation, proposed_deviation = compute_log(width) - mean, compute_log(np.float32(proposed_width)) - mean
        log_prior_ratio += precision * (deviation**2 - proposed_deviation**2) / 2
    return proposal, log_prior_ratio


@kernel
def _fill_bounds(indptr: np.ndarray, levels: np.ndarray, cutpoints: np.ndarray, bounds: np.ndarray) -> None:
    for user in range(len(cutpoints)):
        for row in range(indptr[user], indptr[user + 1]):
            bounds[0, row], bounds[1, row] = cutpoints[user, levels[row]], cutpoints[user, levels[row] + 1]


@kernel
def draw_cutpoints(
    indptr: np.ndarray,
    levels: np.ndarray,
    level_counts: np.ndarray,
    means: np.ndarray,
    sqrt_precisions: np.ndarray,
    log_width_prior: np.ndarray,
    cutpoint_indices: np.ndarray,
    stream_offsets: np.ndarray,
    rng_key: int,
    cutpoints: np.ndarray,
) -> None:
    """Update the `cutpoint_indices` columns of `cutpoints` by one Metropolis step, marginalizing the latent scores.

    No two indices are adjacent, so a rating depends on at most one proposal and the proposals are accepted
    independently. A row of `log_width_prior` is the mean and precision of a level's log width, or zeros for the two
    unbounded levels.
    """
    proposals, log_prior_ratios = cutpoints.copy(), np.zeros(cutpoints.shape, np.float32)
    for user in range(len(cutpoints)):
        for index in cutpoint_indices:
            step = 4 * (2 * draw_uniform(rng_key + stream_offsets[user], 2 * index) - 1)
            proposals[user, index], log_prior_ratios[user, index] = _propose_cutpoint(
                cutpoints[user], level_counts[user], log_width_prior, index, step
            )
    bounds, proposed_bounds = np.empty((2, len(means)), np.float32), np.empty((2, len(means)), np.float32)
    _fill_bounds(indptr, levels, cutpoints, bounds)
    _fill_bounds(indptr, levels, proposals, proposed_bounds)
    log_likelihood_ratios = np.empty(len(means), np.float32)
    for row in range(len(means)):
        mean, scale = means[row], sqrt_precisions[row]
        likelihood = _compute_interval_mass((bounds[0, row] - mean) * scale, (bounds[1, row] - mean) * scale)
        low, high = (proposed_bounds[0, row] - mean) * scale, (proposed_bounds[1, row] - mean) * scale
        log_likelihood_ratios[row] = compute_log(_compute_interval_mass(low, high) / likelihood)
    level_sums = np.empty(cutpoints.shape[1], np.float32)
    for user in range(len(cutpoints)):
        level_sums[:] = 0
        for row in range(indptr[user], indptr[user + 1]):
            level_sums[levels[row]] += log_likelihood_ratios[row]
        for index in cutpoint_indices:
            log_acceptance_ratio = log_prior_ratios[user, index] + level_sums[index - 1] + level_sums[index]
            if compute_log(draw_uniform(rng_key + stream_offsets[user], 2 * index + 1)) < log_acceptance_ratio:
                cutpoints[user, index] = proposals[user, index]


@kernel
def draw_latent_scores(
    indptr: np.ndarray,
    levels: np.ndarray,
    means: np.ndarray,
    sqrt_precisions: np.ndarray,
    cutpoints: np.ndarray,
    stream_offsets: np.ndarray,
    rng_key: int,
    latent_scores: np.ndarray,
) -> None:
    """Fill `latent_scores` with normal draws truncated to each rating's level, by inverse transform sampling."""
    bounds, uniforms = np.empty((2, len(means)), np.float32), np.empty(len(means), np.float32)
    _fill_bounds(indptr, levels, cutpoints, bounds)
    for user in range(len(cutpoints)):
        user_uniforms, user_key = uniforms[indptr[user] : indptr[user + 1]], rng_key + stream_offsets[user]
        for index in range(len(user_uniforms)):
            user_uniforms[index] = draw_uniform(user_key, index)
    for row in range(len(means)):
        low = (bounds[0, row] - means[row]) * sqrt_precisions[row]
        high = (bounds[1, row] - means[row]) * sqrt_precisions[row]
        z_score = compute_quantile(compute_cdf(min(low, -high)) + uniforms[row] * _compute_interval_mass(low, high))
        z_score = min(max(z_score if low < -high else -z_score, low), high)
        latent_scores[row] = means[row] + min(max(z_score, -MAX_Z_SCORE), MAX_Z_SCORE) / sqrt_precisions[row]


@kernel
def compute_rating_statistics(
    users: np.ndarray,
    means: np.ndarray,
    sqrt_precisions: np.ndarray,
    cutpoints: np.ndarray,
    level_values: np.ndarray,
    relevant_level: int,
) -> np.ndarray:
    """Return three rows: each rating's mean, its standard deviation, and P(level >= relevant_level)."""
    statistics = np.zeros((3, len(means)))
    for row in range(len(means)):
        # The moments are those of the rating minus `level_values[0]`.
        mean, second_moment, p_relevant = 0.0, 0.0, ONE if relevant_level == 0 else ZERO
        for level in range(1, len(level_values)):
            p_at_least = compute_cdf((means[row] - cutpoints[users[row], level]) * sqrt_precisions[row])
            value, previous_value = level_values[level] - level_values[0], level_values[level - 1] - level_values[0]
            mean += p_at_least * (value - previous_value)
            second_moment += p_at_least * (value * value - previous_value * previous_value)
            p_relevant = p_at_least if level == relevant_level else p_relevant
        statistics[0, row] = level_values[0] + mean
        statistics[1, row] = np.sqrt(max(second_moment - mean * mean, 0))
        statistics[2, row] = p_relevant
    return statistics


@kernel
def multiply_by_relevance(scores: np.ndarray, products: np.ndarray, user_terms: tuple, item_terms: tuple) -> None:
    """Multiply `scores` (users by items) in place by P(latent score > the user's cutpoint for a relevant rating).

    `products` is the item bias plus the factor product, and a margin is the user bias minus that cutpoint.
    """
    margins, user_noise_variance, user_posterior_variance, user_cold_start_weight, user_selection_bias = user_terms
    item_noise_variance, item_posterior_variance, item_cold_start_weight, item_selection_bias = item_terms
    for user in range(len(scores)):
        for item in range(scores.shape[1]):
            selection_bias = (
                user_cold_start_weight[user] * item_selection_bias[item]
                + item_cold_start_weight[item] * user_selection_bias[user]
            )
            variance = (
                user_noise_variance[user] * item_noise_variance[item]
                + user_posterior_variance[user]
                + item_posterior_variance[item]
            )
            z_score = (products[user, item] + margins[user] + selection_bias) / np.sqrt(variance)
            scores[user, item] *= compute_cdf(z_score)
