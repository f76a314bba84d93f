"""A split that holds out whole users or whole items."""

from abc import abstractmethod

lazy import numpy as np

from recsys.splitting.base import Fold, Splitter
lazy from recsys.data.dataset import Dataset


class _ColdStartSplitter(Splitter):
    """Tests the rows of `test_share` of the groups, except for `known_ratings` rows of each.

    Folds are consecutive ranges of one cyclic permutation, so they overlap only if their shares sum to over 1.
    """

    option_names = ("test_share", "known_ratings")

    @abstractmethod
    def get_groups(self, data: Dataset) -> np.ndarray:
        """Return each row's user or item index."""

    def split(self, data: Dataset, fold_index: int, fold_count: int) -> Fold:
        groups, rng = self.get_groups(data), np.random.default_rng(self.seed)
        shuffled = rng.permutation(np.unique(groups))
        bounds = np.round(np.array([fold_index, fold_index + 1]) * max(self.test_share * len(shuffled), 1)).astype(int)
        test = np.isin(groups, shuffled.take(np.arange(*bounds), mode="wrap"))
        if self.known_ratings:
            rows = np.flatnonzero(test)
            rows = rows[np.lexsort((rng.random(len(rows)), groups[rows]))]
            index_in_group = np.arange(len(rows)) - np.searchsorted(groups[rows], groups[rows])
            test[rows[index_in_group < self.known_ratings]] = False
        return Fold(~test, test)


class ColdUserSplitter(_ColdStartSplitter):
    def get_groups(self, data: Dataset) -> np.ndarray:
        return data.pairs.users


class ColdItemSplitter(_ColdStartSplitter):
    def get_groups(self, data: Dataset) -> np.ndarray:
        return data.pairs.items
