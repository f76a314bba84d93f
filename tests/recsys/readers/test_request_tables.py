import pandas as pd
import pytest

from recsys import UserError
from recsys.readers.request_tables import read_attributes, read_pairs, read_ratings


def test_ratings_have_string_ids_and_one_row_per_pair():
    rows = pd.DataFrame({"User": [7, 8, 7], "item": ["b", "a", "b "], "rating": [1, 0, 5]})
    assert read_ratings(rows).to_dict("list") == {"user": ["8", "7"], "item": ["a", "b"], "rating": [0, 5]}


@pytest.mark.parametrize("text", ["item,rating\n50,4\n", "50,4\n", "rating,movieId,comment\n4,50,good\n"])
def test_default_user_replaces_the_user_column(tmp_path, text):
    (tmp_path / "mine.csv").write_text(text)
    rows = read_ratings(tmp_path / "mine.csv", default_user="me")
    assert rows.to_dict("list") == {"user": ["me"], "item": ["50"], "rating": [4]}


def test_user_column_is_required_without_default_user():
    with pytest.raises(UserError, match="holds the user"):
        read_ratings(pd.DataFrame({"item": [1], "rating": [4]}))


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("item,rating,user\nx,four,b\ny,,a\nx,1,b\n", None),
        ("b,x\na,y\n\nb,x\n", None),
        ("b,x,4\na,y,5\nb,x,1\n", None),
        ("b,x,900000000\na,y,900000001\nb,x,900000002\n", [9e8, 9e8 + 1, 9e8 + 2]),
        ("b,x,4,900000000\na,y,5,900000001\nb,x,1,900000002\n", [9e8, 9e8 + 1, 9e8 + 2]),
    ],
)
def test_pairs_keep_order_and_repeats(tmp_path, text, times):
    (tmp_path / "pairs.csv").write_text(text)
    pairs = read_pairs(tmp_path / "pairs.csv").to_dict("list")
    assert pairs == {"user": ["b", "a", "b"], "item": ["x", "y", "x"]} | ({"time": times} if times else {})


def test_attribute_names_are_matched_to_the_catalog(demo):
    rows = pd.DataFrame({"UserID": [901, 902], "AGE": [24, None], "hat": "red"})
    catalog = read_attributes(rows, "user", demo.users)
    assert (catalog.ids, catalog.attributes) == (["901", "902"], {"age": ["24", None]})
    encoded = demo.users.select(catalog.ids, catalog)
    assert [encoded.feature_names[index] for index in encoded.features.indices] == ["age from 20"]


def test_single_attribute_row_needs_no_id_column(demo, tmp_path):
    (tmp_path / "me.csv").write_text("Gender,Age\nF,24\n")
    catalog = read_attributes(tmp_path / "me.csv", "user", demo.users, default_id="me")
    assert (catalog.ids, catalog.attributes) == (["me"], {"gender": ["F"], "age": ["24"]})
    with pytest.raises(UserError, match="no column of user ids"):
        read_attributes(pd.DataFrame({"age": [1, 2]}), "user", demo.users, default_id="me")


def test_unknown_attributes_raise_with_the_valid_names(demo):
    with pytest.raises(UserError, match="title, genres, year"):
        read_attributes(pd.DataFrame({"item": ["new"], "colour": ["red"]}), "item", demo.items)
