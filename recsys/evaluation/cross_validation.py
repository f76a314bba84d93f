"""Cross-validation in memory."""

import logging
from collections.abc import Sequence
from typing import Any

import pandas as pd

from recsys.data.dataset import Dataset
from recsys.evaluation.leakage import describe_leaks, find_leaks, remove_leaks
from recsys.evaluation.scoring import collect_results, predict_test_pairs
from recsys.evaluation.settings import ScoringSettings
from recsys.metrics.catalog import DEFAULT_CUTOFF
from recsys.metrics.registry import compute_metrics
from recsys.models.recommender import Recommender
from recsys.splitting.folds import count_folds, make_fold
from recsys.splitting.settings import SplitSettings
from recsys.utils.progress import track_progress
lazy from recsys.datasets.loading import load_dataset
lazy from recsys.readers.tables import TableSource

logger = logging.getLogger(__name__)


def cross_validate(
    model: Recommender,
    data: Dataset | TableSource,
    *,
    relevant: float | None = None,
    ranking: bool = True,
    cutoffs: Sequence[int] | int = (DEFAULT_CUTOFF,),
    **split: Any,
) -> pd.DataFrame:
    """Fit a clone of `model` on each fold and score it, with no cache and no tracking.

    Parameters
    ----------
    model : Recommender
        Its settings and seed are used. It is not modified.
    data : Dataset, DataFrame, str or Path
        A data set, or an argument of `load_dataset`.
    relevant : float, optional
        The lowest relevant rating. By default it follows from the scale.
    ranking : bool
        Whether to compute the metrics that rank the whole catalog.
    cutoffs : int or sequence of int
        The list lengths of those metrics.
    **split
        `split`, `folds`, `test_share`, `known_ratings` and `seed`, as for the commands. This `seed` affects only
        the folds.

    Returns
    -------
    DataFrame
        One row per fold: `fold`, from 1, and one column per metric that the model and the data support.
        `attrs["notes"]` describes the data, the untested users and any attribute that was left out as a leak.

    Raises
    ------
    UserError
        If an option is invalid, or a fold has no training or no test rows.
    """
    data = data if isinstance(data, Dataset) else load_dataset(data)
    relevant = data.explicit_threshold if relevant is None else relevant
    split_settings = SplitSettings.from_options(**split)
    scoring = ScoringSettings.from_options(relevant=relevant, ranking=ranking, cutoffs=cutoffs)
    leaks = find_leaks(data)
    for note in describe_leaks(leaks):
        logger.warning(note)
    data = remove_leaks(data, leaks).with_relevant(scoring.relevant)
    rows, notes = [], list(data.notes)
    for fold_index in track_progress(range(count_folds(data, split_settings)), "Folds"):
        fold = make_fold(data, split_settings, fold_index)
        fitted, test = model.clone().fit(data.subset(fold.train).with_relevant(scoring.relevant)), data.take(fold.test)
        results = collect_results(fitted, test, predict_test_pairs(fitted, test.pairs), scoring)
        rows.append({"fold": fold_index + 1, **compute_metrics(results, scoring.cutoffs)})
        notes += split_settings.create_splitter().describe(data, fold)
    scores = pd.DataFrame(rows)
    scores.attrs["notes"] = list(dict.fromkeys(notes))
    return scores
