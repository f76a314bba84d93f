"""Reject values in a rating column that are ids, codes for "not rated" or typing errors."""

import numpy as np

from recsys.data.scale import Scale, find_outlier_levels
from recsys.readers.column_roles import MAX_RATING
from recsys.readers.options import ReaderOptions
from recsys.readers.values import Column, is_number

_MAX_NAMED_RATING = 1_000_000  # in the column that `rating_column` names
_COARSE_LEVEL_COUNT = 11  # 0 to 10
_FINE_LEVEL_COUNT = 21  # -10 to 10


def check_ratings(column: Column, ratings: np.ndarray, options: ReaderOptions) -> list[str]:
    """Raise an error for a value that is probably not a rating. Return notes on anomalous values that are kept."""
    levels, counts = np.unique(ratings, return_counts=True)
    is_named, is_confirmed = options.rating_column is not None, "none" in map(str.lower, options.missing_values)
    if (exceeds_limit := np.abs(levels) > (_MAX_NAMED_RATING if is_named else MAX_RATING)).any():
        raise column.make_error(
            np.isin(ratings, levels[exceeds_limit]),
            "looks like an id or a time, not a rating. Correct it, list it in `missing_values`, or select the ratings "
            f"with `rating_column`{'' if is_named else ' (this column, if its scale is that large)'}.",
        )
    is_anomalous = find_outlier_levels(levels, counts) | _find_missing_codes(levels, counts)
    if not is_anomalous.any():
        return _describe_frequent_zero(levels, counts)
    low, high = levels[~is_anomalous][[0, -1]]
    is_outside = is_anomalous & ((levels > high) & (not is_named) | (levels < min(low, 0)))
    if is_outside.any() and not is_confirmed:
        raise column.make_error(
            np.isin(ratings, levels[is_outside]),
            f"is outside the range of the other ratings, {low:g} to {high:g}. Correct it, or set "
            f"{_format_option(levels[is_outside], options)} if it means 'not rated', or `missing_values='none'` to "
            "keep it.",
        )
    return [
        f"{column.describe_cell(np.isin(ratings, levels[is_anomalous]))} is not on the scale of the other ratings, "
        f"{low:g} to {high:g}. Such ratings are kept ({counts[is_anomalous].sum():,} in all); to drop them, set "
        f"{_format_option(levels[is_anomalous], options)}."
    ]


def check_on_scale(column: Column, ratings: np.ndarray, scale: Scale, options: ReaderOptions) -> None:
    """Raise an error for a new rating outside a fitted model's scale."""
    if (is_outside := (ratings < scale.low) | (ratings > scale.high)).any():
        raise column.make_error(
            is_outside,
            f"must be on the model's scale, {scale}. Correct it, or set "
            f"{_format_option(ratings[is_outside][:1], options)} if it means 'not rated'.",
        )


def check_column_order(columns: dict[str, Column], ratings: np.ndarray) -> None:
    """Reject a rating column that was selected by position, if an id column resembles ratings more than it does."""
    sample = ratings[:10_000]
    levels = np.unique(sample)
    if len(levels) <= _COARSE_LEVEL_COUNT or (levels % 1).any():
        return
    for role in ("item",) if len(levels) <= _FINE_LEVEL_COUNT else ("user", "item"):
        texts = columns[role].distinct.names
        if len(texts) <= _COARSE_LEVEL_COUNT and all(is_number(text) and len(text) <= 3 for text in texts):
            raise columns["rating"].make_error(
                sample == levels[-1],
                f"looks like an id, and {columns[role].label} like the ratings. Add a header, or set the column "
                "numbers with `user_column`, `item_column` and `rating_column`.",
            )


def _find_missing_codes(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a mask of the levels, however frequent, that are off the scale: 99 among 1 to 5, or -1 among 1 to 10."""
    sizes = np.abs(levels)
    is_code = sizes >= _COARSE_LEVEL_COUNT
    valid_count = counts[~is_code].sum()
    is_minority = valid_count >= 10 and valid_count > 2 * counts[is_code].sum()
    if not (is_code.any() and is_minority and sizes[is_code].min() > 3 * sizes[~is_code].max()):
        is_code[:] = False
    others = levels[~is_code]
    negatives = others[others < 0]
    # A signed scale is about symmetric, as -1 to 1 or -1 to 2 are.
    if len(negatives) == 1 and len(others) > 2 and not 0.5 <= others[-1] / -negatives[0] <= 2:
        is_code |= levels == negatives[0]
    return is_code


def _describe_frequent_zero(levels: np.ndarray, counts: np.ndarray) -> list[str]:
    if len(levels) > 4 and levels[0] == 0 and counts[0] > max(5 * counts[1], 0.1 * counts.sum()):
        return [f"{counts[0] / counts.sum():.0%} of the ratings are 0. If 0 means 'not rated', set `missing_values=0`."]
    return []


def _format_option(levels: np.ndarray, options: ReaderOptions) -> str:
    values = [*options.missing_values, *(f"{level:.15g}" for level in levels[:5])]
    return f"`missing_values={values[0] if len(values) == 1 else repr(','.join(values))}`"
