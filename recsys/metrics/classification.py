"""Predicted ratings as a classifier of relevance."""

from collections.abc import Callable

lazy import numpy as np

from recsys.metrics.base import Metric, safe_divide
lazy from recsys.metrics.results import FoldResults

_PROBABILITY_BIN_COUNT = 10

# A function of two masks: the relevant rows and the selected rows.
type ClassificationScore = Callable[[np.ndarray, np.ndarray], float]


def compute_accuracy(is_relevant: np.ndarray, is_selected: np.ndarray) -> float:
    return safe_divide(np.count_nonzero(is_relevant == is_selected), len(is_relevant))


def compute_precision(is_relevant: np.ndarray, is_selected: np.ndarray) -> float:
    return safe_divide(np.count_nonzero(is_relevant & is_selected), np.count_nonzero(is_selected))


def compute_recall(is_relevant: np.ndarray, is_selected: np.ndarray) -> float:
    return safe_divide(np.count_nonzero(is_relevant & is_selected), np.count_nonzero(is_relevant))


def compute_f1(is_relevant: np.ndarray, is_selected: np.ndarray) -> float:
    precision, recall = compute_precision(is_relevant, is_selected), compute_recall(is_relevant, is_selected)
    return safe_divide(2 * precision * recall, precision + recall)


class ThresholdMetric(Metric):
    """A row is selected if its prediction rounds to a relevant rating."""

    greater_is_better, requires = True, "prediction"

    def __init__(self, name: str, score: ClassificationScore) -> None:
        self.name, self.label, self.score = name, name.capitalize(), score

    def compute(self, results: FoldResults) -> float:
        # The tolerance keeps a mean of exactly 3.5 selected, whichever way its sum was rounded.
        return self.score(results.test.is_relevant, results.columns["prediction"] >= results.test.scale.selected - 1e-9)


class CalibrationError(Metric):
    """The mean absolute difference between the two lines of the reliability curve, weighted by bin size."""

    name, label, greater_is_better, requires = "calibration_error", "Calibration", False, "p_relevant"

    def compute(self, results: FoldResults) -> float:
        curve = compute_reliability_curve(results.test.is_relevant, results.columns["p_relevant"])
        return float(np.abs(np.subtract(curve["predicted"], curve["observed"])) @ curve["weight"])


def compute_reliability_curve(is_relevant: np.ndarray, probabilities: np.ndarray) -> dict[str, list[float]]:
    """Return the mean probability, the relevant share and the share of rows, in equal-width bins of probability."""
    bins = np.minimum((probabilities * _PROBABILITY_BIN_COUNT).astype(int), _PROBABILITY_BIN_COUNT - 1)
    sizes = np.bincount(bins)
    is_filled = sizes > 0
    return {
        "predicted": (np.bincount(bins, probabilities)[is_filled] / sizes[is_filled]).tolist(),
        "observed": (np.bincount(bins, is_relevant)[is_filled] / sizes[is_filled]).tolist(),
        "weight": (sizes[is_filled] / len(bins)).tolist(),
    }
