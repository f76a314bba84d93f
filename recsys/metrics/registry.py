"""The table of metrics, in the order of the columns in result files."""

from collections.abc import Iterator
from functools import cache

from recsys.metrics.base import Metric
from recsys.metrics.catalog import MAP, MRR, NDCG, GroupMean, GroupSize, HitRate, ListPrecision, ListRecall, RepeatCount
from recsys.metrics.classification import (
    CalibrationError,
    ThresholdMetric,
    compute_accuracy,
    compute_f1,
    compute_precision,
    compute_recall,
)
from recsys.metrics.exposure import Coverage, Diversity, Gini, Novelty
from recsys.metrics.rating import MAE, RMSE, ColdRowCount, RMSEByCount, TestRowCount
from recsys.metrics.top_n import TOP_N_CUTOFFS, TopNMAE, TopNMetric
lazy from recsys.metrics.results import FoldResults

_SCORES = {"accuracy": compute_accuracy, "precision": compute_precision, "recall": compute_recall}
_PER_USER_METRICS = (NDCG, ListPrecision, ListRecall, HitRate, MRR, MAP)
_EXPOSURE_METRICS = (Coverage, Novelty, Diversity, Gini)
_COUNT_RANGES = ((0, 0), (1, 4), (5, 19), (20, 99), (100, None))


def _list_metrics(cutoffs: tuple[int, ...]) -> Iterator[Metric]:
    yield from (RMSE(), MAE())
    yield from (ThresholdMetric(name, score) for name, score in (_SCORES | {"f1": compute_f1}).items())
    per_user_metrics = [metric_class(cutoff) for cutoff in cutoffs for metric_class in _PER_USER_METRICS]
    yield from per_user_metrics
    yield from (metric_class(cutoff) for cutoff in cutoffs for metric_class in _EXPOSURE_METRICS)
    for group in ("known", "cold"):
        yield GroupSize(group)
        yield from (GroupMean(metric, group) for metric in per_user_metrics)
    yield from (RepeatCount(), CalibrationError())
    for threshold in ("test", "paper"):
        for cutoff in TOP_N_CUTOFFS:
            yield from (TopNMetric(threshold, cutoff, name, score) for name, score in _SCORES.items())
            yield TopNMAE(threshold, cutoff)
    for role in ("user", "item"):
        yield from (RMSEByCount(role, *count_range) for count_range in _COUNT_RANGES)
        yield ColdRowCount(role)
    yield TestRowCount()


@cache
def get_metrics(cutoffs: tuple[int, ...]) -> dict[str, Metric]:
    """Return all metrics by name, with the catalog metrics at these `cutoffs`."""
    return {metric.name: metric for metric in _list_metrics(cutoffs)}


def compute_metrics(results: FoldResults, cutoffs: tuple[int, ...]) -> dict[str, float]:
    """Compute every metric that the model's output supports."""
    supported = (metric for metric in get_metrics(cutoffs).values() if metric.is_supported(results))
    return {metric.name: value for metric in supported if (value := metric.compute(results)) is not None}
