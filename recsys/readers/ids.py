"""Columns of ids. Distinct ids never merge, and an id changes only from a float's notation to an integer's."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from recsys.data.catalog import Catalog
from recsys.errors import UserError
from recsys.readers.formats.table import Table
from recsys.readers.values import Column, EncodedStrings

_INTEGER = re.compile(r"-?\d+")
_WHOLE_FLOAT = re.compile(r"-?\d+\.0+")
_SCIENTIFIC = re.compile(r"-?\d(?:[.,](\d*))?[eE]\+(\d{2,3})")
_MAX_EXACT_INTEGER = 2**53
_ids_by_normalized_id: WeakKeyDictionary[Catalog, dict[str, str]] = WeakKeyDictionary()


def read_ids(column: Column, known: Catalog | None = None) -> EncodedStrings:
    """Return a column's ids, in the spelling of the `known` catalog where they match it. A missing id is ""."""
    original_ids, codes = column.distinct
    if known is None:
        return EncodedStrings(_convert_float_notation(column), codes)
    is_known = (known.get_indices(original_ids) >= 0).tolist()
    if all(is_known) and not pa.types.is_floating(column.cells.type):
        return column.distinct
    converted_ids = resolve_ids(_convert_float_notation(column), known)
    ids = [old if keep else new for old, new, keep in zip(original_ids, converted_ids, is_known, strict=True)]
    return EncodedStrings.from_codes(ids, codes)


def read_id_column(table: Table, index: int, role: str, known: Catalog | None) -> tuple[Table, EncodedStrings]:
    """Return the table, with a remark if an id's notation has changed, and the ids. None may be missing."""
    column = table.get_column(index)
    if "" in column.distinct.names:
        location = column.locate_row(int(column.get_mask("".__eq__).argmax()))
        raise UserError(f"{location}: there is no id in {column.label}. Fill it in or remove the row.")
    ids = read_ids(column, known)
    if changed_ids := set(column.distinct.names).difference(ids.names):
        row = int(column.get_mask(changed_ids.__contains__).argmax())
        table = table.add_remark(f"{role} ids such as {column.get_text(row)!r} read as {ids.names[ids.codes[row]]!r}")
    return table, ids


def resolve_ids(ids: Sequence[str], known: Catalog) -> list[str]:
    """Return `ids`, with each unknown one in its known spelling, unless `ids` has both."""
    resolved_ids, id_set = list(ids), set(ids)
    for index in np.flatnonzero(known.get_indices(ids) < 0).tolist():
        other = _get_other_spelling(ids[index])
        if other not in id_set and known.get_indices([other])[0] >= 0:
            resolved_ids[index] = other
    return resolved_ids


def describe_similar_ids(role: str, ids: Iterable[str]) -> list[str]:
    """Return a note if two of `ids` may be spellings of one."""
    ids_by_key: dict[str, str] = {}
    for entity_id in ids:
        if (other := ids_by_key.setdefault(_normalize_id(entity_id), entity_id)) != entity_id:
            return [f"Some {role} ids look alike, such as {other!r} and {entity_id!r}. They are separate {role}s."]
    return []


def suggest_known_id(unknown_ids: Iterable[str], known: Catalog) -> str:
    """Return a sentence, after a space, if an unknown id differs from a known one only by case or leading zeros."""
    if known not in _ids_by_normalized_id:
        _ids_by_normalized_id[known] = {_normalize_id(known_id): known_id for known_id in known.ids}
    ids_by_key = _ids_by_normalized_id[known]
    for entity_id in unknown_ids:
        if (known_id := ids_by_key.get(_normalize_id(entity_id), entity_id)) != entity_id:
            return f" Did you mean {known_id!r} for {entity_id!r}? Case and leading zeros are part of an id."
    return ""


def _get_other_spelling(entity_id: str) -> str:
    """Swap "7" and "7.0", or remove the apostrophe with which a result file escapes a formula."""
    if _INTEGER.fullmatch(integer := entity_id.removesuffix(".0")):
        return f"{integer}.0" if integer == entity_id else integer
    return entity_id[1:] if entity_id.startswith(("'=", "'+", "'-", "'@")) else entity_id


def _normalize_id(entity_id: str) -> str:
    return unicodedata.normalize("NFKC", entity_id).casefold().removesuffix(".0").rstrip(".").lstrip("0")


def _convert_float_notation(column: Column) -> Sequence[str]:
    """Return the distinct ids, as integers if all end in .0, or all are integers and some in scientific notation."""
    ids = column.distinct.names
    all_text = "".join(ids)
    if "." not in all_text and "+" not in all_text:
        return ids
    present_ids = list(filter(None, ids))
    float_ids = set(filter(_SCIENTIFIC.fullmatch, present_ids))
    if all(map(_WHOLE_FLOAT.fullmatch, present_ids)):
        float_ids = set(present_ids)
    is_float_type = pa.types.is_floating(column.cells.type)
    if inexact_ids := {text for text in float_ids if is_float_type or _has_lost_digits(text)}:
        raise column.make_error(
            column.get_mask(inexact_ids.__contains__),
            "has lost digits as a floating-point number, so distinct ids may have merged. Store the ids as text.",
        )
    numbers = {text: Decimal(text.replace(",", ".")) for text in float_ids}
    integers = {text: str(int(number)) for text, number in numbers.items() if number == int(number)}
    converted_ids = [integers.get(text, text) for text in ids]
    is_lossless = len(set(converted_ids)) == len(ids) and all(map(_INTEGER.fullmatch, filter(None, converted_ids)))
    return converted_ids if is_lossless else ids


def _has_lost_digits(text: str) -> bool:
    if abs(float(text.replace(",", "."))) >= _MAX_EXACT_INTEGER:
        return True
    if not (match := _SCIENTIFIC.fullmatch(text)):
        return False
    digit_count, exponent = len(match[1] or ""), int(match[2])
    # R writes the exact 100000 as 1e+05. Spreadsheets round from 12 digits on, and printf's %g to 6 digits.
    return exponent > digit_count and (exponent >= 11 or digit_count >= 2)
