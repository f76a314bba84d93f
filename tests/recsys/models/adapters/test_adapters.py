"""The adapters reproduce their libraries' predictions, on any rating scale."""

from dataclasses import replace

import numpy as np
import pytest

from recsys import Pairs, UserError
from recsys.data.demo import synthetic
from recsys.data.query import Query
from recsys.data.scale import Scale

surprise_adapter = pytest.importorskip("recsys.models.adapters.surprise")
myfm_adapter = pytest.importorskip("recsys.models.adapters.myfm")

MODEL_FACTORIES = {
    "svd": surprise_adapter.SVD,
    "svdpp": surprise_adapter.SVDpp,
    "nmf": surprise_adapter.NMF,
    "slope-one": surprise_adapter.SlopeOne,
    "knn": surprise_adapter.KNN,
    "myfm": lambda **settings: myfm_adapter.MyFM(iterations=30, rank=4, **settings),
}
RATING_TRANSFORMS = {
    "1 to 5": lambda ratings: ratings,
    "0 to 1": lambda ratings: (ratings > 3).astype(float),
    "-10 to 10": lambda ratings: 5 * ratings - 15,
    "continuous": lambda ratings: 20 * ratings - np.random.default_rng(0).random(len(ratings)),
}


@pytest.fixture(scope="module")
def data():
    return synthetic(80, 60, 2400)


def transform_ratings(data, transform):
    ratings = transform(data.ratings)
    return replace(data, ratings=ratings, scale=Scale.from_ratings(ratings))


def drop_ratings_of_first_user_and_item(data):
    return data.subset((data.pairs.users > 0) & (data.pairs.items > 0))


def make_all_pairs(data):
    users, items = np.indices((len(data.users), len(data.items)), np.int32)
    return Pairs(users.ravel(), items.ravel())


def rank_all_pairs(model):
    return model.rank_scores(Query.from_dataset(model.data, np.arange(len(model.data.users)))).ravel()


@pytest.mark.parametrize("scale", RATING_TRANSFORMS)
@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_rmse_is_below_the_rating_std_and_nothing_is_printed(data, name, scale, capfd):
    data = transform_ratings(data, RATING_TRANSFORMS[scale])
    test_mask = np.random.default_rng(0).random(len(data)) < 0.2
    model = MODEL_FACTORIES[name]().fit(data.subset(~test_mask))
    errors = model.estimate(data.pairs[test_mask]) - data.ratings[test_mask]
    assert np.sqrt(np.mean(errors**2)) < 0.99 * data.ratings[test_mask].std()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("rating_count", [1, 2, 12])
@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_estimates_are_finite_with_one_training_user(data, name, rating_count):
    model = MODEL_FACTORIES[name]().fit(data.subset(np.arange(len(data)) < rating_count))
    assert np.isfinite(model.estimate(make_all_pairs(data)[:200])).all()


@pytest.mark.parametrize("name", ["svd", "nmf", "myfm"])
def test_seed_determines_the_estimates(data, name):
    first, same_seed, other_seed = (
        MODEL_FACTORIES[name](seed=seed).fit(data).estimate(data.pairs) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


@pytest.mark.parametrize("scale", ["1 to 5", "-10 to 10"])
@pytest.mark.parametrize("name", ["svd", "svdpp", "nmf"])
def test_vectorized_estimates_match_surprise(data, name, scale):
    train = drop_ratings_of_first_user_and_item(transform_ratings(data, RATING_TRANSFORMS[scale]))
    model, pairs = MODEL_FACTORIES[name]().fit(train), make_all_pairs(data)
    expected = surprise_adapter._SurpriseModel.estimate(model, pairs)
    np.testing.assert_allclose(model.estimate(pairs), expected, atol=1e-9)
    np.testing.assert_allclose(rank_all_pairs(model), expected, atol=1e-9)


def test_slope_one_does_not_truncate_fractional_ratings(data):
    integer_estimates, fractional_estimates = (
        surprise_adapter.SlopeOne().fit(train).estimate(data.pairs)
        for train in (data, transform_ratings(data, lambda ratings: ratings / 2))
    )
    np.testing.assert_allclose(fractional_estimates, integer_estimates / 2)


@pytest.mark.parametrize("name", ["knn", "slope-one"])
def test_fit_raises_when_dense_matrices_exceed_the_limit(data, name, monkeypatch):
    monkeypatch.setattr(surprise_adapter, "MAX_DENSE_BYTES", 10_000)
    with pytest.raises(UserError, match="for all pairs"):
        MODEL_FACTORIES[name]().fit(data)


def test_fit_raises_when_gradient_descent_diverges(data):
    with pytest.raises(UserError, match="diverged with learning_rate=10"):
        surprise_adapter.SVD(learning_rate=10).fit(data)


@pytest.mark.parametrize("plain", [False, True])
def test_reduced_draws_match_myfm_predictions(data, plain, monkeypatch):
    expected = []

    class RecordingEstimator(myfm_adapter.myfm.MyFMOrderedProbit):
        def fit(self, design, targets, blocks, **options):
            super().fit(design, targets, blocks, **options | {"n_kept_samples": 25})
            expected.append(self.predict_proba(None, blocks) @ np.arange(1, 6))

    monkeypatch.setattr(myfm_adapter.myfm, "MyFMOrderedProbit", RecordingEstimator)
    model = MODEL_FACTORIES["myfm"](plain=plain).fit(data)
    np.testing.assert_allclose(model.estimate(data.pairs), expected[0], atol=1e-4)


def test_myfm_thins_its_draws_and_rank_scores_approximate_estimates(data, monkeypatch):
    monkeypatch.setattr(myfm_adapter, "_MAX_DRAW_BYTES", 80_000)
    model = MODEL_FACTORIES["myfm"]().fit(drop_ratings_of_first_user_and_item(data))
    assert sum(array.nbytes for array in model.learned_arrays().values()) < 90_000
    assert np.abs(rank_all_pairs(model) - model.estimate(make_all_pairs(data))).mean() < 0.1


@pytest.mark.parametrize(
    ("name", "expected_keys"),
    [
        *((name, {"users", "items", "mean"}) for name in ("svd", "svdpp", "nmf")),
        ("myfm", {"days", "users", "items", "cuts"}),
    ],
)
def test_stored_keys_are_pinned(data, name, expected_keys):
    assert MODEL_FACTORIES[name]().fit(data).learned_arrays().keys() == expected_keys


@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_unknown_user_gets_the_items_with_the_most_relevant_ratings(data, name):
    relevant_counts = np.bincount(data.pairs.items[data.ratings >= data.scale.relevant])
    expected = [data.items.ids[item] for item in np.argsort(-relevant_counts, kind="stable")[:5]]
    assert MODEL_FACTORIES[name]().fit(data).recommend("unknown", top=5)["item"].tolist() == expected
