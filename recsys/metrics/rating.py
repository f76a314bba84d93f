"""Errors of predicted ratings, and counts of the test rows."""

lazy import numpy as np

from recsys.metrics.base import Metric
lazy from recsys.metrics.results import FoldResults


def compute_rmse(errors: np.typing.ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


class RMSE(Metric):
    name, label, greater_is_better, requires = "rmse", "RMSE", False, "prediction"
    is_root_mean = True

    def compute(self, results: FoldResults) -> float:
        return compute_rmse(results.errors)

    def compute_terms(self, results: FoldResults) -> tuple[np.ndarray, np.ndarray]:
        return results.test.pairs.users, results.errors**2


class MAE(Metric):
    name, label, greater_is_better, requires = "mae", "MAE", False, "prediction"

    def compute(self, results: FoldResults) -> float:
        return float(np.abs(results.errors).mean())

    def compute_terms(self, results: FoldResults) -> tuple[np.ndarray, np.ndarray]:
        return results.test.pairs.users, np.abs(results.errors)


class RMSEByCount(Metric):
    """RMSE on the rows whose user or item has from `min_count` to `max_count` training ratings."""

    greater_is_better, requires = False, "prediction"

    def __init__(self, role: str, min_count: int, max_count: int | None) -> None:
        self.role, self.min_count, self.max_count = role, min_count, max_count
        upper_bound = "" if max_count == min_count else f"-{max_count or 'up'}"
        self.name = f"rmse_{role}_ratings_{min_count}{upper_bound}"

    def compute(self, results: FoldResults) -> float | None:
        counts = results.training_counts[self.role]
        max_count = np.inf if self.max_count is None else self.max_count
        errors = results.errors[(counts >= self.min_count) & (counts <= max_count)]
        return compute_rmse(errors) if len(errors) else None


class ColdRowCount(Metric):
    """The number of test rows whose user or item has no training rating."""

    def __init__(self, role: str) -> None:
        self.role, self.name = role, f"new_{role}_ratings"

    def compute(self, results: FoldResults) -> int:
        return int(np.count_nonzero(results.training_counts[self.role] == 0))


class TestRowCount(Metric):
    name = "test_ratings"

    def compute(self, results: FoldResults) -> int:
        return len(results.test)
