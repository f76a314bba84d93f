"""Find side information that was computed from the ratings, such as a catalog's average rating.

Such an attribute passes test ratings to a model. It is recognized by its values: it orders the users or items by
an aggregate of their ratings more exactly than sampling noise allows. An attribute that only correlates with the
ratings, however strongly, orders them about as well after the rows are resampled.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset

_PAIR_COUNT = 20_000
_RESAMPLE_COUNT = 3
_MAX_DISCORDANCE = 0.2
# Resampling doubles the noise variance, which raises an independent attribute's discordance by at most sqrt(2).
_MIN_DISCORDANCE_RATIO = 2.5
# With few levels, a strong independent attribute can exceed that ratio. The order must then be exact, and half of
# the noise must disturb it: a threshold on an aggregate leaves no gap between the levels.
_MAX_COARSE_LEVELS = 10
_MAX_COARSE_DISCORDANCE = 1e-4
_MIN_RESAMPLED_DISCORDANCE = 0.002
# The negative log probability of a perfect order by chance.
_MIN_EVIDENCE = 14.0

# Role, then attribute name, to the aggregate that the attribute follows.
type Leaks = Mapping[str, Mapping[str, str]]


def find_leaks(data: Dataset) -> Leaks:
    """Return the user and item features that are aggregates of the rows of `data`."""
    return {
        "user": dict(_find_catalog_leaks(data, data.users, data.pairs.users)),
        "item": dict(_find_catalog_leaks(data, data.items, data.pairs.items)),
    }


def remove_leaks(data: Dataset, leaks: Leaks) -> Dataset:
    """Return `data` without those features, and with a note on each."""

    def remove_encoders(catalog: Catalog, names: Mapping[str, str]) -> Catalog:
        encoders = tuple(encoder for encoder in catalog.encoders if encoder.name not in names)
        return replace(catalog, encoders=encoders) if names else catalog

    users, items = remove_encoders(data.users, leaks["user"]), remove_encoders(data.items, leaks["item"])
    return replace(data, users=users, items=items, notes=(*data.notes, *describe_leaks(leaks)))


def describe_leaks(leaks: Leaks) -> list[str]:
    return [
        f"Left out the {role} attribute '{name}': its values follow each {role}'s {aggregate}, so it would pass "
        "test data to the model."
        for role, attributes in leaks.items()
        for name, aggregate in attributes.items()
    ]


def _find_catalog_leaks(data: Dataset, catalog: Catalog, groups: np.ndarray) -> Iterator[tuple[str, str]]:
    if not (encoders := [encoder for encoder in catalog.encoders if encoder.kind != "tags"]):
        return
    rng = np.random.default_rng(0)
    has_rows = np.bincount(groups, minlength=len(catalog)) > 0
    aggregates = _aggregate(data, groups, len(catalog), slice(None))
    resamples: list[dict[str, np.ndarray]] = []
    for encoder in encoders:
        values, is_ordered = _to_numbers(catalog.attributes[encoder.name])
        indices = np.flatnonzero(has_rows & np.isfinite(values))
        _, levels, level_sizes = np.unique(values[indices], return_inverse=True, return_counts=True)
        is_coarse = len(level_sizes) <= _MAX_COARSE_LEVELS
        if not (is_ordered or is_coarse) or _compute_evidence(level_sizes, is_ordered) < _MIN_EVIDENCE:
            continue
        pairs = rng.integers(len(indices), size=(2, _PAIR_COUNT))
        pairs = pairs[:, levels[pairs[0]] != levels[pairs[1]]]
        candidates = []
        for name, aggregate in aggregates.items():
            order = levels if is_ordered else (np.bincount(levels, aggregate[indices]) / level_sizes)[levels]
            signs, members = np.sign(order[pairs[0]] - order[pairs[1]]), indices[pairs]
            # A rank breaks the aggregate's ties arbitrarily.
            if not is_coarse and len(np.unique(aggregate)) > 2 * _MAX_COARSE_LEVELS:
                is_untied = aggregate[members[0]] != aggregate[members[1]]
                signs, members = signs[is_untied], members[:, is_untied]
            candidates.append((_compute_discordance(signs, aggregate[members]), name, signs, members))
        for discordance, name, signs, members in sorted(candidates, key=lambda candidate: candidate[0]):
            if discordance > (_MAX_COARSE_DISCORDANCE if is_coarse else _MAX_DISCORDANCE):
                break
            while len(resamples) < _RESAMPLE_COUNT:
                resamples.append(_aggregate(data, groups, len(catalog), rng.integers(len(data), size=len(data))))
            weight = 0.5 if is_coarse else 1
            perturbed = ((1 - weight) * aggregates[name] + weight * sample[name] for sample in resamples)
            resampled = np.mean([_compute_discordance(signs, aggregate[members]) for aggregate in perturbed])
            if resampled >= max(_MIN_DISCORDANCE_RATIO * discordance, _MIN_RESAMPLED_DISCORDANCE):
                yield encoder.name, name.partition(",")[0]
                break


def _aggregate(data: Dataset, groups: np.ndarray, size: int, rows: np.ndarray | slice) -> dict[str, np.ndarray]:
    """Return the statistics that catalogs carry, over `rows`. A name's part after a comma distinguishes variants."""
    groups, ratings = groups[rows], data.ratings[rows]
    counts, relevant_counts = np.bincount(groups, minlength=size), np.bincount(groups, data.is_relevant[rows], size)
    aggregates = {
        "number of rows": counts,
        "number of relevant rows": relevant_counts,
        "share of relevant rows": relevant_counts / counts.clip(1),
    }
    if data.events is not None:
        for code, type_name in enumerate(data.events.type_names[:_MAX_COARSE_LEVELS]):
            aggregates[f"number of {type_name} events"] = np.bincount(groups, data.events.types[rows] == code, size)
        if data.events.weights is not None:
            aggregates["total weight"] = np.bincount(groups, data.events.weights[rows], size)
    if data.scale.low < data.scale.high:
        sums = aggregates["sum of ratings"] = np.bincount(groups, ratings, size)
        for damping, prior in product((1e-12, 3, 10, 50), np.linspace(data.mean, data.scale.middle, 3)):
            aggregates[f"mean rating, {damping} {prior}"] = (sums + damping * prior) / (counts + damping)
        statistics = pd.Series(ratings).groupby(groups).agg(["median", "std", "min", "max"]).reindex(range(size))
        for name, column in statistics.items():
            aggregates[f"{name} of ratings"] = column.fillna(0 if name == "std" else data.mean).to_numpy()
    return {name: aggregate.round(9) for name, aggregate in aggregates.items()}


def _to_numbers(values: Sequence[str | None]) -> tuple[np.ndarray, bool]:
    """Return the values as numbers and True, or as arbitrary codes and False. A missing value is NaN."""
    codes, levels = pd.factorize(np.array(values, dtype=object))
    numbers = pd.to_numeric(levels, errors="coerce").astype(float)
    is_numeric = np.isfinite(numbers).mean() > 0.5 if len(levels) else False
    return np.append(numbers if is_numeric else np.arange(len(levels)), np.nan)[codes], bool(is_numeric)


def _compute_evidence(level_sizes: np.ndarray, is_ordered: bool) -> float:
    log_arrangements = math.lgamma(level_sizes.sum() + 1) - sum(math.lgamma(size + 1) for size in level_sizes.tolist())
    return log_arrangements - (0 if is_ordered else math.lgamma(len(level_sizes) + 1))


def _compute_discordance(signs: np.ndarray, aggregate_pairs: np.ndarray) -> float:
    """Return the share of pairs that the aggregate orders against `signs`, or against their inverse. A tie is half."""
    return float(1 - abs(signs @ np.sign(aggregate_pairs[0] - aggregate_pairs[1])) / max(len(signs), 1)) / 2
