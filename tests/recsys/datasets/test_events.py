"""Event logs, and the options that select rows."""

from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from recsys import UserError, load_dataset
from recsys.data.dataset import compute_pair_keys
from recsys.data.demo import synthetic_events

LOG = pd.DataFrame(
    [("b", "z", "view", 9), ("a", "y", "view", 5), ("a", "x", "view", 5), ("a", "y", "buy", 5), ("a", "y", "view", 1)],
    columns=["user", "item", "event", "time"],
)


def list_pairs(data, rows=slice(None)):
    return list(
        zip(data.users.id_array[data.pairs.users[rows]], data.items.id_array[data.pairs.items[rows]], strict=True)
    )


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("columns", [[], ["time"], ["event"], ["event", "time"], ["time", "event"]])
def test_user_item_time_and_event_are_implicit(tmp_path, has_header, columns):
    LOG.assign(time=LOG.time + 10**9)[["user", "item", *columns]].to_csv(
        tmp_path / "log", header=has_header, index=False
    )
    data = load_dataset(tmp_path / "log")
    assert (data.is_implicit, data.ratings.tolist(), data.is_relevant.all()) == (True, [1] * 5, True)
    assert data.events.type_names == (("buy", "view") if "event" in columns else ("event",))
    assert (data.pairs.times is not None) == ("time" in columns)


def test_repeats_are_kept_and_equal_times_keep_the_table_order():
    data = load_dataset(LOG)
    assert data.source_indices.tolist() == [2, 1, 3, 4, 0]
    assert data.source_indices[data.chronological_order].tolist() == [4, 1, 2, 3, 0]


def test_target_events_select_the_hits():
    data = load_dataset(LOG, target_events="BUY")
    assert (data.events.target_types, data.source_indices[data.is_relevant].tolist()) == (("buy",), [3])
    assert len(load_dataset(LOG, target_events=["buy"], allow_repeats=True).consumed_pairs) == 0


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (LOG, {"target_events": "buys"}, "Did you mean buy"),
        (LOG[["user", "item"]], {"target_events": "buy"}, "`event_column`"),
        (LOG, {"feedback": "explicit"}, "holds the rating"),
        (LOG, {"feedback": "explicit", "event_column": "event"}, "`event_column` is for events"),
        (LOG.drop(columns="event").assign(mark=3), {}, "`rating_column`.*`feedback='implicit'`"),
        (LOG.drop(columns="event").assign(plays=3), {}, "`rating_column`.*`feedback='implicit'`"),
        (LOG, {"min_interactions": 9}, "`min_interactions=9` leaves no rows"),
        (LOG, {"test": LOG}, "Every training pair"),
        ("demo-events", {"feedback": "explicit"}, "requires ratings"),
    ],
)
def test_invalid_option_raises(source, options, message):
    with pytest.raises(UserError, match=message):
        load_dataset(source, **options)


def test_equal_ratings_are_implicit_unless_explicit_is_set():
    frame = LOG[["user", "item"]].assign(rating=5)
    assert (load_dataset(frame).is_implicit, load_dataset(frame).ratings.tolist()) == (True, [5] * 5)
    assert not load_dataset(frame, feedback="explicit").is_implicit
    assert not load_dataset(frame, test=frame[:1].assign(rating=2)).is_implicit


def test_implicit_feedback_keeps_the_ratings_as_target_events(demo):
    data = load_dataset(LOG[["user", "item"]].assign(rating=[2, 3, 4, None, 5]), feedback="implicit")
    assert (data.ratings.tolist(), data.is_relevant.all()) == ([4, 3, 1, 5, 2], True)
    events = load_dataset("demo", feedback="implicit")
    assert (events.ratings.tolist(), events.is_relevant.all()) == (demo.ratings.tolist(), True)


@pytest.mark.parametrize("missing_id", ["", "NULL"])
def test_shop_export_drops_anonymous_rows_and_cancellations(tmp_path, missing_id):
    (tmp_path / "shop.csv").write_text(
        "InvoiceNo,StockCode,Quantity,InvoiceDate,UnitPrice,CustomerID\n1,A,6,2010-12-01 08:26,2.5,17850.0\n"
        f"2,B,1,2010-12-01 08:27,1,{missing_id}\n"
        "C3,C,-1,2010-12-02 08:26,2.5,13047.0\n4,A,2,2010-12-03 08:26,2,17850.0\n"
    )
    assert not missing_id or "`missing_values='NULL'`" in load_dataset(tmp_path / "shop.csv").notes[1]
    data = load_dataset(tmp_path / "shop.csv", missing_values=missing_id)
    assert (list_pairs(data), data.events.weights.tolist()) == ([("17850", "A")] * 2, [6, 2])
    assert "4 rows read: 2 kept, 1 row with no user id dropped, 1 row with Quantity <= 0" in data.notes[0]


def test_training_and_test_rows_equal_the_input():
    test = pd.DataFrame({"user": ["a", "new"], "item": ["y", "x"], "event": ["cart", "buy"]})
    data = load_dataset(LOG, test=test)
    types = np.array(data.events.type_names)[data.events.types]
    for fold, table in ((-1, LOG), (0, test)):
        rows = np.flatnonzero(data.predefined_folds == fold)
        rows = rows[np.argsort(data.source_indices[rows])]
        assert list_pairs(data, rows) == list(zip(table.user, table.item, strict=True))
        assert types[rows].tolist() == table.event.tolist()
    assert "1 test event also" in data.notes[-1]


def test_min_interactions_equals_the_k_core_of_networkx(demo):
    data = load_dataset("demo", min_interactions=28)
    core = nx.k_core(nx.Graph([(("user", user), ("item", item)) for user, item in list_pairs(demo)]), 28)
    assert set(list_pairs(data)) == {(user[1], item[1]) for item, user in map(sorted, core.edges)}
    assert min(data.user_counts.min(), data.item_counts.min()) == 28
    assert data.items.get_title(3) == demo.items.get_title(demo.items.get_indices([data.items.ids[3]])[0])
    assert f"kept {len(data):,} of 12,000 rows" in data.notes[-1]


def test_demo_events_are_sorted_and_have_repeats():
    data = load_dataset("demo-events")
    steps = np.diff(compute_pair_keys(data.pairs))
    assert (steps.min(), np.diff(data.source_indices)[steps == 0].min() > 0) == (0, True)
    assert (np.diff(data.pairs.times[np.argsort(data.source_indices)]) >= 0).all()
    assert (data.events.type_names, data.user_counts.min() > 0) == (("view", "cart", "purchase"), True)
    assert len(synthetic_events(1, 1, 1).items) == 1


def test_previous_item_predicts_demo_events_better_than_popularity():
    data = load_dataset("demo-events")
    views = data.chronological_order[data.events.types[data.chronological_order] == 0]
    transitions = list(zip(data.pairs.items[views[:-1]], data.pairs.items[views[1:]], strict=True))
    counts, test = Counter(transitions[:-1000]), transitions[-1000:]
    successors = {previous: following for (previous, following), _ in counts.most_common()[::-1]}
    hit_count = sum(successors.get(previous) == following for previous, following in test)
    assert hit_count > 5 * sum(following == data.item_counts.argmax() for _, following in test)


@pytest.mark.parametrize(
    ("name", "file_name", "sizes", "type_count"),
    [
        ("deskdrop", "events.csv.gz", (72_312, 1895, 2987), 5),
        ("amazon-beauty", "events.csv.gz", (198_502, 22_363, 12_101), 1),
        ("online-retail", "transactions.csv.gz", (397_924, 4339, 3665), 1),
    ],
)
def test_real_event_logs(real_data, name, file_name, sizes, type_count):
    data = load_dataset(real_data(name) / file_name)
    assert ((len(data), len(data.users), len(data.items)), len(data.events.type_names)) == (sizes, type_count)


def test_event_types_ignore_case_and_an_empty_column():
    assert load_dataset(LOG.assign(event=["view", "View", "buy", "BUY", "view"])).events.type_names == ("buy", "view")
    assert load_dataset(LOG.assign(event=""), feedback="implicit").events.type_names == ("event",)


def test_weight_with_a_thousands_separator():
    log = LOG[:2].assign(quantity=["1.250", "3"])
    with pytest.raises(UserError, match=r"'1\.250'.*ambiguous"):
        load_dataset(log)
    assert load_dataset(log, decimal="comma").events.weights.max() == 1250
    assert load_dataset(log.assign(quantity="1\xa0250")).events.weights.max() == 1250
