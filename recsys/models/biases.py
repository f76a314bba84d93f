"""Damped means, and the user and item biases that are built from them."""

lazy import numpy as np

lazy from recsys.data.dataset import Dataset

USER_DAMPING = 5.0
ITEM_DAMPING = 5.0
_ITERATION_COUNT = 10


def compute_damped_means(groups: np.ndarray, values: np.ndarray, counts: np.ndarray, damping: float = 0) -> np.ndarray:
    """Return `sum(values) / (count + damping)` for each group, and 0 for an empty group."""
    return np.bincount(groups, values, len(counts)) / np.where(counts > 0, counts + damping, 1)


def fit_biases(
    train: Dataset, user_damping: float = USER_DAMPING, item_damping: float = ITEM_DAMPING
) -> tuple[np.ndarray, np.ndarray]:
    """Return the user and item biases of `rating = mean + user bias + item bias`, by alternating ridge regression."""
    item_biases = np.zeros(len(train.items))
    for _ in range(_ITERATION_COUNT):
        user_biases = compute_user_biases(train, train.mean + item_biases, user_damping)
        residuals = train.ratings - train.mean - user_biases[train.pairs.users]
        item_biases = compute_damped_means(train.pairs.items, residuals, train.item_counts, item_damping)
    return compute_user_biases(train, train.mean + item_biases, user_damping), item_biases


def compute_user_biases(data: Dataset, item_baselines: np.ndarray, damping: float = USER_DAMPING) -> np.ndarray:
    """Return the damped mean of `rating - item baseline` for each user."""
    residuals = data.ratings - item_baselines[data.pairs.items]
    return compute_damped_means(data.pairs.users, residuals, data.user_counts, damping)
