"""The sampler's state for all users or all items, and the Gibbs updates of one block of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np

from recsys.data.dataset import Dataset
from recsys.models.hybrid.kernels.factors import draw_factors, fill_score_distributions
from recsys.models.hybrid.kernels.ordinal import draw_cutpoints, draw_latent_scores
from recsys.models.hybrid.kernels.simd import allocate_aligned, get_padded_width
from recsys.models.hybrid.kernels.time_effects import add_time_offsets, draw_time_offsets
from recsys.models.hybrid.time_windows import WINDOW_WIDTHS, TimeWindows

RATINGS_PER_BLOCK = 50_000
_STREAM_LENGTH = 2**32  # random counters reserved for each entity


@dataclass(frozen=True)
class Block:
    """Consecutive entities and their ratings: the unit of parallel work."""

    entities: slice
    rows: slice
    indptr: np.ndarray  # relative to `rows.start`


class DesignMatrix:
    """The users' or the items' factors as regressors for their counterparts, in the layout of `kernels.factors`."""

    def __init__(self, factors: np.ndarray, precisions: np.ndarray) -> None:
        scales = np.sqrt(precisions)
        self.terms = np.column_stack([factors[:, 0], scales])
        self.values = np.multiply(factors, scales[:, None], out=allocate_aligned(*factors.shape))
        self.values[:, 0] = scales


class FactorState:
    """The factors, noise precisions and priors of all users or all items, and their ratings in CSR order."""

    # Checkpoint key to attribute, for each array that persists between sweeps.
    STATE_KEYS: ClassVar[Mapping[str, str]] = {
        "factors": "factors",
        "noise_precisions": "noise_precisions",
        "prior_information": "prior_information",
        "prior_precision": "prior_precision",
        "noise_prior": "noise_prior",
    }

    def __init__(self, counts: np.ndarray, indices: np.ndarray, dimension: int) -> None:
        entity_count, width = len(counts), get_padded_width(dimension)
        self.dimension, self.counts, self.has_ratings = dimension, counts, counts > 0
        self.indices = indices.astype(np.uint32)
        self.indptr = np.concatenate([[0], np.cumsum(counts)]).astype(np.uint64)
        self.stream_offsets = np.arange(entity_count, dtype=np.int64) * _STREAM_LENGTH
        self.factors = np.zeros((entity_count, width), np.float32)
        self.conditional_means = np.zeros_like(self.factors)
        self.noise_precisions = np.ones(entity_count, np.float32)
        self.noise_prior = np.array([20.0, 20.0])  # gamma shape and rate
        self.prior_information = np.zeros((entity_count, dimension), np.float32)
        self.prior_precision = 10 * np.eye(dimension, width, dtype=np.float32)

    @cached_property
    def blocks(self) -> list[Block]:
        """An even number of blocks of similar cost, or one for small data. They do not depend on the thread count."""
        costs = self.indptr + 30 * np.arange(len(self.indptr))  # cumulative; one solve costs about 30 ratings
        block_count = 2 * int(np.ceil(len(self.indices) / RATINGS_PER_BLOCK / 2)) if costs[-1] > 10_000 else 1
        bounds = np.unique(np.searchsorted(costs, np.linspace(0, costs[-1], max(block_count, 1) + 1)))
        return [
            Block(
                slice(start, stop),
                slice(int(self.indptr[start]), int(self.indptr[stop])),
                self.indptr[start : stop + 1] - self.indptr[start],
            )
            for start, stop in pairwise(bounds.tolist())
        ]

    def draw_factors(self, block: Block, targets: np.ndarray, design: DesignMatrix, rng_key: int) -> None:
        """Draw the block's noise precisions and factors, given the latent scores of its ratings in `targets`."""
        entities = block.entities
        draw_factors(
            block.indptr, self.indices[block.rows], targets, design.values, design.terms,
            self.prior_information[entities], self.prior_precision, self.noise_prior, self.dimension,
            self.stream_offsets[entities], rng_key,
            self.factors[entities], self.conditional_means[entities], self.noise_precisions[entities],
        )  # fmt: skip


class UserState(FactorState):
    """The users' state, which also includes the cutpoints, the time offsets and the latent scores."""

    STATE_KEYS: ClassVar[Mapping[str, str]] = {
        **FactorState.STATE_KEYS,
        "cutpoints": "cutpoints",
        "log_width_prior": "log_width_prior",
        "time_offsets": "time_offsets",
        "time_variances": "time_variances",
    }

    def __init__(
        self,
        data: Dataset,
        level_indices: np.ndarray,
        cutpoints: np.ndarray,
        fixed_cutpoint_index: int,
        dimension: int,
        use_time: bool,
    ) -> None:
        """Initialize every user with `cutpoints`. One of them stays fixed, which makes the user bias identifiable."""
        self.windows = TimeWindows(data, use_time)
        super().__init__(data.user_counts, data.pairs.items[self.windows.order], dimension)
        user_count, level_count = len(data.users), len(cutpoints) - 1
        self.level_indices = level_indices[self.windows.order]
        flat_indices = data.pairs.users.astype(np.int64) * level_count + level_indices
        self.level_counts = np.bincount(flat_indices, minlength=user_count * level_count).reshape(-1, level_count)
        self.cutpoints = np.tile(cutpoints, (user_count, 1))
        self.log_width_prior = np.zeros((level_count, 2), np.float32)
        # Sweeps alternate between the odd and the even cutpoints.
        self.cutpoint_groups = [
            np.setdiff1d(np.arange(start, level_count, 2), [fixed_cutpoint_index]) for start in (1, 2)
        ]
        self.latent_scores = np.zeros(len(data), np.float32)  # minus their time effects
        self.time_offsets = np.zeros(len(self.windows.depths), np.float32)
        self.time_variances = np.zeros(len(WINDOW_WIDTHS) + 1, np.float32)  # by depth; 0 for the root

    def draw_block(self, block: Block, item_design: DesignMatrix, sweep: int, rng_keys: list[int]) -> np.ndarray:
        """Draw the block's cutpoints, latent scores, time offsets and factors, each with one of the four `rng_keys`.

        Return the `variance_statistics` of `draw_time_offsets`.
        """
        users, rows, indptr, windows = block.entities, block.rows, block.indptr, self.windows
        cutpoint_key, score_key, offset_key, factor_key = rng_keys
        levels, scores = self.level_indices[rows], self.latent_scores[rows]
        cutpoints, stream_offsets = self.cutpoints[users], self.stream_offsets[users]
        node_indptr = windows.node_indptr[users.start : users.stop + 1]
        nodes, leaves = slice(node_indptr[0], node_indptr[-1]), windows.leaves[rows]
        node_indptr = node_indptr - node_indptr[0]

        means, sqrt_precisions, means_with_time = np.empty((3, len(scores)), np.float32)
        fill_score_distributions(
            indptr, self.indices[rows], self.factors[users], self.noise_precisions[users],
            item_design.values, item_design.terms, means, sqrt_precisions,
        )  # fmt: skip
        add_time_offsets(indptr, node_indptr, leaves, self.time_offsets[nodes], means, means_with_time)
        draw_cutpoints(
            indptr, levels, self.level_counts[users], means_with_time, sqrt_precisions, self.log_width_prior,
            self.cutpoint_groups[sweep % 2], stream_offsets, cutpoint_key, cutpoints,
        )  # fmt: skip
        draw_latent_scores(
            indptr, levels, means_with_time, sqrt_precisions, cutpoints, stream_offsets, score_key, scores
        )
        variance_statistics = np.zeros((2, len(self.time_variances)))
        if windows.has_times:
            draw_time_offsets(
                indptr, node_indptr, windows.parents[nodes], windows.depths[nodes], leaves, means, sqrt_precisions,
                self.time_variances, stream_offsets, offset_key, scores, self.time_offsets[nodes], variance_statistics,
            )  # fmt: skip
        self.draw_factors(block, scores, item_design, factor_key)
        return variance_statistics
