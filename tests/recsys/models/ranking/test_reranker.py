"""The holdouts that train the rerankers, and the array form of their trees."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest

from recsys import load_dataset
from recsys.data.demo import synthetic_events
from recsys.models.ranking.retrievers.event_sequences import EventSequences
from recsys.models.ranking.two_stage.blend import fit_blend
from recsys.models.ranking.two_stage.forest import Forest
from recsys.models.ranking.two_stage.holdouts import make_holdouts
from recsys.models.ranking.two_stage.linear import LinearRanker
from recsys.models.ranking.two_stage.requests import Task, assign_tasks

DATA = synthetic_events(80, 60, 300)


def make_sequences(data):
    # Each row's strength is its index, which identifies it in a holdout.
    events = EventSequences.from_dataset(data, np.zeros(len(data)), len(data.items))
    return replace(events, strengths=np.arange(len(events)))


@pytest.mark.parametrize("task", Task)
@pytest.mark.parametrize("allow_repeats", [False, True])
@pytest.mark.parametrize("target_types", [DATA.events.type_names, ("purchase",)])
def test_labels_are_target_events_that_no_retriever_or_history_has(task, allow_repeats, target_types):
    data = replace(DATA, allow_repeats=allow_repeats, events=replace(DATA.events, target_types=target_types))
    events = make_sequences(data)
    holdouts = list(make_holdouts(task, events, 200, np.random.default_rng(0)))
    assert 0 < sum(len(holdout.users) for holdout in holdouts) <= 200
    for holdout in holdouts:
        is_withheld = ~np.isin(events.strengths, holdout.visible.strengths)
        history = holdout.histories.take_prefixes(holdout.users, holdout.ends)
        for request, item in zip(*np.divmod(holdout.label_keys, events.item_count), strict=True):
            history_rows = history.strengths[history.users == request]
            is_label = (
                is_withheld & events.is_relevant & (events.users == holdout.users[request]) & (events.items == item)
            )
            is_label[history_rows] = False
            assert is_label.any()
            if task != Task.COMPLETION:
                assert (events.times[history_rows] <= holdout.times[request]).all()
                assert (events.times[is_label] >= holdout.times[request]).all()
        if task == Task.NEXT:
            is_same_item = events.items[holdout.ends - 1] == holdout.label_keys % events.item_count
            assert events.is_relevant[holdout.ends - 1][is_same_item].all()
        if task == Task.FORECAST:
            assert holdout.visible.times.max() < holdout.times.min()


def test_blend_recovers_the_weights_that_generated_the_hits():
    rng = np.random.default_rng(0)
    scores = rng.random((3000, 30, 3), np.float32) ** 4
    logits = 2 * np.log(scores @ [0.7, 0.3, 0] + 0.02) + rng.gumbel(size=(3000, 30))
    weights = fit_blend(Task.NEXT, list("abc"), scores, logits == logits.max(axis=1, keepdims=True))
    assert weights == pytest.approx({"a": 0.7, "b": 0.3, "c": 0}, abs=0.03)


def test_linear_ranker_recovers_the_logits_that_generated_the_hits():
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(40_000, 3)).astype(np.float32) * np.float32([1, 1000, 0])
    logits = 2 * np.log(values[:, 0] + 0.5) - np.log(values[:, 1] + 500)
    noisy_logits = logits.reshape(-1, 10) + rng.gumbel(size=(4000, 10))
    labels = (noisy_logits == noisy_logits.max(axis=1, keepdims=True)).ravel()
    scores = LinearRanker.fit(values, labels, np.full(4000, 10), np.zeros(40_000)).predict(values)
    np.testing.assert_allclose(scores - scores.mean(), logits - logits.mean(), atol=0.6)


def test_request_time_selects_the_task():
    events = make_sequences(DATA)
    history = events.take_prefixes(np.zeros(5, int), np.array([4, 4, 4, 4, 0]))
    last_time = events.times[3]
    times = np.array([last_time - 1, last_time, np.nan, last_time + 100, np.nan])
    expected = [Task.COMPLETION, Task.NEXT, Task.NEXT, Task.FORECAST, Task.FORECAST]
    assert assign_tasks(history, times, last_time + 10).tolist() == expected
    # A user with an event after the training data continues a session that the retrievers have not seen.
    assert assign_tasks(history, times, last_time - 1)[3] == Task.NEXT


@pytest.mark.parametrize("leaves", [2, 32])
def test_forest_equals_lightgbm(leaves):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 5, 37)).round(1).astype(np.float32)
    rows, names = values.transpose(0, 2, 1).reshape(-1, 5), list("abcde")
    parameters = {"num_leaves": leaves, "min_data_in_leaf": 2, "use_missing": False, "num_threads": 1, "verbosity": -1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(rows, np.sin(rows).sum(axis=1), params=parameters), 10)
    forest = Forest.from_trees(names, booster.dump_model()["tree_info"])
    scores = forest.predict(names[::-1], np.ascontiguousarray(values[:, ::-1]))
    np.testing.assert_allclose(scores.ravel(), booster.predict(rows, num_threads=1), atol=1e-5)


@pytest.mark.parametrize("task", [Task.NEXT, Task.COMPLETION])
def test_no_history_has_the_view_of_its_purchase(task):
    rng = np.random.default_rng(0)
    rows = [(user, item, event) for user in range(50) for item in rng.permutation(20)[:6] for event in ("view", "buy")]
    frame = pd.DataFrame(rows, columns=["user", "item", "event"]).assign(time=1e9 + np.arange(len(rows)))
    events = make_sequences(load_dataset(frame, target_events="buy"))
    holdout = next(make_holdouts(task, events, 200, rng))
    assert len(holdout.label_keys) > 5
    for request, item in zip(*np.divmod(holdout.label_keys, 20), strict=True):
        start = holdout.histories.indptr[holdout.users[request]]
        assert item not in holdout.histories.items[start : holdout.ends[request]]
