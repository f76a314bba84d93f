"""Similar items from the factor models."""

import pandas as pd
import pytest

from tests.recsys.models.series_data import get_series, make_series_tables
from tests.recsys.models.test_contract import create_model


@pytest.mark.parametrize("name", ["hybrid", "svd", "svdpp", "nmf", "myfm"])
def test_similar_items_are_of_the_same_series_and_not_those_with_one_rating(name):
    single_ratings = pd.DataFrame({"user": [f"u{user}" for user in range(100)], "rating": 5})
    single_ratings["item"] = "single-" + single_ratings["user"]
    ratings = make_series_tables()["ratings"]
    similar = create_model(name).fit(pd.concat([ratings, single_ratings])).get_similar_items(set(ratings["item"]), 3)
    assert (get_series(similar["item"]) == get_series(similar["similar_item"])).mean() > 0.9
    assert "single" not in set(get_series(similar["similar_item"]))
