"""The popularity baseline."""

from collections.abc import Mapping

from pydantic import Field
lazy import numpy as np

from recsys.errors import UserError
from recsys.models.baselines.means import GlobalMean
from recsys.settings import Settings
from recsys.utils.formatting import format_count
lazy from recsys.data.query import Query

_SECONDS_PER_DAY = 86_400


class PopularitySettings(Settings):
    half_life: float | None = Field(
        None,
        gt=0,
        exclude_if=lambda half_life: half_life is None,
        description="The age in days at which a row counts half. Default: no decay.",
    )


class Popularity(GlobalMean):
    """Ranks items by their number of relevant ratings or target events. On ratings, it predicts the global mean.

    With `half_life`, a row counts `0.5 ** (age / half_life)`, where age is measured from the last training row.
    """

    settings_type = PopularitySettings
    requires_ratings = False
    uses_popularity_fallback = False

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore(arrays)
        data, half_life = self.data, self.settings.half_life
        if half_life is None:
            self.counts = data.relevant_counts
            return
        if data.pairs.times is None:
            raise UserError(f"`half_life={half_life:g}` needs times. Name their column with `time_column`, or omit it.")
        ages = (np.nanmax(data.pairs.times) - data.pairs.times) / _SECONDS_PER_DAY
        weights = np.nan_to_num(0.5 ** (ages / half_life)) * data.is_relevant
        self.counts = np.bincount(data.pairs.items, weights, len(data.items))

    def rank_scores(self, query: Query) -> np.ndarray:
        return np.repeat(self._get_scores()[None], len(query), axis=0)

    def reasons(self, user: int, items: np.ndarray) -> list[str]:
        template, noun = ("It has {}", "target event") if self.data.is_implicit else ("Liked by {}", "user")
        ending = ", weighted by recency." if self.settings.half_life else "."
        return [template.format(format_count(count, noun)) + ending for count in self._get_scores()[items]]

    def _get_scores(self) -> np.ndarray:
        return np.pad(self.counts, (0, len(self.data.items) - len(self.counts))).astype(np.float64)
