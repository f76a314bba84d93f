import numpy as np
import pandas as pd
import pytest

from recsys import Ranker, UserError, cross_validate, load_dataset, make_model
from tests.builders import as_frame


class ReversePopularity(Ranker):
    """Records its queries."""

    queries = []  # noqa: RUF012 - shared with the clones

    def learn(self, train):
        self.scores = -train.item_counts

    def rank_scores(self, query):
        self.queries.append(query)
        return np.broadcast_to(self.scores, (len(query), len(self.scores)))


def create_log(*rows, **options):
    return load_dataset(pd.DataFrame(rows, columns=["user", "item", "event", "time"]), **options)


def test_threshold_of_the_data_reaches_each_folds_model(demo):
    model = make_model("popularity")
    expected = cross_validate(model, as_frame(demo), relevant=2, folds=2)
    assert cross_validate(model, load_dataset(as_frame(demo)).with_relevant(2), folds=2).equals(expected)


def test_cold_users_are_scored_by_the_models_own_ranking(demo):
    own, popular = (
        cross_validate(model, demo, split="cold-users", folds=1)["catalog_ndcg_at_10"][0]
        for model in (ReversePopularity(), make_model("popularity"))
    )
    assert own < 0.1 < popular
    model = ReversePopularity().fit(demo)
    assert model.recommend("nobody")["score"].tolist() == sorted(-demo.item_counts, reverse=True)[:10]


def test_ranker_has_no_rating_metrics_and_no_predict(demo):
    assert "rmse" not in cross_validate(ReversePopularity(), demo, folds=1)
    assert not hasattr(ReversePopularity(), "predict")


def test_query_has_the_training_history_and_the_first_test_time(demo):
    ReversePopularity.queries.clear()
    cross_validate(ReversePopularity(), demo, split="temporal")
    (query,) = ReversePopularity.queries
    frame = as_frame(demo)
    is_test = frame["time"] >= query.times.min()
    user_ids = demo.users.id_array[query.users]
    np.testing.assert_array_equal(query.times, frame[is_test].groupby("user")["time"].min()[user_ids])
    expected = frame[~is_test & frame["user"].isin(user_ids)].reset_index(drop=True)
    pd.testing.assert_frame_equal(as_frame(query.history), expected)


def test_fit_ignores_the_rows_of_a_test_table(demo):
    frame = as_frame(demo)
    train, test = frame.drop(frame.index[::5]), frame[::5]
    with_test, without_test = (make_model("bias").fit(data) for data in (load_dataset(train, test=test), train))
    assert len(with_test.data) == len(train)
    pd.testing.assert_frame_equal(with_test.predict(test), without_test.predict(test))


@pytest.mark.parametrize(("allow_repeats", "hit_rate", "repeat_count"), [(False, 1, 1), (True, 0.5, 0)])
def test_repeat_purchase_is_a_hit_only_with_allow_repeats(allow_repeats, hit_rate, repeat_count):
    data = create_log(
        *(("ann", "milk", "buy", time) for time in (1e9, 1e9 + 1, 1e9 + 2)),
        *(("bob", "milk", "buy", 1e9), ("bob", "tea", "view", 1e9 + 1), ("bob", "tea", "buy", 1e9 + 2)),
        target_events="buy",
        allow_repeats=allow_repeats,
    )
    actual = cross_validate(make_model("popularity"), data, split="leave-last-out", cutoffs=1).iloc[0]
    assert (actual["catalog_hit_rate_at_1"], actual["repeated_test_events"]) == (hit_rate, repeat_count)
    assert actual["catalog_known_users"] == 2 - repeat_count
    assert "rmse" not in actual


def test_popularity_decays_by_its_half_life():
    day = 86_400
    data = create_log(*((user, "old", "buy", 1e9) for user in "abc"), ("d", "new", "buy", 1e9 + 2 * day))
    lists = make_model("popularity", half_life=1).fit(data).recommend("nobody")
    assert dict(zip(lists["item"], lists["score"], strict=True)) == {"new": 1, "old": 0.75}
    with pytest.raises(UserError, match="predicts no ratings"):
        make_model("popularity").fit(data).predict(pd.DataFrame({"user": ["a"], "item": ["new"]}))
