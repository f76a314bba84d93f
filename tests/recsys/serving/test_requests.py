"""A request gets the answer of the Python API, whatever else is in its batch."""

import tracemalloc
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from recsys import Model, Ranker, UserError, load_dataset, make_model
from recsys.data.events import EventLog
from recsys.serving import answer, compile_kernels


class TimeModel(Model):
    """Predicts 3 plus the time in billions of seconds."""

    def learn(self, train):
        pass

    def estimate(self, pairs):
        return 3 + np.nan_to_num(np.zeros(len(pairs)) if pairs.times is None else pairs.times / 1e9)


class HistoryEcho(Ranker):
    """Scores each item with a number that changes with the type, time and weight of any of the user's events."""

    def learn(self, train):
        pass

    def rank_scores(self, query):
        history = query.history
        values = (1 + history.events.types) * history.events.weights * np.nan_to_num(history.pairs.times, nan=1)
        totals = np.bincount(history.pairs.users, values, len(query))
        return np.repeat(totals[:, None], len(self.data.items), axis=1)


@pytest.fixture(scope="module")
def model(demo):
    return make_model("item-knn").fit(demo)


def send_rows(model, *rows, **params):
    return answer(model, pd.DataFrame(list(rows)), params)


def assert_equals_python(response, expected):
    assert response["notes"].sum() == expected.attrs["notes"]
    pd.testing.assert_frame_equal(response.drop(columns="notes"), expected)


def test_row_time_overrides_request_time(demo):
    model = TimeModel().fit(demo)
    rows = [{"user": "1", "time": 1.5e9}, {"user": "2", "time": "2001-09-09T01:46:40"}, {"user": "3"}]
    pairs = [row | {"item": "1"} for row in rows]
    assert send_rows(model, *pairs)["prediction"].tolist() == [4.5, 4, 3]
    assert send_rows(model, *pairs, request_time="500000000")["prediction"].tolist() == [4.5, 4, 3.5]
    assert send_rows(model, *rows, top=1, request_time="500000000")["prediction"].tolist() == [4.5, 4, 3.5]


def test_events_keep_their_type_time_and_weight():
    data = load_dataset("demo-events")
    events = EventLog(data.events.types, data.events.type_names, ("purchase",), np.ones(len(data)))
    model = HistoryEcho().fit(replace(data, events=events))
    response = send_rows(
        model,
        {"user": "ann", "events": [{"item": "1", "type": "cart", "time": 10**9, "weight": 5}]},
        {"user": "bo", "events": [{"item": 2, "time": "2001-09-09T01:46:40Z"}, {"item": 2, "type": "view"}]},
        top=1,
    )
    assert response["score"].tolist() == [2 * 5 * 10**9, 3 * 10**9 + 1]
    assert response["notes"][0] == ["Read as 'purchase': 1 event without a type."]


def test_list_options_match_python(model):
    first_items = model.recommend(["1", "2"], top=1)
    options = {"top": 4, "where": "genres!=Horror", "group_by": "title", "diversity": 0.4, "explain": True}
    options["candidates"] = [*map(str, range(1, 150)), "absent", "premiere"]
    response = send_rows(
        model,
        {"user": "1", "exclude": [first_items["item"][0], "absent"]},
        {"user": "2"},
        {"user": "ann", "ratings": {"1": 5, "premiere": 4}, "attributes": {"Age": 31, "heigth": 2}},
        {"user": "unknown"},
        new_items='{"premiere": {"genres": "Drama"}}',
        **options,
    )
    expected = model.recommend(
        ["1", "2", "ann", "unknown"],
        exclude_pairs=pd.DataFrame({"user": "1", "item": [first_items["item"][0], "absent"]}),
        new_ratings=pd.DataFrame({"user": "ann", "item": ["1", "premiere"], "rating": [5, 4]}),
        new_users=pd.DataFrame({"user": ["ann"], "age": [31], "heigth": [2]}),
        new_items=pd.DataFrame({"item": ["premiere"], "genres": ["Drama"]}),
        **options,
    )
    assert len(expected.attrs["notes"]) == 4
    assert_equals_python(response, expected)


def test_similar_items_match_python(model):
    response = send_rows(model, {"similar_to": "3"}, {"similar_to": "absent"}, top=3, exclude=["4"])
    assert response["item"].tolist() == ["3"] * 3
    assert_equals_python(response, model.get_similar_items(["3", "absent"], 3, exclude=["4"]))


@pytest.mark.parametrize("first_row", [{"user": "1"}, {"user": "ann", "ratings": {"1": 5}}])
def test_other_users_values_do_not_change_an_answer(model, first_row):
    titles = model.data.items.attributes["title"]
    other_rows = [
        {"user": "bo", "ratings": {"absent": 5, "1.23e+20": 4}},
        {"user": "cy", "ratings": dict.fromkeys(titles[:3], 5)},
        {"user": "di", "attributes": {"height": 2}},
    ]
    expected = send_rows(model, first_row).drop(columns="notes")
    for row in other_rows:
        response = send_rows(model, first_row, row)
        pd.testing.assert_frame_equal(response.drop(columns="notes")[:10], expected)
        assert response["personal"][10] == (row["user"] == "cy")
    notes = send_rows(model, first_row, other_rows[0])["notes"][0]
    assert notes[0] == "Not used: 2 new ratings of unknown items, such as 'absent'."


@pytest.mark.parametrize("name", ["user", "user_id", "User ID", "id", "customer"])
def test_attribute_cannot_replace_the_user(demo, name):
    model = make_model("item-knn").fit(demo)
    with patch.object(model, "for_users", side_effect=model.for_users) as for_users:
        response = send_rows(model, {"user": "ann", "attributes": {name: "1", "age": 31}}, {"user": "1"})
    users = for_users.call_args.args[0].users
    assert (users.ids, users.attributes["age"]) == (["ann"], ["31"])
    assert response["user"].unique().tolist() == ["ann", "1"]
    assert f"Not used: '{name}'" in response["notes"][0][0]


def test_distinct_attribute_names_take_linear_memory(model):
    def measure_peak_bytes(user_count):
        rows = [{"user": f"u{index}", "attributes": {f"key{index}": 1, "age": 30}} for index in range(user_count)]
        tracemalloc.start()
        try:
            assert f"{user_count:,} unknown user attributes" in send_rows(model, *rows, top=1)["notes"][0][0]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(10)  # loads the kernels
    assert measure_peak_bytes(2000) < 5 * measure_peak_bytes(500)


@pytest.mark.parametrize(
    ("row", "params", "expected_message"),
    [
        ({"user": "x" * 1001}, {}, "at most 1,000 characters"),
        ({"user": "a", "attributes": {"age": "1" * 10_001}}, {}, "at most 10,000 characters"),
        ({"user": "1", "time": "soon"}, {}, "time of a row must be .* got 'soon'"),
        ({"user": "1", "exclude": "5"}, {}, "must be an array"),
        ({"user": "1", "events": [{"item": "5"}]}, {}, "must have item and rating"),
        ({"user": "1", "events": [{"item": "5", "ratng": 5}]}, {}, "Did you mean rating"),
        ({"user": "1", "item": "2"}, {}, "predicts no ratings"),
        ({"user": "1", "similar_to": "2"}, {}, "`user` applies to users' lists"),
        ({"user": "1"}, {"new_items": "{"}, "`new_items` must be an object"),
        ({"user": "1"}, {"where": "genres!=" + "a|" * 5000}, "at most 10,000 characters"),
    ],
)
def test_invalid_request_raises(model, row, params, expected_message):
    with pytest.raises(UserError, match=expected_message):
        send_rows(model, row, **params)


def test_compile_kernels_does_not_refit(demo):
    model = TimeModel().fit(demo)
    with patch.object(TimeModel, "learn") as learn:
        compile_kernels(model)
    assert not learn.called


@pytest.mark.parametrize("dataset", ["demo", "demo-events"])
def test_warm_up_requests_are_valid(dataset, caplog):
    with caplog.at_level("DEBUG", "recsys.serving"):
        compile_kernels(make_model("item-knn").fit(load_dataset(dataset)))
    assert caplog.records == []
