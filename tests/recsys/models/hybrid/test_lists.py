"""The hybrid's lists on data with known structure: dislikes, reasons, attributes and similar items."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from recsys import Hybrid, load_dataset
from recsys.models.hybrid.retrieval import user_attributes
from tests.builders import as_frame
from tests.recsys.models.series_data import get_series, load_series_data, make_series_tables


@pytest.fixture(scope="module")
def model():
    return Hybrid(samples=30).fit(load_series_data())


@pytest.mark.parametrize(("low", "step"), [(1, 1), (0, 0.25), (-10, 5)])
def test_dislikes_and_likes_of_the_same_items_give_different_lists(low, step):
    ratings = make_series_tables()["ratings"]
    model = Hybrid(samples=30).fit(ratings.assign(rating=low + step * (ratings["rating"] - 1)))
    lists = [
        model.recommend(top=6, new_ratings=pd.DataFrame({"item": ["s2-0", "s2-1", "s2-2", "s2-3"], "rating": rating}))
        for rating in (low + 4 * step, low)
    ]
    assert [(get_series(table["item"]) == "s2").sum() for table in lists] == [6, 0]


def test_reasons_cite_only_relevant_ratings(model):
    lists = model.recommend(explain=True)
    cited = lists.assign(item=lists["reason"].map(re.compile(r"(s\d+-\d+) \(\d\)").findall)).explode("item").dropna()
    assert len(cited) > len(lists)
    assert set(cited.merge(as_frame(model.data), how="left", on=["user", "item"])["rating"]) == {4, 5}


def test_reason_mentions_neutral_ratings_without_citing_them(model):
    ratings = pd.DataFrame({"item": ["s2-0", "s2-1"], "rating": 3})
    assert "none that you rated highly" in model.recommend(top=1, new_ratings=ratings, explain=True)["reason"].item()


def test_item_without_ratings_reaches_only_users_who_like_its_attributes(model):
    ratings = pd.DataFrame(
        [(series, f"{series}-{volume}", 5) for series in ("s2", "s3") for volume in range(5)],
        columns=["user", "item", "rating"],
    )
    new_items = pd.DataFrame({"item": ["new"], "author": "author 2"})
    lists = model.recommend(new_ratings=ratings, new_items=new_items, explain=True).query("item == 'new'")
    assert lists["user"].tolist() == ["s2"]
    assert lists["reason"].item().startswith("Because you rated s2-")


def test_user_without_ratings_gets_the_items_of_users_with_the_same_attribute(model):
    users = pd.DataFrame({"user": ["ann", "bob"], "country": ["country 1", "country 4"]})
    lists = model.recommend(top=5, new_users=users)
    assert get_series(lists["item"]).tolist() == ["s1"] * 5 + ["s4"] * 5
    assert lists["personal"].all()


def test_user_attribute_model_matches_ridge_regression_and_shrinks_a_random_attribute():
    tables = make_series_tables()
    users = tables["users"].assign(team=np.random.default_rng(1).choice(list("abcd"), len(tables["users"])))
    data = load_dataset(tables["ratings"], users=users)
    fitted = user_attributes.UserAttributeModel.from_dataset(data)
    features = data.users.features.toarray().astype(float)
    penalties = (np.linalg.inv(fitted.inverse_gram).diagonal()[:-1] - features.sum(axis=0)).clip(1)
    is_country = data.users.feature_groups == 0
    assert penalties[~is_country].min() > 10 * penalties[is_country].max()

    design, targets = features / np.sqrt(penalties), data.rated.toarray() / np.sqrt(data.user_counts)[:, None]
    expected = user_attributes.AFFINITY_WEIGHT * Ridge(alpha=1).fit(design, targets).predict(design).clip(0)
    np.testing.assert_allclose(fitted.compute_affinity(data.users.features, np.zeros(len(users))), expected, atol=1e-5)
