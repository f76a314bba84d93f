"""Property tests: a random table, in any format and dialect, gives back its rows or a `UserError`."""

import csv
import gzip
import io
import re

import pandas as pd
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

from recsys import UserError, load_dataset

HEADER = ["user", "item", "rating", "timestamp", "review"]
IDS = st.one_of(
    st.sampled_from(["NA", "7", "007", "é"]),
    st.integers(1, 10**20).map(str),
    st.text("x,;| \"'#.-é", max_size=4).map("a{}Z".format),
)
REVIEWS = st.lists(st.sampled_from(["ok", '"', ",", ";", "\t", " ", "\n", "12", "é"]), max_size=5).map("".join)
ROWS = st.lists(
    st.tuples(IDS, IDS, st.sampled_from([None, 1, 2, 3.5, 4, 5]), st.integers(10**9, 2 * 10**9), REVIEWS),
    min_size=1,
    max_size=12,
).flatmap(lambda rows: st.permutations([*rows, *((*row[:3], row[3] + 1, "") for row in rows[::3])]))
SETTINGS = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def check_round_trip(source, rows, feedback, may_raise):
    try:
        data = load_dataset(source, feedback=feedback)
    except UserError:
        event("rejected")
        assert may_raise or all(row[2] is None for row in rows)
        return
    expected = [(user, item, time, 1 if rating is None else rating) for user, item, rating, time, _ in rows]
    if feedback == "explicit":
        rated = sorted(row for row, original in zip(expected, rows, strict=True) if original[2] is not None)
        expected = list({row[:2]: row for row in rated}.values())
    columns = data.users.id_array[data.pairs.users], data.items.id_array[data.pairs.items], data.pairs.times
    assert sorted(zip(*columns, data.ratings, strict=True)) == sorted(expected)
    assert [rows[index][3] for index in data.source_indices] == data.pairs.times.tolist()
    if len(data) < len(rows):
        read_count, *counts = map(int, re.findall(r"\d+", re.search(r"\d+ rows read: .*", data.notes[0])[0]))
        assert (read_count, counts[0], sum(counts)) == (len(rows), len(data), len(rows))


@SETTINGS
@given(
    rows=ROWS,
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    has_header=st.booleans(),
    is_compressed=st.booleans(),
    feedback=st.sampled_from(["explicit", "implicit"]),
)
def test_delimited_text(tmp_path, rows, separator, quoting, line_end, encoding, has_header, is_compressed, feedback):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerows([HEADER, *rows] if has_header else [row[:4] for row in rows])
    content = text.getvalue().encode(encoding)
    (tmp_path / "table").write_bytes(gzip.compress(content) if is_compressed else content)
    check_round_trip(tmp_path / "table", rows, feedback, may_raise=not has_header)


@SETTINGS
@given(rows=ROWS)
def test_unquoted_tab_separated_text(tmp_path, rows):
    lines = ("\t".join(re.sub("[\t\n]", "", str(cell or "")) for cell in row) for row in [HEADER, *rows])
    (tmp_path / "table").write_text("\n".join(lines), encoding="utf-8")
    check_round_trip(tmp_path / "table", rows, "explicit", may_raise=False)


@settings(SETTINGS, max_examples=25)
@given(
    rows=ROWS,
    format_name=st.sampled_from(["frame", "parquet", "excel"]),
    feedback=st.sampled_from(["explicit", "implicit"]),
)
def test_typed_formats(tmp_path, rows, format_name, feedback):
    source = frame = pd.DataFrame(rows, columns=HEADER)
    if format_name != "frame":
        getattr(frame, f"to_{format_name}")(source := tmp_path / "table.xlsx", index=False)
    check_round_trip(source, rows, feedback, may_raise=False)
