import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics.pairwise import cosine_similarity

from recsys import GHRS, UserError, cross_validate, load_dataset
from recsys.models.ghrs.autoencoder import OPTIMIZERS, Autoencoder, train_autoencoder
from recsys.models.ghrs.cluster_ratings import find_similar_items
from recsys.models.ghrs.clustering import find_centers, scan_clusters
from recsys.models.ghrs.encoder import compute_code
from recsys.models.ghrs.features import build_encoder_input
from recsys.models.ghrs.settings import GHRSSettings
from tests.builders import as_dicts, as_frame


@pytest.fixture(scope="module")
def model(demo):
    return GHRS(k=20).fit(demo.subset(np.arange(len(demo)) % 3 == 0))


@pytest.fixture(scope="module")
def features(model):
    return build_encoder_input(model.graph_features, model.data.users, location=False)


def test_rating_table_uses_three_fallback_levels(model):
    rated, labels, fallback_levels = as_dicts(model.data), model.memberships.argmax(axis=1), set()
    for cluster, item in np.ndindex(model.rating_table.shape):
        members = [rated[user] for user in np.flatnonzero(labels == cluster)]
        item_ratings = [row[item] for row in members if item in row]
        similar = [row[other] for row in members for other in model.similar_items[item] if other in row]
        all_ratings = [rating for row in members for rating in row.values()]
        assert model.rating_table[cluster, item] == pytest.approx(np.mean(item_ratings or similar or all_ratings))
        fallback_levels.add(0 if item_ratings else 1 if similar else 2)
    assert fallback_levels == {0, 1, 2}


def test_default_scores_and_reasons_count_the_cluster_members_who_liked_the_item(model):
    data, labels = model.data, model.memberships.argmax(axis=1)
    likes, has_ratings = data.matrix(data.ratings).toarray() >= 4, data.user_counts > 0
    is_member = (labels == labels[0]) & has_ratings
    for row in model.recommend(data.users.ids[0], explain=True).itertuples():
        is_liked = likes[:, data.items.ids.index(row.item)]
        count, total = is_liked[is_member].sum(), is_liked.sum()
        assert row.score == pytest.approx((count + 25 * total / has_ratings.sum()) / (is_member.sum() + 25))
        assert re.search(f"has {count} users? who liked it, of {total} in all", row.reason)


def test_rank_by_prediction_changes_only_the_order_of_lists(model):
    paper_model = GHRS(k=20, rank_by="prediction")
    paper_model.data = model.data
    paper_model.restore(model.learned_arrays())
    lists = paper_model.recommend()
    np.testing.assert_allclose(lists["score"], model.predict(lists[["user", "item"]])["prediction"])


def test_update_keeps_the_clusters_of_unchanged_users_and_counts_new_ratings(model):
    ratings = pd.DataFrame({"user": model.data.users.ids[2], "item": ["premiere"], "rating": 1})
    updated = model.update(ratings, remove_users=[model.data.users.ids[0]])
    np.testing.assert_array_equal(updated.memberships[2:], model.memberships[3:])
    np.testing.assert_array_equal(updated.graph_features[2:], model.graph_features[3:])
    assert updated.predict(ratings)["prediction"].item() == 1
    assert updated.ratings.counts.sum() == len(model.data) + 1 - model.data.user_counts[0]


def test_similar_items_match_cosine_similarity(demo):
    cosines = cosine_similarity(demo.items.features)
    np.fill_diagonal(cosines, -1)
    actual = np.take_along_axis(cosines, find_similar_items(demo.items), axis=1)
    np.testing.assert_allclose(actual, -np.sort(-cosines, axis=1)[:, :10], atol=1e-6)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_optimizer_reduces_loss_without_dead_code_units(features, optimizer):
    encoder, curves = train_autoencoder(features, GHRSSettings(optimizer=optimizer), seed=1)
    assert len(curves["val_loss"]) == 100
    assert curves["val_loss"][-1] < 0.7 * features.var(axis=0).mean()
    assert (compute_code(encoder, features).std(axis=0) > 0.01).all()


def test_penalty_gradient_matches_autograd():
    network = Autoencoder(torch.eye(5, dtype=torch.float64), GHRSSettings(l1=0.3, l2=0.7))
    network.flatten_parameters()
    penalty = sum(0.3 * layer.weight.abs().sum() + 0.7 * (layer.weight**2).sum() for layer in network.layers)
    expected = torch.autograd.grad(penalty, network.parameter_views, materialize_grads=True)
    actual = network.add_penalty_gradient(torch.zeros_like(network.parameter_vector))
    torch.testing.assert_close(actual, torch.cat([gradient.flatten() for gradient in expected]))


def test_layer_sizes_are_applied_under_slurm(features, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    encoder, _ = train_autoencoder(features, GHRSSettings(hidden="12,8", code_size=3, epochs=2), seed=0)
    assert [len(encoder[f"weight{depth}"]) for depth in range(3)] == [12, 8, 3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"device": "cuda:99"}, "no device"), ({"optimizer": "sgd", "learning_rate": 1e30}, "diverged")],
)
def test_missing_device_and_divergence_raise(features, settings, message):
    with pytest.raises(UserError, match=message):
        train_autoencoder(features, GHRSSettings(epochs=5, **settings), seed=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_loss_matches_cpu(features):
    cpu, gpu = (train_autoencoder(features, GHRSSettings(device=device, epochs=10), 0) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.curves["val_loss"], cpu.curves["val_loss"], rtol=0.02)


@pytest.mark.parametrize("clustering", ["kmeans", "minibatch", "fuzzy"])
@pytest.mark.parametrize("rule", ["elbow", "silhouette"])
def test_selection_rule_recovers_synthetic_clusters(clustering, rule):
    code = np.repeat(10 * np.eye(4), 30, axis=0) + np.random.default_rng(0).normal(0, 0.3, (120, 4))
    settings = GHRSSettings(k=rule, clustering=clustering)
    centers = find_centers(code, settings, 0, scan_clusters(code, settings, 0))
    np.testing.assert_allclose(centers[np.argsort(centers.argmax(axis=1))], 10 * np.eye(4), atol=0.3)


def test_k_above_distinct_user_count_raises():
    with pytest.raises(UserError, match="at most 3, the number of distinct users"):
        find_centers(np.repeat(np.eye(3), 5, axis=0), GHRSSettings(k=4), 0, None)


def test_additional_graph_features_match_networkx(demo):
    model = GHRS(graph_features="core_number", k=2, epochs=1).fit(demo)
    cores = np.array(list(nx.core_number(model.graph()).values()))
    np.testing.assert_allclose(model.graph_features[:, 6], cores / cores.max())
    with pytest.raises(UserError, match="Did you mean core_number"):
        GHRS(graph_features="core_numbr")
    with pytest.raises(UserError, match="number for each node"):
        GHRS(graph_features="transitivity").fit(demo)


def test_new_user_is_encoded_with_zero_graph_features(model):
    users = model.data.users
    isolated_user = int(np.flatnonzero(~model.graph_features.any(axis=1))[0])
    new_user = pd.DataFrame(
        {"user": ["new"], **{name: [values[isolated_user]] for name, values in users.attributes.items()}}
    )
    expected, actual = (
        model.predict(pd.DataFrame({"user": user, "item": model.data.items.ids}), new_users=new_user)["prediction"]
        for user in (users.ids[isolated_user], "new")
    )
    np.testing.assert_allclose(actual, expected)


def test_new_items_do_not_change_cluster_assignment(model):
    ratings = as_frame(model.data)
    pairs = pd.DataFrame({"user": model.data.users.ids, "item": "1"})
    items = pd.DataFrame({"item": [f"new {number}" for number in range(100)]})
    pd.testing.assert_frame_equal(model.predict(pairs, new_ratings=ratings, new_items=items), model.predict(pairs))


def test_unused_attribute_does_not_make_list_personal(model):
    users = pd.DataFrame({"user": ["ann", "bob"], "region": ["east", None], "age": [None, 30]})
    assert model.recommend(top=1, new_users=users)["personal"].tolist() == [False, True]


@pytest.mark.parametrize(("estimator", "low", "high"), [("cluster-mean", 1.05, 1.11), ("residual", 0.93, 0.96)])
def test_ml_100k_rmse_is_in_expected_range(real_data, estimator, low, high):
    data = load_dataset(real_data("ml-100k"))
    assert build_encoder_input(np.zeros((943, 6)), data.users, location=False).shape == (943, 35)
    assert low < cross_validate(GHRS(k=8, estimator=estimator), data, ranking=False)["rmse"].mean() < high
