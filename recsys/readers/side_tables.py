"""Read a table of user or item attributes as normalized strings."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Literal, NamedTuple

import numpy as np

from recsys.data.catalog import Catalog
from recsys.errors import UserError
from recsys.readers import column_roles
from recsys.readers.column_roles import find_columns, normalize_name
from recsys.readers.formats import limits
from recsys.readers.formats.table import Table, TableSpec, is_numbered
from recsys.readers.ids import read_id_column, read_ids, suggest_known_id
from recsys.readers.options import ReaderOptions
from recsys.readers.tables import TableSource, open_table
from recsys.readers.values import Column, infer_decimal_mark, is_missing, normalize_number

type Role = Literal["user", "item"]

MIN_NUMERIC_SHARE = 0.7  # of a numeric column's values; the others count as missing
_NUMBER_DECORATIONS = re.compile(r"^[$€£¥] ?| ?[$€£¥%]$")  # as in $12 or 12 %
_LIST_NAMES = {"genre", "genres", "tags", "categories", "keywords", "interests"}
_TOTAL_LABEL = re.compile(r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|average|mean)\W*(\(.*\)|\d+( \w+)?)?")


class SideTable(NamedTuple):
    catalog: Catalog  # ids and attributes only
    table: Table

    def describe_rows(self) -> list[str]:
        return self.table.describe_rows(len(self.table) - len(self.catalog))


def open_side_table(
    source: TableSource, role: Role, options: ReaderOptions, argument: str, names: Collection[str] = ()
) -> Table:
    """`names` are further column names by which to recognize the header."""
    keys = {"id", *(normalize_name(name) for name in names if not name.isdecimal())}
    other_role = "item" if role == "user" else "user"

    def get_role(cell: str) -> str | None:
        key = normalize_name(cell)
        return column_roles.find_role(cell, (role,), options) or (key if key in keys else None)

    def is_other_id(cell: str) -> bool:
        return column_roles.find_role(cell, (other_role,), options) is not None

    return open_table(source, TableSpec(get_role, limits.MAX_SIDE_ROWS, is_other_id), options, argument)


def iter_id_candidates(table: Table, role: Role, names: Collection[str | None]) -> Iterator[int]:
    """Yield the indices of the columns whose names suit the ids, the most likely first."""
    if not table.has_header:
        yield next(index for index, name in enumerate(table.names) if name)
        return
    for name in filter(None, (*names, f"{role}id", role)):
        yield from find_columns(table, name)
    by_alias = [index for group in column_roles.find_candidates(table, role) for index in group]
    with_id = [index for index in by_alias if "id" in normalize_name(table.names[index])]
    # In a table of songs, artist_id suits by its name, but its values repeat.
    yield from sorted(
        [*with_id, *find_columns(table, "id"), *by_alias], key=lambda i: _has_repeats(table.get_column(i))
    )


def read_side_table(source: TableSource, role: Role, options: ReaderOptions, id_name: str, rated: Catalog) -> SideTable:
    """The id column is the most likely one that has some of the `rated` ids, whose column has the name `id_name`."""
    table = open_side_table(source, role, options, f"{role}s", [id_name])

    def count_matches(index: int) -> int:
        return int((rated.get_indices(read_ids(table.get_column(index), rated).names) >= 0).sum())

    candidates = list(iter_id_candidates(table, role, [id_name]))
    id_index = next(filter(count_matches, candidates), None)
    if id_index is None:
        candidates += (unnamed_candidates := _list_unnamed_candidates(table))
        id_index = max(filter(count_matches, unnamed_candidates), key=count_matches, default=None)
        if id_index is not None:
            column = table.get_column(id_index)
            label = "the index" if id_index == table.index_column else column.label
            sample = ", ".join(map(repr, column.get_sample(3)))
            table = table.add_remark(f"ids guessed from {label} ({sample}; name a column '{role}' to change this)")
    if id_index is None:
        example = "".join(
            f" Its {column.label} starts with {column.get_text(0)!r}.{suggest_known_id(column.distinct.names, rated)}"
            for column in map(table.get_column, candidates[:1])
        )
        raise UserError(
            f"No column of {table.origin} holds the {role} ids of the ratings, such as {min(rated.ids)!r}."
            f"{example} Write the ids in the same way in both tables, under the name '{role}'. "
            f"Its columns are: {table.format_names()}."
        )
    if table.has_header and rated.get_indices([table.names[id_index]])[0] >= 0:
        raise UserError(f"{table.origin} starts with a {role}, not a header. Add a line of column names.")
    return build_side_table(table, role, id_index, options, rated)


def build_side_table(
    table: Table, role: Role, id_index: int | None, options: ReaderOptions, known: Catalog, default_id: str = ""
) -> SideTable:
    """Merge rows that share an id, joining their different values as `a|b`. Without an id column, use `default_id`."""
    ids = [default_id] * len(table)
    if id_index is not None:
        table = _drop_non_data_rows(table, id_index, known)
        table, encoded_ids = read_id_column(table, id_index, role, known)
        ids = encoded_ids.decode().tolist()
    rows_by_id: dict[str, list[int]] = {}
    for row, entity_id in enumerate(ids):
        rows_by_id.setdefault(entity_id, []).append(row)
    attributes: dict[str, list[str | None]] = {}
    for index, full_name in enumerate(table.names):
        if index != id_index and full_name:
            name = re.sub(r":(token|float)(_seq)?$", "", full_name)
            values = _normalize_values(table.get_column(index), options.decimal)
            attributes[f"{name} ({index + 1})" if name in attributes else name] = (
                values.tolist()
                if len(rows_by_id) == len(ids)
                else ["|".join(sorted(set(filter(None, values[rows])))) or None for rows in rows_by_id.values()]
            )
    return SideTable(Catalog(list(rows_by_id), attributes), table)


def _has_repeats(column: Column) -> bool:
    return column.get_mask(bool).sum() > sum(map(bool, column.distinct.names))


def _list_unnamed_candidates(table: Table) -> list[int]:
    """Return a DataFrame's index and the first column other than pandas's row numbers, if their values are distinct."""
    first = table.get_column(0)
    has_row_numbers = not first.name and len(table.names) > 1 and is_numbered(list(first.distinct.names))
    indices = [table.index_column, int(has_row_numbers)]
    return [index for index in indices if index is not None and not _has_repeats(table.get_column(index))]


def _drop_non_data_rows(table: Table, id_index: int, known: Catalog) -> Table:
    """Drop blank rows, copies of the header, and summary rows labeled "Total" in place of an id."""

    def get_masks(predicate: Callable[[str], bool]) -> list[np.ndarray]:
        return [table.get_column(index).get_mask(predicate) for index, name in enumerate(table.names) if name]

    def is_total(text: str) -> bool:
        return _TOTAL_LABEL.fullmatch(text) is not None and known.get_indices([text])[0] < 0

    column = table.get_column(id_index)
    is_summary, has_no_id = column.get_mask(is_total), column.get_mask("".__eq__)
    if has_no_id.any():
        is_summary |= has_no_id & np.logical_or.reduce(get_masks(is_total))
    table = table.drop_rows(is_summary, "of totals")
    if has_no_id.any():
        table = table.drop_rows(has_no_id[~is_summary] & np.logical_and.reduce(get_masks(is_missing)), "with no values")
    if table.has_header and column.name in column.distinct.names and column.name:
        table = table.drop_rows(table.get_column(id_index).get_mask(column.name.__eq__), "with the header again")
    return table


def _normalize_values(column: Column, decimal: str) -> np.ndarray:
    """Return one string or None per row, with numbers in the syntax of `float` and lists as `a|b`."""
    raw_texts, codes = column.distinct
    trimmed = (" ".join((text.strip('"') if text.count('"') % 2 else text).split()) for text in raw_texts)
    texts = ["" if is_missing(text) else text for text in trimmed]
    is_sequence = column.name.endswith(":token_seq") and normalize_name(column.name) not in column_roles.TITLE_NAMES
    is_literal_list = all(re.fullmatch(r"\[(['\"].*['\"])?\]", text) for text in texts if text)
    is_list = is_sequence or is_literal_list or normalize_name(column.name) in _LIST_NAMES
    if is_list and not any("|" in text for text in texts):
        separator = " " if is_sequence and not any(", " in text for text in texts) else r"\s*[,;]\s*"
        texts = [re.sub(separator, "|", re.sub(r"^\[|\]$|(?<!\w)['\"]|['\"](?!\w)", "", text)) for text in texts]
    elif any(re.search(r",|\d \d", text) or not text.isascii() or _NUMBER_DECORATIONS.search(text) for text in texts):
        stripped_texts = [_NUMBER_DECORATIONS.sub("", text) for text in texts]
        mark = (infer_decimal_mark(stripped_texts) if decimal == "auto" else decimal) or "point"
        numbers = [normalize_number(text, mark) for text in stripped_texts]
        counts = np.bincount(codes, minlength=len(texts))
        if counts[list(map(bool, numbers))].sum() >= MIN_NUMERIC_SHARE * counts[list(map(bool, texts))].sum():
            texts = [number or text for number, text in zip(numbers, texts, strict=True)]
    return np.array([text or None for text in texts], dtype=object)[codes]
