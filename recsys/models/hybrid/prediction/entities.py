"""Posterior means and variances of the user and item parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from recsys.models.hybrid.prediction.state_dict import ArrayRecord
from recsys.models.hybrid.sampling.state import DesignMatrix


@dataclass(frozen=True)
class EntityPosterior(ArrayRecord):
    """One row per user or per item."""

    factors: np.ndarray
    noise_variance: np.ndarray  # a rating's noise variance is the product of its user's and its item's
    posterior_variance: np.ndarray  # the mean variance of a latent score that is due to uncertainty in `factors`
    cold_start_weight: np.ndarray  # 1 without ratings, decreasing toward 0
    selection_bias: np.ndarray  # added to the latent score, times the counterpart's `cold_start_weight`

    STORED_KEYS: ClassVar[Mapping[str, str]] = {
        "factors": "vectors",
        "noise_variance": "noise",
        "posterior_variance": "doubt",
        "cold_start_weight": "newness",
        "selection_bias": "lean",
    }
    PADDED_AXES: ClassVar[Mapping[str, tuple[int, ...]]] = {"factors": (1,)}

    @classmethod
    def from_means(cls, means: Mapping[str, np.ndarray]) -> Self:
        """Build from the means of `compute_draw_statistics`. `set_selection_bias` fills the two other fields."""
        zeros = np.zeros_like(means["noise_variance"])
        return cls(**means, cold_start_weight=zeros, selection_bias=zeros.copy())

    @cached_property
    def design(self) -> DesignMatrix:
        return DesignMatrix(self.factors, 1 / self.noise_variance)


@dataclass(frozen=True)
class UserPosterior(EntityPosterior):
    cutpoints: np.ndarray
    time_offsets: np.ndarray  # one per node of the users' `TimeWindows`

    STORED_KEYS: ClassVar[Mapping[str, str]] = {
        **EntityPosterior.STORED_KEYS,
        "cutpoints": "cuts",
        "time_offsets": "offsets",
    }
