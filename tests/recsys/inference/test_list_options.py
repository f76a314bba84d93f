from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from recsys import Ranker, UserError, load_dataset, make_model
from tests.builders import as_frame


@pytest.fixture(scope="module")
def items(demo):
    rng, item_count = np.random.default_rng(0), len(demo.items)
    columns = {
        "genres": demo.items.attributes["genres"],
        "price": np.where(rng.random(item_count) < 0.1, np.nan, rng.integers(1, 60, item_count) / 2),
        "series": np.where(rng.random(item_count) < 0.2, None, rng.integers(70, size=item_count).astype(str)),
    }
    return pd.DataFrame(columns, pd.Index(demo.items.ids, name="item"))


@pytest.fixture(scope="module")
def model(demo, items):
    return make_model("bias").fit(load_dataset(as_frame(demo), items=items))


@pytest.fixture(scope="module")
def full_list(model, items):
    return model.recommend(7, top=len(items))[["item"]].join(items, on="item")


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("price<10", "price < 10"),
        ("price >= 5; price <= 12.5", "5 <= price <= 12.5"),
        ("price=10", "price == 10"),
        ("price!=10", "price != 10"),
        ("price>1000", "price > 1000"),
        ({"price": "<10"}, "price < 10"),
        ("genres!=Comedy|Drama;price>20", "~genres.str.contains('Comedy|Drama') and price > 20"),
        ({"genres": ["Comedy", "Drama"]}, "genres.str.contains('Comedy|Drama')"),
    ],
)
def test_where_equals_a_filter_on_the_full_list(model, full_list, where, query):
    expected = full_list.query(query)["item"].head(15)
    assert model.recommend(7, top=15, where=where)["item"].tolist() == expected.tolist()


@pytest.mark.parametrize(("where", "message"), [("price<cheap", "with a number"), ("genres<3", "no value of genres")])
def test_invalid_comparison_raises(model, where, message):
    with pytest.raises(UserError, match=message):
        model.recommend(7, where=where)


@pytest.mark.parametrize("form", ["ids", "frame", "file", "file without header"])
def test_candidates_keep_the_order_of_the_full_list(model, full_list, tmp_path, form):
    expected = full_list["item"][[3, 20, 90]].tolist()
    candidates = [*reversed(expected), "absent"]
    if form != "ids":
        candidates = pd.DataFrame({"item": candidates})
    if form.startswith("file"):
        candidates.to_csv(tmp_path / "candidates.csv", index=False, header=form == "file")
        candidates = tmp_path / "candidates.csv"
    lists = model.recommend(7, candidates=candidates)
    assert lists["item"].tolist() == expected
    assert "1 unknown item in `candidates`" in lists.attrs["notes"][0]


def test_exclude_pairs_affects_only_its_users(model):
    lists = model.recommend(["7", "8", "nobody"], top=12)
    excluded = lists[(lists["user"] != "8") & (lists["rank"] <= 2)]
    expected = lists.drop(excluded.index).groupby("user").head(10)
    actual = model.recommend(["7", "8", "nobody"], exclude_pairs=excluded[["user", "item"]])
    assert actual[["user", "item"]].values.tolist() == expected[["user", "item"]].values.tolist()


def test_group_by_keeps_the_best_of_each_unrated_group(model, full_list, items):
    rated_series = set(items.loc[as_frame(model.data).query("user == '7'")["item"], "series"].dropna())
    is_first = full_list["series"].isna() | ~full_list["series"].duplicated()
    expected = full_list[is_first & ~full_list["series"].isin(rated_series)]["item"]
    assert model.recommend(7, top=len(items), group_by="series")["item"].tolist() == expected.tolist()


def test_diversity_lowers_the_similarity_within_a_list(model):
    def compute_similarity(diversity):
        lists = model.recommend(7, diversity=diversity)
        assert lists["item"].nunique() == 10
        assert lists["item"][0] == model.recommend(7)["item"][0]
        cosines = cosine_similarity(model.data.items.features[model.data.items.get_indices(lists["item"])])
        return np.mean([cosines[pair] for pair in combinations(range(10), 2)])

    assert compute_similarity(0) > compute_similarity(0.5) > compute_similarity(1)
    assert len(model.recommend(7, diversity=0.5, candidates=model.recommend(7, top=3)["item"])) == 3


@pytest.mark.parametrize("time", [1706724000, "1706724000", "2024-01-31T18:00", pd.Timestamp("2024-01-31 18:00")])
def test_request_time_reaches_the_query(demo, time):
    class TimeRanker(Ranker):
        def learn(self, train):
            pass

        def rank_scores(self, query):
            return np.repeat(np.nan_to_num(query.times)[:, None], len(self.data.items), axis=1)

    model = TimeRanker().fit(demo)
    assert set(model.recommend([7, 8], request_time=time)["score"]) == {1706724000}
    assert set(model.recommend([7, 8], request_time={7: time}).query("user == '7'")["score"]) == {1706724000}
    with pytest.raises(UserError, match="`request_time` must be"):
        model.recommend(7, request_time="soon")


def test_default_similarity_is_the_cosine_of_user_sets(model):
    cosines = cosine_similarity(model.data.rated.T)[3]
    cosines[3] = -1
    actual = model.get_similar_items(model.data.items.ids[3], top=5)
    assert list(actual) == ["item", "rank", "similar_item", "score"]
    np.testing.assert_allclose(actual["score"], np.sort(cosines)[:-6:-1], rtol=1e-5)
    np.testing.assert_allclose(
        actual["score"], cosines[model.data.items.get_indices(actual["similar_item"])], rtol=1e-5
    )


def test_new_item_is_compared_by_attributes(model, items):
    new_items = pd.DataFrame({"item": ["premiere"], "genres": ["Horror"]})
    actual = model.get_similar_items("premiere", top=3, new_items=new_items)
    assert items.loc[actual["similar_item"], "genres"].tolist() == ["Horror"] * 3
    with pytest.raises(UserError, match="Unknown item 'premiere'"):
        model.get_similar_items("premiere")


def test_diversity_of_a_large_pool_equals_the_pairwise_result(demo, monkeypatch):
    model = make_model("bias").fit(demo)
    expected = model.recommend([7, 8], 30, diversity=0.5)
    monkeypatch.setattr("recsys.inference.diversity._MAX_PAIRWISE_POOL_SIZE", 0)
    pd.testing.assert_frame_equal(model.recommend([7, 8], 30, diversity=0.5), expected)
