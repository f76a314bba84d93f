"""Step 1: connect users who gave the same rating to at least a fraction `alpha` of the catalog."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
lazy import networkx as nx

from recsys.data.dataset import Dataset
from recsys.errors import UserError
from recsys.models.ghrs.settings import AgreementSettings, GraphSettings
from recsys.numerics.jit import compile_kernel
from recsys.utils.parallel import make_chunks, parallel_map

PAPER_ALPHA = {"ml-100k": 0.01, "ml-1m": 0.005}
# The paper's two graphs have densities of 4% and 7%, and mean degrees of 38 and 400.
AUTO_DENSITY = 0.05
AUTO_MEAN_DEGREE = 400
MAX_EDGES = 60_000_000
MAX_COMPARISONS = 3e11


class Agreements(NamedTuple):
    """The number of items on which each pair of users agrees, as the upper triangle of a CSR matrix."""

    indptr: np.ndarray
    indices: np.ndarray
    counts: np.ndarray
    pair_counts: np.ndarray  # [t] is the number of pairs with at least t agreements, including those not stored

    def to_state_dict(self) -> dict[str, np.ndarray]:
        return {"starts": self.indptr, "others": self.indices, "counts": self.counts, "pairs_from": self.pair_counts}

    @classmethod
    def from_state_dict(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["starts"], arrays["others"], arrays["counts"], arrays["pairs_from"])


class Graph(NamedTuple):
    """The symmetric 0/1 adjacency matrix of the users, and the `alpha` that gave it."""

    adjacency: sparse.csr_array
    alpha: float

    @classmethod
    def from_csr(cls, indptr: np.ndarray, indices: np.ndarray, alpha: float) -> Graph:
        ones = np.ones(len(indices), dtype=np.int8)
        return cls(sparse.csr_array((ones, indices, indptr), shape=(len(indptr) - 1,) * 2), alpha)

    @property
    def edge_count(self) -> int:
        return self.adjacency.nnz // 2

    def to_networkx(self, ids: list[str] | None = None) -> nx.Graph:
        """Return a graph with one node per user, labeled by `ids` or else by index."""
        names = np.arange(self.adjacency.shape[0]) if ids is None else np.array(ids, dtype=object)
        upper = sparse.triu(self.adjacency, format="coo")
        graph = nx.Graph(alpha=self.alpha)
        graph.add_nodes_from(names.tolist())
        graph.add_edges_from(zip(names[upper.row].tolist(), names[upper.col].tolist(), strict=True))
        return graph


def count_agreements(train: Dataset, settings: AgreementSettings) -> Agreements:
    """Count agreements once for any alpha. At most `MAX_EDGES` pairs are stored, those with the highest counts."""
    raters, range_starts, range_stops = _find_agreeing_ranges(train, settings.tolerance)
    if (comparison_count := float((range_stops - range_starts).sum())) > MAX_COMPARISONS:
        raise UserError(
            f"GHRS would compare {comparison_count:.1e} pairs of ratings, over its limit of {MAX_COMPARISONS:.0e}. "
            "Use a sample of the users, or the hybrid model."
        )
    user_count, max_row_length = len(train.users), int(train.user_counts.max())
    chunks = make_chunks(user_count, max(256, user_count // 128))

    def count_chunk(chunk: slice, min_count: int, capacity: int) -> tuple[np.ndarray, ...]:
        return _count_chunk(
            chunk.start,
            chunk.stop,
            train.user_indptr,
            raters,
            range_starts,
            range_stops,
            max_row_length,
            min_count,
            capacity,
        )

    # The first pass stores nothing: it computes a histogram of the counts, which sizes the second pass's output.
    histograms = parallel_map(lambda chunk: count_chunk(chunk, max_row_length + 1, 0)[0], chunks, "Sizing the graph")
    chunk_pair_counts = np.cumsum(np.array(histograms)[:, ::-1], axis=1)[:, ::-1]
    pair_counts = chunk_pair_counts.sum(axis=0)
    min_count = _find_min_threshold(pair_counts, MAX_EDGES)

    def store_chunk(chunk_index: int) -> tuple[np.ndarray, ...]:
        _, row_lengths, indices, counts = count_chunk(
            chunks[chunk_index], min_count, chunk_pair_counts[chunk_index, min_count]
        )
        return (
            row_lengths,
            indices.astype(np.min_scalar_type(user_count)),
            counts.astype(np.min_scalar_type(max_row_length)),
        )

    parts = parallel_map(store_chunk, range(len(chunks)), "Counting agreements")
    row_lengths, indices, counts = map(np.concatenate, zip(*parts, strict=True))
    return Agreements(np.concatenate([[0], np.cumsum(row_lengths)]), indices, counts, pair_counts)


def build_graph(train: Dataset, agreements: Agreements, settings: GraphSettings) -> Graph:
    """Connect the pairs with at least `alpha * item_count` agreements."""
    item_count, pair_counts = len(train.items), agreements.pair_counts
    alpha = _select_alpha(train, pair_counts) if settings.alpha == "auto" else settings.alpha
    threshold = min(_compute_threshold(alpha, item_count), len(pair_counts) - 1)
    if settings.alpha != "auto" and not 0 < pair_counts[threshold] <= MAX_EDGES:
        if not pair_counts[1]:
            raise UserError(
                f"No two users agree on any item at `tolerance={settings.tolerance:g}`, so the graph has no edge. "
                "Raise `tolerance`."
            )
        problem = f"more than {MAX_EDGES:,} edges" if pair_counts[threshold] else "no edge"
        raise UserError(
            f"`alpha={alpha:g}` gives {problem}: it connects users who agree on "
            f"{_compute_threshold(alpha, item_count):,} of the {item_count:,} items. "
            f"Try `alpha={_select_alpha(train, pair_counts):g}`."
        )
    selected_indices = np.flatnonzero(agreements.counts >= np.int64(threshold))
    indptr = np.searchsorted(selected_indices, agreements.indptr).astype(np.int32)
    upper = Graph.from_csr(indptr, agreements.indices[selected_indices].astype(np.int32), alpha).adjacency
    # Transposing sorts the columns, and addition is faster on sorted matrices.
    lower = upper.T.tocsr()
    return Graph(lower + lower.T.tocsr(), alpha)


def compute_degrees(train: Dataset, user_data: Dataset, alpha: float, tolerance: float) -> np.ndarray:
    """Return the number of training users that each user of `user_data` would be connected to."""
    degrees = np.zeros(len(user_data.users), dtype=int)
    threshold = _compute_threshold(alpha, len(train.items))
    train_indices = train.users.get_indices(user_data.users.ids)
    for user in np.flatnonzero(user_data.user_counts >= threshold).tolist():
        rows, user_ratings = user_data.get_user_rows(user), np.full(len(train.items), np.inf)
        user_ratings[user_data.pairs.items[rows]] = user_data.ratings[rows]
        differences = np.abs(user_ratings[train.pairs.items] - train.ratings)
        agreeing_users = train.pairs.users[differences <= _pad_tolerance(tolerance)]
        degrees[user] = (np.bincount(agreeing_users[agreeing_users != train_indices[user]]) >= threshold).sum()
    return degrees


def _pad_tolerance(tolerance: float) -> float:
    """Add a margin for floating-point error: 0.3 - 0.2 differs from 0.1."""
    return tolerance + 1e-9 if tolerance else 0


def _compute_threshold(alpha: float, item_count: int) -> int:
    return max(1, math.ceil(alpha * item_count - 1e-9))


def _find_min_threshold(pair_counts: np.ndarray, max_edges: float) -> int:
    return 1 + int(np.argmax(pair_counts[1:] <= max_edges))


def _select_alpha(train: Dataset, pair_counts: np.ndarray) -> float:
    item_count, user_count = len(train.items), np.count_nonzero(train.user_counts)
    paper_alpha = PAPER_ALPHA.get(train.name)
    if paper_alpha and pair_counts[_compute_threshold(paper_alpha, item_count) :].any():
        return paper_alpha
    target_edge_count = user_count / 2 * min(AUTO_DENSITY * (user_count - 1), AUTO_MEAN_DEGREE)
    threshold = _find_min_threshold(pair_counts, min(target_edge_count, MAX_EDGES))
    if threshold > 1 and not pair_counts[threshold] and pair_counts[threshold - 1] <= MAX_EDGES:
        threshold -= 1
    # The shortest decimal that gives this threshold, so that it can be passed back as `alpha`.
    decimals = (float(f"{(threshold - 0.5) / item_count:.{digits}g}") for digits in range(1, 17))
    return next(alpha for alpha in decimals if _compute_threshold(alpha, item_count) == threshold)


def _find_agreeing_ranges(train: Dataset, tolerance: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the raters sorted by item and rating, and for each row the range of raters that agree with it."""
    levels = np.unique(train.ratings)
    level_indices = np.searchsorted(levels, train.ratings)
    item_offsets = train.pairs.items.astype(np.int64) * len(levels)
    order = np.argsort(item_offsets + level_indices, kind="stable")
    item_offsets, level_indices = item_offsets[order], level_indices[order]
    keys = item_offsets + level_indices
    max_difference = _pad_tolerance(tolerance)
    range_starts, range_stops = np.empty_like(order), np.empty_like(order)
    range_stops[order] = np.searchsorted(
        keys, item_offsets + np.searchsorted(levels, levels + max_difference, "right")[level_indices]
    )
    if tolerance:
        range_starts[order] = np.searchsorted(
            keys, item_offsets + np.searchsorted(levels, levels - max_difference)[level_indices]
        )
    else:
        # Equal ratings are in user order, so the later users are all that the upper triangle needs.
        range_starts[order] = np.arange(1, len(order) + 1)
    return train.pairs.users[order].astype(np.uint32), range_starts, range_stops


@compile_kernel()
def _count_chunk(
    start: int,
    stop: int,
    user_indptr: np.ndarray,
    raters: np.ndarray,
    range_starts: np.ndarray,
    range_stops: np.ndarray,
    max_row_length: int,
    min_count: int,
    capacity: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    histogram = np.zeros(max_row_length + 2, np.int64)
    row_lengths = np.zeros(stop - start, np.int64)
    indices, counts = np.empty(capacity, np.uint32), np.empty(capacity, np.int32)
    agreement_counts = np.zeros(len(user_indptr), np.int32)
    visited = np.empty(len(user_indptr), np.uint32)
    stored_count = 0
    for user in range(start, stop):
        visited_count = 0
        for row in range(user_indptr[user], user_indptr[user + 1]):
            for other_user in raters[range_starts[row] : range_stops[row]]:
                visited[visited_count] = other_user
                visited_count += agreement_counts[other_user] == 0
                agreement_counts[other_user] += 1
        for other_user in visited[:visited_count]:
            if other_user > user:
                histogram[agreement_counts[other_user]] += 1
                if agreement_counts[other_user] >= min_count:
                    indices[stored_count], counts[stored_count] = other_user, agreement_counts[other_user]
                    stored_count += 1
                    row_lengths[user - start] += 1
            agreement_counts[other_user] = 0
    return histogram, row_lengths, indices, counts
