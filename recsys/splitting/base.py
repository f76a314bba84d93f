"""The interface of a splitter."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

lazy import numpy as np

lazy from recsys.data.dataset import Dataset

# NamedTuple evaluates its annotations, which would import numpy. An alias is evaluated on demand.
type Mask = np.ndarray


class Fold(NamedTuple):
    """Two disjoint boolean masks over a data set's rows."""

    train: Mask
    test: Mask


class Splitter(ABC):
    """Divides a data set's rows into folds. It must not read a rating's value."""

    # The options that affect this splitter, besides `folds` and `seed`. Setting another one is an error.
    option_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *, seed: int, test_share: float, known_ratings: int) -> None:
        self.seed, self.test_share, self.known_ratings = seed, test_share, known_ratings

    def get_default_fold_count(self, data: Dataset) -> int:
        return 5

    @abstractmethod
    def split(self, data: Dataset, fold_index: int, fold_count: int) -> Fold:
        """Return one fold.

        Parameters
        ----------
        data : Dataset
        fold_index : int
            From 0 to `fold_count - 1`.
        fold_count : int

        Returns
        -------
        Fold
            Masks of shape (len(data),).

        Raises
        ------
        UserError
            If the rule does not apply to the data, as a temporal split without times.
        """

    def split_validation(self, train: Dataset, share: float) -> Fold:
        """Hold out `share` of the training rows by the same rule."""
        # With the same seed, a random rule would select the test's users or items, which have no rows left.
        return type(self)(seed=self.seed + 1, test_share=share, known_ratings=self.known_ratings).split(train, 0, 1)

    def describe(self, data: Dataset, fold: Fold) -> list[str]:
        """Return notes for the user on a fold."""
        return []
