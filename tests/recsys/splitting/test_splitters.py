import re

import numpy as np
import pandas as pd
import pytest

from recsys import UserError, load_dataset
from recsys.data.dataset import compute_pair_keys
from recsys.splitting.folds import count_folds, make_fold, make_validation_fold
from recsys.splitting.registry import SPLITTERS
from recsys.splitting.settings import SplitSettings
from tests.builders import as_frame, make_random_dataset


def make_folds(data, **options):
    settings = SplitSettings(**options)
    return [make_fold(data, settings, index) for index in range(count_folds(data, settings))]


@pytest.fixture(scope="module", params=["demo", "demo-events"])
def data(request):
    return load_dataset(request.param)


@pytest.mark.parametrize("split", ["kfold", "cold-users", "cold-items"])
def test_five_folds_test_each_row_once(data, split):
    assert (np.sum([fold.test for fold in make_folds(data, split=split)], axis=0) == 1).all()


@pytest.mark.parametrize("split", SPLITTERS)
def test_train_and_test_partition_the_input(data, split):
    assert all((fold.train == ~fold.test).all() for fold in make_folds(data, split=split))


@pytest.mark.parametrize("fold_count", [1, 3])
def test_temporal_training_precedes_testing(demo, fold_count):
    folds = make_folds(demo, split="temporal", folds=fold_count, test_share=0.3)
    assert all(demo.pairs.times[train].max() < demo.pairs.times[test].min() for train, test in folds)
    assert sum(fold.test.mean() for fold in folds) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("tie", [slice(100, None), slice(None, -100), slice(3000, 11_500)])
def test_temporal_split_refuses_a_large_tie_and_names_feasible_shares(demo, tie):
    times = 1.6e9 + np.arange(len(demo))
    times[tie] = times[tie][0]
    data = load_dataset(as_frame(demo).assign(time=times))
    with pytest.raises(
        UserError, match=f"{len(times[tie]):,} of the 12,000 rows have the same time, 2020-09-1"
    ) as error:
        make_folds(data, split="temporal")
    shares = list(map(float, re.findall(r"`test_share=([\d.]+)`", str(error.value))))[1:]
    assert shares
    for share in shares:
        assert make_folds(data, split="temporal", test_share=share)[0].test.mean() == pytest.approx(share, abs=1e-4)


@pytest.mark.parametrize("known_count", [0, 3])
@pytest.mark.parametrize("role", ["users", "items"])
def test_cold_groups_keep_only_their_known_ratings(demo, role, known_count):
    train, test = make_folds(demo, split=f"cold-{role}", test_share=0.1, known_ratings=known_count)[0]
    groups = getattr(demo.pairs, role)
    cold_groups = np.unique(groups[test])
    assert len(cold_groups) == pytest.approx(0.1 * len(np.unique(groups)), abs=2)
    assert (np.bincount(groups[train], minlength=groups.max() + 1)[cold_groups] == known_count).all()


def test_kfold_keeps_the_events_of_a_pair_together():
    data = load_dataset("demo-events")
    train, test = make_folds(data)[0]
    assert not np.isin(compute_pair_keys(data.pairs[test]), compute_pair_keys(data.pairs[train])).any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("columns", [["time"], ["time", "rating"], []], ids=["events", "ratings", "no times"])
def test_leave_last_out_keeps_the_input_order_among_equal_times(seed, columns):
    rng = np.random.default_rng(seed)
    frame = as_frame(make_random_dataset(seed, density=0.2)).sample(frac=1, random_state=seed)
    frame["time"] = 1.6e9 + rng.integers(2, size=len(frame)) * bool(columns)
    data = load_dataset(frame[["user", "item", *columns]])
    (fold,) = make_folds(data, split="leave-last-out")
    is_testable = frame.groupby("user")["item"].transform("size") > 1
    expected = frame[is_testable].sort_values("time", kind="stable").groupby("user")["item"].last()
    assert as_frame(data, fold.test).set_index("user")["item"].to_dict() == expected.to_dict()
    notes = SplitSettings(split="leave-last-out").create_splitter().describe(data, fold)
    assert f"Not tested: {(~is_testable).sum()} user" in notes[-1]


def test_leave_last_out_tests_the_last_target_event_and_what_follows():
    events = {"ann": ["view", "buy", "view", "buy", "view"], "bob": ["buy", "view"], "cy": ["view", "view"]}
    rows = [(user, f"item{index}", event) for user in events for index, event in enumerate(events[user])]
    data = load_dataset(pd.DataFrame(rows, columns=["user", "item", "event"]), target_events="buy")
    test = as_frame(data, make_folds(data, split="leave-last-out")[0].test)
    assert test[["user", "item"]].values.tolist() == [["ann", "item3"], ["ann", "item4"]]


def test_leave_last_out_holds_out_the_view_and_cart_of_the_last_purchase():
    rows = [("x", "view"), ("y", "buy"), ("y", "view"), ("x", "view"), ("x", "cart"), ("x", "buy")]
    data = load_dataset(pd.DataFrame(rows, columns=["item", "event"]).assign(user="ann"), target_events="buy")
    assert sorted(data.source_indices[make_folds(data, split="leave-last-out")[0].test]) == [3, 4, 5]


@pytest.mark.parametrize("split", SPLITTERS)
def test_validation_rows_come_from_training_rows(data, split):
    outer = make_folds(data, split=split)[0]
    train, validation = make_validation_fold(data, outer.train, SplitSettings(split=split), 0.1)
    assert ((train | validation) == outer.train).all()
    assert not (train & validation).any()


@pytest.mark.parametrize("split", [name for name in SPLITTERS if name != "leave-last-out"])
def test_row_order_changes_no_fold(demo, split):
    frame = as_frame(demo)
    datasets = load_dataset(frame), load_dataset(frame.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(*(as_frame(data, make_folds(data, split=split)[0].test) for data in datasets))


def test_infeasible_split_raises():
    with pytest.raises(UserError, match="needs a time"):
        make_folds(make_random_dataset(0), split="temporal")
    with pytest.raises(UserError, match="no test ratings"):
        make_folds(make_random_dataset(0, user_count=4, item_count=4), folds=50)
    with pytest.raises(UserError, match="`folds` must be 1"):
        make_folds(make_random_dataset(0), split="leave-last-out", folds=2)


def test_ml_100k_uses_the_official_folds(real_data):
    data = load_dataset(real_data("ml-100k"))
    official_lines = (real_data("ml-100k") / "u3.test").read_text().splitlines()
    actual = as_frame(data, make_folds(data)[2].test)
    assert set(zip(actual.user, actual.item, strict=True)) == {tuple(line.split()[:2]) for line in official_lines}


@pytest.mark.parametrize(
    "options", [{"test_share": 0.3}, {"known_ratings": 2}, {"split": "temporal", "known_ratings": 2}]
)
def test_option_that_the_splitter_would_ignore_raises(options):
    with pytest.raises(UserError, match=r"`(test_share|known_ratings)=.*` requires `split`"):
        SplitSettings.from_options(**options)
