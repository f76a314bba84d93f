"""The rating scale, inferred from the ratings."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys.errors import UserError

MAX_LEVELS = 101
_TOLERANCE = 1e-6
_CONVENTIONAL_MAXIMA = (1, 5, 10, 20, 100)
_RARE_SHARE = 0.005  # of the ratings, for one level
_MAX_OUTLIER_SHARE = 0.02


@dataclass(frozen=True)
class Scale:
    """The range and resolution of the ratings, and the relevance threshold."""

    low: float
    high: float
    step: float  # 0 for a continuous scale
    relevant: float  # the lowest relevant rating

    @classmethod
    def from_ratings(cls, ratings: np.ndarray) -> Self:
        """Infer the scale. Relevance starts at the first level in the top quarter: 4 on 1-5, 8 on 1-10.

        Outlier values (see `find_outlier_levels`) widen the range, but change neither the step nor the threshold.
        """
        all_levels, counts = np.unique(ratings, return_counts=True)
        levels = all_levels[~find_outlier_levels(all_levels, counts)]
        low, high, step = float(levels[0]), float(levels[-1]), _infer_step(levels)
        relevant = round(low + 0.75 * (high - low), 9)
        if step:
            level_indices = ((levels - low) / step).round()
            threshold_index = np.ceil(0.75 * level_indices[-1])
            # A step such as 1/6 is rounded, which must not lift the threshold above the level itself.
            threshold = round(low + step * float(threshold_index), 9)
            relevant = float(levels[level_indices >= threshold_index].min(initial=threshold))
            low -= step * float(np.ceil((low - all_levels[0]) / step - _TOLERANCE))  # `selected` counts steps from it
        return cls(min(low, float(all_levels[0])), float(all_levels[-1]), step, relevant)

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def selected(self) -> float:
        """The lowest prediction that rounds to a relevant rating: 3.5 on 1-5."""
        if not self.step:
            return self.relevant
        return self.low + self.step * (float(np.ceil((self.relevant - self.low) / self.step - _TOLERANCE)) - 0.5)

    def with_relevant(self, relevant: float | None) -> Self:
        """Return the scale with this threshold, or unchanged for None."""
        if relevant is None:
            return self
        if not self.low <= relevant <= self.high:
            raise UserError(f"`relevant` must be a rating on the scale, {self}, got {relevant:g}.")
        return replace(self, relevant=relevant)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


def find_outlier_levels(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a mask of the sorted `levels` that are rare and off the scale of the others, as 9 or 4.3 among 1 to 5.

    A rare level within a conventional scale, such as 1 among 5 to 10, is not an outlier.
    """
    total, is_outlier = int(counts.sum()), np.zeros(len(levels), bool)
    max_rare_count = max(1, _RARE_SHARE * total)
    is_rare = counts <= max_rare_count
    common = levels[~is_rare]
    masks = []
    if total >= 10 and counts[is_rare].sum() <= total / 4 and (step := _infer_step(common)):
        maximum = next((bound for bound in _CONVENTIONAL_MAXIMA if bound >= common[-1]), 2 * common[-1])
        minimum = 0 if common[0] >= 0 else min(-maximum, common[0])
        is_isolated = (np.diff(levels, prepend=levels[0]) > 2.5 * step) & (levels > common[-1]) & (len(common) <= 11)
        offsets = (levels - common[0]) / step
        is_off_grid = (np.abs(offsets - offsets.round()) > 1e-3) & (levels % 1 != 0)
        masks = [is_rare & ((levels < minimum) | (levels > maximum) | is_isolated), is_rare & is_off_grid]
    elif total >= 50:
        low, high = levels[np.searchsorted(np.cumsum(counts), [max_rare_count + 1, total - max_rare_count])]
        margin = 0.75 * (high - low) or np.inf
        masks = [(levels < low - margin) | (levels > high + margin)]
    for mask in masks:
        if counts[mask].sum() <= max(1 if total < 30 else 2, _MAX_OUTLIER_SHARE * total):
            is_outlier |= mask
    return is_outlier


def _infer_step(levels: np.ndarray) -> float:
    """Return the spacing of the grid that the sorted `levels` are on, or 0 if they are continuous."""
    if len(levels) < 2 or not (step := round(float(np.diff(levels).min()), 9)):
        return 0.0
    indices = (levels - levels[0]) / step
    return step if indices[-1] < MAX_LEVELS and np.allclose(indices, indices.round(), atol=_TOLERANCE) else 0.0
