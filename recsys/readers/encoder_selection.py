"""Decide which attributes become features, and how. Ratings are not used."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.encoders import FeatureEncoder, split_tags
from recsys.readers.column_roles import TITLE_NAMES, normalize_name
from recsys.readers.side_tables import MIN_NUMERIC_SHARE, Role
from recsys.readers.values import normalize_number
from recsys.utils.formatting import format_count

BIN_COUNT = 5
MAX_LEVELS = 2_000
_UNITS = {"category": "value", "tags": "tag", "number": "range"}
_FREE_TEXT_WORDS = 6
_MIN_RECURRING_SHARE = 0.3  # the share of values that must recur, or the column is near-unique
_SMALL_ROW_COUNT, _LARGE_ROW_COUNT = 20, 1_000
# Numbers under such names are labels, and their order means nothing.
_CODE_NAMES = re.compile(
    r"(?i:(^|[\W_])id|code|zip|occupation|category|genre|type|region|country|state|city|phone)$|[a-z]I[dD]$"
)


def select_encoders(catalog: Catalog, role: Role) -> tuple[Catalog, dict[str, str]]:
    """Return the catalog with its encoders and title, and the reason for each attribute that has no encoder."""
    names = {normalize_name(name): name for name in catalog.attributes}
    title = next((names[name] for name in TITLE_NAMES if name in names), None) if role == "item" else None
    outcomes = {name: _select_encoder(name, values) for name, values in catalog.attributes.items() if name != title}
    encoders = tuple(outcome for outcome in outcomes.values() if isinstance(outcome, FeatureEncoder))
    unused = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    return replace(catalog, encoders=encoders, title_column=title), unused


def count_levels(values: Sequence[str | None], is_tagged: bool) -> dict[str, int]:
    """Return the count of each case-folded level, by descending count."""
    counts: Counter[str] = Counter()
    for value, count in Counter(filter(None, values)).items():
        for level in split_tags(value) if is_tagged else (value.casefold(),):
            counts[level] += count
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def _select_encoder(name: str, values: Sequence[str | None]) -> FeatureEncoder | str:
    """Return the encoder of one attribute, or the reason that it has none."""
    counts = Counter(filter(None, values))
    if not counts:
        return "empty"
    if len(counts) == 1 and counts.total() == len(values):
        return "constant"
    if not _CODE_NAMES.search(name) and (edges := _compute_edges(_extract_numbers(counts))):
        return FeatureEncoder(name, "number", edges=edges)
    is_tagged = sum(count for text, count in counts.items() if "|" in text) >= 0.01 * counts.total()
    levels = count_levels(values, is_tagged)
    total = sum(levels.values())
    if sum(len(level.split()) * count for level, count in levels.items()) > _FREE_TEXT_WORDS * total:
        return "free text"
    recurring_count = sum(count for count in levels.values() if count > 1)
    if recurring_count < _MIN_RECURRING_SHARE * total and len(levels) > BIN_COUNT:
        return "near-unique"
    min_count = (
        1 if len(values) < _SMALL_ROW_COUNT or len(levels) <= BIN_COUNT else 2 if len(values) < _LARGE_ROW_COUNT else 3
    )
    kept_levels = tuple(level for level, count in levels.items() if count >= min_count)[:MAX_LEVELS]
    return FeatureEncoder(name, "tags" if is_tagged else "category", kept_levels) if kept_levels else "near-unique"


def _extract_numbers(counts: Counter[str]) -> np.ndarray:
    """Return the numeric values if the others are few enough to count as missing, and else none."""
    numbers = {text: count for text, count in counts.items() if _is_finite(text)}
    has_labels = len(counts) <= 2 * BIN_COUNT and any(counts[text] > 1 for text in counts.keys() - numbers.keys())
    if has_labels or sum(numbers.values()) < MIN_NUMERIC_SHARE * counts.total():  # labels: as in 18, 25, 35, 56+
        return np.empty(0)
    return np.repeat([float(text) for text in numbers], list(numbers.values()))


def _is_finite(text: str) -> bool:
    return normalize_number(text, "point") == text and math.isfinite(float(text))


def describe_encoder(catalog: Catalog, encoder: FeatureEncoder) -> str:
    """Return the attribute's name and number of features, for the notes."""
    size = format_count(len(encoder.labels), _UNITS[encoder.kind])
    if encoder.kind == "number":
        values = Counter(filter(None, catalog.attributes[encoder.name]))
        if invalid_values := sorted(text for text in values if not _is_finite(text)):
            size += (
                f"; {sum(map(values.__getitem__, invalid_values)):,} not a number, such as {invalid_values[0][:20]!r}"
            )
    return f"{encoder.name} ({size})"


def _compute_edges(numbers: np.ndarray) -> tuple[float, ...]:
    """Return quantiles, which are robust to an age of 244 or a year of 0."""
    levels = np.unique(numbers)
    if len(levels) <= BIN_COUNT:
        return tuple(levels[1:].tolist())
    quantiles = np.quantile(numbers, np.arange(1, BIN_COUNT) / BIN_COUNT, method="higher")
    return tuple(np.unique(np.maximum(quantiles, levels[1])).tolist())  # the lowest bin is never empty
