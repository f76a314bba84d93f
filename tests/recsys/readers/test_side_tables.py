import pandas as pd
import pytest

from recsys import UserError, load_dataset
from recsys.readers import encoder_selection

ROW_COUNT = 60
RATINGS = pd.DataFrame({"user": range(ROW_COUNT), "movieId": range(ROW_COUNT), "rating": [2, 4] * (ROW_COUNT // 2)})


def get_features(catalog, name):
    return {catalog.feature_names[index] for index in catalog.features[catalog.get_indices([name])].indices}


def load_users(tmp_path, text):
    (tmp_path / "users.csv").write_text(text, encoding="utf-8")
    return load_dataset(RATINGS, users=tmp_path / "users.csv")


def test_encoders_are_selected_and_unused_columns_noted():
    rows = range(ROW_COUNT)
    items = pd.DataFrame(
        {
            "Title": [f"Film {row}" for row in rows],
            "movie_id": rows,
            "year": [0, "unknown", *range(1962, 1960 + ROW_COUNT)],
            "studio": ["Big", "big", "Small"] * 20,
            "moods": ["dark|funny", "funny"] * 30,
            "shelf_id": [10, 20, 30] * 20,
            "url": [f"example.org/{row}" for row in rows],
            "plot": ["a long story that goes on and on", "another story that has many more words"] * 30,
            "fax": "?",
            "planet": "Earth",
        }
    )
    data = load_dataset(RATINGS, items=items)
    encoders = {encoder.name: encoder for encoder in data.items.encoders}
    assert {name: encoder.kind for name, encoder in encoders.items()} == {
        "year": "number",
        "studio": "category",
        "moods": "tags",
        "shelf_id": "category",
    }
    assert (encoders["studio"].levels, encoders["moods"].levels) == (("big", "small"), ("funny", "dark"))
    assert min(encoders["year"].edges) > 1960
    assert (data.items.get_title(0), data.items.attributes["url"][0]) == ("Film 0", "example.org/0")
    assert "url (near-unique), plot (free text), fax (empty), planet (constant)" in data.notes[-1]
    assert "1 not a number, such as 'unknown'" in data.notes[-1]


def test_missing_values_and_absent_users_have_no_features(tmp_path):
    data = load_users(tmp_path, "id,job\n0,none\n1,cook\n2,?\n3,NULL\n4,\nextra,cook\n")
    assert [get_features(data.users, name) for name in range(6)] == [{"job none"}, {"job cook"}, *[set()] * 4]
    assert get_features(data.users, "extra") == {"job cook"}
    assert "1 have no ratings; 55 users with ratings are not in it" in data.notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        "user,income\n0,1250.5\n1,900\n",
        "user;income\n0;1.250,5\n1;900\n",
        'user,income\n0,"$1,250.5"\n1,$900\n',
        "Survey\n\nincome;User ID\n1 250,5 €;0\n900 €;1\n",
        ",kunde,income\n0,1,900\n1,0,1250.5\n",
    ],
)
def test_number_formats_and_id_columns_are_recognized(tmp_path, text):
    assert load_users(tmp_path, text).users.attributes["income"][:2] == ["1250.5", "900"]


@pytest.mark.parametrize("genres", ["Drama|Sci-Fi", "Drama, Sci-Fi", "['Drama', 'Sci-Fi']", ["Sci-Fi", "Drama"]])
def test_lists_become_tags(genres):
    data = load_dataset(RATINGS, items=pd.DataFrame({"item": [0, 1], "genres": [genres, "Drama"]}))
    assert get_features(data.items, 0) == {"genres drama", "genres sci-fi"}


def test_rows_that_share_an_id_are_joined(tmp_path):
    data = load_users(tmp_path, "user,cuisine\n0,thai\n1,thai\n0,greek\n")
    assert get_features(data.users, 0) == {"cuisine greek", "cuisine thai"}
    assert "1 repeated row merged" in data.notes[-1]


def test_large_table_keeps_its_most_frequent_levels(monkeypatch):
    authors = ["a"] * 500 + ["b"] * 300 + ["c"] * 3 + ["d"] * 2 + [f"rare{row}" for row in range(300)]
    items = pd.DataFrame({"item": range(len(authors)), "author": authors})
    assert load_dataset(RATINGS, items=items).items.encoders[0].levels == ("a", "b", "c")
    monkeypatch.setattr(encoder_selection, "MAX_LEVELS", 2)
    assert load_dataset(RATINGS, items=items).items.encoders[0].levels == ("a", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,age\n001,30\n002,40\n", "No column of users.csv holds the user ids.*'001'"),
        ("age,job\n30,cook\n30,clerk\n", "No column of users.csv holds the user ids"),
        ("user,age\n1,30\n,40\n", "users.csv, line 3: there is no id"),
    ],
)
def test_table_without_matching_ids_raises(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load_users(tmp_path, text)


def test_id_column_has_distinct_values():
    songs = pd.DataFrame({"artist_id": [1, 1, 2], "id": [0, 1, 2]})
    assert load_dataset(RATINGS, items=songs).items.attributes["artist_id"][:2] == ["1", "1"]


def test_pandas_intervals_are_categories():
    users = pd.DataFrame({"user": [0, 1], "age": pd.cut([3, 40], [0, 10, 50])})
    assert get_features(load_dataset(RATINGS, users=users).users, 1) == {"age (10, 50]"}
