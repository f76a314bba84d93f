"""Item statistics as of a time, from strictly earlier events.

Windows are measured in events of all users, not in seconds, so that they suit any data's rate of events.
"""

import numpy as np

from recsys.data.dataset import Dataset
from recsys.models.ranking.retrievers.event_sequences import EventSequences
from recsys.numerics.jit import compile_kernel

WINDOW_SHARES = (0.002, 0.01, 0.04, 0.15)
SNAPSHOT_COUNT = 100
SNAPSHOT_DECAYS = {"popularity_short": 0.3, "popularity_medium": 0.8, "popularity_long": 0.97}
PRIOR_COUNT = 5
STATISTIC_NAMES = (
    *("popularity", "mean_strength", "relevant_share", "age", "idle_time"),
    *(f"trend_{share}" for share in WINDOW_SHARES),
)


def count_recent_events(data: Dataset) -> np.ndarray:
    """Return each item's count of relevant rows, where a row's weight halves with each later tenth of the rows."""
    weights = data.is_relevant + 0.1
    if (times := data.pairs.times) is not None:
        later_counts = len(times) - np.searchsorted(np.sort(times), times, side="right")
        weights *= 0.5 ** (10 * later_counts / max(len(times), 1))
    return np.bincount(data.pairs.items, weights, len(data.items))


class ItemTrends:
    """An index of the events by item and time. Rows without a time count only at the time infinity."""

    def __init__(self, events: EventSequences) -> None:
        self.item_indptr = events.item_indptr
        self.times = events.times[events.time_order]
        ranks = np.empty(len(events), np.int32)
        ranks[events.time_order] = np.arange(len(events))
        self.ranks = ranks[events.item_rows]
        self.timed_count = int(np.isfinite(self.times).sum())
        self.end_time = float(self.times[self.timed_count - 1]) if self.timed_count else -np.inf
        self.sums = np.zeros((len(events) + 1, 2))
        for column, values in enumerate((events.strengths, events.is_relevant)):
            np.cumsum(values[events.item_rows], dtype=np.float64, out=self.sums[1:, column])
        self.snapshot_ranks, self.snapshots = self._compute_snapshots(events)

    def _compute_snapshots(self, events: EventSequences) -> tuple[np.ndarray, np.ndarray]:
        if not self.timed_count:
            counts = np.bincount(events.items, events.is_relevant + 0.1, events.item_count)
            return np.zeros(1, np.int64), counts[None, None].astype(np.float32)
        # Each boundary is the first rank of its time, so that the order of equal times has no effect.
        bounds = np.linspace(0, self.timed_count, SNAPSHOT_COUNT + 1).astype(np.int64)
        bounds[:-1] = np.searchsorted(self.times, self.times[bounds[:-1]])
        snapshots = np.zeros((len(SNAPSHOT_DECAYS), len(bounds), events.item_count), np.float32)
        decays = np.array([*SNAPSHOT_DECAYS.values()])[:, None]
        for index in range(1, len(bounds)):
            rows = events.time_order[bounds[index - 1] : bounds[index]]
            counts = np.bincount(events.items[rows], events.is_relevant[rows] + 0.1, events.item_count)
            snapshots[:, index] = decays * snapshots[:, index - 1] + counts
        return bounds, snapshots

    def score_popularity(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """Return all items' decayed counts in the last snapshot before each of `times`."""
        indices = np.searchsorted(self.snapshot_ranks, self._get_ranks(times), side="right") - 1
        names = SNAPSHOT_DECAYS if self.timed_count else ["popularity_long"]
        return {name: snapshots[indices] for name, snapshots in zip(names, self.snapshots, strict=True)}

    def compute_statistics(self, times: np.ndarray, items: np.ndarray) -> dict[str, np.ndarray]:
        """Return the statistics of `items`, which has one row for each of `times`."""
        statistics = np.zeros((len(STATISTIC_NAMES), *items.shape), np.float32)
        index = self.item_indptr, self.ranks, self.times, self.sums
        _fill_statistics(*index, self.timed_count, self._get_ranks(times), items, statistics)
        return dict(zip(STATISTIC_NAMES[: None if self.timed_count else 3], statistics, strict=False))

    def compute_levels(self, times: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return only the popularity and the mean strength of `items`, which has one item for each of `times`."""
        statistics = np.zeros((2, len(items), 1), np.float32)
        index = self.item_indptr, self.ranks, self.times, self.sums
        _fill_statistics(*index, self.timed_count, self._get_ranks(times), items[:, None].copy(), statistics)
        return statistics[0, :, 0], statistics[1, :, 0]

    def _get_ranks(self, times: np.ndarray) -> np.ndarray:
        return np.where(times == np.inf, len(self.times), np.searchsorted(self.times, times))


@compile_kernel()
def _count_below(values: np.ndarray, size: int, bound: int) -> int:
    """A branch-free binary search in the first `size` of the ascending `values`."""
    start = 0
    while size > 1:
        half = size >> 1
        start += half * (values[np.uint64(start + half - 1)] < bound)
        size -= half
    return start + (size > 0 and values[start] < bound)


@compile_kernel()
def _fill_statistics(
    item_indptr: np.ndarray,
    ranks: np.ndarray,
    times: np.ndarray,
    sums: np.ndarray,
    timed_count: int,
    request_ranks: np.ndarray,
    items: np.ndarray,
    statistics: np.ndarray,
) -> None:
    for request in range(len(items)):
        rank = request_ranks[request]
        timed_rank = min(rank, timed_count)
        for column in range(items.shape[1]):
            start, end = item_indptr[items[request, column]], item_indptr[items[request, column] + 1]
            item_ranks, output = ranks[start:end], statistics[:, request, column]
            count = _count_below(item_ranks, end - start, rank)
            output[0] = count / (rank + 1)
            output[1] = (sums[start + count, 0] - sums[start, 0]) / (count + PRIOR_COUNT)
            if len(output) == 2:
                continue
            output[2] = (sums[start + count, 1] - sums[start, 1] + PRIOR_COUNT / 2) / (count + PRIOR_COUNT)
            if timed_rank < rank:
                count = _count_below(item_ranks, count, timed_rank)
            if count == 0:
                output[3] = output[4] = -1
                continue
            output[3] = times[timed_rank - 1] - times[item_ranks[0]]
            output[4] = times[timed_rank - 1] - times[item_ranks[count - 1]]
            earlier_count = count
            for window in range(len(WINDOW_SHARES)):
                size = min(int(WINDOW_SHARES[window] * timed_count) + 1, timed_rank)
                earlier_count = _count_below(item_ranks, earlier_count, timed_rank - size)
                output[5 + window] = (count - earlier_count) / size
