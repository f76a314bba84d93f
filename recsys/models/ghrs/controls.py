"""Controls that measure the contribution of GHRS's clusters. They are not models; one leaks test data by design."""

import numpy as np

from recsys.data.dataset import Dataset
from recsys.metrics.rating import RMSE
from recsys.metrics.results import FoldResults
from recsys.models.ghrs.cluster_ratings import build_rating_table, sum_ratings
from recsys.splitting.base import Fold


def compute_random_cluster_rmse(
    data: Dataset, fold: Fold, labels: np.ndarray, similar_items: np.ndarray, seed: int
) -> float:
    """Return the RMSE after a random permutation of the cluster labels."""
    shuffled = np.random.default_rng(seed).permutation(labels)
    return _compute_rmse(data, fold.train, fold.test, shuffled, similar_items)


def compute_leaked_rmse(data: Dataset, fold: Fold, labels: np.ndarray, similar_items: np.ndarray) -> float:
    """Return the RMSE when step 6 also averages the test ratings. It does not measure predictive accuracy."""
    return _compute_rmse(data, fold.train | fold.test, fold.test, labels, similar_items)


def _compute_rmse(
    data: Dataset, train_mask: np.ndarray, test_mask: np.ndarray, labels: np.ndarray, similar_items: np.ndarray
) -> float:
    """Run steps 6 and 7 with each user in the cluster `labels[user]` and the means over `train_mask`."""
    train, pairs = data.subset(train_mask), data.pairs[test_mask]
    sums = sum_ratings(train, np.eye(labels.max() + 1)[labels], "cluster-mean")
    table = build_rating_table(sums, similar_items, "cluster-mean", train.mean)
    columns = {"prediction": table[labels[pairs.users], pairs.items]}
    return RMSE().compute(FoldResults(train, data.take(test_mask), columns))
