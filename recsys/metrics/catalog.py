"""Accuracy of top-N lists over the whole catalog."""

from abc import abstractmethod
from typing import ClassVar

lazy import numpy as np

from recsys.metrics.base import Metric, safe_divide
lazy from recsys.metrics.results import FoldResults

DEFAULT_CUTOFF = 10
NDCG_NAME = f"catalog_ndcg_at_{DEFAULT_CUTOFF}"


class ListMetric(Metric):
    """A metric of the first `cutoff` items of each list. It is undefined if no user has a relevant test item."""

    greater_is_better, requires = True, "lists"
    base_name: ClassVar[str]
    base_label: ClassVar[str]

    def __init__(self, cutoff: int) -> None:
        self.cutoff = cutoff
        self.name, self.label = f"catalog_{self.base_name}_at_{cutoff}", f"{self.base_label}@{cutoff}"

    def is_supported(self, results: FoldResults) -> bool:
        return super().is_supported(results) and len(results.judged.users) > 0


class PerUserMetric(ListMetric):
    """The mean over the users who have a relevant test item."""

    @abstractmethod
    def score_hits(self, hits: np.ndarray, relevant_counts: np.ndarray) -> np.ndarray:
        """Return one value per row of `hits`, which has at most `cutoff` columns."""

    def compute_per_user(self, results: FoldResults) -> np.ndarray:
        return self.score_hits(results.judged.hits[:, : self.cutoff], results.judged.relevant_counts)

    def compute(self, results: FoldResults) -> float:
        return safe_divide(self.compute_per_user(results).sum(), len(results.judged.users))

    def compute_terms(self, results: FoldResults) -> tuple[np.ndarray, np.ndarray]:
        return results.judged.users, self.compute_per_user(results)


class NDCG(PerUserMetric):
    """`sum(hit / log2(rank + 1))`, divided by the same sum for an ideal list."""

    base_name, base_label = "ndcg", "nDCG"

    def score_hits(self, hits: np.ndarray, relevant_counts: np.ndarray) -> np.ndarray:
        discounts = 1 / np.log2(np.arange(self.cutoff) + 2)
        return hits @ discounts[: hits.shape[1]] / discounts.cumsum()[np.minimum(relevant_counts, self.cutoff) - 1]


class ListPrecision(PerUserMetric):
    base_name, base_label = "precision", "Precision"

    def score_hits(self, hits: np.ndarray, relevant_counts: np.ndarray) -> np.ndarray:
        return hits.sum(axis=1) / self.cutoff


class ListRecall(PerUserMetric):
    base_name, base_label = "recall", "Recall"

    def score_hits(self, hits: np.ndarray, relevant_counts: np.ndarray) -> np.ndarray:
        return hits.sum(axis=1) / relevant_counts


class HitRate(PerUserMetric):
    base_name, base_label = "hit_rate", "Hit rate"

    def score_hits(self, hits: np.ndarray, relevant_counts: np.ndarray) -> np.ndarray:
        return hits.any(axis=1).astype(float)


class MRR(PerUserMetric):
    """The reciprocal rank of the first hit, or 0."""

    base_name, base_label = "mrr", "MRR"

    def score_hits(self, hits: np.ndarray, relevant_counts: np.ndarray) -> np.ndarray:
        return hits.any(axis=1) / (hits.argmax(axis=1) + 1)


class MAP(PerUserMetric):
    """The sum of the precision at each hit, divided by `min(relevant count, cutoff)`."""

    base_name, base_label = "map", "MAP"

    def score_hits(self, hits: np.ndarray, relevant_counts: np.ndarray) -> np.ndarray:
        precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
        return (precisions * hits).sum(axis=1) / np.minimum(relevant_counts, self.cutoff)


class GroupMean(Metric):
    """A per-user metric over the users with or without training rows, if the fold tests both groups."""

    greater_is_better, requires = True, "lists"

    def __init__(self, metric: PerUserMetric, group: str) -> None:
        self.metric, self.group = metric, group
        self.name, self.label = f"{metric.name}_{group}_users", f"{metric.label} {group}"

    def compute(self, results: FoldResults) -> float | None:
        in_group = results.user_groups[self.group]
        if in_group.all() or not in_group.any():
            return None
        return float(self.metric.compute_per_user(results)[in_group].mean())

    def compute_terms(self, results: FoldResults) -> tuple[np.ndarray, np.ndarray]:
        (users, values), in_group = self.metric.compute_terms(results), results.user_groups[self.group]
        return users[in_group], values[in_group]


class GroupSize(Metric):
    """The number of judged users with or without training rows."""

    requires = "lists"

    def __init__(self, group: str) -> None:
        self.group, self.name = group, f"catalog_{group}_users"

    def compute(self, results: FoldResults) -> int:
        return int(results.user_groups[self.group].sum())


class RepeatCount(Metric):
    """The number of target events in the test set that cannot be hits, since they repeat one in training."""

    name = "repeated_test_events"

    def compute(self, results: FoldResults) -> int | None:
        return int(results.is_repeat.sum()) if results.train.is_implicit else None
