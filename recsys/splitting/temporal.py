"""A split at one time for all users."""

import math

lazy import numpy as np

from recsys.errors import UserError
from recsys.splitting.base import Fold, Splitter
lazy from recsys.data.dataset import Dataset

# Rows with equal times stay together. They may enlarge a window by at most this share of its requested size.
_MAX_EXCESS = 0.5


class TemporalSplitter(Splitter):
    """The last `test_share` of the rows form one window per fold, which is predicted from all earlier rows."""

    option_names = ("test_share",)

    def get_default_fold_count(self, data: Dataset) -> int:
        return 1

    def split(self, data: Dataset, fold_index: int, fold_count: int) -> Fold:
        times = data.pairs.times
        if times is None or np.isnan(times).any():
            raise UserError(
                "`split='temporal'` needs a time for every rating. Name the column with `time_column`, "
                "fill in its missing values, or choose another `split`."
            )
        shares = self.test_share * (1 - np.array([fold_index, fold_index + 1]) / fold_count)
        start, end = np.quantile(times, 1 - shares, method="higher")
        is_last = fold_index == fold_count - 1
        for boundary, share in [(start, shares[0])] + [(end, shares[1])] * (not is_last):
            self._check_tie(times, boundary, share, fold_count)
        return Fold(times < start, (times >= start) & ((times < end) | is_last))

    def _check_tie(self, times: np.ndarray, boundary: float, share: float, fold_count: int) -> None:
        later_count, tied_count = int((times > boundary).sum()), int((times == boundary).sum())
        excess = later_count + tied_count - math.ceil(share * len(times))
        if excess <= _MAX_EXCESS * self.test_share / fold_count * len(times) and (times < boundary).any():
            return
        # Rounded down, so that the printed share selects the same rows.
        counts = [count for count in (later_count, later_count + tied_count) if 0 < count < len(times)]
        options = [f"`test_share={math.floor(count / len(times) * 1e6) / 1e6:g}`" for count in counts]
        hint = f"The nearest possible splits are {' and '.join(options)}. Use one" if options else "Use finer times"
        raise UserError(
            f"`test_share={self.test_share:g}` splits a tie: {tied_count:,} of the {len(times):,} rows have the "
            f"same time, {np.datetime64(int(boundary), 's')} UTC. {hint}"
            f"{' with fewer `folds`' if fold_count > 1 else ''}, or choose another `split`."
        )
