"""A trained reranker as plain arrays, which are evaluated without LightGBM."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from recsys.models.ranking.settings import MAX_LEAVES
from recsys.models.ranking.two_stage.linear import LinearRanker
from recsys.numerics.jit import compile_kernel

ALL_LEAVES = 2**MAX_LEAVES - 1


def compute_prior_scores(ranks: np.ndarray) -> np.ndarray:
    """Return the scores that the trees are added to, from the first-stage ranks."""
    return -np.log(ranks + 3.0)


@dataclass(frozen=True, eq=False)
class Forest:
    """Regression trees in QuickScorer's form, which tests every node and so vectorizes over the candidates.

    A value above a node's threshold rules out the leaves of its left subtree. The result is the first other leaf.

    Attributes
    ----------
    features, thresholds, masks : ndarray of shape (tree_count, MAX_LEAVES - 1)
        Each node's index in `feature_names`, its threshold, and the leaves outside its left subtree as bits.
    leaf_values : ndarray of shape (tree_count, MAX_LEAVES)
    linear : LinearRanker or None
        The model that the trees are added to.
    """

    feature_names: list[str]
    features: np.ndarray
    thresholds: np.ndarray
    masks: np.ndarray
    leaf_values: np.ndarray
    linear: LinearRanker | None = None

    @classmethod
    def from_trees(cls, feature_names: list[str], trees: list[dict[str, Any]]) -> Self:
        """Convert the `tree_info` of LightGBM's `dump_model`."""
        shape = len(trees), MAX_LEAVES - 1
        features, thresholds = np.zeros(shape, np.int32), np.zeros(shape)
        masks, leaf_values = np.full(shape, ALL_LEAVES, np.uint32), np.zeros((len(trees), MAX_LEAVES), np.float32)

        def convert_node(tree_index: int, node: dict[str, Any], first_leaf: int) -> int:
            """Store the subtree, and return the index after its last leaf."""
            if "leaf_value" in node:
                leaf_values[tree_index, first_leaf] = node["leaf_value"]
                return first_leaf + 1
            right_leaf = convert_node(tree_index, node["left_child"], first_leaf)
            index = tree_index, node["split_index"]
            features[index], thresholds[index] = node["split_feature"], node["threshold"]
            masks[index] = ALL_LEAVES - (2**right_leaf - 2**first_leaf)
            return convert_node(tree_index, node["right_child"], right_leaf)

        for tree_index, tree in enumerate(trees):
            convert_node(tree_index, tree["tree_structure"], 0)
        # Rounding down keeps the result of every comparison with a float32 value.
        rounded = thresholds.astype(np.float32)
        rounded = np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        return cls(feature_names, features, rounded, masks, leaf_values)

    def predict(self, feature_names: list[str], values: np.ndarray) -> np.ndarray:
        """Return the scores of `values` of shape (request_count, feature_count, candidate_count)."""
        columns = np.array([feature_names.index(name) for name in self.feature_names], np.int32)
        scores = _sum_trees(values, columns[self.features], self.thresholds, self.masks, self.leaf_values)
        return scores if self.linear is None else scores + self.linear.predict(values[:, columns])

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        arrays = {
            f"{prefix}.feature_names": np.array(self.feature_names),
            f"{prefix}.features": self.features,
            f"{prefix}.thresholds": self.thresholds,
            f"{prefix}.masks": self.masks,
            f"{prefix}.leaf_values": self.leaf_values,
        }
        if self.linear is not None:
            arrays |= {f"{prefix}.scales": self.linear.scales, f"{prefix}.coefficients": self.linear.coefficients}
        return arrays

    @classmethod
    def from_arrays(cls, prefix: str, arrays: Mapping[str, np.ndarray]) -> Self:
        features, thresholds, masks, leaf_values = (
            arrays[f"{prefix}.{name}"] for name in ("features", "thresholds", "masks", "leaf_values")
        )
        linear = None
        if f"{prefix}.scales" in arrays:
            linear = LinearRanker(arrays[f"{prefix}.scales"], arrays[f"{prefix}.coefficients"])
        return cls(arrays[f"{prefix}.feature_names"].tolist(), features, thresholds, masks, leaf_values, linear)


@compile_kernel()
def _sum_trees(
    values: np.ndarray, features: np.ndarray, thresholds: np.ndarray, masks: np.ndarray, leaf_values: np.ndarray
) -> np.ndarray:
    request_count, _, candidate_count = values.shape
    scores, leaves = np.zeros((request_count, candidate_count), np.float32), np.empty(candidate_count, np.uint32)
    for request in range(request_count):
        for tree in range(len(features)):
            leaves[:] = ALL_LEAVES
            for node in range(features.shape[1]):
                feature, threshold, mask = np.uint32(features[tree, node]), thresholds[tree, node], masks[tree, node]
                for candidate in range(candidate_count):
                    is_right = values[request, feature, candidate] > threshold
                    leaves[candidate] &= mask if is_right else np.uint32(ALL_LEAVES)
            for candidate in range(candidate_count):
                scores[request, candidate] += leaf_values[tree, trailing_zeros(leaves[candidate])]
    return scores
