"""FCNHSMRA against a reference implementation of the paper's equations in plain loops."""

import math
from statistics import fmean, pstdev

import numpy as np
import pandas as pd
import pytest

from recsys import FCNHSMRA, Query, cross_validate, load_dataset
from recsys.models.fcnhsmra.similarity import SIMILARITY_NAMES
from tests.builders import SCALES, as_dicts, as_frame, make_random_dataset


def compute_logistic(x):
    return 1 / (1 + math.exp(-x))


def compute_reference_similarity(rated, u, v, similarity, midpoint):
    """Return the score that selects neighbors, and the weight of their ratings."""
    a, b = rated[u], rated[v]
    shared = sorted(a.keys() & b.keys())
    if not shared:
        return 0, 0
    if similarity.startswith("nhsm"):
        pss = allocation = 0
        for i in shared:
            column = [row[i] for row in rated if i in row]
            pss += (
                (1 - compute_logistic(abs(a[i] - b[i])))
                * compute_logistic(abs(a[i] - midpoint) * abs(b[i] - midpoint))
                * (1 - compute_logistic(abs((a[i] + b[i]) / 2 - fmean(column))))
            )
            allocation += 1 / len(column)
        profile_difference = abs(fmean(a.values()) - fmean(b.values())) * abs(pstdev(a.values()) - pstdev(b.values()))
        nhsm = pss * len(shared) / (len(a) * len(b)) * (1 - compute_logistic(profile_difference))
        return nhsm, nhsm * allocation if similarity == "nhsm-ra" else nhsm
    x, y = (np.array([row[i] for i in shared]) for row in (a, b))
    if similarity != "cosine":
        x, y = x - x.mean(), y - y.mean()
    norm_product = np.linalg.norm(x) * np.linalg.norm(y)
    value = round(x @ y / norm_product, 9) if norm_product > 1e-12 else 0
    value = value * {"mclaughlin": max(len(shared), 50), "herlocker": min(len(shared), 50)}.get(similarity, 50) / 50
    return value, value


def compute_reference_predictions(data, labels, similarity, neighbor_count, neighborhood):
    rated = as_dicts(data)
    means = [fmean(row.values()) for row in rated]
    result = np.empty((len(rated), len(data.items)))
    for u in range(len(rated)):
        other_users = [v for v in range(len(rated)) if v != u and labels[v] == labels[u]]
        similarities = [
            (*compute_reference_similarity(rated, u, v, similarity, data.scale.middle), v) for v in other_users
        ]
        similarities = sorted(
            (entry for entry in similarities if entry[0] > 0), key=lambda entry: (-entry[0], entry[2])
        )
        for i in range(len(data.items)):
            candidates = similarities if neighborhood == "raters" else similarities[:neighbor_count]
            raters = [(weight, v) for _, weight, v in candidates if i in rated[v]][:neighbor_count]
            deviation = sum(weight * (rated[v][i] - means[v]) for weight, v in raters)
            result[u, i] = means[u] + (deviation / sum(abs(weight) for weight, _ in raters) if raters else 0)
    return result


@pytest.mark.parametrize("neighborhood", ["fixed", "raters"])
@pytest.mark.parametrize("similarity", SIMILARITY_NAMES)
@pytest.mark.parametrize("scale", SCALES)
def test_predictions_match_reference(scale, similarity, neighborhood):
    data = make_random_dataset(len(scale) + len(similarity), SCALES[scale], user_count=20, item_count=70, density=0.85)
    model = FCNHSMRA(
        similarity=similarity, neighbors=4, clusters=2, neighborhood=neighborhood, rank_by="prediction"
    ).fit(data)
    expected = compute_reference_predictions(data, model.partition.labels, similarity, 4, neighborhood)
    np.testing.assert_allclose(model.rank_scores(Query.from_dataset(data, np.arange(20))), expected, atol=1e-7)
    np.testing.assert_allclose(model.estimate(data.pairs), expected[data.pairs.users, data.pairs.items], atol=1e-7)


def test_default_scores_and_reasons_count_the_neighbors_who_liked_the_item():
    data = make_random_dataset(1, user_count=20, item_count=30)
    model, rated = FCNHSMRA(neighbors=4, clusters=1).fit(data), as_dicts(data)
    similarities = [(*compute_reference_similarity(rated, 0, v, "nhsm-ra", 3), v) for v in range(1, 20)]
    weights = {v: weight for _, weight, v in sorted(similarities, reverse=True)[:4]}
    for row in model.recommend(data.users.ids[0], top=30, explain=True).itertuples():
        liking_users = {v for v in range(20) if rated[v].get(data.items.ids.index(row.item), 0) >= 4}
        share = sum(weights.get(v, 0) for v in liking_users) / sum(weights.values())
        assert row.score == pytest.approx(0.7 * share + 0.3 * len(liking_users) / 20)
        assert row.reason.startswith(
            f"Liked by {len(liking_users & weights.keys())} of your 4 neighbors, and by {len(liking_users)} user"
        )


def test_update_with_one_cluster_equals_a_refit():
    ratings = as_frame(make_random_dataset(2))
    updated = FCNHSMRA(clusters=1).fit(ratings.iloc[:-30]).update(ratings.iloc[-30:], remove_users=["u003"])
    refit = FCNHSMRA(clusters=1).fit(ratings.query("user != 'u003'"))
    pd.testing.assert_frame_equal(updated.recommend(explain=True), refit.recommend(explain=True))


def test_nhsm_matches_published_example():
    rows = [[4, 3, 5, 4], [5, 3], [4, 3, 3, 4], [2, 1], [4, 2]]
    ratings = [(f"u{u}", f"i{i}", value) for u, row in enumerate(rows) for i, value in enumerate(row)]
    model = FCNHSMRA(similarity="nhsm", clusters=1).fit(pd.DataFrame(ratings, columns=["user", "item", "rating"]))
    actual = dict(zip(model.neighbors.indices[:4].tolist(), model.neighbors.weights[:4], strict=True))
    assert actual == pytest.approx({1: 0.02090, 2: 0.05520, 3: 0.00475, 4: 0.02440}, abs=1e-5)


def assert_nondegenerate_partition(data):
    values = FCNHSMRA().fit(data).diagnostics.values
    sizes = [values[f"cluster_{index}_size"] for index in (1, 2, 3)]
    assert values["partition_coefficient"] > 0.45
    assert min(sizes) > 0.03 * sum(sizes)


def test_default_partition_is_nondegenerate_and_collapse_is_reported(demo):
    assert_nondegenerate_partition(demo)
    assert "nearly equal" in " ".join(FCNHSMRA(fuzzifier=2).fit(demo).diagnostics.notes)


@pytest.mark.parametrize(
    ("directory_name", "file_name"),
    [
        ("ml-100k", ""),
        ("ml-1m", ""),
        ("ml-latest-small", ""),
        ("book-crossing", "BX-Ratings.csv"),
        ("restaurants", "rating_final.csv"),
    ],
)
def test_default_partition_is_nondegenerate_on_real_data(real_data, directory_name, file_name):
    assert_nondegenerate_partition(load_dataset(real_data(directory_name) / file_name))


def test_ml_100k_mae_is_in_expected_range(real_data):
    assert 0.75 < cross_validate(FCNHSMRA(), load_dataset(real_data("ml-100k")))["mae"].mean() < 0.78
