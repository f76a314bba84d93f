"""A model's output on one fold, beside the test rows: the input of every metric."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.data.dataset import Dataset, Pairs, compute_pair_keys


@dataclass(frozen=True, eq=False)
class RankedLists:
    """Top-N lists over the whole catalog."""

    users: np.ndarray  # ascending user indices
    items: np.ndarray  # shape (user_count, list_length); -1 pads a short list
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class JudgedLists:
    """The lists of the users who have a relevant test item."""

    users: np.ndarray
    items: np.ndarray
    hits: np.ndarray  # a mask over `items`
    relevant_counts: np.ndarray  # each user's number of distinct relevant test items


@dataclass(frozen=True, eq=False)
class FoldResults:
    train: Dataset
    test: Dataset  # with the scale of the whole data set
    columns: dict[str, np.ndarray]  # those of `predict_pairs`; empty for a ranker
    lists: RankedLists | None = None

    @cached_property
    def errors(self) -> np.ndarray:
        return self.columns["prediction"] - self.test.ratings

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each row's zero-based rank by prediction among its user's test rows. The lower item index wins a tie."""
        pairs = self.test.pairs
        order = np.lexsort((pairs.items, -self.columns["prediction"], pairs.users))
        users, ranks = pairs.users[order], np.empty_like(order)
        ranks[order] = np.arange(len(users)) - np.searchsorted(users, users)
        return ranks

    @cached_property
    def training_counts(self) -> dict[str, np.ndarray]:
        """The number of training rows of each test row's user, and of its item."""
        pairs = self.test.pairs
        return {"user": self.train.user_counts[pairs.users], "item": self.train.item_counts[pairs.items]}

    @cached_property
    def is_repeat(self) -> np.ndarray:
        """A mask of the relevant test rows whose item no list may hold, because the user consumed it in training."""
        if not self.train.is_implicit:  # a pair has one rating
            return np.zeros(len(self.test), bool)
        consumed_keys = compute_pair_keys(self.train.consumed_pairs)
        return self.test.is_relevant & np.isin(compute_pair_keys(self.test.pairs), consumed_keys)

    @cached_property
    def judged(self) -> JudgedLists:
        assert self.lists is not None
        relevant_pairs = self.test.pairs[self.test.is_relevant & ~self.is_repeat]
        keys, rows = np.unique(compute_pair_keys(relevant_pairs), return_index=True)
        users, relevant_counts = np.unique(relevant_pairs.users[rows], return_counts=True)
        items = self.lists.items[np.searchsorted(self.lists.users, users)]
        hits = np.isin(compute_pair_keys(Pairs(users[:, None], items)), keys) & (items >= 0)
        return JudgedLists(users, items, hits, relevant_counts)

    @cached_property
    def user_groups(self) -> dict[str, np.ndarray]:
        """Masks over the judged users of those with and without training rows."""
        is_known = self.train.user_counts[self.judged.users] > 0
        return {"known": is_known, "cold": ~is_known}
