"""`ease` and `item-knn` against dense forms of their equations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys import UserError, load_dataset, load_model, make_model
from recsys.data.demo import synthetic_events
from recsys.data.query import Query
from recsys.models.ranking import limits

DATA = synthetic_events(150, 60, 300)
USERS = np.arange(len(DATA.users), dtype=np.int32)
INTERACTIONS = np.zeros((len(DATA.users), len(DATA.items)))
INTERACTIONS[DATA.pairs.users, DATA.pairs.items] = 1


def score_all_users(model):
    return model.rank_scores(Query.from_dataset(model.data, np.arange(len(model.data.users), dtype=np.int32)))


def solve_regressions(interactions, penalty):
    """Regress each item on all others, one least-squares problem at a time."""
    item_count = interactions.shape[1]
    weights = np.zeros((item_count, item_count))
    for item in range(item_count):
        others = np.arange(item_count) != item
        inputs = interactions[:, others]
        gram = inputs.T @ inputs + penalty * np.eye(item_count - 1)
        weights[others, item] = np.linalg.solve(gram, inputs.T @ interactions[:, item])
    return weights


@pytest.mark.parametrize("settings", [{}, {"max_exact_items": 0, "block_size": 60}])
@pytest.mark.parametrize("penalty", [1e-3, 25])
def test_ease_equals_one_ridge_regression_per_item(settings, penalty):
    model = make_model("ease", regularization=penalty, **settings).fit(DATA)
    expected = INTERACTIONS @ solve_regressions(INTERACTIONS, penalty)
    np.testing.assert_allclose(score_all_users(model), expected, atol=1e-5)


def test_blocked_ease_is_sparse_and_close_to_exact_ease():
    model = make_model("ease", regularization=25, max_exact_items=0, block_size=30, neighbors=20).fit(DATA)
    assert model.weights.nnz <= 20 * len(DATA.items)
    expected, is_new = INTERACTIONS @ solve_regressions(INTERACTIONS, 25), INTERACTIONS == 0
    assert np.corrcoef(score_all_users(model)[is_new], expected[is_new])[0, 1] > 0.9


def test_ease_stays_exact_when_only_unused_items_exceed_the_limit():
    data = replace(DATA, items=DATA.items.extend(f"unused{index}" for index in range(50)))
    scores = score_all_users(make_model("ease", regularization=25, max_exact_items=60, block_size=2).fit(data))
    np.testing.assert_allclose(scores[:, :60], INTERACTIONS @ solve_regressions(INTERACTIONS, 25), atol=1e-5)
    assert not scores[:, 60:].any()


@pytest.mark.parametrize("neighbors", [7, 1000])
def test_item_knn_sums_the_largest_shrunk_cosines(neighbors):
    model = make_model("item-knn", neighbors=neighbors, shrinkage=3).fit(DATA)
    counts = INTERACTIONS.sum(axis=0) + 3
    cosines = INTERACTIONS.T @ INTERACTIONS / np.sqrt(np.outer(counts, counts))
    np.fill_diagonal(cosines, 0)
    weights = model.weights.toarray()
    # Which of two equal cosines is kept is unspecified.
    np.testing.assert_allclose(weights, cosines * (weights > 0), atol=1e-6)
    np.testing.assert_allclose(weights.sum(axis=1), np.sort(cosines)[:, -neighbors:].sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(score_all_users(model), INTERACTIONS @ weights, atol=1e-5)


def test_item_knn_equals_lenskit():
    knn, lenskit_data = pytest.importorskip("lenskit.knn"), pytest.importorskip("lenskit.data")
    users, items = np.nonzero(INTERACTIONS)
    scorer = knn.ItemKNNScorer(feedback="implicit", max_nbrs=1000)
    scorer.train(lenskit_data.from_interactions_df(pd.DataFrame({"user_id": users, "item_id": items})))
    scores = score_all_users(make_model("item-knn", neighbors=1000, shrinkage=0).fit(DATA))
    for user in range(10):
        query = lenskit_data.RecQuery(history_items=lenskit_data.ItemList(items[users == user]))
        expected = scorer(query, lenskit_data.ItemList(np.arange(len(DATA.items)))).scores()
        np.testing.assert_allclose(scores[user], np.nan_to_num(expected), atol=1e-5)


@pytest.mark.parametrize("name", ["ease", "item-knn", "two-stage"])
def test_empty_history_ranks_a_recent_item_above_an_older_more_popular_one(name):
    items = ["old"] * 60 + ["recent"] * 40
    events = pd.DataFrame({"user": range(100), "item": items, "time": 1.6e9 + 3600 * np.arange(100)})
    data = load_dataset(events)
    model = make_model(name).fit(replace(data, users=data.users.extend(["visitor"])))
    assert data.items.ids[score_all_users(model)[-1].argmax()] == "recent"


@pytest.mark.parametrize("name", ["ease", "item-knn", "two-stage"])
def test_reasons_cite_only_relevant_ratings(name, demo):
    reasons = make_model(name, **({"trees": 0} if name == "two-stage" else {})).fit(demo).recommend(explain=True).reason
    cited_ratings = reasons.str.extractall(r"\((\d)\)(?:\.$| and )")[0].astype(float)
    assert len(cited_ratings) > len(reasons)
    assert cited_ratings.min() >= demo.scale.relevant


@pytest.mark.parametrize("name", ["ease", "item-knn", "two-stage"])
@pytest.mark.parametrize(
    ("limit", "noun"), [("MAX_ITEMS", "items"), ("MAX_ROWS", "rows"), ("MAX_COOCCURRENCES", "co-occurrences")]
)
def test_fit_raises_past_a_size_limit(name, limit, noun, monkeypatch):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(UserError, match=f"{name} supports at most 10 {noun}"):
        make_model(name).fit(DATA)


@pytest.mark.parametrize(
    ("name", "keys"),
    [("ease", {"weights.dense"}), ("item-knn", {"weights.values", "weights.indices", "weights.indptr"})],
)
def test_stored_keys_are_pinned(name, keys, tmp_path):
    model = make_model(name).fit(DATA)
    assert set(model.learned_arrays()) == {"user_counts", "base_scores", *keys}
    model.save(tmp_path)
    np.testing.assert_array_equal(score_all_users(load_model(tmp_path)), score_all_users(model))
