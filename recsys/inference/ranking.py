"""Top-N item indices over the whole catalog, for one chunk of users at a time."""

from collections.abc import Callable

import numpy as np

from recsys.data.query import Query
from recsys.errors import UserError
from recsys.inference.protocols import SupportsRanking
from recsys.numerics.topk import select_top_k
from recsys.utils.parallel import make_chunks, parallel_map

MAX_CHUNK_CELLS = 2**20

# Receives a chunk of the users, its query and its scores, and returns its lists and their scores.
type ListSelector = Callable[[slice, Query, np.ndarray], tuple[np.ndarray, np.ndarray]]


def rank_items(
    model: SupportsRanking, users: np.ndarray, top: int, request_times: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each user's `top` unconsumed items and their scores. -1 pads a short list."""

    def select_lists(chunk: slice, query: Query, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        remove_consumed_items(query, scores)
        return select_top_k(scores, min(top, len(model.data.items)))

    return rank_in_chunks(model, users, request_times, select_lists)


def rank_in_chunks(
    model: SupportsRanking, users: np.ndarray, request_times: np.ndarray | None, select_lists: ListSelector
) -> tuple[np.ndarray, np.ndarray]:
    """Score all items for at least one user, and return the concatenated results of `select_lists`."""

    def rank_chunk(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
        query = Query.from_dataset(model.data, users[chunk], None if request_times is None else request_times[chunk])
        return select_lists(chunk, query, _compute_scores(model, query))

    chunks = make_chunks(len(users), max(16, MAX_CHUNK_CELLS // len(model.data.items)))
    items, scores = zip(*parallel_map(rank_chunk, chunks, "Ranking"), strict=True)
    return np.concatenate(items), np.concatenate(scores)


def remove_consumed_items(query: Query, scores: np.ndarray) -> None:
    consumed = query.history.consumed_pairs
    scores[consumed.users, consumed.items] = -np.inf


def _compute_scores(model: SupportsRanking, query: Query) -> np.ndarray:
    scores = np.asarray(model.rank_scores(query))
    if scores.shape != (expected_shape := (len(query), len(model.data.items))):
        raise UserError(
            f"{type(model).__name__}.rank_scores must return a dense array of shape {expected_shape}, "
            f"got {scores.shape}."
        )
    if np.isnan(scores.max()):
        raise UserError(
            f"{type(model).__name__}.rank_scores must return a number per item, got NaN. Use -inf to omit an item."
        )
    # The caller overwrites excluded scores with -inf, which must not reach a view of the model's own arrays.
    is_usable = scores.dtype in (np.float32, np.float64) and scores.flags.owndata and scores.flags.writeable
    return scores if is_usable else scores.astype(np.float32 if scores.dtype == np.float32 else np.float64)
