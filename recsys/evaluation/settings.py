"""The options that define what an evaluation measures."""

import math
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from recsys.errors import make_unknown_name_error
from recsys.metrics.base import Metric
from recsys.metrics.catalog import DEFAULT_CUTOFF
from recsys.metrics.registry import get_metrics
from recsys.settings import CommaSeparated, Settings

MAX_CUTOFF = 1000

Cutoffs = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_CUTOFF)], ...],
    CommaSeparated,
    AfterValidator(lambda cutoffs: tuple(sorted(set(cutoffs)))),
]


class RelevanceSettings(Settings):
    relevant: float | None = Field(
        None, description="The lowest rating that counts as relevant. Default: from the scale, 4 on 1-5."
    )


class CutoffSettings(RelevanceSettings):
    cutoffs: Cutoffs = Field(
        (DEFAULT_CUTOFF,),
        min_length=1,
        exclude_if=lambda cutoffs: cutoffs == (DEFAULT_CUTOFF,),
        description="The list lengths at which to compute the catalog metrics, such as 10,20.",
    )

    @property
    def main_cutoff(self) -> int:
        """The cutoff that a metric's short name refers to."""
        return DEFAULT_CUTOFF if DEFAULT_CUTOFF in self.cutoffs else self.cutoffs[0]

    def find_metric(self, name: str) -> Metric:
        """Return the metric of this name. `ndcg`, `mrr` and so on are the catalog metrics at `main_cutoff`."""
        metrics = {key: metric for key, metric in get_metrics(self.cutoffs).items() if metric.label}
        suffix = f"_at_{self.main_cutoff}"
        short_names = {
            key.removeprefix("catalog_").removesuffix(suffix): metric
            for key, metric in metrics.items()
            if key.endswith(suffix)
        }
        if (metric := (short_names | metrics).get(name.lower())) is None:
            raise make_unknown_name_error("`metric`", name, short_names | metrics)
        return metric


class ScoringSettings(CutoffSettings):
    ranking: bool = Field(True, description="Also rank the whole catalog for each user: true or false.")


def get_sort_key(metric: Metric, values: Mapping[str, float], prefix: str = "") -> float:
    """Return a key that sorts the best result first, and results without the metric last."""
    if (value := values.get(prefix + metric.name)) is None:
        return math.inf
    return -value if metric.greater_is_better else value
