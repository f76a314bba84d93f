"""Ids and times in the arguments of a call, which are read as a table's cells would be."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.errors import UserError
from recsys.readers.id_lists import read_id_list
from recsys.readers.ids import resolve_ids
from recsys.readers.options import ReaderOptions
from recsys.readers.side_tables import Role
from recsys.readers.times import match_time_unit, read_times
from recsys.readers.values import Column, is_number, normalize_text

type Time = float | str | date | np.datetime64

_MAX_TIME_LENGTH = 100


def normalize_ids(ids: object) -> list[str]:
    """Convert one id or several to distinct strings. None is no id."""
    if ids is None:
        return []
    id_list = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    return list(dict.fromkeys(map(normalize_text, id_list)))


def read_ids_or_table(value: object, role: Role, known: Catalog, options: ReaderOptions, argument: str) -> list[str]:
    """Return the ids in a path or a DataFrame, or else the value's own. A string is one id."""
    if isinstance(value, os.PathLike | pd.DataFrame):
        return read_id_list(value, role, known, options, argument)
    return resolve_ids(normalize_ids(value), known)


def parse_request_times(
    value: Time | Mapping[str, Time] | None, data: Dataset, options: ReaderOptions
) -> dict[str | None, float]:
    """Return epoch seconds by user id, or under None for all users."""
    if value is None:
        return {}
    times = {normalize_text(user): value[user] for user in value} if isinstance(value, Mapping) else {None: value}
    return dict(zip(times, parse_times(list(times.values()), "`request_time`", data, options.date_format), strict=True))


def parse_times(
    values: Sequence[object], description: str, data: Dataset, date_format: str | None = None
) -> np.ndarray:
    """Return epoch seconds for any mix of numbers, dates and "now". None and the empty string give NaN."""
    date_format = match_time_unit(date_format, data.pairs.times)
    now = str(time.time())
    texts = np.array(["" if value is None else now if value == "now" else str(value) for value in values], object)
    is_numeric = np.array([is_number(text) for text in texts], bool)
    seconds = np.full(len(texts), np.nan)
    for mask in filter(np.any, (is_numeric, ~is_numeric & (texts != ""))):
        seconds[mask] = _read_time_texts(texts[mask].tolist(), description, date_format)
    return seconds


def _read_time_texts(texts: list[str], description: str, date_format: str | None) -> np.ndarray:
    def reject_row(row: int) -> NoReturn:
        raise UserError(
            f"{description} must be epoch seconds, a date such as 2024-01-31T18:00, or now, got '{texts[row][:60]}'."
        )

    for row in (row for row, text in enumerate(texts) if len(text) > _MAX_TIME_LENGTH):
        reject_row(row)
    # The reader locates a row only to report it, in a message whose hints are about tables.
    return read_times(Column("time", pa.array(texts, pa.string()), reject_row), date_format)
