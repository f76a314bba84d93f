"""`two-stage` through its public interface."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from recsys import cross_validate, load_dataset, load_model, make_model
from recsys.data.catalog import Catalog
from recsys.data.demo import synthetic, synthetic_events
from recsys.data.query import Query
from recsys.evaluation.scoring import collect_results
from recsys.evaluation.settings import ScoringSettings
from recsys.models.ranking.two_stage import holdouts
from recsys.models.ranking.two_stage.blend import PRIOR_WEIGHTS
from recsys.models.ranking.two_stage.features import FeatureBuilder
from recsys.models.ranking.two_stage.requests import Requests, Task
from recsys.splitting.folds import make_fold
from recsys.splitting.settings import SplitSettings

DATA = synthetic_events(300, 120, 1500)
FOLD = make_fold(DATA, SplitSettings(split="leave-last-out"), 0)
TRAIN = DATA.subset(FOLD.train)
QUICK = {"trees": 10, "factors": 12, "candidates": 30}
USERS = np.arange(40, dtype=np.int32)
DEFAULT_HOLDOUTS = holdouts.MAX_HOLDOUTS


@pytest.fixture(autouse=True)
def limit_holdouts(monkeypatch):
    monkeypatch.setattr(holdouts, "MAX_HOLDOUTS", dict.fromkeys(Task, 2))


def fit_model(data=TRAIN, **settings):
    return make_model("two-stage", **QUICK | settings).fit(data)


@cache
def get_fitted_model():
    model = fit_model()
    assert set(model.ranker.forests) == set(Task)
    return model


def make_request_times():
    """Return times that select each task, and unknown ones."""
    last_times = np.fmax.reduceat(TRAIN.pairs.times, TRAIN.user_indptr[:-1])[USERS]
    return last_times + np.resize([-1, 60, 1e8, np.nan], len(USERS))


def score_users(model, rows=slice(None)):
    return model.rank_scores(Query.from_dataset(model.data, USERS[rows], make_request_times()[rows]))


@pytest.mark.parametrize("split", ["leave-last-out", "temporal"])
def test_leads_the_baselines_on_a_shop_log(split, monkeypatch):
    monkeypatch.setattr(holdouts, "MAX_HOLDOUTS", DEFAULT_HOLDOUTS)
    # These splits make no completion request.
    monkeypatch.setitem(holdouts.MAX_HOLDOUTS, Task.COMPLETION, 1)
    data = replace(DATA, allow_repeats=True, events=replace(DATA.events, target_types=("purchase",)))
    models = make_model("two-stage"), make_model("ease"), make_model("item-knn"), make_model("popularity")
    ndcgs = [cross_validate(model, data, split=split).catalog_ndcg_at_10[0] for model in models]
    assert ndcgs[0] > max(ndcgs[1:])


def test_changing_the_test_items_changes_no_list():
    items = np.where(FOLD.test, (DATA.pairs.items + 7) % len(DATA.items), DATA.pairs.items)
    altered = replace(DATA, pairs=replace(DATA.pairs, items=items))
    expected = collect_results(get_fitted_model(), DATA.take(FOLD.test), {}, ScoringSettings()).lists
    lists = collect_results(fit_model(altered.subset(FOLD.train)), altered.take(FOLD.test), {}, ScoringSettings()).lists
    np.testing.assert_array_equal(lists.items, expected.items)


@pytest.mark.parametrize("task", Task)
def test_features_follow_the_items_when_their_ids_and_indices_are_permuted(task):
    # With 40 items, no weight is pruned, so no tie depends on an index.
    data = replace(synthetic_events(300, 40, 900), allow_repeats=True)
    new_indices = np.random.default_rng(0).permutation(40).astype(np.int32)
    items = replace(data.items.select(data.items.id_array[np.argsort(new_indices)]), ids=data.items.ids)
    permuted = replace(data, items=items, pairs=replace(data.pairs, items=new_indices[data.pairs.items]))
    permuted = permuted.take(np.lexsort((permuted.pairs.items, permuted.pairs.users)))

    original_stage, permuted_stage = (fit_model(source, trees=0).ranker.stage for source in (data, permuted))
    # The SVD starts from a random matrix, whose rows belong to indices.
    permuted_stage.models.factors[new_indices] = original_stage.models.factors

    def describe_candidates(stage):
        history = stage.events.take_prefixes(USERS, stage.events.indptr[USERS + 1])
        requests = Requests(task, history, data.users.features[USERS], *[history.last_times + 60] * 2)
        retrieval = stage.retrieve(requests, PRIOR_WEIGHTS[task], 10)
        ranks = np.tile(np.arange(10), (len(USERS), 1))
        return retrieval.candidates, FeatureBuilder(stage, requests, retrieval, ranks).build()[1]

    (candidates, values), (permuted_candidates, permuted_values) = map(
        describe_candidates, (original_stage, permuted_stage)
    )
    np.testing.assert_array_equal(permuted_candidates, new_indices[candidates])
    np.testing.assert_allclose(permuted_values, values, rtol=1e-3, atol=1e-3)


def test_scores_do_not_depend_on_the_batch_or_on_concurrent_calls():
    model = get_fitted_model()
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda user: score_users(model, [user]), USERS))
    np.testing.assert_array_equal(np.concatenate(scores), score_users(model))


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_forked_child_of_a_fitted_parent_fits_the_same_model_with_any_thread_count(monkeypatch):
    expected = score_users(get_fitted_model())
    monkeypatch.setenv("RECSYS_THREADS", "3")
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(score_users(fit_model()), expected)
    )
    child.start()
    child.join(timeout=300)
    child.kill()
    assert child.exitcode == 0


def test_other_items_follow_the_candidates_in_first_stage_order():
    reranked, first_stage = score_users(get_fitted_model()), score_users(fit_model(trees=0))
    assert np.isfinite(reranked).all()
    reranked_order, first_stage_order = (np.argsort(-scores, kind="stable") for scores in (reranked, first_stage))
    np.testing.assert_array_equal(reranked_order[:, 30:], first_stage_order[:, 30:])
    assert (reranked_order[:, :30] != first_stage_order[:, :30]).any(axis=1).all()


def test_request_time_is_ignored_without_use_request_time():
    model = fit_model(use_request_time=False)
    np.testing.assert_array_equal(score_users(model), model.rank_scores(Query.from_dataset(TRAIN, USERS)))


def test_new_user_with_a_known_history_gets_the_known_scores():
    model = get_fitted_model()
    user_data = replace(TRAIN.take_users(USERS), users=Catalog([f"new{user}" for user in USERS]))
    np.testing.assert_array_equal(score_users(model.for_users(user_data)), score_users(model))


def test_new_items_are_scored_by_attributes_and_change_no_other_score(tmp_path):
    model = get_fitted_model()
    items = TRAIN.items.extend(["copy", "blank"], replace(TRAIN.items.select(TRAIN.items.ids[:1]), ids=["copy"]))
    extended = model.for_items(items)
    scores = score_users(extended)
    np.testing.assert_array_equal(scores[:, :-2], score_users(model))
    assert (scores[:, -2] >= scores[:, -1]).all()
    assert (scores[:, -2] > scores[:, -1]).any()
    extended.save(tmp_path)
    np.testing.assert_array_equal(score_users(load_model(tmp_path)), scores)


def test_update_retrieves_a_new_item_and_keeps_the_rerankers():
    model, end_time = get_fitted_model(), TRAIN.pairs.times.max()
    rows = [(f"new{user}", item) for user in range(60) for item in (TRAIN.items.ids[0], "sequel")]
    events = pd.DataFrame(rows, columns=["user", "item"]).assign(event="view", time=end_time + np.arange(120))
    updated = model.update(new_ratings=events)
    assert updated.ranker.forests is model.ranker.forests
    assert "sequel" in updated.recommend(new_ratings=events[:1].assign(user="fan"), top=3).item.tolist()


def test_stored_keys_are_pinned():
    matrices = "ease", "ease_window", "similarity", "following", "nearby", "ridge_short", "ridge_medium", "ridge_long"
    forest_parts = "feature_names", "features", "thresholds", "masks", "leaf_values"
    assert set(get_fitted_model().learned_arrays()) == {
        "factors",
        *("forests.completion.scales", "forests.completion.coefficients"),
        *(f"schema.{name}" for name in ("item_count", "flags", "type_strengths", "means", "scales")),
        *(f"weights.{name}.{part}" for name in matrices for part in ("values", "indices", "indptr")),
        *(f"blends.{task}.{part}" for task in ("next", "forecast", "completion") for part in ("names", "weights")),
        *(f"forests.{task}.{part}" for task in ("next", "forecast", "completion") for part in forest_parts),
    }


def replace_times(data, times):
    return replace(data, pairs=replace(data.pairs, times=times))


RATINGS = synthetic(60, 40, 900, seed=1)
DEGENERATE_DATA = {
    "one row": load_dataset(pd.DataFrame({"user": ["a"], "item": ["x"]})),
    "one user": load_dataset(pd.DataFrame({"user": "a", "item": list("xyzx"), "time": 1.6e9 + np.arange(4)})),
    "one item": load_dataset(pd.DataFrame({"user": list("abc"), "item": "x", "time": 1.6e9 + np.arange(3)})),
    "900 ratings": RATINGS,
    "no relevant rating": replace(RATINGS, ratings=RATINGS.ratings.clip(max=2)),
    "no times": replace_times(RATINGS, None),
    "equal times": replace_times(RATINGS, np.full(900, 1.6e9)),
    "some NaN times": replace_times(RATINGS, np.where(np.arange(900) % 3, RATINGS.pairs.times, np.nan)),
    "only NaN times": replace_times(RATINGS, np.full(900, np.nan)),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["two-stage", "ease", "item-knn"])
@pytest.mark.parametrize("case", DEGENERATE_DATA)
def test_degenerate_data_gives_finite_scores(name, case, monkeypatch):
    monkeypatch.setattr("recsys.models.ranking.two_stage.ranker.MIN_HITS", 1)
    data = replace(DEGENERATE_DATA[case], users=DEGENERATE_DATA[case].users.extend(["visitor"]))
    model = fit_model(data) if name == "two-stage" else make_model(name).fit(data)
    users = np.arange(len(data.users), dtype=np.int32)
    for time in (np.nan, 0, 1e10):
        scores = model.rank_scores(Query.from_dataset(data, users, np.full(len(users), time, float)))
        assert scores.shape == (len(users), len(data.items))
        assert np.isfinite(scores).all()


def test_too_few_hits_keep_the_first_stage_with_a_note():
    model = fit_model(RATINGS)
    pd.testing.assert_frame_equal(model.recommend(), fit_model(RATINGS, trees=0).recommend())
    assert "keeps the first stage's order" in model.diagnostics.notes[0]
