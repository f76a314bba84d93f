"""Which signals the training data has, and the strength of each row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys.data.dataset import Dataset
from recsys.models.ranking.retrievers.event_sequences import EventSequences
from recsys.models.ranking.settings import TwoStageSettings

MIN_TIMED_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Schema:
    """Decides the set of features, which stays fixed after the fit.

    Attributes
    ----------
    item_count : int
        The size of the catalog at the fit.
    has_times, has_item_attributes, has_user_attributes : bool
    has_irrelevant_rows : bool
        Whether some rows are low ratings or not target events.
    has_repeats : bool
        Whether an item in a user's history can be in their list.
    type_strengths : ndarray of shape (type_count,)
        The negative logarithm of each event type's frequency: a rare type is a strong signal.
    means, scales : ndarray of shape (3,)
        They standardize a row's rating, type strength and log weight. A constant one has the scale 0.
    """

    item_count: int
    has_times: bool
    has_item_attributes: bool
    has_user_attributes: bool
    has_irrelevant_rows: bool
    has_repeats: bool
    type_strengths: np.ndarray
    means: np.ndarray
    scales: np.ndarray

    @classmethod
    def from_dataset(cls, data: Dataset, settings: TwoStageSettings) -> Self:
        times = np.empty(0) if data.pairs.times is None else data.pairs.times[np.isfinite(data.pairs.times)]
        has_times = settings.use_time and len(times) > MIN_TIMED_SHARE * len(data) and bool(np.ptp(times) > 0)
        has_item_attributes = settings.use_attributes and data.items.features.nnz > 0
        has_user_attributes = settings.use_attributes and data.users.features.nnz > 0
        type_strengths = np.zeros(1)
        if data.events is not None:
            type_strengths = -np.log(np.bincount(data.events.types, minlength=len(data.events.type_names)) + 1)
        signals = _get_signals(data, type_strengths)
        means = np.array([signal.mean() for signal in signals])
        scales = np.array([1 / signal.std() if np.ptp(signal) else 0 for signal in signals])
        has_repeats = len(data.consumed_pairs) < len(data)
        flags = has_times, has_item_attributes, has_user_attributes, not data.is_relevant.all(), has_repeats
        return cls(len(data.items), *flags, type_strengths, means, scales)

    @property
    def has_strengths(self) -> bool:
        return bool(self.scales.any())

    def make_sequences(self, data: Dataset) -> EventSequences:
        """Return the rows of the fitted items. A row's strength is the sum of its standardized signals."""
        signals = zip(_get_signals(data, self.type_strengths), self.means, self.scales, strict=True)
        strengths = sum(
            (np.clip((signal - mean) * scale, -3, 3) for signal, mean, scale in signals), np.zeros(len(data))
        )
        events = EventSequences.from_dataset(data, strengths.astype(np.float32), self.item_count)
        return events if self.has_times else replace(events, times=np.full(len(events), np.nan))

    def to_arrays(self) -> dict[str, np.ndarray]:
        attribute_flags = self.has_item_attributes, self.has_user_attributes
        return {
            "schema.item_count": np.array(self.item_count),
            "schema.flags": np.array([self.has_times, *attribute_flags, self.has_irrelevant_rows, self.has_repeats]),
            "schema.type_strengths": self.type_strengths,
            "schema.means": self.means,
            "schema.scales": self.scales,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        statistics = (arrays[f"schema.{name}"] for name in ("type_strengths", "means", "scales"))
        return cls(int(arrays["schema.item_count"]), *arrays["schema.flags"].tolist(), *statistics)


def _get_signals(data: Dataset, type_strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if (events := data.events) is None:
        return data.ratings, np.zeros(1), np.zeros(1)
    return data.ratings, type_strengths[events.types], np.zeros(1) if events.weights is None else np.log(events.weights)
