"""Inputs that could be read wrongly without an error."""

import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from recsys import UserError, load_dataset
from recsys.data.scale import Scale

ROWS = [(11 + index // 4, 101 + index % 4, 1 + index * 3 % 5) for index in range(60)]
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
TEXT = FRAME.to_csv(index=False)


def get_timestamp(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()


def format_times(*times):
    return "user;item;rating;date\n" + "".join(f"a;{index};{index % 5};{time}\n" for index, time in enumerate(times))


@pytest.mark.parametrize(
    ("separator", "last_quote"), [("\t", '12"'), ("\t", "fine"), ("\t", '"Worst'), ("|", '12"'), (",", '12"')]
)
def test_unpaired_quotes_merge_no_rows(load_content, separator, last_quote):
    reviews = ["ok"] * 5 + ['"Best ever'] + ["ok"] * 50 + [last_quote] + ["ok"] * 3
    rows = [
        ("user", "item", "review", "rating"),
        *((*row[:2], review, row[2]) for row, review in zip(ROWS, reviews, strict=True)),
    ]
    data = load_content("\n".join(separator.join(map(str, row)) for row in rows))
    assert data.ratings.tolist() == FRAME.rating.tolist()


def test_quoted_prose_with_as_many_commas_as_a_row_stays_one_value(load_content):
    data = load_content(FRAME.assign(review="Good\nvery, very, very, good").to_csv(index=False))
    assert len(data) == len(ROWS)
    assert "60 lines inside quoted values" in data.notes[0]


@pytest.mark.parametrize(("header", "has_index"), [([0, 1, 2], False), ([1, 2, 3], False), ([0, 1, 2], True)])
def test_numbered_header_is_not_a_row(load_content, header, has_index):
    data = load_content(FRAME.to_csv(header=header, index=has_index))
    assert (len(data), len(data.users), len(data.items)) == (60, 15, 4)


def test_first_row_of_zero_based_ids_is_data(load_content):
    assert len(load_content("0,1,2\n0,2,5\n1,1,3\n")) == 3
    assert len(load_content("0,1,2\n0,2,5.0\n1,1,3.0\n")) == 2


def test_header_of_a_concatenated_file_is_dropped(load_content):
    assert (
        "3 rows read: 2 kept, 1 row with the header again" in load_content("user,item\na,x\nuser,item\nb,x\n").notes[0]
    )


@pytest.mark.parametrize(("name", "argument"), [("members", "items"), ("episodes", "items")])
def test_side_table_as_ratings_raises(name, argument):
    with pytest.raises(UserError, match=f"no user column.*`{argument}`.*`user_column`"):
        load_dataset(pd.DataFrame({"anime_id": range(9), "rating": np.arange(9) / 2, name: [3, 12, 24] * 3}))


def test_guessed_roles_are_noted_with_samples_and_options(load_content):
    text = FRAME.to_csv(header=False, index=False)
    note = load_content(text).notes[1]
    assert "user = column 1 ('11', '12', '13'); item = column 2 ('101', '102', '103')" in note
    assert "`user_column=2` and `item_column=1`" in note
    assert load_content(text, user_column=2, item_column=1).users.ids[0] == "101"


def test_ratings_in_the_time_position_require_an_option(load_content):
    text = "".join(f"{user} {item} {item % 3 + 1} {rating}\n" for user, item, rating in ROWS)
    with pytest.raises(UserError, match="`rating_column=4`"):
        load_content(text)
    data = load_content(text, rating_column=4)
    assert (data.ratings.tolist(), data.pairs.times) == (FRAME.rating.tolist(), None)


def test_sheets_are_selected_by_their_columns_or_by_option(tmp_path):
    path = tmp_path / "shop.xlsx"
    with pd.ExcelWriter(path) as workbook:
        tracks = pd.DataFrame({"id": [101, 102], "album": "a", "artist": ["b", "c"], "title": "d"})
        tracks.to_excel(workbook, sheet_name="Tracks", index=False)
        FRAME.to_excel(workbook, sheet_name="2023", index=False, startcol=2)
    assert load_dataset(path, items=path).items.attributes["artist"] == ["b", "c", None, None]
    with pd.ExcelWriter(path, mode="a") as workbook:
        FRAME[:8].to_excel(workbook, sheet_name="2024", index=False)
    with pytest.raises(UserError, match=r"2023, 2024.*`sheet`"):
        load_dataset(path)
    assert len(load_dataset(path, items=path, sheet=2024)) == 8
    with pytest.raises(UserError, match="Unknown `sheet`"):
        load_dataset(path, sheet="2025")


def test_distant_cell_raises_before_the_sheet_is_allocated(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("user", "item", "rating"), *ROWS]:
        workbook.active.append(row)
    workbook.active["XFD1048576"] = " "
    workbook.save(tmp_path / "ratings.xlsx")
    with pytest.raises(UserError, match="column XFD and row 1048576"):
        load_dataset(tmp_path / "ratings.xlsx")


def test_token_sequences_are_tags_except_titles():
    items = pd.DataFrame({"item_id:token": [101, 102], "class:token_seq": ["A B", "B"], "movie_title:token_seq": "X Y"})
    catalog = load_dataset(FRAME, items=items).items
    assert (catalog.encoders[0].levels, catalog.get_title(0)) == (("b", "a"), "X Y")


@pytest.mark.parametrize("code", [-1, -99, 99])
def test_frequent_code_requires_missing_values(code):
    frame = FRAME.assign(rating=FRAME.rating.mask(FRAME.index % 5 == 2, code))
    with pytest.raises(UserError, match=f"index 2: '{code}'.*`missing_values={code}`"):
        load_dataset(frame)
    data = load_dataset(frame, missing_values=code)
    assert (len(data), str(data.scale)) == (48, "1 to 5")
    assert "60 rows read: 48 kept, 12 rows with no rating dropped" in data.notes[0]
    assert len(load_dataset(frame, missing_values="none")) == 60


def test_missing_values_may_be_words(load_content):
    assert len(load_content(TEXT + "a,x,Unrated\nb,x,0.0\n", missing_values="unrated,0")) == 60


@pytest.mark.parametrize("levels", [[-1, 0, 1], [-1, 1], [-2, -1, 0, 1, 2], [-1, 0, 1, 2]])
def test_signed_scale_has_no_missing_code(levels):
    assert load_dataset(FRAME.assign(rating=np.resize(levels, 60))).scale.low == levels[0]


@pytest.mark.parametrize("outlier", [9, -9, 6, 55])
def test_outlier_outside_the_range_raises_with_its_line(load_content, outlier):
    with pytest.raises(UserError, match=f"line 62: '{outlier}'.*1 to 5"):
        load_content(TEXT + f"a,x,{outlier}\n")


@pytest.mark.parametrize("outlier", [9, -9, 6, 0, 4.3, 4.5, 0.7, 5.5])
def test_kept_outlier_does_not_change_the_thresholds(load_content, outlier):
    data = load_content(TEXT + f"a,x,{outlier}\n", missing_values="none")
    assert (data.scale.relevant, data.scale.selected) == (4, 3.5)
    assert data.scale.low <= outlier <= data.scale.high
    assert outlier == 0 or "line 62" in data.notes[1]


def test_outlier_does_not_change_the_threshold_of_continuous_ratings():
    ratings = np.random.default_rng(0).uniform(1, 5, 300)
    assert Scale.from_ratings(np.append(ratings, 9)).relevant == Scale.from_ratings(ratings).relevant


@pytest.mark.parametrize(("common", "rare", "relevant"), [(range(5, 11), 1, 8), (range(1, 5), 5, 4), ([1, 3, 5], 4, 4)])
def test_rare_level_of_a_conventional_scale_is_not_an_outlier(common, rare, relevant):
    data = load_dataset(FRAME.assign(rating=np.append(np.resize(common, 59), rare)))
    assert (data.scale.relevant, data.scale.step, len(data.notes)) == (relevant, 1, 1)


@pytest.mark.parametrize("separator", "-/")
def test_two_digit_year_requires_date_format(load_content, separator):
    text = format_times(*(date.replace("-", separator) for date in ("24-01-15", "23-12-20")))
    with pytest.raises(UserError, match=r"line 2.*`date_format`"):
        load_content(text)
    assert load_content(text, date_format="year-first").pairs.times[0] == get_timestamp(2024, 1, 15)
    assert load_content(text, date_format="day-first").pairs.times[0] == get_timestamp(2015, 1, 24)


def test_many_days_of_one_year_determine_the_order(load_content):
    data = load_content(format_times(*(f"{day:02}/03/24" for day in range(1, 29))))
    assert data.pairs.times.max() == get_timestamp(2024, 3, 28)


@pytest.mark.parametrize(
    "time",
    [
        "2024/01/02 10:00:00 AM GMT+2",
        "2024-01-02 03:00 UTC-5",
        "2024-01-02 13:30:00 GMT+05:30",
        "Tue Jan 02 2024 09:00:00 GMT+0100 (Central European Standard Time)",
        "Tue, 02 Jan 2024 08:00:00 GMT",
    ],
)
def test_gmt_offset_is_east_of_utc(load_content, time):
    assert load_content(format_times(time)).pairs.times[0] == get_timestamp(2024, 1, 2, 8)


@pytest.mark.parametrize("prefix", ["date_", ""])
def test_date_parts_are_combined(prefix):
    frame = FRAME.assign(
        **{prefix + unit: value for unit, value in {"day": 11, "month": 3, "year": 2007, "hour": 5}.items()}
    )
    for options in ({}, {"time_column": f"{prefix}year"}):
        assert set(load_dataset(frame, **options).pairs.times) == {get_timestamp(2007, 3, 11, 5)}
    with pytest.raises(UserError, match="does not form a date"):
        load_dataset(frame.assign(**{f"{prefix}month": 13}))


def test_release_date_parts_are_not_the_time():
    assert load_dataset(FRAME.assign(release_day=11, release_month=3, release_year=2007)).pairs.times is None


def test_period_is_its_start(tmp_path):
    FRAME.assign(date=pd.Period("2007-03", "M")).to_parquet(tmp_path / "ratings.parquet")
    # In a new process, since writing the file has registered the period type with Arrow in this one.
    script = "import sys, recsys; print(recsys.load_dataset(sys.argv[1]).pairs.times[0])"
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "ratings.parquet"])
    assert float(output) == get_timestamp(2007, 3, 1)


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("cp1250", ["Příliš žluťoučký kůň", "Šťastný člověk"]),
        ("cp1251", ["Война и мир", "Белое солнце пустыни"]),
        ("cp1252", ["Coração", "Amélie à Paris"]),
        ("cp932", ["千と千尋の神隠し", "となりのトトロ"]),
        ("gb18030", ["霸王别姬", "让子弹飞"]),
    ],
)
def test_encoding_is_detected_from_the_last_rows(load_content, encoding, titles):
    text = TEXT + "1,1,3\n" * 20_000 + "".join(f"a,{title},4\n" for title in titles)
    assert set(titles) <= set(load_content(text.encode(encoding)).items.ids)


def test_event_type_without_amounts_is_not_a_cancellation(load_content):
    data = load_content("user,item,event,quantity\na,x,view,0\nb,y,view,0\na,x,buy,2\nb,y,buy,0\nb,x,buy,-1\n")
    assert sorted(data.events.weights) == [1, 1, 2]
