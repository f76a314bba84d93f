"""The hybrid's accuracy, calibration, fold-in and explanations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recsys import Hybrid, cross_validate, load_dataset, make_model
from recsys.data.demo import synthetic
from recsys.metrics.catalog import NDCG_NAME
from recsys.splitting.folds import make_fold
from recsys.splitting.settings import SplitSettings
from tests.builders import as_frame


def compute_rmse(model, data, **split_options):
    return cross_validate(model, data, ranking=False, **split_options)["rmse"].mean()


@pytest.mark.parametrize("noise_std", [0.4, 0.8])
def test_noise_is_recovered_and_intervals_are_calibrated_on_simulated_data(noise_std):
    rng = np.random.default_rng(0)
    user_factors, item_factors = rng.normal(0, 0.5, (2, 300, 4))
    users, items = np.nonzero(rng.random((300, 300)) < 0.4)
    products = (user_factors[users, 1:] * item_factors[items, 1:]).sum(axis=1)
    signal = user_factors[users, 0] + item_factors[items, 0] + products
    # With this step and range, rounding and clipping lose almost no information.
    ratings = (np.round((signal + rng.normal(0, noise_std, len(users))) * 4) / 4).clip(-3.5, 3.5)
    frame = pd.DataFrame({"user": users, "item": items, "rating": ratings})
    test_mask = rng.random(len(frame)) < 0.15
    model = Hybrid(rank=3).fit(frame[~test_mask])
    predictions = model.predict(frame[test_mask])
    errors = predictions["prediction"].to_numpy() - ratings[test_mask]

    posterior = model.predictor.posterior
    level_width = np.diff(posterior.user_prior.cutpoints)[10:-10].mean()
    latent_std = np.sqrt(posterior.users.noise_variance.mean() * posterior.items.noise_variance.mean())
    assert latent_std * 0.25 / level_width == pytest.approx(noise_std, rel=0.05)
    assert np.sqrt(np.mean(errors**2)) < 1.1 * noise_std
    for coverage in (0.5, 0.9):
        is_covered = np.abs(errors) < stats.norm.ppf(0.5 + coverage / 2) * predictions["std"]
        assert is_covered.mean() == pytest.approx(coverage, abs=0.03)
    is_relevant = ratings[test_mask] >= model.data.scale.relevant
    assert predictions["p_relevant"].mean() == pytest.approx(is_relevant.mean(), abs=0.01)


@pytest.mark.parametrize("source", ["demo", "ml-100k"])
@pytest.mark.parametrize("known_ratings", [5, 20])
def test_user_fold_in_is_as_accurate_as_a_refit(source, known_ratings, real_data):
    data = load_dataset(source if source == "demo" else real_data(source))
    train, test = make_fold(data, SplitSettings(split="cold-users", known_ratings=known_ratings), 0)
    cold_user_mask = np.isin(data.pairs.users, data.pairs.users[test])
    test_frame, new_ratings = as_frame(data, test), as_frame(data, train & cold_user_mask)
    fold_in_predictions = Hybrid().fit(data.subset(~cold_user_mask)).predict(test_frame, new_ratings=new_ratings)
    refit_predictions = Hybrid().fit(data.subset(train)).predict(test_frame)
    fold_in_rmse, refit_rmse = (
        np.sqrt(np.mean((predictions["prediction"] - test_frame["rating"]) ** 2))
        for predictions in (fold_in_predictions, refit_predictions)
    )
    assert fold_in_rmse < refit_rmse + 0.01


def test_times_are_ignored_when_use_time_is_false(demo):
    data_without_times, data = load_dataset(as_frame(demo).drop(columns="time")), load_dataset(as_frame(demo))
    expected, actual = (Hybrid(use_time=False, samples=20).fit(train) for train in (data_without_times, data))
    np.testing.assert_array_equal(actual.estimate(data.pairs), expected.estimate(data_without_times.pairs))
    pd.testing.assert_frame_equal(actual.recommend(), expected.recommend())


def test_each_ablation_increases_rmse(demo):
    default_rmse = compute_rmse(Hybrid(), demo, folds=2)
    assert default_rmse < compute_rmse(Hybrid(use_time=False), demo, folds=2)
    assert default_rmse < compute_rmse(Hybrid(user_prior="none", item_prior="none"), demo, folds=2)
    assert default_rmse < compute_rmse(Hybrid(rank=0), demo, folds=2)


def test_both_priors_accept_ghrs_features():
    data, parts = synthetic(80, 60, 2000, seed=2), "side,graph,code,clusters"
    model = Hybrid(samples=30, user_prior=parts, item_prior=parts).fit(data)
    baseline = Hybrid(samples=30, user_prior="side", item_prior="side").fit(data)
    assert 0 < np.abs(model.estimate(data.pairs) - baseline.estimate(data.pairs)).mean() < 0.1
    assert len(model.recommend(new_ratings=pd.DataFrame({"item": ["1", "2"], "rating": [5, 1]}))) == 10


def test_reason_starts_with_the_liked_item_whose_removal_lowers_the_affinity_most(demo):
    data = load_dataset(as_frame(demo))
    model, rows = Hybrid(samples=20).fit(data), data.get_user_rows(0)
    recommendation = model.recommend(data.users.ids[0], top=1, explain=True).iloc[0]
    liked_items = data.pairs.items[rows][data.is_relevant[rows]]
    item = data.items.get_indices([recommendation["item"]])[0]
    leave_one_out_histories = data.rated[[0] * len(liked_items)].tolil()
    leave_one_out_histories[np.arange(len(liked_items)), liked_items] = 0
    affinities = model.retriever.item_graph.compute_affinity(leave_one_out_histories.tocsr())[:, item]
    expected_title = data.items.get_title(liked_items[affinities.argmin()])
    assert recommendation["reason"].startswith(f"Because you rated {expected_title} (")


def test_accuracy_on_ml_100k(real_data):
    means = cross_validate(Hybrid(), load_dataset(real_data("ml-100k"))).mean()
    assert means["rmse"] <= 0.857
    assert means[NDCG_NAME] >= 0.415
    assert means["calibration_error"] <= 0.02


@pytest.mark.parametrize(
    ("split", "baseline_name", "settings"),
    [
        ("cold-users", "item-mean", {"damping": 5}),
        ("cold-items", "user-mean", {"damping": 5}),
        ("temporal", "bias", {}),
    ],
)
def test_cold_start_rmse_is_below_baseline_on_ml_100k(real_data, split, baseline_name, settings):
    data, baseline = load_dataset(real_data("ml-100k")), make_model(baseline_name, **settings)
    hybrid_rmse = compute_rmse(Hybrid(samples=60), data, split=split, folds=2)
    assert hybrid_rmse < compute_rmse(baseline, data, split=split, folds=2)
