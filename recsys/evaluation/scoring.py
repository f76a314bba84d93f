"""Score a fitted model on test rows. No other module combines test ratings with a model's output."""

import numpy as np

from recsys.data.dataset import Dataset, Pairs
from recsys.evaluation.settings import ScoringSettings
from recsys.inference.protocols import supports_prediction
from recsys.inference.ranking import rank_items
from recsys.metrics.results import FoldResults, RankedLists
from recsys.models.recommender import Recommender


def predict_test_pairs(model: Recommender, pairs: Pairs) -> dict[str, np.ndarray]:
    """Return the model's prediction columns, of which a ranker has none."""
    return model.predict_pairs(pairs) if supports_prediction(model) else {}


def collect_results(
    model: Recommender, test: Dataset, columns: dict[str, np.ndarray], settings: ScoringSettings
) -> FoldResults:
    """Add each test user's list to `columns`, which is the result of `predict_test_pairs`."""
    lists = None
    if settings.ranking and model.ranks_catalog:
        users = np.flatnonzero(test.user_counts).astype(np.int32)
        # A request has the time of the user's first test row, and nothing else of the test data.
        times = None if test.pairs.times is None else np.fmin.reduceat(test.pairs.times, test.user_indptr[users])
        lists = RankedLists(users, *rank_items(model, users, max(settings.cutoffs), times))
    return FoldResults(model.data, test, columns, lists)
