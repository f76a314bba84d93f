"""Upgrade a saved model from an earlier format, in memory and one format at a time."""

from collections.abc import Callable
from typing import Any

lazy import numpy as np

type _Arrays = dict[str, np.ndarray]
type _Settings = dict[str, Any]
type _Migration = Callable[[str, dict[str, Any], _Arrays], _Arrays]

# A user's subclass is saved under its import path, so only its keys identify it.
_FORMAT_1_KEYS = {
    "ghrs": {"graph_features", "centers", "similar", "item_levels", "user_offsets"},
    "fcnhsmra": {"labels", "unit_rows", "fuzzifier", "starts", "others"},
    "hybrid": {"picker.base", "picker.attribute_shares"},
}


def migrate_arrays(format_version: int, model_name: str, metadata: dict[str, Any], learned_arrays: _Arrays) -> _Arrays:
    """Return `learned_arrays`, which were saved in `format_version`, in the current format."""
    for source_version, migrate in _MIGRATIONS:
        if source_version >= format_version:
            learned_arrays = migrate(model_name, metadata, learned_arrays)
    return learned_arrays


def migrate_settings(format_version: int, model_name: str, settings: _Settings, learned_arrays: _Arrays) -> _Settings:
    """Return `settings` with the values of later settings under which the model behaves as when it was saved."""
    if format_version == 1 and any(_is_instance(model_name, learned_arrays, name) for name in ("ghrs", "fcnhsmra")):
        return settings | {"rank_by": "prediction"}
    return settings


def _is_instance(model_name: str, arrays: _Arrays, base_name: str) -> bool:
    return model_name == base_name or ("." in model_name and arrays.keys() >= _FORMAT_1_KEYS[base_name])


def _add_ghrs_graph_arrays(model_name: str, metadata: dict[str, Any], arrays: _Arrays) -> _Arrays:
    """Format 1 has GHRS's alpha and edge count only in its diagnostics."""
    if not _is_instance(model_name, arrays, "ghrs"):
        return arrays
    # A subclass may have replaced the diagnostics. It still loads, and as in format 1 it cannot fold in users.
    values = metadata["diagnostics"]["values"]
    return arrays | {
        "graph_alpha": np.array(values.get("alpha", np.nan)),
        "graph_edge_count": np.array(values.get("edges", 0)),
        "graph_item_count": np.array(len(arrays["item_levels"])),
    }


def _add_hybrid_ranking_arrays(model_name: str, metadata: dict[str, Any], arrays: _Arrays) -> _Arrays:
    """In format 1 every rating has weight 1 and may be cited, and the two attribute affinities are zero."""
    if not _is_instance(model_name, arrays, "hybrid"):
        return arrays
    return arrays | {
        "picker.lowest_rating_weight": np.array(1.0),
        "picker.min_cited_rating": np.array(-np.inf),
        "picker.attribute_lift_exponent": np.array(0.3, np.float32),
        "picker.attribute_weights": np.zeros_like(arrays["picker.attribute_shares"]),
        "picker.attribute_item_scales": np.zeros_like(arrays["picker.base"]),
        "picker.user_side_columns": np.zeros(0, np.int64),
        "picker.user_inverse_gram": np.zeros((1, 1)),
        "picker.user_sum_indptr": np.zeros(len(arrays["picker.base"]) + 1, np.int32),
        "picker.user_sum_indices": np.zeros(0, np.int32),
        "picker.user_sum_values": np.zeros(0, np.float32),
    }


# Each with the format that it reads, in ascending order.
_MIGRATIONS: tuple[tuple[int, _Migration], ...] = ((1, _add_ghrs_graph_arrays), (1, _add_hybrid_ranking_arrays))
