"""The nested time windows in which each user has ratings. Each window has an offset on the latent score."""

import numpy as np

from recsys.data.dataset import Dataset, Pairs
from recsys.models.hybrid.kernels.time_effects import build_window_trees, compute_time_effects

# Seconds. Each width divides the previous one, so that the windows form a tree.
WINDOW_WIDTHS = (86_400, 900, 180, 20, 1)


class TimeWindows:
    """One tree of windows per user, in the layout of `kernels.time_effects`. `order` sorts the ratings for it."""

    def __init__(self, data: Dataset, use_time: bool) -> None:
        times = data.pairs.times if use_time and data.pairs.times is not None else np.full(len(data), np.nan)
        self.has_times = not np.isnan(times).all()
        self.order = data.argsort_by_user(times) if self.has_times else np.arange(len(data))
        self.times = times[self.order].astype(np.float64)
        self.indptr = data.user_indptr.astype(np.uint64)
        self.widths = np.array(WINDOW_WIDTHS, np.float64)
        self.node_indptr, self.parents, self.depths, self.rating_counts, self.leaves = build_window_trees(
            self.indptr, self.times, self.widths
        )

    def compute_effects(
        self, pairs: Pairs, offsets: np.ndarray, time_variances: np.ndarray, noise_variance: np.ndarray
    ) -> np.ndarray:
        """Return two rows: the mean and the variance of each pair's time effect."""
        return compute_time_effects(
            pairs.users.astype(np.int32), np.array(pairs.times, np.float64), self.indptr, self.times, self.widths,
            self.node_indptr, self.parents, self.rating_counts, self.leaves, offsets, time_variances, noise_variance,
        )  # fmt: skip
