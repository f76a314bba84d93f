"""The hierarchical priors: a normal prior on the factors whose mean is linear in features, and a gamma noise prior."""

import numpy as np
from scipy import linalg

from recsys.models.hybrid.features import FeatureMatrix

# The hyperprior's variances of a bias and of a latent factor, in units of the latent score.
BIAS_VARIANCE, FACTOR_VARIANCE = 0.1, 0.03
_INTERCEPT_PRECISION = 1e-3


class PriorRegression:
    """The Bayesian multivariate regression `factors = features @ weights + residuals`.

    The weights have a matrix normal prior with one precision per feature group and the residuals' covariance, so one
    Cholesky factorization solves for all columns.
    """

    def __init__(self, features: FeatureMatrix, row_scales: np.ndarray) -> None:
        """`row_scales` holds the square roots of the sample weights, or is a mask of the rows to use."""
        self.features = features.scale_rows(row_scales)
        self.sample_count = int(row_scales.sum())
        self.gram = self.features.compute_gram()
        self.group_sizes = np.bincount(features.groups)
        variances = self.gram.diagonal() / self.sample_count - (self.gram[-1] / self.sample_count) ** 2
        # At this precision a group explains 1/40 of the residual variance, regardless of its units.
        self.prior_group_precisions = 40 * np.bincount(features.groups, variances).clip(1e-6)
        self.prior_group_precisions[-1] = _INTERCEPT_PRECISION
        self.group_precisions = self.prior_group_precisions

    def solve_weights(
        self, factors: np.ndarray, group_precisions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weights' posterior mean, the Cholesky factor of their precision, and the scatter matrix."""
        precision = self.gram + np.diag(group_precisions[self.features.groups])
        cholesky_factor = linalg.cholesky(precision, check_finite=False)
        cross_product = self.features.multiply_transposed(factors).astype(np.float64)
        weights = linalg.cho_solve((cholesky_factor, False), cross_product, check_finite=False)
        return weights, cholesky_factor, factors.T @ factors - cross_product.T @ weights

    def draw_parameters(self, factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw and return the residuals' precision matrix, and draw `weights` and `group_precisions`."""
        dimension = factors.shape[1]
        weights, cholesky_factor, scatter = self.solve_weights(factors, self.group_precisions)
        prior_covariance = np.diag([BIAS_VARIANCE, *[FACTOR_VARIANCE] * (dimension - 1)])
        prior_degrees = dimension + 2
        precision_factor = _draw_wishart_factor(
            scatter + prior_degrees * prior_covariance, prior_degrees + self.sample_count, rng
        )
        noise = linalg.solve_triangular(cholesky_factor, rng.standard_normal(weights.shape), check_finite=False)
        weights = weights + noise @ np.linalg.inv(precision_factor)
        squared_norms = np.bincount(self.features.groups, ((weights @ precision_factor) ** 2).sum(axis=1))
        rates = 1 / self.prior_group_precisions + squared_norms / 2
        group_precisions = rng.gamma(1 + self.group_sizes * dimension / 2, 1 / rates)
        group_precisions[-1] = _INTERCEPT_PRECISION
        self.weights, self.group_precisions = weights, group_precisions
        return precision_factor @ precision_factor.T


def _draw_wishart_factor(scatter: np.ndarray, degrees_of_freedom: float, rng: np.random.Generator) -> np.ndarray:
    """Return R such that `R @ R.T` is a Wishart draw with scale `inv(scatter)`, by the Bartlett decomposition."""
    dimension = len(scatter)
    bartlett_factor = np.tril(rng.standard_normal((dimension, dimension)), -1)
    np.fill_diagonal(bartlett_factor, np.sqrt(rng.chisquare(degrees_of_freedom - np.arange(dimension))))
    return linalg.solve_triangular(linalg.cholesky(scatter, check_finite=False), bartlett_factor, check_finite=False)


def fit_gamma_prior(noise_precisions: np.ndarray) -> np.ndarray:
    """Return the shape and rate of a gamma distribution fitted to `noise_precisions`."""
    count, mean = len(noise_precisions), min(float(noise_precisions.mean()), 400.0)
    log_dispersion = np.log(noise_precisions.mean()) - np.log(noise_precisions).mean()
    # 30 pseudo-observations at shape 20 regularize the estimate when there are few entities.
    shape = max((count + 30) / (2 * count * log_dispersion + 30 / 20), 3.0)
    return np.array([shape, shape / mean])
