"""The retrievers against loops over their definitions."""

import numpy as np
import pytest

from recsys.data.demo import synthetic_events
from recsys.models.ranking.retrievers import neighbors, transitions, trends
from recsys.models.ranking.retrievers.event_sequences import EventSequences

DATA = synthetic_events(60, 30, 150)
EVENTS = EventSequences.from_dataset(DATA, np.random.default_rng(0).normal(size=len(DATA)).astype(np.float32), 30)
SEQUENCES = [sequence.tolist() for sequence in np.split(EVENTS.items, EVENTS.indptr[1:-1])]


def sum_lags(weights_by_lag):
    sums = np.zeros((30, 30))
    for sequence in SEQUENCES:
        for index, source in enumerate(sequence):
            for lag, weight in weights_by_lag.items():
                if 0 <= index + lag < len(sequence):
                    sums[source, sequence[index + lag]] += weight
    return sums


def test_transitions_sum_weights_within_each_user():
    scales = np.linspace(1, 2, 30)
    counts = transitions.count_transitions(EVENTS, np.array([1, 2, -1]), np.float32([1, 0.5, 0.25]), scales, 30)
    np.testing.assert_allclose(counts.toarray(), sum_lags({1: 1, 2: 0.5, -1: 0.25}) * scales, rtol=1e-5)


def test_sequence_ridge_solves_its_equation_among_frequent_items(monkeypatch):
    monkeypatch.setattr(transitions, "MAX_RIDGE_ITEMS", 20)
    weights = transitions.solve_sequence_ridge(EVENTS, 0.5, 10, 30).toarray()
    items = np.flatnonzero(EVENTS.item_counts > np.sort(EVENTS.item_counts)[-21])
    forward = sum_lags({lag: 0.5 ** (lag - 1) for lag in range(1, 7)})[np.ix_(items, items)]
    gram = 0.5 * (forward + forward.T) + np.diag(EVENTS.item_counts[items] + 10)
    expected = np.zeros((30, 30))
    expected[np.ix_(items, items)] = np.linalg.solve(gram, forward + 0.3 * forward.T)
    np.testing.assert_allclose(weights, expected, atol=1e-5)


def test_session_neighbors_follow_their_definition():
    history = SEQUENCES[3][:6]
    context = {item: neighbors.CONTEXT_DECAY ** (len(history) - 1 - index) for index, item in enumerate(history)}
    expected = np.zeros((2, 30))
    for anchor, anchor_weight in zip(history[::-1], neighbors.ANCHOR_WEIGHTS, strict=False):
        for sequence in SEQUENCES:
            for index in np.flatnonzero(np.equal(sequence, anchor)):
                sides = [side[: neighbors.WINDOW_SIZE] for side in (sequence[index + 1 :], sequence[:index][::-1])]
                overlap = sum(
                    context.get(item, 0) * neighbors.WINDOW_DECAY**lag
                    for side in sides
                    for lag, item in enumerate(side, 1)
                )
                for scores, side in zip(expected, sides, strict=True):
                    for rank, item in enumerate(item for item in side if item not in history):
                        scores[item] += anchor_weight * (0.5 + overlap) ** 3 * neighbors.SUCCESSOR_DECAY**rank
    prefix = EVENTS.take_prefixes(np.array([3]), EVENTS.indptr[3:4] + len(history))
    scores = neighbors.score_session_neighbors(EVENTS, prefix.make_matrix(np.ones(len(prefix))))
    np.testing.assert_allclose(np.concatenate(scores), expected / (expected.sum() + 1), atol=1e-6)


def test_user_neighbors_follow_their_definition():
    history, expected = set(SEQUENCES[3]), np.zeros((2, 30))
    for sequence in SEQUENCES:
        overlap = sum((EVENTS.item_counts[item] + 1) ** -0.25 for item in history & set(sequence))
        for item in set(sequence) - history:
            expected[:, item] += (overlap / np.sqrt(len(sequence) + 5)) ** np.array([2, 4])
    scores = neighbors.score_user_neighbors(EVENTS, EVENTS.interactions[3:4], use_order=False)
    np.testing.assert_allclose(scores[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("time", [0, np.sort(EVENTS.times)[500], np.inf])
def test_trends_count_only_strictly_earlier_events(time):
    statistics = trends.ItemTrends(EVENTS).compute_statistics(np.array([time]), np.arange(30, dtype=np.int32)[None])
    rows = EVENTS.time_order[: (EVENTS.times < time).sum()]
    counts = np.bincount(EVENTS.items[rows], minlength=30)
    strengths = np.bincount(EVENTS.items[rows], EVENTS.strengths[rows], 30)
    window = rows[-int(0.15 * len(EVENTS)) - 1 :]
    np.testing.assert_allclose(statistics["popularity"][0], counts / (len(rows) + 1), rtol=1e-6)
    np.testing.assert_allclose(statistics["mean_strength"][0], strengths / (counts + trends.PRIOR_COUNT), atol=1e-6)
    expected_trends = np.bincount(EVENTS.items[window], minlength=30) / max(len(window), 1)
    np.testing.assert_allclose(statistics["trend_0.15"][0], expected_trends, rtol=1e-6)


def test_trends_ignore_the_items_of_later_events():
    time, items = np.sort(EVENTS.times)[[500]], np.arange(30, dtype=np.int32)[None]
    altered = EVENTS[np.arange(len(EVENTS))]
    altered.items[altered.times >= time] = 0
    original_trends, altered_trends = trends.ItemTrends(EVENTS), trends.ItemTrends(altered)
    np.testing.assert_equal(altered_trends.score_popularity(time), original_trends.score_popularity(time))
    for name, values in original_trends.compute_statistics(time, items).items():
        np.testing.assert_allclose(altered_trends.compute_statistics(time, items)[name], values, atol=1e-6)
