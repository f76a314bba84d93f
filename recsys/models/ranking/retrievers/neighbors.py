"""Scores from other users' rows, computed for each request.

Only items outside the request's history receive a score. The user's own training rows therefore have no effect, and a
known user needs no different treatment from a new one.
"""

import numpy as np
from scipy import sparse

from recsys.models.ranking.retrievers.event_sequences import EventSequences
from recsys.numerics.jit import compile_kernel

MAX_SESSION_MATCHES = 600  # the latest rows of each anchor item
ANCHOR_WEIGHTS = (1.0, 0.5, 0.3)
CONTEXT_LENGTH = 30
CONTEXT_DECAY = 0.85
WINDOW_SIZE = 10
WINDOW_DECAY = 0.9
SUCCESSOR_DECAY = 0.65

MAX_USER_MATCHES = 20_000  # the rows read for one request, shared among its items
USER_NEIGHBORS = 100
MAX_NEIGHBOR_ROWS = 1000  # the latest rows of each neighbor
DENSITY_DECAY = 0.85


def score_session_neighbors(events: EventSequences, histories: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Score the items that follow, and those that precede, other users' rows of each history's last items.

    A row's weight grows with the overlap between the items around it and the end of the history. The entries of
    `histories` are in chronological order. Each row of the results sums to at most 1.
    """
    scores = np.zeros((2, *histories.shape), np.float32)
    log = events.indptr, events.users, events.items, events.item_indptr, events.item_rows
    _sum_session_neighbors(*log, histories.indptr, histories.indices, scores)
    return scores[0], scores[1]


def score_user_neighbors(events: EventSequences, histories: sparse.csr_array, use_order: bool) -> np.ndarray:
    """Score the items of the users with the highest cosine similarity to each history. Rare items weigh more.

    The result has the shape (2, request_count, item_count). In its first part a neighbor's weight is the squared
    similarity. In the second it is the fourth power, or with `use_order` it grows with the number of history items
    near the item in the neighbor's sequence.
    """
    scores = np.zeros((2, *histories.shape), np.float32)
    log = events.indptr, events.items, events.item_indptr, events.item_users, events.is_first
    _sum_user_neighbors(*log, histories.indptr, histories.indices, histories.data, use_order, scores)
    return scores


@compile_kernel(fastmath={"reassoc", "contract"})
def _sum_session_neighbors(
    user_indptr: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    item_indptr: np.ndarray,
    item_rows: np.ndarray,
    history_indptr: np.ndarray,
    history_items: np.ndarray,
    scores: np.ndarray,
) -> None:
    context, is_new = np.zeros(scores.shape[2], np.float32), np.ones(scores.shape[2], np.float32)
    window_weights = np.empty(2 * WINDOW_SIZE + 1, np.float32)
    for index in range(len(window_weights)):
        window_weights[index] = 0 if index == WINDOW_SIZE else WINDOW_DECAY ** abs(index - WINDOW_SIZE)
    for request in range(scores.shape[1]):
        history = history_items[history_indptr[request] : history_indptr[request + 1]]
        for item in history:
            is_new[item] = 0
        for lag in range(min(len(history), CONTEXT_LENGTH) - 1, -1, -1):
            context[history[-1 - lag]] = CONTEXT_DECAY**lag
        following, preceding, total = scores[0, request], scores[1, request], 0.0
        for lag in range(min(len(history), len(ANCHOR_WEIGHTS))):
            anchor = history[-1 - lag]
            for row in item_rows[item_indptr[anchor] : item_indptr[anchor + 1]][-MAX_SESSION_MATCHES:]:
                start = max(user_indptr[users[row]], row - WINDOW_SIZE)
                window = items[start : min(user_indptr[users[row] + 1], row + WINDOW_SIZE + 1)]
                center, overlap = row - start, np.float32(0.5)
                for index in range(len(window)):
                    overlap += context[np.uint32(window[index])] * window_weights[WINDOW_SIZE - center + index]
                for row_scores, step, stop in ((following, 1, len(window)), (preceding, -1, -1)):
                    weight = np.float32(ANCHOR_WEIGHTS[lag] * overlap**3)
                    for index in range(center + step, stop, step):
                        item = np.uint32(window[index])
                        increment = weight * is_new[item]
                        row_scores[item] += increment
                        total += increment
                        weight -= increment * np.float32(1 - SUCCESSOR_DECAY)
        scale = np.float32(1 / (total + 1))
        for item in range(len(following)):
            following[item] *= scale
            preceding[item] *= scale
        for item in history:
            is_new[item], context[item] = 1, 0


@compile_kernel()
def _sum_user_neighbors(
    user_indptr: np.ndarray,
    items: np.ndarray,
    item_indptr: np.ndarray,
    item_users: np.ndarray,
    is_first: np.ndarray,
    history_indptr: np.ndarray,
    history_items: np.ndarray,
    history_weights: np.ndarray,
    use_order: bool,
    scores: np.ndarray,
) -> None:
    user_count = len(user_indptr) - 1
    overlaps, neighbors = np.zeros(user_count, np.float32), np.empty(user_count + 1, np.int32)
    is_known, densities = np.zeros(scores.shape[2], np.float32), np.empty(MAX_NEIGHBOR_ROWS, np.float32)
    for request in range(scores.shape[1]):
        start, end = history_indptr[request], history_indptr[request + 1]
        neighbor_count, match_count = 0, max(MAX_USER_MATCHES // max(end - start, 1), 100)
        for entry in range(start, end):
            users = item_users[item_indptr[history_items[entry]] : item_indptr[history_items[entry] + 1]]
            is_known[history_items[entry]] = 1
            weight = np.float32(history_weights[entry] * (len(users) + 1) ** -0.25)
            if weight > 0:
                for user in users[-match_count:]:
                    if user >= 0:
                        neighbors[neighbor_count] = user
                        neighbor_count += overlaps[user] == 0
                        overlaps[user] += weight
        # A histogram of the similarities yields the threshold of the nearest users, without sorting.
        histogram = np.zeros(256, np.int32)
        for user in neighbors[:neighbor_count]:
            overlaps[user] /= np.sqrt(np.float32(user_indptr[user + 1] - user_indptr[user] + 5))
            histogram[_get_bin(overlaps[user])] += 1
        min_bin, selected_count = len(histogram), 0
        while min_bin > 0 and selected_count < USER_NEIGHBORS:
            min_bin -= 1
            selected_count += histogram[min_bin]
        for user in neighbors[:neighbor_count]:
            if _get_bin(overlaps[user]) >= min_bin:
                first_row = max(user_indptr[user], user_indptr[user + 1] - MAX_NEIGHBOR_ROWS)
                sequence, factor = items[first_row : user_indptr[user + 1]], overlaps[user] * overlaps[user]
                if use_order:
                    _fill_densities(sequence, is_known, densities)
                for index in range(len(sequence)):
                    if is_first[first_row + index]:
                        item = np.uint32(sequence[index])
                        scores[0, request, item] += factor
                        scores[1, request, item] += factor * (densities[index] ** 4 if use_order else factor)
            overlaps[user] = 0
        for entry in range(start, end):
            scores[:, request, history_items[entry]] = 0
            is_known[history_items[entry]] = 0


@compile_kernel()
def _fill_densities(sequence: np.ndarray, is_known: np.ndarray, densities: np.ndarray) -> None:
    """Smooth `is_known[sequence]` exponentially in both directions, without each entry's own value."""
    decay, state = np.float32(DENSITY_DECAY), np.float32(1)
    for index in range(len(sequence)):
        densities[index] = state
        state = decay * state + is_known[np.uint32(sequence[index])] + np.float32(1e-3)
    state = np.float32(1)
    for index in range(len(sequence) - 1, -1, -1):
        densities[index] = (densities[index] + state) * (1 - decay) / 2
        state = decay * state + is_known[np.uint32(sequence[index])] + np.float32(1e-3)


@compile_kernel()
def _get_bin(similarity: float) -> int:
    """Return one of 256 bins, 16 to each power of 2 from `2 ** -13`, read from the bits of the float32."""
    return min(max((int(np.float32(similarity).view(np.int32)) >> 19) - 16 * (127 - 13), 0), 255)
