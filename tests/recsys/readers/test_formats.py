"""A table gives the same data set however it was saved."""

import gzip
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from recsys import UserError, load_dataset
from recsys.readers.formats import limits

HEADER = ["user", "item", "rating", "timestamp"]
ROWS = [
    ["ann", "007", "2.5", "1705708800"],
    ["ann", "Café", "4.5", "1705276800"],
    ["bob", "007", "3", "1706918400"],
    ["cy", "x1", "0", "1709510400"],
]
EXPECTED = [(user, item, float(rating), float(time)) for user, item, rating, time in ROWS]


def format_text(separator=",", header=HEADER, rows=ROWS):
    return "".join(separator.join(row) + "\n" for row in ([header, *rows] if header else rows))


def make_frame():
    return pd.DataFrame(EXPECTED, columns=HEADER)


def list_rows(data):
    pairs = data.pairs
    return list(
        zip(
            data.users.id_array[pairs.users],
            data.items.id_array[pairs.items],
            data.ratings,
            pairs.times,
            strict=True,
        )
    )


def format_dates(pattern):
    return format_text(rows=[[*row[:3], datetime.fromtimestamp(int(row[3]), UTC).strftime(pattern)] for row in ROWS])


def convert_times(convert):
    return format_text(rows=[[*row[:3], str(convert(int(row[3])))] for row in ROWS])


FORMATS = {
    **{
        f"separator {separator!r}": format_text(separator)
        for separator in (",", "\t", ";", "|", " ", "   ", "::", ", ")
    },
    **{f"no header, {separator!r}": format_text(separator, None) for separator in (",", "\t", " ", "::")},
    **{name: format_text().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    **{pattern: format_dates(pattern) for pattern in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d")},
    "month names": format_dates("%d %b %Y"),
    "time zone": format_dates("%Y-%m-%dT02:00:00+02:00"),
    "twelve-hour clock": format_dates("%m/%d/%Y %I:%M %p"),
    "milliseconds": convert_times(lambda seconds: seconds * 1000),
    "grouped digits": convert_times(lambda seconds: f'"{seconds:,}"'),
    "nanoseconds": convert_times(lambda seconds: seconds * 10**9),
    "spreadsheet days": convert_times(lambda seconds: seconds / 86_400 + 25_569),
    "date and clock apart": format_dates("%Y-%m-%d,%H:%M").replace("timestamp", "date,time"),
    "decimal commas": format_text(";").replace(".", ","),
    "decimal commas, no header": format_text(";", None).replace(".", ","),
    "gzip": gzip.compress(format_text().encode()),
    "CRLF": format_text().replace("\n", "\r\n"),
    "CR": format_text().replace("\n", "\r"),
    "blank rows": format_text().replace("bob", "\n  \n,,,\nbob") + "\n,,,\n",
    "title": "My ratings, exported\n\n" + format_text(),
    "title, no header": "My ratings\n" + format_text(header=None),
    "export details": "User,ann\nDate,2024-01-01\n\n" + format_text(),
    "separator hint": "sep=;\n" + format_text(";"),
    "separator ends each line": format_text().replace("\n", ",\n"),
    "separator ends each line, no header": format_text(header=None).replace("\n", ",\n"),
    "separator ends the rows only": format_text(rows=[]) + format_text(header=None).replace("\n", ",\n"),
    "quotes after spaces": format_text(", ", rows=[[f'"{cell}"' for cell in row] for row in ROWS]),
    "decomposed accent": format_text().replace("é", "e\u0301"),
    "reversed columns": format_text(header=HEADER[::-1], rows=[row[::-1] for row in ROWS]),
    "reversed rows": format_text(rows=ROWS[::-1]),
    "MovieLens names": format_text(header=["userId", "movieId", "rating", "timestamp"]),
    "spaced names": format_text(header=["User ID", "ISBN", "Book-Rating", "Date"]),
    "RecBole names": format_text("\t", ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]),
    "one unknown name": format_text(header=["user", "cheese", "Rating (0-5)", "time"]),
    "pandas index": make_frame().to_csv(),
    "pandas numbered columns": make_frame().set_axis(range(4), axis=1).to_csv(index=False),
    "reviews over several lines": make_frame().assign(review='Good,\n"very" good').to_csv(index=False),
    "Parquet": make_frame().to_parquet(),
}


@pytest.mark.parametrize("format_name", FORMATS)
def test_all_formats_give_the_same_rows(load_content, format_name):
    assert list_rows(load_content(FORMATS[format_name])) == EXPECTED


def test_workbook_with_title_typed_dates_and_second_sheet(tmp_path):
    path = tmp_path / "ratings.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"About": ["my export"]}).to_excel(workbook, sheet_name="Notes", index=False)
        table = make_frame().assign(timestamp=lambda rows: pd.to_datetime(rows.timestamp, unit="s"))
        table.to_excel(workbook, sheet_name="Data", index=False, startrow=2)
        workbook.sheets["Data"]["A1"] = "Ratings"
    data = load_dataset(path)
    assert list_rows(data) == EXPECTED
    assert "sheet Data" in data.notes[0]


@pytest.mark.parametrize(
    "transform",
    [
        lambda rows: rows,
        lambda rows: rows.astype(object),
        lambda rows: rows.astype({"user": "category", "rating": "Float32"}),
        lambda rows: rows.set_index(["user", "item"]),
        lambda rows: rows.set_axis(range(4), axis=1),
        lambda rows: rows.reindex(range(6)),
        lambda rows: rows.assign(
            timestamp=pd.to_datetime(rows.timestamp, unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
        ),
    ],
)
def test_data_frames_give_the_same_rows(transform):
    data = load_dataset(transform(make_frame()))
    assert (data.name, list_rows(data)) == ("ratings", EXPECTED)


def test_numeric_ids_in_a_data_frame_have_no_decimal_point():
    data = load_dataset(pd.DataFrame({"user": [7.0, 8.0], "item": [10**12, 3], "rating": np.float32([0.1, 1])}))
    assert (data.users.ids, data.items.ids) == (["7", "8"], ["1000000000000", "3"])
    assert data.ratings.tolist() == [0.1, 1]


AMBIGUOUS = {
    "`user_column`": (
        format_text(header=["who", "what", "mark", "date"]),
        {"user_column": "who", "item_column": 2, "rating_column": "Mark"},
    ),
    "`rating_column`": (
        make_frame().rename(columns={"rating": "stars"}).assign(score=1).to_csv(),
        {"rating_column": "stars"},
    ),
    "`time_column`": (make_frame().assign(ts=5).to_csv(), {"time_column": "timestamp"}),
}


@pytest.mark.parametrize("option", AMBIGUOUS)
def test_ambiguous_columns_require_an_option(load_content, option):
    text, options = AMBIGUOUS[option]
    with pytest.raises(UserError, match=option):
        load_content(text)
    assert list_rows(load_content(text, **options)) == EXPECTED


def test_ambiguous_date_requires_date_format(load_content):
    text = "user,item,rating,date\na,b,1,02/01/1970\n"
    with pytest.raises(UserError, match=r"line 2: '02/01/1970'.*`date_format="):
        load_content(text)
    days = [
        load_content(text, date_format=date_format).pairs.times[0] / 86_400
        for date_format in ("day-first", "month-first", "%d/%m/%Y")
    ]
    assert days == [1, 31, 1]


def test_ambiguous_number_requires_decimal(load_content):
    text = "user;item;rating\na;b;1,250\n"
    with pytest.raises(UserError, match=r"line 2: '1,250'.*`decimal="):
        load_content(text)
    assert load_content(text, decimal="comma").ratings[0] == 1.25
    assert load_content(text, decimal="point", rating_column="rating").ratings[0] == 1250


def test_encoding_option_decodes_the_file(load_content):
    assert load_content("user,item,rating\nЮля,1,5\n".encode("cp1251"), encoding="cp1251").users.ids == ["Юля"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (format_text(rows=[]), "no rows"),
        (format_text() + "dee,x1\n", "line 6: expected 4 values but found 2"),
        (format_text().replace("4.5", "4,5"), "line 3: expected 4 values but found 5"),
        (format_text() + "Total,,10,\n", "line 6: there is no id in column 'item'"),
        ('user,item,rating,note\na,b,1,"open\nc,d,2,fine\n', "line 2: a quotation mark is not closed"),
        (format_text().replace("1706918400", "soon"), "`time_column='none'`"),
        ("user,item,rating,date\na,b,1,31/01/2024\na,c,1,01/30/2024\n", "line 3: '01/30/2024'"),
        ("user,item,rating,time\na,b,1,10:30\n", "line 2: '10:30'"),
        ("user,item,price\na,b,1\n", "holds the rating.*user, item, price"),
        ("a,b,1,2,2\n", "no header and 5 column"),
        ('{"user": 1}', "JSON"),
        (gzip.compress(format_text().encode(), mtime=0)[:-12], "truncated gzip"),
        (b"PAR1 and no more", "truncated Parquet"),
        (b"PK\x03\x04 and no more", "workbook"),
    ],
)
def test_malformed_file_raises_user_error(load_content, content, message):
    with pytest.raises(UserError, match=message):
        load_content(content)


@pytest.mark.parametrize("format_name", ["separator ','", "gzip", "Parquet"])
def test_row_limit_is_enforced(load_content, monkeypatch, format_name):
    monkeypatch.setattr(limits, "MAX_RATINGS", 3)
    with pytest.raises(UserError, match="limit of 3"):
        load_content(FORMATS[format_name])


def test_size_limit_applies_after_decompression(load_content, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="limit of 1,000 bytes"):
        load_content(gzip.compress(format_text().encode() * 100))
