from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn_metrics
from sklearn.calibration import calibration_curve

from recsys import Dataset, Pairs, Query, cross_validate, make_model
from recsys.data.catalog import Catalog
from recsys.data.scale import Scale
from recsys.evaluation.scoring import collect_results
from recsys.evaluation.settings import ScoringSettings
from recsys.inference import ranking
from recsys.metrics.classification import compute_reliability_curve
from recsys.metrics.registry import compute_metrics
from recsys.metrics.results import FoldResults, RankedLists
from recsys.splitting.folds import make_fold
from recsys.splitting.settings import SplitSettings


def create_dataset(users, items, ratings):
    users, items = np.array(users, np.int32), np.array(items, np.int32)
    catalogs = Catalog(list(map(str, range(users.max() + 1)))), Catalog(list(map(str, range(5000))))
    return Dataset("", *catalogs, Pairs(users, items), np.array(ratings, float), Scale.from_ratings(np.arange(1.0, 6)))


def score_predictions(ratings, predictions, users=None, train=None, **columns):
    test = create_dataset(np.zeros(len(ratings)) if users is None else users, range(len(ratings)), ratings)
    return compute_metrics(FoldResults(train or test, test, {"prediction": np.array(predictions), **columns}), (10,))


def rank_fold(data, cutoffs=(10,)):
    train, test = make_fold(data, SplitSettings(), 0)
    model = make_model("popularity" if data.is_implicit else "bias").fit(data.subset(train))
    results = collect_results(model, data.take(test), {}, ScoringSettings(cutoffs=cutoffs))
    return results, compute_metrics(results, cutoffs)


@pytest.mark.parametrize("seed", range(5))
def test_rating_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    ratings, predictions = rng.integers(1, 6, 200).astype(float), rng.uniform(1, 5, 200).round(1)
    expected = {
        "rmse": sklearn_metrics.root_mean_squared_error(ratings, predictions),
        "mae": sklearn_metrics.mean_absolute_error(ratings, predictions),
    }
    for name in ("accuracy", "precision", "recall", "f1"):
        expected[name] = getattr(sklearn_metrics, f"{name}_score")(ratings >= 4, predictions >= 3.5)
    actual = score_predictions(ratings, predictions)
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


def test_empty_selection_scores_zero():
    actual = score_predictions([1, 2], [1.0, 2.0])
    assert actual["precision"] == actual["recall"] == actual["f1"] == 0
    test, empty_lists = (
        create_dataset([0], [3], [5]),
        RankedLists(np.array([0]), np.full((1, 10), -1), np.zeros((1, 10))),
    )
    actual = compute_metrics(FoldResults(test, test, {}, empty_lists), (10,))
    assert {value for name, value in actual.items() if name.endswith("_at_10")} == {0}


def test_top_n_worked_example():
    # The first user's top five hold three of their four relevant items. The second has one irrelevant item.
    actual = score_predictions([5, 4, 1, 4, 2, 5, 1, 2], [5.0, 4.5, 4, 3.5, 3, 2.5, 2, 3], users=[0] * 7 + [1])
    assert [actual[f"test_top5_{name}"] for name in ("precision", "recall", "accuracy", "mae")] == pytest.approx(
        [3 / 6, 3 / 4, 4 / 8, (0 + 0.5 + 3 + 0.5 + 1 + 1) / 6]
    )


def test_catalog_metrics_equal_a_dense_computation(demo, monkeypatch):
    monkeypatch.setattr(ranking, "MAX_CHUNK_CELLS", 1)
    actual = cross_validate(make_model("bias"), demo, folds=1).iloc[0]
    train, test = make_fold(demo, SplitSettings(), 0)
    model = make_model("bias").fit(demo.subset(train))
    scores = model.rank_scores(Query.from_dataset(model.data, np.arange(len(demo.users))))
    scores[demo.pairs.users[train], demo.pairs.items[train]] = -99
    relevance = demo.matrix((test & (demo.ratings >= 4)).astype(float)).toarray()
    scores, relevance = scores[relevance.any(axis=1)], relevance[relevance.any(axis=1)]
    lists = np.argsort(-scores, axis=1, kind="stable")[:, :10]
    hit_counts = np.take_along_axis(relevance, lists, axis=1).sum(axis=1)
    assert actual["catalog_ndcg_at_10"] == pytest.approx(sklearn_metrics.ndcg_score(relevance, scores, k=10))
    assert actual["catalog_precision_at_10"] == pytest.approx(hit_counts.mean() / 10)
    assert actual["catalog_recall_at_10"] == pytest.approx((hit_counts / relevance.sum(axis=1)).mean())
    assert actual["catalog_coverage_at_10"] == len(np.unique(lists)) / len(demo.items)


@pytest.mark.parametrize("cutoff", [3, 20])
def test_list_metrics_equal_lenskits(demo, cutoff):
    lenskit_data = pytest.importorskip("lenskit.data")
    lenskit_metrics = pytest.importorskip("lenskit.metrics.ranking")
    results, actual = rank_fold(demo, (3, 20))
    lists = [lenskit_data.ItemList(item_ids=items[:cutoff], ordered=True) for items in results.judged.items]
    relevant_pairs = results.test.pairs[results.test.is_relevant]
    tests = [
        lenskit_data.ItemList(item_ids=relevant_pairs.items[relevant_pairs.users == user])
        for user in results.judged.users
    ]
    references = {
        # LensKit's default discount treats ranks 1 and 2 alike, and its recall with a cutoff divides by at most that.
        "ndcg": lenskit_metrics.NDCG(cutoff, weight=lenskit_metrics.LogRankWeight(offset=1)),
        "recall": lenskit_metrics.Recall(),
        "precision": lenskit_metrics.Precision(cutoff),
        "hit_rate": lenskit_metrics.Hit(cutoff),
        "mrr": lenskit_metrics.RecipRank(cutoff),
        "map": lenskit_metrics.AveragePrecision(cutoff),
    }
    for name, reference in references.items():
        expected = np.mean(list(map(reference.measure_list, lists, tests, strict=True)))
        assert actual[f"catalog_{name}_at_{cutoff}"] == pytest.approx(expected), name
    gini = lenskit_metrics.ListGini(cutoff, items=lenskit_data.Vocabulary(np.arange(len(demo.items), dtype=np.int32)))
    accumulator = gini.create_accumulator()
    for items in lists:
        accumulator.add(gini.measure_list(items, None))
    assert actual[f"catalog_gini_at_{cutoff}"] == pytest.approx(accumulator.accumulate())


@pytest.mark.parametrize("has_attributes", [True, False])
def test_novelty_and_diversity_equal_their_definitions(demo, has_attributes):
    results, actual = rank_fold(demo if has_attributes else replace(demo, items=Catalog(demo.items.ids)))
    rated, lists = results.train.rated.toarray(), results.judged.items
    assert actual["catalog_novelty_at_10"] == pytest.approx(-np.log2(rated.mean(axis=0)[lists]).mean(), rel=1e-5)
    distances = sklearn_metrics.pairwise.cosine_distances(demo.items.features if has_attributes else rated.T)
    expected = np.mean([[distances[pair] for pair in combinations(items, 2)] for items in lists])
    assert actual["catalog_diversity_at_10"] == pytest.approx(expected, rel=1e-5)


def test_rmse_by_training_count():
    counts = [0, 1, 4, 100]
    train = create_dataset(np.repeat(range(4), counts), range(sum(counts)), np.ones(sum(counts)))
    actual = score_predictions([3] * 4, [5.0, 6, -1, 4], users=range(4), train=train)
    by_count = {name.removeprefix("rmse_user_ratings_"): actual[name] for name in actual if "rmse_user" in name}
    assert by_count == pytest.approx({"0": 2, "1-4": 12.5**0.5, "100-up": 1})


def test_cold_users_are_scored_and_counted(demo):
    actual = cross_validate(make_model("bias"), demo, split="cold-users", folds=1).iloc[0]
    assert actual["new_user_ratings"] == actual["test_ratings"] > 0
    assert actual["rmse_user_ratings_0"] == pytest.approx(actual["rmse"])


def test_known_and_cold_users_are_reported_separately(demo):
    actual = cross_validate(make_model("popularity"), demo, split="temporal").iloc[0]
    counts = pd.Series({group: actual[f"catalog_{group}_users"] for group in ("known", "cold")})
    means = pd.Series({group: actual[f"catalog_ndcg_at_10_{group}_users"] for group in counts.index})
    assert counts.min() > 0
    assert means["known"] != means["cold"]
    assert np.average(means, weights=counts) == pytest.approx(actual["catalog_ndcg_at_10"])


def test_reliability_curve_equals_scikit_learns():
    rng = np.random.default_rng(0)
    probabilities = rng.random(5000)
    is_relevant = rng.random(5000) < probabilities**2
    curve = compute_reliability_curve(is_relevant, probabilities)
    expected = calibration_curve(is_relevant, probabilities, n_bins=10, strategy="uniform")
    np.testing.assert_allclose([curve["observed"], curve["predicted"]], expected)
    actual = score_predictions(np.where(is_relevant, 5, 1), np.ones(5000), p_relevant=probabilities)
    assert actual["calibration_error"] == pytest.approx(1 / 6, abs=0.02)
