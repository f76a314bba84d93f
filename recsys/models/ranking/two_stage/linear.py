"""A log-linear ranker, from which the trees are boosted. It captures smooth effects with far fewer labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy import optimize

MAX_ROWS = 400_000
PENALTY = 50.0  # on the coefficients of the standardized features


@dataclass(frozen=True, eq=False)
class LinearRanker:
    """Scores a candidate as `coefficients @ (sign(x) * log(1 + abs(x) / scales))`."""

    scales: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, labels: np.ndarray, group_sizes: np.ndarray, offsets: np.ndarray) -> Self:
        """Minimize the cross-entropy of the hits under a softmax of `offsets` plus the scores within each group."""
        step = -(-len(values) // MAX_ROWS)
        groups, remainders = np.divmod(np.repeat(np.arange(len(group_sizes)), group_sizes), step)
        values, labels, groups, offsets = (column[remainders == 0] for column in (values, labels, groups, offsets))
        scales = 0.5 * np.median(np.abs(values[::16]), axis=0) + 1e-3 * values.std(axis=0) + 1e-12
        inputs = _compress_values(values, scales)
        deviations = inputs.std(axis=0, dtype=np.float64) + 1e-3
        inputs -= inputs.mean(axis=0, dtype=np.float64)
        inputs /= deviations
        targets = labels / np.sqrt(np.bincount(groups, labels))[groups]
        totals = np.bincount(groups, targets)

        def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits = np.clip(inputs @ weights.astype(np.float32) + offsets, -200, 200)
            exponentials = np.exp(logits)
            sums = np.bincount(groups, exponentials)
            residuals = exponentials * (totals / sums)[groups] - targets
            loss = totals @ np.log(sums) - targets @ logits + PENALTY * weights @ weights / 2
            return loss, residuals.astype(np.float32) @ inputs + PENALTY * weights

        result = optimize.minimize(
            compute_loss, np.zeros(len(scales)), method="L-BFGS-B", jac=True, options={"maxiter": 60}
        )
        return cls(scales, (result.x / deviations).astype(np.float32))

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the scores of `values`, whose second axis has the features."""
        scores = np.zeros_like(values[:, 0])
        for index, (scale, coefficient) in enumerate(zip(self.scales, self.coefficients, strict=True)):
            scores += coefficient * _compress_values(values[:, index], scale)
        return scores


def _compress_values(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.copysign(np.log(1 + np.abs(values) / scales), values)
