"""Reasons that cite the history items with the largest weights to a recommended item."""

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.models.ranking.retrievers.weights import Weights
from recsys.utils.formatting import format_count

MAX_CITED_ITEMS = 2


def gather_weights(weights: Weights, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the weights from `sources` to `targets`, with 0 for an item that was added after the fit."""
    result = np.zeros((len(sources), len(targets)), np.float32)
    rows, columns = (np.flatnonzero(items < weights.shape[0]) for items in (sources, targets))
    selected = weights[sources[rows]][:, targets[columns]]
    result[np.ix_(rows, columns)] = selected.toarray() if sparse.issparse(selected) else selected
    return result


def describe_contributions(
    data: Dataset, rows: np.ndarray, items: np.ndarray, contributions: np.ndarray, user_counts: np.ndarray
) -> list[str]:
    """Return one sentence for each of `items`. A rating below the relevance threshold is never cited.

    `contributions` has one row for each of the user's `rows` in `data`, and one column per item. `user_counts` has
    each training item's number of users.
    """
    sources = data.pairs.items[rows]
    is_citable = data.is_relevant[rows] | data.is_implicit
    reasons = []
    for item, column in zip(items.tolist(), contributions.T, strict=True):
        order = np.argsort(-column, kind="stable")
        order = order[is_citable[order] & (column[order] > 0)]
        cited_rows = rows[order[np.sort(np.unique(sources[order], return_index=True)[1])[:MAX_CITED_ITEMS]]]
        if repeat_count := int((sources == item).sum()):
            reasons.append(f"This user has {format_count(repeat_count, 'earlier interaction')} with it.")
        elif len(cited_rows):
            reasons.append(f"Related to {' and '.join(_format_row(data, row) for row in cited_rows)}.")
        elif item < len(user_counts) and user_counts[item]:
            reasons.append(f"In the history of {format_count(user_counts[item], 'user')}.")
        else:
            reasons.append("A new item, with no interactions yet.")
    return reasons


def _format_row(data: Dataset, row: int) -> str:
    title = data.items.get_title(data.pairs.items[row])
    return title if data.is_implicit else f"{title} ({data.ratings[row]:g})"
