import pandas as pd
import pytest

from recsys import UserError, load_dataset, make_model
from tests.builders import as_frame, make_random_ratings


@pytest.fixture(scope="module")
def model(demo):
    return make_model("bias").fit(demo)


def test_update_equals_a_fit_on_the_merged_rows(model, demo):
    old = as_frame(demo)
    new = pd.concat(
        [old.head(3).assign(rating=1.0), pd.DataFrame([["ann", "premiere", 5.0, 1.7e9]], columns=list(old))]
    )
    notes = []
    updated = model.update(new, remove_users=["8", "nobody"], notes=notes)
    expected = pd.concat([old.iloc[3:].query("user != '8'"), new])
    actual_rows, expected_rows = (set(rows.itertuples(index=False)) for rows in (as_frame(updated.data), expected))
    assert actual_rows == expected_rows
    assert "8" not in updated.data.users.ids
    pd.testing.assert_frame_equal(updated.predict(expected), make_model("bias").fit(expected).predict(expected))
    assert "unknown user in `remove_users`" in notes[-2]
    assert "added 1 user; added 1 item; removed 1 user" in notes[-1]


def test_update_changes_attributes_and_keeps_missing_ones(model, demo):
    item = model.recommend(7)["item"][0]
    updated = model.update(new_items=pd.DataFrame({"item": [item], "year": [1901], "genres": [None]}))
    assert updated.recommend(7, where="year<1950")["item"].tolist() == [item]
    assert updated.data.items.attributes["genres"] == list(demo.items.attributes["genres"])
    assert model.recommend(7, where="year<1950").empty


@pytest.mark.parametrize("has_time", [True, False])
def test_repeated_events_are_added_once(has_time):
    model = make_model("popularity").fit(load_dataset("demo-events"))
    events = pd.DataFrame({"user": "ann", "item": [model.data.items.ids[0]] * 2, "event": "view"})
    events = events.assign(time=[1.7e9, 1.7e9 + 5]) if has_time else events
    updated = model.update(events)
    assert len(updated.data) == len(model.data) + 2
    assert updated.update(events).data is updated.data


def test_removing_all_users_raises(model):
    with pytest.raises(UserError, match="at least one user"):
        model.update(remove_users=model.data.users.ids)


def test_update_adds_an_item_that_shares_a_known_title(model, demo):
    rows = pd.DataFrame({"user": "7", "item": [demo.items.ids[1], "reissue", "premiere"], "rating": 5})
    rows["title"] = [demo.items.get_title(1), demo.items.get_title(0), "Premiere"]
    assert {"reissue", "premiere"} <= set(model.update(rows).data.items.ids)


def test_update_rejects_rows_without_a_user(model, demo):
    with pytest.raises(UserError, match="needs the id of each user"):
        model.update(pd.DataFrame({"item": demo.items.ids[:2], "rating": 5}))


def test_update_adds_an_event_that_differs_only_in_weight():
    events = pd.DataFrame({"user": list("aabb"), "item": list("xyxz"), "weight": [1, 2, 3, 4]})
    model = make_model("popularity").fit(load_dataset(events, weight_column="weight"))
    assert len(model.update(events, weight_column="weight").data) == 4
    assert len(model.update(events.assign(weight=[1, 2, 3, 5]), weight_column="weight").data) == 5


def test_later_tables_keep_the_unit_of_a_step_counter():
    ratings = make_random_ratings(0)
    ratings["time"] = range(0, 100 * len(ratings), 100)
    later = pd.DataFrame({"user": ["u000"], "item": ["premiere"], "rating": [5], "time": [45_000]})
    assert load_dataset(ratings, test=later).pairs.times.max() == 45_000
    assert make_model("bias").fit(ratings).update(later).data.pairs.times.max() == 45_000


def test_id_with_the_apostrophe_of_a_result_file_is_recognized():
    model = make_model("bias").fit(make_random_ratings(0).replace({"u000": "-x"}))
    assert "-x" not in model.update(remove_users="'-x").data.users.ids


def test_update_warns_of_an_id_that_resembles_a_known_one(model):
    notes = []
    model.update(pd.DataFrame({"user": ["7"], "item": ["001"], "rating": [5]}), notes=notes)
    assert any("Did you mean '1' for '001'" in note for note in notes)


def test_update_skips_only_the_events_of_an_unknown_type():
    events = pd.DataFrame({"user": list("aabb"), "item": list("xyxz"), "event": ["view", "buy"] * 2})
    notes, new_events = [], pd.DataFrame({"user": "a", "item": "z", "event": ["view", "refund"]})
    assert len(make_model("popularity").fit(events).update(new_events, notes=notes).data) == 5
    assert any("1 new event" in note and "'refund'" in note for note in notes)


def test_new_item_is_similar_to_an_item_with_its_attributes(demo):
    new_items = pd.DataFrame({"item": ["premiere"], "genres": [demo.items.attributes["genres"][0]]})
    model = make_model("item-knn").fit(demo).update(new_items=new_items)
    assert model.get_similar_items(demo.items.ids[0], candidates=["premiere"])["score"][0] > 1e-3
