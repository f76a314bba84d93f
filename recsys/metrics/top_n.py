"""The second paper's protocol, which selects the N test items of each user with the highest predictions."""

from typing import Literal

lazy import numpy as np

from recsys.metrics.base import Metric
from recsys.metrics.classification import ClassificationScore
lazy from recsys.metrics.results import FoldResults

TOP_N_CUTOFFS = (5, 10, 15, 20, 30)

# "test" is the evaluation's relevance threshold, and "paper" the middle of the scale.
type Threshold = Literal["test", "paper"]


class TopNMetric(Metric):
    """A classification score over the rows of all users."""

    greater_is_better, requires = True, "prediction"

    def __init__(self, threshold: Threshold, cutoff: int, score_name: str, score: ClassificationScore) -> None:
        self.threshold, self.cutoff, self.score = threshold, cutoff, score
        self.name = f"{threshold}_top{cutoff}_{score_name}"

    def compute(self, results: FoldResults) -> float:
        test = results.test
        is_relevant = test.is_relevant if self.threshold == "test" else test.ratings >= test.scale.middle
        return self.score(is_relevant, results.ranks < self.cutoff)


class TopNMAE(Metric):
    """MAE on the selected rows. `threshold` affects only the name."""

    greater_is_better, requires = False, "prediction"

    def __init__(self, threshold: Threshold, cutoff: int) -> None:
        self.cutoff, self.name = cutoff, f"{threshold}_top{cutoff}_mae"

    def compute(self, results: FoldResults) -> float:
        return float(np.abs(results.errors[results.ranks < self.cutoff]).mean())
