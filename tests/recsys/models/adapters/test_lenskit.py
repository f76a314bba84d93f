import multiprocessing
import sys

import numpy as np
import pandas as pd
import pytest

from recsys import Query, UserError, make_model
from recsys.models.adapters import lenskit as adapter
from tests.builders import as_frame, make_random_dataset

pytest.importorskip("lenskit")
DATA = make_random_dataset(0, user_count=40, item_count=30)
for_both_models = pytest.mark.parametrize("name", ["ials", "bpr"])


def score_all(model):
    return model.rank_scores(Query.from_dataset(model.data, np.arange(len(model.data.users))))


@pytest.mark.filterwarnings("ignore")  # LensKit's own
@for_both_models
def test_scores_match_lenskit_pipeline(name):
    from lenskit.als import ImplicitMFScorer
    from lenskit.data import ItemList, RecQuery, from_interactions_df
    from lenskit.flexmf import FlexMFImplicitScorer
    from lenskit.training import TrainingOptions

    options = {"regularization": 2.0, "epochs": 3} | ({"weight": 4} if name == "ials" else {"batch_size": 100})
    model = make_model(name, seed=3, factors=8, relevant_only=False, **options).fit(DATA)
    scorer = (
        ImplicitMFScorer(embedding_size=8, **options)
        if name == "ials"
        else FlexMFImplicitScorer(preset="bpr", embedding_size=8, **options)
    )
    interactions = from_interactions_df(pd.DataFrame({"user_id": DATA.pairs.users, "item_id": DATA.pairs.items}))
    scorer.train(interactions, TrainingOptions(rng=3, device="cpu", environment={"LK_TORCH_COMPILE": "0"}))
    query = RecQuery(history_items=ItemList(item_ids=DATA.pairs.items[DATA.get_user_rows(5)]))
    np.testing.assert_allclose(score_all(model)[5], scorer(query, ItemList(item_ids=np.arange(30))).scores(), atol=1e-5)


@for_both_models
def test_defaults_separate_user_groups_also_for_new_users(name):
    rng = np.random.default_rng(0)
    rows = [(f"u{user}", f"{'ab'[user % 2]}{item}") for user in range(40) for item in rng.permutation(10)[:6]]
    model = make_model(name, epochs=10).fit(pd.DataFrame(rows, columns=["user", "item"]))
    new_events = pd.DataFrame({"user": "ann", "item": ["b1", "b2"]})
    lists = model.recommend(["u0", "ann"], top=4, explain=True, new_ratings=new_events)
    assert "".join(lists["item"].str[0]) == "aaaabbbb"
    assert lists["reason"][4:].str.contains("history is item b[12] ").all()


@for_both_models
def test_only_relevant_ratings_are_positives(name):
    model = make_model(name, epochs=2).fit(DATA)
    ratings = pd.DataFrame({"user": ["ann", "bob"], "item": "i000", "rating": [1, 5]})
    assert model.recommend(top=1, new_ratings=ratings)["personal"].tolist() == [False, True]
    frame = as_frame(DATA)
    changed = make_model(name, epochs=2).fit(frame.assign(rating=frame["rating"].replace({2: 3, 3: 2})))
    np.testing.assert_array_equal(changed.item_factors, model.item_factors)


@for_both_models
def test_user_with_every_item_ends_silently(name, capfd, recwarn):
    rows = [("all", item) for item in "abcd"] + [("ann", "a"), ("ann", "a")]
    model = make_model(name, epochs=2).fit(pd.DataFrame(rows, columns=["user", "item"]))
    assert model.recommend()["user"].tolist() == ["ann"] * 3
    assert (*capfd.readouterr(), recwarn.list) == ("", "", [])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@for_both_models
def test_forked_child_fits_after_its_parent(name):
    model = make_model(name, epochs=1).fit(DATA)
    process = multiprocessing.get_context("fork").Process(target=model.fit, args=[DATA], daemon=True)
    process.start()
    process.join(timeout=60)
    assert process.exitcode == 0


@for_both_models
def test_size_limit_and_missing_library_raise(name, monkeypatch):
    monkeypatch.setattr(adapter, f"MAX_{name.upper()}_OPERATIONS", 100)
    with pytest.raises(UserError, match="over its limit"):
        make_model(name).fit(DATA)
    monkeypatch.setitem(sys.modules, "lenskit", None)
    with pytest.raises(UserError, match="peers extra"):
        make_model(name).fit(DATA)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [("ials", {"regularization": 1e-30}, "Raise `regularization`"), ("bpr", {"learning_rate": 1e30}, "diverged")],
)
def test_numerical_failure_raises_user_error(name, settings, message, capfd):
    with pytest.raises(UserError, match=message):
        make_model(name, epochs=2, **settings).fit(DATA)
    assert capfd.readouterr() == ("", "")
