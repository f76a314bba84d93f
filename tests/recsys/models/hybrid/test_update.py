"""The hybrid's update without a refit."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from recsys import Hybrid, load_dataset, load_model
from recsys.data.demo import synthetic
from recsys.models.hybrid.prediction.item_update import _find_modes
from tests.builders import SCALES, as_frame, make_random_ratings
from tests.recsys.models.series_data import get_series, load_series_data

DATA = synthetic(300, 120, 14_000, seed=3)
RATINGS = as_frame(DATA)


def compute_rmse(model, frame):
    return np.sqrt(np.mean((model.predict(frame)["prediction"] - frame["rating"]) ** 2))


@pytest.fixture(scope="module")
def model():
    return Hybrid(samples=30).fit(DATA)


@pytest.mark.parametrize("column", ["user", "item"])
def test_repeated_updates_with_new_users_or_items_match_a_refit(column):
    is_test = np.arange(len(RATINGS)) % 4 == 0
    is_new = RATINGS[column].astype(int) % 10 == 0
    updated = stale = Hybrid(samples=60).fit(RATINGS[~is_test & ~is_new])
    for batch in range(3):
        updated = updated.update(RATINGS[~is_test & is_new].iloc[batch::3])
    test, refit = RATINGS[is_test & is_new], Hybrid(samples=60).fit(RATINGS[~is_test])
    assert compute_rmse(updated, test) < compute_rmse(refit, test) + 0.02 < compute_rmse(stale, test)


def test_new_item_with_top_ratings_reaches_the_same_users_as_after_a_refit():
    data = load_dataset(as_frame(load_series_data()))
    fans = [f"u{user}" for user in range(2, 320, 8)]
    updated = Hybrid(samples=30).fit(data).update(pd.DataFrame({"user": fans[:30], "item": "new", "rating": 5}))
    actual, expected = (
        set(candidate.recommend(fans[30:]).query("item == 'new'")["user"])
        for candidate in (updated, Hybrid(samples=30).fit(updated.data))
    )
    assert len(expected) >= 5
    assert actual >= expected
    assert set(get_series(updated.get_similar_items("new", 3)["similar_item"])) == {"s2"}


def test_removed_user_leaves_no_parameters_and_other_users_keep_theirs(model, tmp_path):
    removed_id, kept = DATA.users.ids[5], RATINGS["user"] != DATA.users.ids[5]
    model.update(remove_users=[removed_id]).save(tmp_path)
    updated = load_model(tmp_path)
    before, after = model.learned_arrays(), updated.learned_arrays()
    assert removed_id not in updated.data.users.ids
    for key in ("users.vectors", "users.cuts", "users.noise", "users.doubt"):
        np.testing.assert_array_equal(after[key], np.delete(before[key], 5, axis=0))
    assert len(after["users.offsets"]) < len(before["users.offsets"])
    assert not any({len(DATA.users), len(DATA)} & set(array.shape) for array in after.values())
    np.testing.assert_equal(
        updated.retriever.to_state_dict(), updated.clone().fit(updated.data).retriever.to_state_dict()
    )
    # These pairs have times, so each user's time offsets must be at their new index.
    np.testing.assert_allclose(*(each.predict(RATINGS[kept])["prediction"] for each in (updated, model)), atol=0.02)


def test_changed_user_gets_the_predictions_of_a_fold_in(model):
    pairs = RATINGS[RATINGS["user"] == DATA.users.ids[7]]
    new_users = pd.DataFrame({"user": [DATA.users.ids[7]], "age": 99})
    actual, expected = model.update(new_users=new_users).predict(pairs), model.predict(pairs, new_users=new_users)
    assert not actual.equals(model.predict(pairs))
    pd.testing.assert_frame_equal(actual, expected, atol=1e-3)


def test_changed_attributes_replace_the_prior_of_an_unrated_item_and_barely_move_a_rated_one(model):
    rated_id = DATA.items.ids[DATA.item_counts.argmax()]
    first, second = (pd.DataFrame({"item": ["new", rated_id], "genres": genre}) for genre in ("Comedy", "Horror"))
    before = model.update(new_items=first)
    factors = [
        each.predictor.posterior.items.factors[each.data.items.get_indices(["new", rated_id])]
        for each in (before, before.update(new_items=second), model.update(new_items=second))
    ]
    np.testing.assert_allclose(factors[1][0], factors[2][0], atol=1e-5)
    unrated_shift, rated_shift = np.linalg.norm(factors[1] - factors[0], axis=1)
    assert 0 < rated_shift < 0.7 * unrated_shift


@pytest.mark.parametrize("rating_count", [2, 30])
def test_item_mode_matches_numerical_optimization(rating_count):
    rng = np.random.default_rng(0)
    design, precisions = rng.normal(0, 0.5, (rating_count, 3)), np.array([1.0, 2, 5])
    cutpoints, levels = np.array([-1e4, -1, 0, 2.5, 1e4]), rng.integers(4, size=rating_count)
    lower, upper = cutpoints[levels], cutpoints[levels + 1]

    def compute_loss(x):
        return (
            precisions @ x**2 / 2
            - np.log(stats.norm.cdf(upper - design @ x) - stats.norm.cdf(lower - design @ x)).sum()
        )

    expected = optimize.minimize(compute_loss, np.zeros(3)).x
    np.testing.assert_allclose(
        _find_modes(design[None], lower[None], upper[None], precisions[None])[0], expected, atol=1e-4
    )


@pytest.mark.parametrize("settings", [{}, {"rank": 0}, {"use_time": False}])
@pytest.mark.parametrize("scale", ["continuous", "signed", "constant"])
def test_update_gives_finite_results_on_any_scale(scale, settings):
    ratings = make_random_ratings(0, SCALES.get(scale, [4])).assign(time=lambda frame: 1.6e9 + 500 * frame.index)
    model = Hybrid(samples=10, **settings).fit(load_dataset(ratings.iloc[20:], feedback="explicit"))
    new_ratings = ratings.iloc[:30].drop(columns="time").replace({"item": {"i003": "new"}})
    lists = model.update(new_ratings, remove_users=["u010"]).recommend(explain=True)
    assert np.isfinite(lists[["score", "prediction", "std"]]).all(axis=None)
