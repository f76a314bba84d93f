"""Each user's last interaction as the test."""

lazy import numpy as np

from recsys.errors import UserError
from recsys.splitting.base import Fold, Splitter
from recsys.utils.formatting import format_count
lazy from recsys.data.dataset import Dataset
lazy from recsys.data.events import find_run_starts


class LeaveLastOutSplitter(Splitter):
    """Tests each user's last rating or target event, with any later events. Equal times keep the input's order.

    The non-target events on the same item that directly precede it, such as the view and the cart of a purchase, are
    held out too: they would reveal the item. A user with no earlier row stays in training. Other users' later rows
    are in training too.
    """

    def get_default_fold_count(self, data: Dataset) -> int:
        return 1

    def split(self, data: Dataset, fold_index: int, fold_count: int) -> Fold:
        if fold_count != 1:
            raise UserError(f"`folds` must be 1 with `split='leave-last-out'`, got {fold_count}.")
        if data.pairs.times is not None and (missing_count := int(np.isnan(data.pairs.times).sum())):
            raise UserError(
                f"`split='leave-last-out'` needs a time for every row, got {missing_count:,} without one. Fill them "
                "in, or use the file's order with `time_column='none'`."
            )
        order, users, ranks = data.chronological_order, data.pairs.users, np.arange(len(data))
        candidates = ranks if data.events is None else np.flatnonzero(data.is_relevant[order])
        run_starts = find_run_starts(users, data.pairs.items[order], data.is_relevant[order])
        last_ranks = np.full(len(data.users), -1)
        np.maximum.at(last_ranks, users[candidates], run_starts[candidates])
        is_tested = last_ranks > data.user_indptr[:-1]
        test = np.zeros(len(data), bool)
        test[order] = is_tested[users] & (ranks >= last_ranks[users])
        return Fold(~test, test)

    def describe(self, data: Dataset, fold: Fold) -> list[str]:
        notes = (
            [] if data.pairs.times is not None else ["There are no times, so the file's order defines the last row."]
        )
        if untested_count := np.count_nonzero(data.user_counts) - len(np.unique(data.pairs.users[fold.test])):
            requirement = "target event after an earlier, separate event" if data.is_implicit else "second rating"
            notes.append(f"Not tested: {format_count(int(untested_count), 'user')} with no {requirement}.")
        return notes
