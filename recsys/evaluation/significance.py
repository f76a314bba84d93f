"""A paired bootstrap over users, with Holm's correction."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from recsys.metrics.base import Metric
from recsys.metrics.results import FoldResults

RESAMPLE_COUNT = 4000


class Difference(NamedTuple):
    difference: float
    low: float  # the 95% interval
    high: float
    p_value: float


def compare_models(results: Sequence[Iterable[FoldResults]], metric: Metric, seed: int) -> list[Difference | None]:
    """Test each model against the first. `results` has each model's folds, over which a user's terms are pooled."""
    totals: list[np.ndarray] = []
    counts: list[np.ndarray] = []
    # Fold by fold, so that the models share one fold's data.
    for fold_results in zip(*results, strict=True):
        user_count = len(fold_results[0].train.users)
        terms = [terms for model_results in fold_results if (terms := metric.compute_terms(model_results))]
        if terms:
            totals.append(np.array([np.bincount(users, values, user_count) for users, values in terms]))
            counts.append(np.bincount(terms[0][0], minlength=user_count))
    if len(results) < 2 or not totals:
        return [None] * len(results)
    return compute_paired_differences(np.sum(totals, axis=0), np.sum(counts, axis=0), metric.is_root_mean, seed)


def compute_paired_differences(
    totals: np.ndarray, counts: np.ndarray, root: bool, seed: int
) -> list[Difference | None]:
    """Return each model's metric minus that of the first, whose own entry is None.

    `totals` is models by users, and a metric is `sum(totals) / sum(counts)`, under a square root if `root`.
    Users are resampled whole, because one user's errors are not independent.
    """
    table = np.vstack([totals, counts])[:, counts > 0]
    user_count = table.shape[1]
    if not user_count:
        return [None] * len(totals)

    def compute_differences(weights: np.ndarray) -> np.ndarray:
        sums = np.einsum("mu,u->m", table, weights)
        values = (sums[:-1] / sums[-1]) ** (0.5 if root else 1)
        return values - values[0]

    rng = np.random.default_rng(seed)
    observed = compute_differences(np.ones(user_count))
    draws = np.array(
        [
            compute_differences(
                np.bincount(rng.integers(user_count, size=user_count), minlength=user_count).astype(float)
            )
            for _ in range(RESAMPLE_COUNT)
        ]
    )
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    p_values = (1 + (np.abs(draws - observed) >= np.abs(observed)).sum(axis=0)) / (RESAMPLE_COUNT + 1)
    is_compared = np.arange(len(totals)) > 0
    # One user resamples to the same data every time, which is no evidence.
    p_values[is_compared] = apply_holm_correction(p_values[is_compared]) if user_count > 1 else 1
    rows = np.column_stack([observed, low, high, p_values]).tolist()
    return [Difference(*row) if has_difference else None for row, has_difference in zip(rows, is_compared, strict=True)]


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)
