"""Times as epoch seconds. A date without a zone is UTC, so that a file reads the same on every machine."""

import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from recsys.errors import UserError
from recsys.readers.values import Column, is_missing, is_number, normalize_number

_DAY = 86_400
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")
_SPREADSHEET_EPOCH = 25_569  # its serial number for 1 January 1970
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
_COMPACT_FORMATS = {"%Y%m%d": (19_000_101, 21_001_231), "%Y%m%d%H%M%S": (1.9e13, 2.1e13)}
_MAX_SECONDS = 1e11  # the year 5138: a larger number has a finer unit
_PLAUSIBLE_SECONDS = (3e8, 4.2e9)  # 1979 to 2103
_SHORT_DATE = r"^(\d{1,2})([/.-])(\d{1,2})[/.-](\d{2,4})(?!\d)"
_DATE_MARKER = r"\b\d{4}|\d{4}\b|\d[/.-]\w+[/.-]\d\d"
_GMT_OFFSET = re.compile(r"\s*\(?(?:GMT|UTC)\s*([+-])(\d{1,2}):?(\d\d)?\)?(?: \(.*\))?")
_ORDERS = ("day-first", "month-first", "year-first")
_SECONDS_FORMAT = "seconds"
_UNIT_SAMPLE_SIZE = 1000


def match_time_unit(date_format: str | None, known_times: np.ndarray | None) -> str | None:
    """Return the format of a table that extends `known_times`. If those are a counter, its numbers are no dates."""
    if date_format is None and known_times is not None:
        sample = known_times[:: 1 + len(known_times) // _UNIT_SAMPLE_SIZE]
        if np.fmin.reduce(sample) >= 0 and np.fmax.reduce(sample) < _PLAUSIBLE_SECONDS[0]:
            return _SECONDS_FORMAT
    return date_format


def read_times(column: Column, date_format: str | None) -> np.ndarray:
    """Return epoch seconds, with NaN where the time is missing."""
    if pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type):
        return _convert_timestamps(column.cells)
    convert_numbers: Callable[[np.ndarray], np.ndarray] = _convert_numbers
    if date_format == _SECONDS_FORMAT:
        convert_numbers, date_format = np.asarray, None
    if date_format is not None and date_format not in _ORDERS:
        return _parse_dates(column, date_format)
    if (values := column.try_cast_floats()) is not None and not np.isinf(values).any():
        return convert_numbers(values)
    for zone in (None, "UTC"):  # the fast path, for ISO dates with no missing value
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            column.cells[:100].cast(pa.timestamp("us", zone))
            return _convert_timestamps(column.cells.cast(pa.timestamp("us", zone)))
    for decimal in ("comma", "point") if "," in "".join(column.distinct.names) else ("point", "comma"):
        if all(normalize_number(text, decimal) or is_missing(text) for text in column.distinct.names):
            return convert_numbers(column.parse_numbers(decimal))
    return _parse_dates(column, date_format)


def combine_date_parts(columns: Mapping[str, Column]) -> np.ndarray:
    """Return epoch seconds for columns by unit, from "year" to "second". Only the year is required."""
    parts = pd.DataFrame({"month": 1, "day": 1} | {unit: part.parse_numbers("point") for unit, part in columns.items()})
    is_complete = parts.notna().all(axis=1).to_numpy()
    seconds = np.full(len(parts), np.nan)
    seconds[is_complete] = (pd.to_datetime(parts[is_complete], utc=True, errors="coerce") - _EPOCH).dt.total_seconds()
    if (is_invalid := is_complete & np.isnan(seconds)).any():
        raise columns["year"].make_error(
            is_invalid, "does not form a date with the month and day. Correct it, or set `time_column='none'`."
        )
    return seconds


def resembles_time(text: str) -> bool:
    """Return whether a value is a date or a plausible epoch time, for a table without a header."""
    if not is_number(text):
        return re.search(_DATE_MARKER, text) is not None and not text.isalnum()
    number = float(text.replace(",", "."))
    ranges = [*_COMPACT_FORMATS.values(), *(np.multiply(_PLAUSIBLE_SECONDS, 1000.0**power) for power in range(4))]
    return any(low <= number <= high for low, high in ranges)


def _convert_timestamps(cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return (cells.to_numpy(zero_copy_only=False) - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _convert_numbers(values: np.ndarray) -> np.ndarray:
    known_values = values[~np.isnan(values)]
    if not len(known_values):
        return values
    low, high = known_values.min(), known_values.max()
    if _SPREADSHEET_DAYS[0] <= low and high <= _SPREADSHEET_DAYS[1]:
        return ((values - _SPREADSHEET_EPOCH) * _DAY).round()
    for pattern, (first, last) in _COMPACT_FORMATS.items():
        if first <= low and high <= last:
            levels, codes = np.unique(values, return_inverse=True)
            seconds = _parse_pattern(pd.Series([f"{level:.0f}" for level in levels]), pattern)[codes]
            if np.isnan(seconds).sum() == len(values) - len(known_values):
                return seconds
    while (has_finer_unit := np.abs(values) >= _MAX_SECONDS).any():
        values = np.where(has_finer_unit, values / 1000, values)
    return values


def _parse_dates(column: Column, date_format: str | None) -> np.ndarray:
    names, codes = column.distinct
    texts = pd.Series(names, dtype="str")
    if date_format is None or date_format in _ORDERS:
        seconds = _parse_any_format(texts, date_format or _infer_order(column, texts))
    else:
        seconds = _parse_pattern(texts, date_format)
    if (is_invalid := np.isnan(seconds) & ~np.array([is_missing(name) for name in names])).any():
        raise column.make_error(
            is_invalid[codes],
            "is not a time like the others. Correct it, set a pattern such as `date_format='%d/%m/%Y'`, "
            "or set `time_column='none'`.",
        )
    return seconds[codes]


def _parse_any_format(texts: pd.Series, order: str) -> np.ndarray:
    # dateutil would read GMT+2 as POSIX does, two hours behind UTC.
    texts = texts.str.replace(_GMT_OFFSET, lambda match: f" {match[1]}{match[2]:0>2}{match[3] or '00'}", regex=True)
    if order == "year-first":
        texts = texts.str.replace(r"^(\d\d)[/.-](\d\d?)[/.-](\d\d?)(?!\d)", _expand_year, regex=True)
    seconds, day_first = np.full(len(texts), np.nan), order == "day-first"
    # The parser would complete "10:30" from today's date, and swap the day with a month above 12.
    months = texts.str.extract(_SHORT_DATE)[2 if day_first else 0].astype(float)
    is_date = (texts.str.contains(_DATE_MARKER) & ~(months > 12)).to_numpy()
    for pattern in ("ISO8601", "first", "mixed"):
        if not (is_pending := is_date & np.isnan(seconds)).any():
            break
        is_year_first = texts.str.match(r"\d{4}").to_numpy()  # the month follows the year in any order
        for rows, is_day_first in ((is_pending & is_year_first, False), (is_pending & ~is_year_first, day_first)):
            if rows.any():
                seconds[rows] = _parse_pattern(texts[rows], pattern, is_day_first)
    return seconds


def _expand_year(match: re.Match[str]) -> str:
    return f"{19 if match[1] >= '69' else 20}{match[1]}-{match[2]:0>2}-{match[3]:0>2}"


def _infer_order(column: Column, texts: pd.Series) -> str:
    """Return the only field order that fits dates such as 01/02/2024 or 24-01-15."""
    fields = texts.str.extract(_SHORT_DATE)
    first, second, third = (fields[index].astype(float).to_numpy() for index in (0, 2, 3))
    is_short_date, codes = ~np.isnan(first), column.distinct.codes
    if not is_short_date.any():
        return "month-first"
    if (first > 31).any():
        return "year-first"
    if (fields[1].dropna() == ".").all() and not (second > 12).any():  # no convention with dots starts with the month
        return "day-first"
    # Days vary more than years, which shows in a log of enough dates.
    has_days_first = fields[0].nunique() > max(12, 2 * fields[3].nunique())
    if ((second <= 12) & (third >= 1) & (third <= 31))[is_short_date].all() and not has_days_first:
        raise column.make_error(
            is_short_date[codes],
            "is ambiguous. Set `date_format` to year-first, day-first or month-first, or to a pattern such as "
            "`date_format='%y-%m-%d'`.",
        )
    if (first > 12).any() or (second > 12).any():
        return "day-first" if (first > 12).sum() >= (second > 12).sum() else "month-first"
    if (is_ambiguous := is_short_date & (first != second)).any():
        raise column.make_error(
            is_ambiguous[codes], "is ambiguous. Set `date_format='day-first'` or `date_format='month-first'`."
        )
    return "day-first"


def _parse_pattern(texts: pd.Series, pattern: str, day_first: bool = False) -> np.ndarray:
    """Return NaN where a text does not match. The pattern "first" is that of the first text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if pattern == "first":
                pattern = guess_datetime_format(texts.iloc[0], day_first) or "mixed"
            timestamps = pd.to_datetime(texts, format=pattern, dayfirst=day_first, utc=True, errors="coerce")
    except ValueError as error:
        raise UserError(f"`date_format` must be an order or a strptime pattern, got {pattern}: {error}.") from None
    return (timestamps - _EPOCH).dt.total_seconds().to_numpy()
