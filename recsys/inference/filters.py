"""The items that a request excludes, for all users or for some."""

import operator
import re
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Pairs
from recsys.data.encoders import split_tags
from recsys.errors import UserError, make_unknown_name_error
from recsys.inference.options import OPERATOR_PATTERN, Condition, ItemOptions
from recsys.numerics.topk import keep_group_maxima
from recsys.readers.ids import resolve_ids, suggest_known_id
from recsys.utils.formatting import format_count

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# Each spelling hint compares the value with all those of the attribute.
_MAX_REPORTED_VALUES = 3


class _AttributeIndex(NamedTuple):
    """An attribute by distinct value, of which the last is the missing one."""

    codes: np.ndarray  # each item's index among the values
    numbers: np.ndarray  # NaN for a value that is not a number
    values_by_tag: dict[str, list[int]]
    groups: np.ndarray  # each item's case-folded value as an index, or -1


_attribute_indices: WeakKeyDictionary[Catalog, dict[str, _AttributeIndex]] = WeakKeyDictionary()


class ItemFilter:
    """Applies `where`, `exclude`, `group_by` and the candidates to scores. Unknown ids are appended to `notes`."""

    def __init__(
        self, items: Catalog, options: ItemOptions, candidate_ids: Sequence[str] | None, notes: list[str]
    ) -> None:
        is_allowed = np.full(len(items), candidate_ids is None)
        is_allowed[_find_items(items, candidate_ids or (), "candidates", notes)] = True
        is_allowed[_find_items(items, options.exclude, "exclude", notes)] = False
        unknown_values: list[tuple[str, str]] = []
        for condition in options.where:
            is_allowed &= _evaluate_condition(items, condition, unknown_values)
        for name, tag in unknown_values[:_MAX_REPORTED_VALUES]:
            notes.append(f"Not used in `where`: {_make_unknown_value_error(items, name, tag)} Separate values with |.")
        self.excluded_items = np.flatnonzero(~is_allowed)
        self.groups = None if options.group_by is None else _index_attribute(items, options.group_by).groups

    def apply(self, scores: np.ndarray, consumed: Pairs) -> None:
        """Set excluded scores to -inf. `consumed.users` are rows of `scores`, which lose the groups of those items."""
        scores[:, self.excluded_items] = -np.inf
        if self.groups is not None:
            is_blocked = np.zeros((len(scores), self.groups.max() + 2), bool)
            is_blocked[consumed.users, self.groups[consumed.items]] = True
            keep_group_maxima(scores, self.groups, is_blocked)


def _find_items(items: Catalog, ids: Sequence[str], option: str, notes: list[str]) -> np.ndarray:
    indices = items.get_indices(resolve_ids(ids, items))
    if unknown_ids := [ids[index] for index in np.flatnonzero(indices < 0).tolist()]:
        notes.append(
            f"Not used: {format_count(len(unknown_ids), 'unknown item')} in `{option}`, such as '{unknown_ids[0]}'."
            f"{suggest_known_id(unknown_ids, items)}"
        )
    return indices[indices >= 0]


def _evaluate_condition(items: Catalog, condition: Condition, unknown_values: list[tuple[str, str]]) -> np.ndarray:
    """Return a mask of the items that meet it. A missing value meets only `!=`, which appends to `unknown_values`."""
    name, symbol, text = condition
    attribute = _index_attribute(items, name)
    # A mapping has no operator of its own, as in {"price": "<10"}.
    if symbol == "=" and not split_tags(text) <= attribute.values_by_tag.keys():
        match = re.fullmatch(rf"({OPERATOR_PATTERN})\s*(.+)", text)
        symbol, text = (match[1].replace("==", "="), match[2]) if match else (symbol, text)
    if symbol in _COMPARISONS:
        if np.isnan(threshold := _parse_numbers([text])[0]):
            raise UserError(
                f"`where` must compare {name} with a number, got '{name}{symbol}{text}'. Join conditions with ;"
            )
        if np.isnan(attribute.numbers).all():
            raise UserError(f"`where` has '{name}{symbol}{text}', but no value of {name} is a number. Use = or !=.")
        return _COMPARISONS[symbol](attribute.numbers, threshold)[attribute.codes]

    tags = sorted(split_tags(text))
    numbers = _parse_numbers(tags)
    is_match = np.isin(attribute.numbers, numbers)
    for tag, number in zip(tags, numbers, strict=True):
        is_match[attribute.values_by_tag.get(tag, [])] = True
        if tag not in attribute.values_by_tag and (np.isnan(number) or np.isnan(attribute.numbers).all()):
            if symbol == "=":
                raise _make_unknown_value_error(items, name, tag)
            unknown_values.append((name, tag))
    return (is_match if symbol == "=" else ~is_match)[attribute.codes]


def _make_unknown_value_error(items: Catalog, name: str, tag: str) -> UserError:
    return make_unknown_name_error(f"value of {name}", tag, sorted(_index_attribute(items, name).values_by_tag))


def _index_attribute(items: Catalog, name: str) -> _AttributeIndex:
    names = {attribute.casefold(): attribute for attribute in items.attributes}
    if (key := names.get(name.casefold())) is None:
        raise make_unknown_name_error("item attribute", name, items.attributes)
    cached = _attribute_indices.setdefault(items, {})
    if key not in cached:
        codes, values = pd.factorize(np.array(items.attributes[key], dtype=object))
        values_by_tag: dict[str, list[int]] = {}
        for index, value in enumerate(values):
            for tag in split_tags(value):
                values_by_tag.setdefault(tag, []).append(index)
        groups = pd.factorize(np.array([*map(str.casefold, values), None], dtype=object))[0]
        cached[key] = _AttributeIndex(codes, _parse_numbers([*values, ""]), values_by_tag, groups[codes])
    return cached[key]


def _parse_numbers(texts: Sequence[str]) -> np.ndarray:
    return pd.to_numeric(np.array(texts, dtype=object), errors="coerce").astype(float)
