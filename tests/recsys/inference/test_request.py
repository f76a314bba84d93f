"""The tables and ids of a request: what is matched, and what is reported as unused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys import Ranker, UserError, load_dataset, make_model
from recsys.data.catalog import Catalog
from recsys.inference.request import RequestData

TITLES = ["Matrix, The (1999)", "Heat (1995)", "Heat (1972)", "Amélie (Le Fabuleux destin) (2001)", "300 (2007)"]


class HistoryRecorder(Ranker):
    def learn(self, train):
        pass

    def rank_scores(self, query):
        type(self).history = query.history
        return np.zeros((len(query), len(self.data.items)))


@pytest.fixture(scope="module")
def model(demo):
    return make_model("bias").fit(demo)


@pytest.fixture(scope="module")
def films():
    ids = [1, 2, 3, 300, 5]
    ratings = pd.DataFrame({"user": "ann", "item": ids, "rating": [1, 2, 3, 4, 5]})
    return load_dataset(ratings, items=pd.DataFrame({"item": ids, "title": TITLES}))


def read_new_ratings(data, **columns):
    request = RequestData.read(data, None, pd.DataFrame(columns), None, None)
    return dict(zip(request.new_ratings["item"], request.new_ratings["rating"], strict=True)), " ".join(request.notes)


def join_notes(result):
    return " ".join(result.attrs["notes"])


def test_predict_keeps_the_index_and_every_row(model):
    pairs = pd.DataFrame({"user": [1, 2, None, 1, None], "item": [5, 6, None, 5, 7]}, index=[9, 3, 4, 9, 0])
    predictions = model.predict(pairs)
    assert predictions.index.equals(pairs.index)
    expected = model.predict(pairs.dropna().reset_index(drop=True)).prediction.tolist()
    np.testing.assert_array_equal(predictions.prediction, [*expected[:2], np.nan, expected[2], np.nan])
    assert "2 rows with a missing id" in join_notes(predictions)


def test_predict_notes_unknown_ids_with_a_hint(model):
    notes = join_notes(model.predict(pd.DataFrame({"user": ["007", "1"], "item": ["1", "05"]})))
    for expected in ("1 unknown user, such as '007'", "Did you mean '7' for '007'", "Did you mean '5' for '05'"):
        assert expected in notes
    assert model.predict(pd.DataFrame({"user": [1], "item": [1]})).attrs["notes"] == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            {"new_ratings": {"user": [7, 8, 8], "item": [1, 2, 3], "rating": 4}},
            "2 rows of `new_ratings` for users that",
        ),
        ({"new_ratings": {"user": [8], "item": [1], "rating": 4}}, "1 row of `new_ratings` for users that"),
        ({"new_ratings": {"item": ["1", "02"], "rating": 4}}, "Did you mean '2' for '02'"),
        ({"new_users": {"user": [8], "age": 30}}, "1 row of `new_users` for users that were not requested"),
        ({"new_users": {"age": [30], "ocupation": "artist"}}, "Did you mean 'occupation' for 'ocupation'"),
        ({"new_users": {"occupation": ["artsit"]}}, "occupation = 'artsit'"),
    ],
)
def test_unused_input_is_noted(model, arguments, expected):
    assert expected in join_notes(
        model.recommend(7, **{name: pd.DataFrame(table) for name, table in arguments.items()})
    )


def test_request_tables_take_the_reader_options(model):
    ratings = pd.DataFrame({"who": "me", "what": [1, 2, 3], "mark": [5, 0, 2]})
    options = {"user_column": "who", "item_column": "what", "rating_column": "mark"}
    with pytest.raises(UserError, match=r"index 1: '0'.*1 to 5.*`missing_values=0`"):
        model.recommend(new_ratings=ratings, **options)
    lists = model.recommend(top=200, new_ratings=ratings, missing_values=0, **options)
    assert (set(lists.user), set(lists.item) & {"1", "2", "3"}) == ({"me"}, {"2"})
    pairs = pd.DataFrame({"user": ["me"], "item": [2]})
    prediction = model.predict(pairs, new_ratings=ratings, missing_values=0, **options).prediction[0]
    assert prediction == lists.set_index("item").prediction["2"]
    with pytest.raises(UserError, match="Did you mean item_column"):
        model.recommend(item_colum="what")


@pytest.mark.parametrize("columns", [["name", "item", "rating"], ["item", "rating", "login"]])
@pytest.mark.parametrize("items", [[1, 2, 1, 3], [1, 2, 3, 4]])
def test_several_users_under_an_unknown_name_raise(model, columns, items):
    users = ["ann", "ann", "bob", "bob"]
    ratings = pd.DataFrame({"name": users, "login": users, "item": items, "rating": 4})[columns]
    with pytest.raises(UserError, match=r"may be one.*`user_column=") as error:
        model.recommend(new_ratings=ratings)
    assert set(model.recommend(new_ratings=ratings, user_column=str(error.value).split("'")[1]).user) == {"ann", "bob"}
    assert set(model.recommend(new_ratings=ratings, user_column="none").user) == {"new user"}


def test_diary_is_matched_by_title_and_year(films):
    ratings, notes = read_new_ratings(
        films,
        Name=["The Matrix", "heat", "Amelie", "300", "5", "Heat", "Heat"],
        Year=[1999, 1972, 2001, 2006, 2003, None, 1995],
        Rating=[5, 4, 3, 2, 1, 1, None],
    )
    assert ratings == {"1": 5, "3": 4, "300": 3, "5": 2}
    assert "7 rows read: 4 kept, 1 row with no rating dropped, 2 rows with no single matching item" in notes


def test_ids_of_another_site_are_not_matched(films):
    columns = {"Book Id": [2, 1, 77], "Title": ["The Matrix", "Emma", "300"], "My Rating": [5, 4, 3]}
    assert read_new_ratings(films, **columns)[0] == {"1": 5, "5": 3}


def test_ids_and_titles_may_be_mixed(films):
    assert read_new_ratings(films, item=["300", "2", "Heat (1972)", "1"], rating=[5, 4, 3, 2])[0] == {
        "300": 5, "2": 4, "3": 3, "1": 2,
    }  # fmt: skip


@pytest.mark.parametrize("suffix", ["", ".0"])
@pytest.mark.parametrize("spell", [int, float, "{}".format, "{}.0".format])
def test_ids_match_a_model_with_or_without_a_decimal_point(demo, model, suffix, spell):
    users, items = (Catalog([entity_id + suffix for entity_id in catalog.ids]) for catalog in (demo.users, demo.items))
    renamed = make_model("bias").fit(replace(demo, users=users, items=items))
    pairs = pd.DataFrame({"user": [spell(7)], "item": [spell(9)]})
    assert renamed.predict(pairs).prediction[0] == model.predict(pd.DataFrame({"user": [7], "item": [9]})).prediction[0]
    first, second = model.recommend(7, top=2).item
    assert renamed.recommend(spell(7), top=1, exclude=[spell(int(first))]).item[0] == second + suffix
    lists = renamed.recommend(spell(7), new_ratings=pairs.assign(item=[spell(int(first))], rating=3))
    assert first + suffix not in set(lists.item)


def test_new_events_are_appended_with_their_types():
    model = HistoryRecorder().fit(load_dataset("demo-events", target_events="purchase"))
    events = pd.DataFrame({"item": [5, 3, 5], "event": ["view", "VIEW", "purchase"], "time": 1.6e9})
    items = set(model.recommend(top=500, new_ratings=events).item)
    history = HistoryRecorder.history.take(HistoryRecorder.history.chronological_order)
    assert history.items.id_array[history.pairs.items].tolist() == ["5", "3", "5"]
    assert (history.events.types.tolist(), items & {"3", "5"}) == ([0, 0, 2], {"3"})
    assert "read as 'purchase'" in join_notes(model.recommend(new_ratings=events[["item"]]))
    with pytest.raises(UserError, match="Unknown event type"):
        model.recommend(new_ratings=events.assign(event="wish"))
