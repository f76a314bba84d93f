"""Train a reranker with LightGBM's LambdaRank.

LightGBM runs on one thread per reranker. Its OpenMP pool would deadlock a forked child of a process that has used it.
"""

from dataclasses import replace
from threading import Event

import lightgbm
import numpy as np

from recsys.models.ranking.settings import TwoStageSettings
from recsys.models.ranking.two_stage.examples import Examples
from recsys.models.ranking.two_stage.forest import Forest, compute_prior_scores
from recsys.models.ranking.two_stage.linear import LinearRanker
from recsys.models.ranking.two_stage.requests import Task

MAX_VALIDATED_HITS = 10_000  # with fewer, the trees may overfit, and cross-validation is cheap
FOLD_COUNT = 3
VALIDATION_STEP = 5


def train_forest(task: Task, examples: Examples, settings: TwoStageSettings, seed: int, is_canceled: Event) -> Forest:
    """Boost from the first stage's order. Setting `is_canceled` ends the training after the current tree."""
    parameters = {
        "objective": "lambdarank",
        "metric": "none",
        "lambdarank_truncation_level": 10,
        "lambdarank_norm": False,
        "num_leaves": settings.leaves,
        "learning_rate": settings.learning_rate,
        "min_data_in_leaf": settings.min_leaf_size,
        "lambda_l2": 20.0,
        "feature_fraction": 0.35,
        "max_bin": 63,
        "use_missing": False,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    # The offset corrects for the sampling of misses, so that the trees estimate the scores of all candidates.
    initial_scores = compute_prior_scores(examples.ranks) - np.log(examples.probabilities)
    linear = None
    if task == Task.COMPLETION:
        linear = LinearRanker.fit(examples.values, examples.labels, examples.group_sizes, initial_scores)
        initial_scores += linear.predict(examples.values)

    def boost_trees(is_used: np.ndarray, tree_count: int) -> lightgbm.Booster:
        rows = slice(None) if is_used.all() else np.repeat(is_used, examples.group_sizes)
        columns = {"label": examples.labels[rows], "init_score": initial_scores[rows]}
        dataset = lightgbm.Dataset(
            examples.values[rows], group=examples.group_sizes[is_used], params=parameters, **columns
        )
        booster = lightgbm.Booster(parameters, dataset)
        for _ in range(tree_count):
            if not is_canceled.is_set():
                booster.update()
        return booster

    tree_count = settings.trees
    if tree_count == "auto":
        users, user_indices = np.unique(examples.users, return_inverse=True)
        # A user's requests in several holdouts share most of their history, except those for the next event.
        tree_count = int(np.clip(1.5 * np.sqrt(len(examples.users if task == Task.NEXT else users)), 60, 350))
        if examples.labels.sum() < MAX_VALIDATED_HITS and len(users) >= FOLD_COUNT:
            folds = user_indices % FOLD_COUNT
            losses = sum(
                _compute_losses(
                    boost_trees(folds != fold, tree_count), tree_count, examples, initial_scores, folds == fold
                )
                for fold in range(FOLD_COUNT)
            )
            tree_count = VALIDATION_STEP * int(np.argmin(losses))
    trees = boost_trees(np.ones(len(examples.users), bool), tree_count).dump_model()["tree_info"]
    return replace(Forest.from_trees(examples.feature_names, trees), linear=linear)


def _compute_losses(
    booster: lightgbm.Booster, tree_count: int, examples: Examples, initial_scores: np.ndarray, is_used: np.ndarray
) -> np.ndarray:
    """Return the softmax cross-entropy of the requests of `is_used`, after every `VALIDATION_STEP` trees from 0."""
    rows = np.repeat(is_used, examples.group_sizes)
    values, labels, scores = examples.values[rows], examples.labels[rows], initial_scores[rows]
    groups = np.repeat(np.arange(is_used.sum()), examples.group_sizes[is_used])
    targets = labels / np.bincount(groups, labels)[groups]
    losses = []
    for start in range(0, tree_count + 1, VALIDATION_STEP):
        losses.append(np.log(np.bincount(groups, np.exp(scores))).sum() - targets @ scores)
        if start < booster.current_iteration():
            scores += booster.predict(values, start, VALIDATION_STEP, raw_score=True, num_threads=1)
    return np.array(losses)
