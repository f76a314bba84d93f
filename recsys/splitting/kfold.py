"""K-fold cross-validation over rows."""

lazy import numpy as np

from recsys.splitting.base import Fold, Splitter
lazy from recsys.data.dataset import Dataset, compute_pair_keys


class KFoldSplitter(Splitter):
    """Tests each row once, in the data set's predefined folds if it has as many. One fold is the default's first.

    The events of one user-item pair stay together, unless the data set allows repeats.
    """

    def get_default_fold_count(self, data: Dataset) -> int:
        return 10 if data.name == "ml-1m" else 5

    def split(self, data: Dataset, fold_index: int, fold_count: int) -> Fold:
        fold_count = fold_count if fold_count > 1 else self.get_default_fold_count(data)
        if data.predefined_folds is not None and (data.has_test_file or fold_count == data.predefined_folds.max() + 1):
            test = data.predefined_folds == fold_index
        else:
            test = _draw_ranks(data, np.random.default_rng(self.seed)) % fold_count == fold_index
        return Fold(~test, test)

    def split_validation(self, train: Dataset, share: float) -> Fold:
        ranks = _draw_ranks(train, np.random.default_rng([self.seed, 1]))
        test = ranks < round(share * (ranks.max() + 1))
        return Fold(~test, test)


def _draw_ranks(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Return each row's rank in a random permutation of the pairs, or of the events if repeats are allowed."""
    if not data.is_implicit or data.allow_repeats:
        return rng.permutation(len(data))
    pair_indices = np.cumsum(np.diff(compute_pair_keys(data.pairs), prepend=-1) != 0) - 1
    return rng.permutation(pair_indices[-1] + 1)[pair_indices]
