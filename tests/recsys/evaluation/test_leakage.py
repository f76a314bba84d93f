from functools import cache

import numpy as np
import pandas as pd
import pytest

from recsys import cross_validate, load_dataset, make_model
from recsys.data.demo import synthetic
from recsys.evaluation.leakage import find_leaks
from tests.builders import as_frame

AGGREGATES = {
    "mean": lambda ratings: ratings.mean(),
    "mean to one decimal": lambda ratings: ratings.mean().round(1),
    "half stars": lambda ratings: (2 * ratings.mean()).round() / 2,
    "percent": lambda ratings: (20 * ratings.mean()).round().astype(int).astype(str) + "%",
    "bayesian mean": lambda ratings: (ratings.sum() + 35) / (ratings.size() + 10),
    "mean of most ratings": lambda ratings: ratings.agg(lambda values: values[len(values) // 20 :].mean()),
    "tier": lambda ratings: pd.qcut(ratings.mean(), 3, ["poor", "fair", "good"]).astype(str),
    "count": lambda ratings: ratings.size(),
    "log count": lambda ratings: np.log(ratings.size()).round(2),
    "sales rank": lambda ratings: ratings.size().rank(ascending=False, method="first"),
    "like count": lambda ratings: ratings.agg(lambda values: (values >= 4).sum()),
    "standard deviation": lambda ratings: ratings.std().round(3),
}


@cache
def get_ratings(is_sparse):
    return as_frame(synthetic(1500, 1000, 9000) if is_sparse else load_dataset("demo"))


def list_leaks(ratings, role, values):
    table = pd.DataFrame({"x": values}).rename_axis(role).reset_index()
    data = load_dataset(ratings, **{f"{role}s": table})
    assert [encoder.name for encoder in getattr(data, f"{role}s").encoders] == ["x"]
    return list(find_leaks(data)[role])


@pytest.mark.parametrize("is_sparse", [False, True], ids=["demo", "sparse"])
@pytest.mark.parametrize("name", AGGREGATES)
def test_item_aggregate_is_detected_under_any_name(name, is_sparse):
    ratings = get_ratings(is_sparse)
    assert list_leaks(ratings, "item", AGGREGATES[name](ratings.groupby("item")["rating"])) == ["x"]


@pytest.mark.parametrize("name", ["mean", "count"])
def test_user_aggregate_is_detected(name):
    ratings = get_ratings(False)
    assert list_leaks(ratings, "user", AGGREGATES[name](ratings.groupby("user")["rating"])) == ["x"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("level_count", [2, 5, 200])
@pytest.mark.parametrize("effect", [0.1, 0.3, 1])
def test_cause_of_the_ratings_is_kept(effect, level_count, seed):
    """The attribute is all that determines an item's ratings and its popularity."""
    rng = np.random.default_rng(seed)
    price = rng.integers(level_count, size=200) / (level_count - 1) * 2 - 1
    users, items = np.nonzero(rng.random((300, 200)) < 0.2 + 0.1 * effect * price)
    values = (3 + effect * price[items] + rng.normal(0, 0.7, len(items))).round().clip(1, 5)
    assert list_leaks(pd.DataFrame({"user": users, "item": items, "rating": values}), "item", price) == []


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m"])
def test_movielens_attributes_are_kept(real_data, name):
    assert find_leaks(load_dataset(real_data(name))) == {"user": {}, "item": {}}


def test_evaluation_omits_the_aggregate_with_a_note(demo):
    ratings, items = (
        get_ratings(False),
        pd.DataFrame({"item": demo.items.ids, "genres": demo.items.attributes["genres"]}),
    )
    leaking_items = items.join(ratings.groupby("item")["rating"].mean().rename("quality"), on="item")
    expected, actual = (
        cross_validate(make_model("hybrid", samples=8), load_dataset(ratings, items=table), split="cold-items", folds=1)
        for table in (items, leaking_items)
    )
    pd.testing.assert_frame_equal(actual, expected)
    assert "'quality': its values follow each item's mean rating" in actual.attrs["notes"][-1]
