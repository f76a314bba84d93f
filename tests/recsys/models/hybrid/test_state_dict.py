"""The hybrid's stored arrays: their keys and shapes are part of the file format."""

import numpy as np
import pandas as pd
import pytest

from recsys import Hybrid
from recsys.data.demo import synthetic

USER_COUNT, ITEM_COUNT, RATING_COUNT, RANK = 200, 150, 8000, 5
DIMENSION = RANK + 1
# The stored shape of each array that is padded in memory; None is an axis whose length depends on the features.
PADDED_SHAPES = {
    "users.vectors": (USER_COUNT, DIMENSION),
    "items.vectors": (ITEM_COUNT, DIMENSION),
    "new_user.weights": (None, DIMENSION),
    "new_item.weights": (None, DIMENSION),
    "user_prior.prior_precision": (DIMENSION, DIMENSION),
    "user_prior.item_moment": (DIMENSION, DIMENSION),
    "user_prior.item_gaps": (ITEM_COUNT, DIMENSION),
    "correction.likeness.taste": (ITEM_COUNT, RANK),
    "correction.likeness.audience": (ITEM_COUNT, 64),
    "correction.likeness.attributes": (ITEM_COUNT, None),
}
OTHER_KEYS = """
    users.noise users.doubt users.newness users.lean users.cuts users.offsets
    items.noise items.doubt items.newness items.lean
    new_user.side_columns new_user.noise new_user.doubt new_item.side_columns new_item.noise new_item.doubt
    user_prior.weights user_prior.noise_prior user_prior.gap_prior user_prior.time_variances user_prior.cuts
    user_prior.anchor user_prior.item_codes user_prior.count_range user_prior.usual_count level_values level_edges
    picker.codes picker.boosts picker.base picker.companion_starts picker.companion_items picker.companion_pulls
    picker.attribute_shares correction.weights correction.residuals
    picker.attribute_weights picker.attribute_item_scales picker.attribute_lift_exponent picker.lowest_rating_weight
    picker.min_cited_rating picker.user_side_columns picker.user_inverse_gram picker.user_sum_indptr
    picker.user_sum_indices picker.user_sum_values
"""


@pytest.fixture(scope="module")
def model():
    return Hybrid(rank=RANK, samples=10).fit(synthetic(USER_COUNT, ITEM_COUNT, RATING_COUNT))


def test_stored_keys_are_pinned(model):
    assert model.learned_arrays().keys() == {*PADDED_SHAPES, *OTHER_KEYS.split()}


@pytest.mark.parametrize(("key", "shape"), PADDED_SHAPES.items())
def test_arrays_are_stored_without_padding(model, key, shape):
    array = model.learned_arrays()[key]
    assert array.shape == tuple(expected or actual for expected, actual in zip(shape, array.shape, strict=True))
    assert array[:, -1].any()


@pytest.mark.parametrize("stored_simd_width", [1, 8, 16, 32])
def test_restored_model_gives_identical_results_for_any_stored_padding(model, stored_simd_width):
    arrays = model.learned_arrays()
    for key in PADDED_SHAPES:
        padding = (0, -arrays[key].shape[1] % stored_simd_width)
        arrays[key] = np.pad(arrays[key], (padding if key == "user_prior.item_moment" else (0, 0), padding))
    restored = model.clone()
    restored.data = model.data
    restored.restore(arrays)

    request = {
        "new_ratings": pd.DataFrame({"user": "new", "item": ["1", "2", "3"], "rating": [5, 2, 4]}),
        "new_items": pd.DataFrame({"item": ["new"], "genres": ["Comedy"]}),
    }
    actual, expected = (instance.recommend(["1", "new"], 200, **request) for instance in (restored, model))
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    np.testing.assert_array_equal(restored.estimate(model.data.pairs), model.estimate(model.data.pairs))
    np.testing.assert_equal(restored.learned_arrays(), model.learned_arrays())
