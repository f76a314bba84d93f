"""Ids never merge, and change only with a note."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from recsys import UserError, load_dataset
from recsys.datasets.source import DataSource

UUIDS = [uuid.UUID(int=2**127 + number) for number in (1, 2)]
RATINGS = pd.DataFrame({"user": ["a", "a", "b", "b"], "item": [101, 102, 103, 104], "rating": [1, 2, 3, 4]})


def make_frame(users):
    return pd.DataFrame({"user": users, "item": "x", "rating": [2, 4]})


def format_text(users):
    return "user;item;rating\n" + "".join(f"{user};x;{rating}\n" for rating, user in enumerate(users, 1))


@pytest.mark.parametrize(
    ("users", "expected"),
    [
        (pa.array([b"\x00\xff", b"\x00\xfe"]), ["00fe", "00ff"]),
        (pa.array([b"ab", b"ab\x00"]), ["6162", "616200"]),
        (pa.array([b"ann", b"bob"]), ["ann", "bob"]),
        (pa.array([value.bytes for value in UUIDS], pa.uuid()), list(map(str, UUIDS))),
        (pa.array([Decimal(1), Decimal(10**19 + 1)], pa.decimal128(38, 10)), ["1", "10000000000000000001"]),
        (pa.array([2**63 + 1, 2**63 + 2], pa.uint64()), [str(2**63 + 1), str(2**63 + 2)]),
        (pa.array([7, 8], pa.float32()), ["7", "8"]),
        (pa.array(["7", "07"]).dictionary_encode(), ["07", "7"]),
    ],
)
def test_arrow_types(tmp_path, users, expected):
    table = pa.table({"user": users, "item": ["x", "x"], "rating": [Decimal("2.50"), Decimal(4)]})
    parquet.write_table(table, tmp_path / "ratings.parquet")
    for source in (tmp_path / "ratings.parquet", table.to_pandas(types_mapper=pd.ArrowDtype)):
        data = load_dataset(source)
        assert (data.users.ids, sorted(data.ratings)) == (expected, [2.5, 4])


def test_nullable_64_bit_ids_in_parquet_keep_their_digits(tmp_path):
    parquet.write_table(pa.table({"user": [2**60 + 1, None], "item": [1, 2]}), tmp_path / "events.parquet")
    assert load_dataset(tmp_path / "events.parquet").users.ids == [str(2**60 + 1)]


@pytest.mark.parametrize(
    "users",
    [
        np.float32([2**24, 2**24 + 1]),
        np.float32([5, 123456789]),
        np.float64([1, 2**53 + 1]),
        np.array(["a", float(2**60)], object),
    ],
)
def test_floats_that_skip_integers_raise(users):
    with pytest.raises(UserError, match="lost digits"):
        load_dataset(make_frame(users))


@pytest.mark.parametrize("digit_count", [16, 19])
def test_long_numbers_in_a_workbook_raise(tmp_path, digit_count):
    make_frame([10 ** (digit_count - 1) + 1, 5]).to_excel(tmp_path / "ratings.xlsx", index=False)
    with pytest.raises(UserError, match=r"row 2.*lost digits"):
        load_dataset(tmp_path / "ratings.xlsx")


@pytest.mark.parametrize("rounded", ["9.78031E+12", "9,78031E+12", "1.23457e+06", "1E+11", "12345678901234568.0"])
def test_rounded_ids_in_text_raise(load_content, rounded):
    with pytest.raises(UserError, match=r"line 3.*lost digits"):
        load_content(format_text(["5.0", rounded]))


@pytest.mark.parametrize(
    ("users", "expected"),
    [
        (["17850.0", "13047.0"], ["13047", "17850"]),
        (["1.1000000e+001", "1.200000000000000000e+01"], ["11", "12"]),
        (["99999", "1e+05"], ["100000", "99999"]),
    ],
)
def test_integers_in_float_notation_are_converted_with_a_note(load_content, users, expected):
    data = load_content(format_text(users))
    assert data.users.ids == expected
    assert "read as" in data.notes[0]


@pytest.mark.parametrize("users", [["1.0", "1.5"], ["7.0", "07.0"], ["1.0", "1.00"], ["12e45678", "1e5"], ["7", "7.0"]])
def test_ids_that_are_not_all_integers_are_preserved(load_content, users):
    assert load_content(format_text(users)).users.ids == sorted(users)


def test_float_notation_matches_across_tables(load_content):
    data = load_content(format_text(["1.0", "2.0"]), users=pd.DataFrame({"user": [1, 2], "job": ["a", "b"]}))
    assert (data.users.ids, data.users.attributes["job"]) == (["1", "2"], ["a", "b"])


@pytest.mark.parametrize("name", ["item", None])
@pytest.mark.parametrize("index", [pd.RangeIndex(101, 105), pd.Index([101, 102, 104, 103])])
def test_index_of_a_side_table_has_the_ids(tmp_path, name, index):
    items = pd.DataFrame({"rank": [104, 103, 102, 101], "genre": list("aabb")}, index.rename(name))
    items.to_parquet(tmp_path / "items.parquet")
    for source in (items, tmp_path / "items.parquet"):
        assert load_dataset(RATINGS, items=source).items.attributes["genre"] == list("aabb")


def test_index_of_a_filtered_side_table_is_not_the_ids():
    items = pd.DataFrame({"artikel": [101, 102, 103, 104], "genre": list("aabb")}, [7, 50, 104, 300])
    data = load_dataset(RATINGS, items=items)
    assert data.items.attributes["genre"] == list("aabb")
    assert "ids guessed from column 'artikel' ('101', '102', '103'" in data.notes[-1]


def test_partitioned_parquet_directory(tmp_path):
    directory = tmp_path / "export"
    RATINGS.assign(user=["007", "007", "7", "7"]).to_parquet(directory, partition_cols=["user"])
    (directory / "_SUCCESS").touch()
    (directory / ".part-0.parquet.crc").write_text("checksum")
    data = load_dataset(directory)
    assert (data.users.ids, data.ratings.tolist()) == (["007", "7"], [1, 2, 3, 4])
    source = DataSource(dataset=str(directory))
    fingerprint = source.compute_fingerprint()
    source.list_files()[0].unlink()
    assert source.compute_fingerprint() != fingerprint


@pytest.mark.parametrize(("row", "column"), [("Total", "item"), ("Grand total:", "item"), ("TOTAL", "title")])
def test_total_row_is_not_an_item(row, column):
    items = pd.DataFrame([{"item": "101", "title": "Total Recall", "price": 5}, {column: row, "price": 5}])
    data = load_dataset(RATINGS, items=items)
    assert data.items.ids == ["101", "102", "103", "104"]
    assert "2 rows read: 1 kept, 1 row of totals dropped" in data.notes[-1]


def test_rated_item_named_total_is_kept():
    items = pd.DataFrame({"item": ["Total", "Shell"], "country": ["fr", "uk"]})
    assert load_dataset(RATINGS.assign(item=["Total", "Shell"] * 2), items=items).items.attributes["country"][1] == "fr"


def test_side_table_ids_that_differ_by_leading_zeros_get_a_hint():
    with pytest.raises(UserError, match="Did you mean '101' for '0101'"):
        load_dataset(RATINGS, items=pd.DataFrame({"item": ["0101"], "genre": "a"}))
    data = load_dataset(RATINGS, items=pd.DataFrame({"item": ["0101", "102"], "genre": "a"}))
    assert "look alike, such as '0101' and '101'" in data.notes[-1]
