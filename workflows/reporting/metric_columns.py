"""The metrics that tables show. Result files have all of them."""

from recsys.metrics.base import Metric
from workflows.tasks.evaluation import Evaluation, EvaluationSpec

_RATING_METRICS = ("rmse", "mae", "precision", "recall")
_LIST_METRICS = ("ndcg", "recall", "hit_rate", "mrr", "coverage")


def list_headline_metrics(spec: EvaluationSpec, has_predictions: bool = True) -> list[Metric]:
    """Return the rating metrics and nDCG, or several list metrics if there are no predicted ratings."""
    scoring, has_predictions = spec.scoring, has_predictions and not spec.is_implicit
    names = [*_RATING_METRICS] if has_predictions else []
    for cutoff in scoring.cutoffs:
        base_names = ("ndcg",) if has_predictions else _LIST_METRICS if len(scoring.cutoffs) == 1 else _LIST_METRICS[:2]
        names += [f"catalog_{base_name}_at_{cutoff}" for base_name in base_names]
    return list(map(scoring.find_metric, names))


def list_summary_metrics(evaluations: list[Evaluation], main_metric: Metric | None = None) -> list[Metric]:
    """Return the headline metrics that these evaluations have, and nDCG for known and cold users if both exist."""
    spec = evaluations[0].spec
    names = {name for evaluation in evaluations for name in evaluation.means}
    ndcg_name = spec.scoring.find_metric("ndcg").name
    groups = [spec.scoring.find_metric(f"{ndcg_name}_{group}_users") for group in ("known", "cold")]
    metrics = [*list_headline_metrics(spec, "rmse" in names), *groups, *filter(None, [main_metric])]
    return [metric for metric in dict.fromkeys(metrics) if metric.name in names]
