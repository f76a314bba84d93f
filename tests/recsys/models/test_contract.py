"""The behavior that every registered model must have."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from recsys import Query, UserError, cross_validate, load_dataset, load_model, make_model
from recsys.data.demo import synthetic, synthetic_events
from recsys.models.factory import get_model_class
from recsys.models.registry import MODELS, list_implicit_feedback_models
from recsys.splitting.folds import make_fold
from recsys.splitting.settings import SplitSettings
from tests.builders import SCALES, as_frame, make_random_dataset

FAST_SETTINGS = {
    "ghrs": {"epochs": 5, "k": 4},
    "hybrid": {"samples": 30},
    "myfm": {"iterations": 20},
    "two-stage": {"trees": 10, "factors": 12, "candidates": 30},
    "ials": {"factors": 8, "epochs": 3},
    "bpr": {"factors": 8, "epochs": 5, "batch_size": 1024, "learning_rate": 0.05},
    "sasrec": {"factors": 16, "layers": 1, "epochs": 3, "max_length": 20, "learning_rate": 0.02},
}
# Data sets with few distinct users need these instead.
TINY_DATA_SETTINGS = {"ghrs": {"k": 1}}
RATINGS = synthetic(60, 40, 900, seed=1)
TRAIN, TEST = make_fold(RATINGS, SplitSettings(), 0)
EVENTS = synthetic_events(60, 40, 300, seed=1)
EVENTS = replace(EVENTS, events=replace(EVENTS.events, target_types=("purchase",)))

for_all_models = pytest.mark.parametrize("name", MODELS)
for_implicit_models = pytest.mark.parametrize("name", list_implicit_feedback_models())


def create_model(name, **settings):
    try:
        return make_model(name, **FAST_SETTINGS.get(name, {}) | settings)
    except UserError as error:
        if "peers extra" not in str(error):
            raise
        pytest.skip(str(error))


def create_tiny_data_model(name):
    return create_model(name, **TINY_DATA_SETTINGS.get(name, {}))


@cache
def fit_on_ratings(name):
    return create_model(name).fit(RATINGS.subset(TRAIN))


@cache
def fit_on_events(name):
    return create_model(name).fit(EVENTS)


def assert_scores_all_pairs(model, user_ids, item_ids):
    if model.predicts_ratings:
        pairs = pd.merge(pd.DataFrame({"user": user_ids}), pd.DataFrame({"item": item_ids}), how="cross")
        predictions = model.predict(pairs)
        assert predictions[["user", "item"]].values.tolist() == pairs.astype(str).values.tolist()
        assert predictions["prediction"].between(model.data.scale.low, model.data.scale.high).all()
    else:
        lists = model.recommend(user_ids, top=len(model.data.items))
        rated_count = as_frame(model.data)["user"].isin(user_ids).sum()
        assert len(lists) == len(user_ids) * len(model.data.items) - rated_count
        assert np.isfinite(lists["score"]).all()


@for_all_models
def test_unknown_users_and_items_are_scored(name):
    assert_scores_all_pairs(fit_on_ratings(name), ["nobody", RATINGS.users.ids[0]], [RATINGS.items.ids[0], "nothing"])


@for_all_models
@pytest.mark.parametrize("scale", SCALES)
def test_any_scale_without_side_information_and_with_a_constant_user(name, scale):
    frame = as_frame(make_random_dataset(0, SCALES[scale]))
    frame.loc[frame.user == "u000", "rating"] = SCALES[scale][0]
    model = create_tiny_data_model(name).fit(frame)
    assert_scores_all_pairs(model, model.data.users.ids, model.data.items.ids)


@for_all_models
@pytest.mark.parametrize("ratings", [[1, 3, 5], [4, 4, 4]])
def test_single_user_who_rated_every_item(name, ratings):
    frame = pd.DataFrame({"user": "me", "item": list("abc"), "rating": ratings})
    model = create_tiny_data_model(name).fit(load_dataset(frame, feedback="explicit"))
    assert_scores_all_pairs(model, ["me", "you"], ["a", "z"])
    assert model.recommend("me").empty


@for_all_models
def test_result_depends_on_neither_test_ratings_nor_thread_count(name, monkeypatch):
    altered = replace(RATINGS, ratings=np.where(TEST, 99.0, RATINGS.ratings))
    results = []
    for data, thread_count in ((RATINGS, "1"), (altered, "2")):
        monkeypatch.setenv("RECSYS_THREADS", thread_count)
        model = create_model(name).fit(data.subset(TRAIN))
        if model.predicts_ratings:
            results.append(model.predict_pairs(data.pairs[TEST])["prediction"])
        else:
            results.append(model.recommend()["score"])
    np.testing.assert_array_equal(*results)


@for_all_models
def test_predicting_test_pairs_does_not_change_the_lists(name):
    model = create_model(name)
    if not (model.predicts_ratings and model.ranks_catalog):
        pytest.skip("evaluation does not call both")
    model.fit(RATINGS.subset(TRAIN)).estimate_columns(RATINGS.pairs[TEST])
    pd.testing.assert_frame_equal(model.recommend().iloc[:, :4], fit_on_ratings(name).recommend().iloc[:, :4])


@for_all_models
def test_lists_are_sorted_explained_and_exclude_rated_items(name):
    lists = fit_on_ratings(name).recommend(top=5, explain=True)
    assert list(lists)[:4] == ["user", "rank", "item", "score"]
    assert (
        ("prediction" in lists) == hasattr(get_model_class(name), "predict") == get_model_class(name).predicts_ratings
    )
    assert lists.merge(as_frame(RATINGS, TRAIN), on=["user", "item"]).empty
    assert lists.groupby("user")["score"].is_monotonic_decreasing.all()
    assert (lists.groupby("user").size() == 5).all()
    assert lists["reason"].str.endswith(".").all()


@for_all_models
def test_new_users_and_items_do_not_modify_the_model(name):
    model = fit_on_ratings(name)
    before = model.recommend(RATINGS.users.ids[0])
    ratings = pd.DataFrame({"user": "ann", "item": RATINGS.items.ids[:3], "rating": [5, 1, 4]})
    items = pd.DataFrame({"item": ["premiere"], "genres": [RATINGS.items.attributes["genres"][0]]})
    lists = model.recommend(["ann", "nobody"], top=100, new_ratings=ratings, new_items=items)
    assert set(lists[lists.user == "ann"].item) == {*RATINGS.items.ids[3:], "premiere"}
    assert not lists[lists.user == "nobody"].personal.any()
    pd.testing.assert_frame_equal(model.recommend(RATINGS.users.ids[0]), before)


@for_all_models
def test_loaded_model_gives_the_same_lists(name, tmp_path):
    fit_on_ratings(name).save(tmp_path)
    loaded, original = load_model(tmp_path), fit_on_ratings(name)
    pd.testing.assert_frame_equal(loaded.recommend(explain=True), original.recommend(explain=True))
    new_ratings = as_frame(RATINGS, TEST).head(9)
    pd.testing.assert_frame_equal(
        loaded.recommend(new_ratings=new_ratings), original.recommend(new_ratings=new_ratings)
    )


@for_all_models
def test_unknown_setting_raises(name):
    create_model(name)
    with pytest.raises(UserError, match="Unknown setting 'colour'"):
        make_model(name, colour=1)


@for_all_models
def test_model_is_no_worse_than_a_constant(name, demo):
    model = create_tiny_data_model(name)
    scores, constant = (
        cross_validate(candidate, demo, folds=1, ranking=not model.predicts_ratings).iloc[0]
        for candidate in (model, make_model("global-mean"))
    )
    if model.predicts_ratings:
        assert scores["rmse"] < 1.01 * constant["rmse"]
    else:
        assert scores["catalog_ndcg_at_10"] > 2 * constant["catalog_ndcg_at_10"]
        assert "rmse" not in scores


@for_all_models
def test_rating_model_refuses_events_and_names_alternatives(name):
    model = create_model(name)
    assert model.requires_ratings == (name not in list_implicit_feedback_models())
    if model.requires_ratings:
        with pytest.raises(UserError, match=r"needs ratings.*popularity"):
            model.fit(EVENTS)


@for_implicit_models
def test_event_lists_exclude_only_target_events(name):
    model, events = fit_on_events(name), as_frame(EVENTS)
    lists = model.recommend(top=len(EVENTS.items), explain=True)
    consumed = events[EVENTS.is_relevant].drop_duplicates(["user", "item"])
    assert "prediction" not in lists
    assert lists.merge(consumed, on=["user", "item"]).empty
    assert len(lists) == len(EVENTS.users) * len(EVENTS.items) - len(consumed)


@for_implicit_models
def test_loaded_event_model_folds_in_new_events(name, tmp_path):
    fit_on_events(name).save(tmp_path)
    events = pd.DataFrame({"user": "ann", "item": EVENTS.items.ids[:3], "event": ["view", "view", "purchase"]})
    lists = [model.recommend(top=100, new_ratings=events) for model in (fit_on_events(name), load_model(tmp_path))]
    pd.testing.assert_frame_equal(*lists)
    assert set(EVENTS.items.ids) - set(lists[0]["item"]) == {EVENTS.items.ids[2]}


@for_implicit_models
def test_scores_do_not_depend_on_the_other_requests(name):
    model, users = fit_on_events(name), np.arange(len(EVENTS.users), dtype=np.int32)
    together = model.rank_scores(Query.from_dataset(EVENTS, users))
    alone = model.rank_scores(Query.from_dataset(EVENTS, users[7:8]))
    np.testing.assert_allclose(alone[0], together[7], rtol=1e-4, atol=1e-5)


@for_all_models
def test_sending_known_data_again_changes_nothing(name):
    model, user_ids = fit_on_ratings(name), RATINGS.users.ids[:3]
    known_ratings = as_frame(model.data).query("user in @user_ids").iloc[::2]
    known_users = pd.DataFrame({"user": user_ids, "age": RATINGS.users.attributes["age"][:3]})
    for new_ratings in (known_ratings, known_ratings.drop(columns="time")):
        lists = model.recommend(user_ids, new_ratings=new_ratings, new_users=known_users)
        pd.testing.assert_frame_equal(lists, model.recommend(user_ids))


@for_all_models
def test_result_does_not_depend_on_the_other_users_in_the_call(name):
    model, known_id = fit_on_ratings(name), RATINGS.users.ids[0]
    ratings = pd.DataFrame({"user": ["ann"] * 3 + ["bob"] * 3, "item": RATINGS.items.ids[:6], "rating": [5, 1, 4] * 2})
    together = model.recommend(["bob", known_id, "nobody", "ann"], new_ratings=ratings)
    for user_id in ("ann", known_id, "nobody"):
        alone = model.recommend(user_id, new_ratings=ratings)
        pd.testing.assert_frame_equal(together.query("user == @user_id").reset_index(drop=True), alone, rtol=1e-4)


@for_all_models
def test_similar_items_are_finite_and_exclude_the_item_itself(name):
    new_items = pd.DataFrame({"item": ["premiere"], "genres": [RATINGS.items.attributes["genres"][0]]})
    similar = fit_on_ratings(name).get_similar_items([*RATINGS.items.ids, "premiere"], top=5, new_items=new_items)
    assert (similar.groupby("item").size() == 5).sum() == len(RATINGS.items) + 1
    assert (similar["item"] != similar["similar_item"]).all()
    assert np.isfinite(similar["score"]).all()


@for_all_models
def test_update_is_idempotent_and_survives_saving(name, tmp_path):
    model, removed_id = fit_on_ratings(name), RATINGS.users.ids[1]
    before = model.recommend()
    new_rows = pd.DataFrame({"user": "ann", "item": [RATINGS.items.ids[0], "premiere"], "rating": [5, 4]})
    changes = {"new_ratings": pd.concat([as_frame(RATINGS, TEST).head(20), new_rows]), "remove_users": [removed_id]}
    updated = model.update(**changes)
    updated.save(tmp_path)
    lists = updated.recommend(top=100)
    assert set(lists["user"]) == {*RATINGS.users.ids, "ann"} - {removed_id}
    assert "premiere" in set(lists["item"]) - set(lists.query("user == 'ann'")["item"])
    pd.testing.assert_frame_equal(load_model(tmp_path).update(**changes).recommend(top=100), lists)
    pd.testing.assert_frame_equal(model.recommend(), before)
