import re

import numpy as np
import pandas as pd
import pytest

from recsys import Model, Query, UserError, make_model
from recsys.data.updates import select_users
from recsys.inference.options import ListOptions
from tests.builders import as_frame


@pytest.fixture(scope="module")
def model(demo):
    return make_model("bias").fit(demo)


def test_integer_id_matches_string_id(model):
    pd.testing.assert_frame_equal(model.recommend(7), model.recommend("7"))
    assert set(model.recommend(7).user) == {"7"}


@pytest.mark.parametrize("text", [7.0, np.float64(7), " 7 "])
def test_argument_id_is_normalized_like_a_table_cell(model, text):
    assert model.predict(pd.DataFrame({"user": [text], "item": [1]})).user[0] == "7"
    pd.testing.assert_frame_equal(model.recommend(text), model.recommend("7"))


def test_ties_are_broken_by_catalog_order(demo):
    model = make_model("global-mean").fit(demo)
    rated = set(as_frame(demo).query("user == '7'").item)
    assert model.recommend(7).item.tolist() == sorted(set(demo.items.ids) - rated)[:10]


def test_filters(model, demo):
    genres = dict(zip(demo.items.ids, demo.items.attributes["genres"], strict=True))
    genre = genres[demo.items.ids[0]].split("|")[0]
    unfiltered = model.recommend(7, top=500).item.tolist()
    matching = [item for item in unfiltered if genre in genres[item].split("|")]
    actual = model.recommend(7, top=500, where={"Genres": genre.upper()}, exclude=[matching[0]])
    assert actual.item.tolist() == matching[1:]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"top": 0}, "`top` must be greater than or equal to 1, got 0"),
        ({"where": {"genre": "x"}}, "Did you mean genres"),
        ({"where": {"genres": "opera"}}, "Unknown value of genres"),
        ({"new_ratings": pd.DataFrame({"item": ["1"], "rating": [9]})}, "on the model's scale"),
        ({"new_ratings": pd.DataFrame({"item": ["x"], "rating": [3]})}, "unknown items"),
    ],
)
def test_invalid_argument_raises(model, arguments, message):
    with pytest.raises(UserError, match=message):
        model.recommend(**arguments)


def test_recommend_raises_when_not_fitted():
    with pytest.raises(UserError, match="fit"):
        make_model("bias").recommend(1)


def test_failed_refit_leaves_the_model_unfitted(demo):
    model = make_model("ghrs", k=6, epochs=2).fit(demo)
    with pytest.raises(UserError, match="distinct users"):
        model.fit(as_frame(demo).query("user in ['1', '2', '3']"))
    with pytest.raises(UserError, match="not fitted"):
        model.recommend(1)


def test_cold_user_gets_popular_items_and_a_note(demo):
    lists = make_model("fcnhsmra").fit(demo).recommend("nobody", explain=True)
    relevant_counts = as_frame(demo).query("rating >= 4").item.value_counts()
    assert lists.score.tolist() == relevant_counts.head(10).tolist() == relevant_counts[lists.item].tolist()
    assert "Not personal for user 'nobody'" in lists.attrs["notes"][0]


def test_new_rating_replaces_existing_rating(model, demo):
    user_ratings = as_frame(demo).query("user == '7'")
    pair = user_ratings[["user", "item"]].head(1)
    unchanged, lowered = (
        model.predict(pair, new_ratings=table).prediction.iloc[0]
        for table in (user_ratings, user_ratings.assign(rating=1))
    )
    assert unchanged == pytest.approx(model.predict(pair).prediction.iloc[0])
    assert lowered < unchanged - 1


@pytest.mark.parametrize("name", ["ghrs", "fcnhsmra", "bias"])
def test_folding_in_a_known_user_reproduces_their_list(demo, name):
    model = make_model(name).fit(demo)
    users = demo.users.ids[:20]
    folded = model.for_users(select_users(demo, demo.users.select(users)))
    scores = (candidate.rank_scores(Query.from_dataset(demo, np.arange(20))) for candidate in (folded, model))
    np.testing.assert_allclose(*scores)


def test_ghrs_reasons_give_the_clusters_real_ratings(demo):
    model = make_model("ghrs", k=3, epochs=5, rank_by="prediction").fit(demo)
    labels = pd.Series(model.memberships.argmax(axis=1), demo.users.ids)
    cluster_ratings = as_frame(demo).loc[lambda frame: labels[frame.user].to_numpy() == labels["7"]]
    for row in model.recommend(7, explain=True).itertuples():
        ratings = cluster_ratings[cluster_ratings.item == row.item].rating
        assert f"gave it {ratings.mean():.2f} on average, from {len(ratings)} rating" in row.reason


def test_neighbor_reasons_quote_a_real_rating(demo):
    model = make_model("fcnhsmra", rank_by="prediction").fit(demo)
    ratings = as_frame(demo).set_index(["user", "item"]).rating
    for row in model.recommend(7, explain=True).itertuples():
        shift, user, rating = re.search(r"rated it (\S+) .* user (\S+), gave (\d)", row.reason).groups()
        assert ratings[user, row.item] == float(rating)
        assert float(shift) == pytest.approx(row.score - np.mean(ratings["7"]), abs=0.006)


def test_unused_attributes_of_a_known_item_get_a_note(model):
    lists = model.recommend(7, new_items=pd.DataFrame({"item": ["premiere", "1"], "genres": "Comedy"}))
    assert "1 new item that the model already has, such as '1'" in lists.attrs["notes"][0]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("Toy Story (1995), Heat (1995)", ("Toy Story (1995)", "Heat (1995)")),
        ("(500) Days of Summer (2009)", ("(500) Days of Summer (2009)",)),
        ("""'71,"Birds, The (1963)\"""", ("'71", "Birds, The (1963)")),
        ('["1", "50"]', ("1", "50")),
        ("('1', '50')", ("1", "50")),
        ("()", ()),
    ],
)
def test_exclude_preserves_id_text(text, ids):
    assert ListOptions.from_options(exclude=text).exclude == ids


def test_repeated_where_attribute_raises():
    with pytest.raises(UserError, match="twice"):
        ListOptions.from_options(where="genres=Comedy;genres=Drama")


def test_where_accepts_command_line_syntax(model):
    text, from_mapping = (model.recommend(7, where=where) for where in ("genres=Comedy", {"genres": "Comedy"}))
    pd.testing.assert_frame_equal(text, from_mapping)


def test_ratings_without_a_user_column_belong_to_the_only_new_user(model):
    ratings, profile = pd.DataFrame({"item": [1, 2], "rating": [5, 1]}), pd.DataFrame({"user": ["me"], "age": [30]})
    lists = model.recommend(top=1000, new_ratings=ratings, new_users=profile)
    assert set(lists.user) == {"me"}
    assert not {"1", "2"} & set(lists.item)


def test_estimate_of_the_wrong_shape_raises(model, monkeypatch):
    monkeypatch.setattr(model, "estimate", lambda pairs: 3.0)
    with pytest.raises(UserError, match="one number per pair"):
        model.recommend(7)


class Clock(Model):
    """Prefers the item whose index is the request's time."""

    def learn(self, train):
        pass

    def estimate(self, pairs):
        return np.full(len(pairs), np.nan) if pairs.times is None else -np.abs(pairs.items - pairs.times)


def test_default_ranking_passes_the_request_time_and_rejects_nan(demo):
    model = Clock().fit(demo)
    assert model.recommend("nobody", 1, request_time=3)["item"].tolist() == [demo.items.ids[3]]
    with pytest.raises(UserError, match="got NaN"):
        model.recommend(7)
