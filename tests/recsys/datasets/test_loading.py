"""Ids, scales, repeats, test files and the named data sets."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recsys import UserError, load_dataset
from recsys.data.demo import synthetic


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="ratings.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def get_ratings(data):
    pairs = zip(data.users.id_array[data.pairs.users], data.items.id_array[data.pairs.items], strict=True)
    return dict(zip(pairs, data.ratings, strict=True))


def test_ids_are_preserved(write_file):
    ids = ["7", "007", "7.0", "NA", "1000000000000"]
    data = load_dataset(write_file("user,item,rating\n" + "".join(f"{name},{name},3\n" for name in ids)))
    assert data.users.ids == data.items.ids == sorted(ids)
    assert data.users.ids[data.users.get_indices([7])[0]] == "7"
    assert any("look alike" in note for note in data.notes)


@pytest.mark.parametrize(
    ("levels", "relevant"),
    [
        ([0, 1], 1),
        ([0, 1, 2], 2),
        (np.arange(1, 11) / 2, 4),
        (range(1, 11), 8),
        (range(-10, 11), 5),
        ([3, 3], 3),
    ],
)
def test_every_level_of_a_scale_is_a_rating(write_file, levels, relevant):
    data = load_dataset(write_file("".join(f"ann,film{index:02},{level}\n" for index, level in enumerate(levels))))
    assert data.ratings.tolist() == list(levels)
    assert (data.scale.low, data.scale.high, data.scale.relevant) == (min(levels), max(levels), relevant)


def test_repeated_pair_keeps_its_latest_rating_in_any_order():
    rows = pd.DataFrame(
        [("a", "x", 5, 10), ("a", "x", 2, 30), ("a", "x", 4, None), ("b", "x", 1, 7), ("b", "x", 3, 7)],
        columns=["user", "item", "rating", "time"],
    )
    for seed in range(6):
        data = load_dataset(rows.sample(frac=1, random_state=seed))
        assert get_ratings(data) == {("a", "x"): 2, ("b", "x"): 3}
    assert "3 repeated rows merged" in data.notes[0]


def test_repeated_pair_without_times_keeps_the_last_row(write_file):
    assert get_ratings(load_dataset(write_file("a,x,5\na ,x,2\n"))) == {("a", "x"): 2}


def test_rows_with_no_rating_are_counted(write_file):
    data = load_dataset(write_file("user,item,rating\na,x,0\nb,y,\nc,z,NULL\n"))
    assert (get_ratings(data), data.users.ids) == ({("a", "x"): 0}, ["a"])
    assert "2 rows with no rating" in data.notes[0]


def test_test_table_adds_ids_and_removes_shared_pairs_from_training(write_file):
    data = load_dataset(write_file("a,x,2\na,y,3\nb,x,4\n"), test=write_file("a,y,1\nnew,z,5\n", "test.csv"))
    assert get_ratings(data.subset(data.predefined_folds == -1)) == {("a", "x"): 2, ("b", "x"): 4}
    assert get_ratings(data.subset(data.predefined_folds == 0)) == {("a", "y"): 1, ("new", "z"): 5}
    assert (data.scale.low, data.scale.high) == (1, 5)
    assert "1 of these pairs" in data.notes[-1]


def test_test_table_equal_to_training_raises(write_file):
    with pytest.raises(UserError, match="Every training pair"):
        load_dataset(write_file("a,x,2\n"), test=write_file("a,x,2\n", "test.csv"))


def test_row_order_changes_only_the_source_indices(demo):
    pairs = demo.pairs
    rows = pd.DataFrame({"user": pairs.users, "item": pairs.items, "rating": demo.ratings, "time": pairs.times})
    tables = {
        "dataset": rows[:9000],
        "test": rows[9000:],
        "users": pd.DataFrame(demo.users.attributes).rename_axis("user"),
    }
    metadata, arrays = load_dataset(**tables).to_bundle()
    shuffled = {role: table.sample(frac=1, random_state=0) for role, table in tables.items()}
    other_metadata, other_arrays = load_dataset(**shuffled).to_bundle()
    assert metadata == other_metadata
    assert arrays.pop("source_indices").tolist() != other_arrays.pop("source_indices").tolist()
    np.testing.assert_equal(arrays, other_arrays)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Export\n\nuser,item,rating\na,x,4\n\nb,x,four\n", "ratings.csv, line 6: 'four'"),
        ("1,2,four\n1,3,4\n", "ratings.csv, line 1: 'four'"),
        ("a,x,4\nb,x,inf\n", "ratings.csv, line 2: 'inf'"),
        ("1,4,31\n1,5,1193\n", "ratings.csv, line 2: '1193'.*looks like an id"),
        (
            "".join(f"u{item % 3},{item % 5 + 1},{item}\n" for item in range(40)),
            "line 40: '39'.*looks like an id",
        ),
        ("".join(f"a,i{item},{item % 5 + 1}\n" for item in range(40)) + "b,x,99\n", "line 41: '99'.*1 to 5"),
    ],
)
def test_invalid_rating_raises_with_file_line_and_value(write_file, text, message):
    with pytest.raises(UserError, match=message):
        load_dataset(write_file(text))


def test_invalid_data_frame_value_is_located_by_index():
    with pytest.raises(UserError, match="DataFrame, index 12: 'four'"):
        load_dataset(pd.DataFrame({"user": [1, 2], "item": [1, 2], "rating": [4, "four"]}, index=[11, 12]))


def test_loading_prints_nothing_and_notes_the_columns(write_file, capfd):
    data = load_dataset(write_file("userId,movieId,stars,mood\n1,2,0.5,x\n1,3,4,y\n"))
    assert capfd.readouterr() == ("", "")
    assert data.notes == (
        "Read ratings.csv: 2 ratings from 0.5 to 4 by 1 user of 2 items; "
        "user = userId, item = movieId, rating = stars; ignored mood.",
    )


def test_directory_with_movielens_layout(write_file, tmp_path):
    write_file("1::10::5::978300760\n2::10::3::978300761\n", "ratings.dat")
    write_file("1::F::1::10::48067\n2::M::56::16::T8H1N\n", "users.dat")
    write_file('10::"Quoted": A Film (1995)::Comedy|Drama\n11::Unrated (1950)::Drama\n', "movies.dat")
    data = load_dataset(tmp_path)
    assert (data.name, data.predefined_folds) == (tmp_path.name, None)
    assert data.users.attributes["occupation"] == ["K-12 student", "self-employed"]
    assert [encoder.name for encoder in data.users.encoders if encoder.location] == ["region"]
    assert (data.items.get_title(0), data.items.attributes["year"]) == (
        '"Quoted": A Film (1995)',
        ["1995", "1950"],
    )


def test_demo_is_deterministic_and_sorted(demo):
    assert (demo.name, len(demo), len(demo.users), len(demo.items)) == ("demo (synthetic)", 12_000, 300, 200)
    np.testing.assert_array_equal(demo.ratings, load_dataset("demo").ratings)
    assert (np.diff(demo.pairs.users.astype(int) * 200 + demo.pairs.items) > 0).all()
    assert demo.user_counts.min() > 0


def test_synthetic_data_has_the_requested_size_and_tails():
    even, heavy = (synthetic(200, 300, 3000, activity_tail=tail, popularity_tail=tail) for tail in (0, 2))
    assert len(even) == len(heavy) == 3000
    assert heavy.user_counts.max() > 3 * even.user_counts.max()
    assert heavy.item_counts.max() > 2 * even.item_counts.max()
    assert len(synthetic(5, 4, 20)) == 20


@pytest.mark.parametrize(
    ("name", "sizes", "features"),
    [
        ("ml-100k", (100_000, 943, 1682), 29),
        ("ml-1m", (1_000_209, 6040, 3883), 30),
        ("ml-latest-small", (100_836, 610, 9742), 0),
    ],
)
def test_real_movielens(real_data, name, sizes, features):
    data = load_dataset(real_data(name))
    assert (data.name, (len(data), len(data.users), len(data.items))) == (name, sizes)
    assert sum(len(encoder.labels) for encoder in data.users.encoders if not encoder.location) == features
    assert data.items.get_title(data.items.get_indices([1])[0]) == "Toy Story (1995)"


def test_real_official_folds_equal_their_own_files(real_data):
    directory = real_data("ml-100k")
    whole = load_dataset(directory)
    parts = load_dataset(
        directory / "u2.base", test=directory / "u2.test", users=directory / "u.user", items=directory / "u.item"
    )
    np.testing.assert_array_equal(whole.predefined_folds == 1, parts.predefined_folds == 0)
    assert (whole.users.to_metadata(), whole.items.to_metadata()) == (
        parts.users.to_metadata(),
        parts.items.to_metadata(),
    )


def test_real_book_crossing(real_data):
    directory = real_data("book-crossing")
    data = load_dataset(
        directory / "BX-Ratings.csv", users=directory / "BX-Users.csv", items=directory / "BX-Books.csv"
    )
    assert (len(data), len(data.users), len(data.items), str(data.scale)) == (
        204_164,
        48_299,
        18_185,
        "1 to 10",
    )
    assert data.items.ids[0].startswith("000")
    kinds = {encoder.name: encoder.kind for encoder in (*data.users.encoders, *data.items.encoders)}
    assert (kinds["User-Age"], kinds["Book-Author"], data.items.title_column) == (
        "number",
        "category",
        "Book-Title",
    )


def test_real_restaurants(real_data):
    directory = real_data("restaurants")
    data = load_dataset(
        directory / "rating_final.csv", users=directory / "userprofile.csv", items=directory / "geoplaces2.csv"
    )
    assert (len(data), len(data.users), len(data.items), str(data.scale)) == (1161, 138, 130, "0 to 2")
    assert "address (near-unique)" in data.notes[-1]


def test_path_object_is_never_a_data_set_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("demo").mkdir()
    Path("demo/ratings.csv").write_text("user,item,rating\na,x,4\nb,x,2\n")
    assert len(load_dataset(Path("demo"))) == 2


def test_source_indices_are_the_rows_of_the_input(write_file):
    data = load_dataset(
        write_file("user,item,rating\nb,y,1\nb,z,\na,y,2\nb,x,3\n"), test=write_file("a,x,4\n", "t.csv")
    )
    assert data.source_indices.tolist() == [4, 2, 3, 0]


def test_truncated_release_is_noted(tmp_path, monkeypatch):
    monkeypatch.setenv("RECSYS_DATA_DIR", str(tmp_path))
    (directory := tmp_path / "ml-latest-small").mkdir()
    (directory / "ratings.csv").write_text("userId,movieId,rating\n1,1,4\n2,1,3\n")
    (directory / "movies.csv").write_text("movieId,title,genres\n1,A Film (1995),Drama\n")
    assert "has 2 ratings, but the ml-latest-small release has 100,836" in load_dataset("ml-latest-small").notes[1]


def test_loading_changes_no_global_state(write_file):
    path = write_file(f'user,item,rating,review\na,x,4,"{"long " * 40_000}\ntext"\nb,x,2,\n')
    script = (
        "import csv, pooch, sys, recsys; get_state = lambda: (csv.field_size_limit(), pooch.get_logger().level); "
        "before = get_state(); assert len(recsys.load_dataset(sys.argv[1])) == 2; assert get_state() == before"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
