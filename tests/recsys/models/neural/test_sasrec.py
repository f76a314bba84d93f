from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import cross_entropy

from recsys import UserError, load_dataset, make_model
from recsys.data.demo import synthetic_events
from recsys.models.neural.sasrec import model as model_module
from recsys.models.neural.sasrec import module as lightning_module
from recsys.models.neural.sasrec.encoder import encode_sequence
from recsys.models.neural.sasrec.module import SASRecModule
from recsys.models.neural.sasrec.network import Dropout, pack_windows
from recsys.models.neural.sasrec.sequences import build_sequences
from recsys.models.neural.sasrec.settings import SASRecSettings
from recsys.training import checkpoint

EVENTS = synthetic_events(60, 40, 300, seed=1)
SMALL = {"factors": 16, "heads": 2, "max_length": 6}
CPU = torch.device("cpu")


def make_cycles(times):
    """Each user visits 6 consecutive items of a cycle of 12, so only the order predicts the next one."""
    rows = [(f"u{user}", f"i{(user + step) * 5 % 12}", 1e9 + step) for user in range(48) for step in range(6)]
    frame = pd.DataFrame(rows, columns=["user", "item", "time"])
    return {
        "distinct": frame.sample(frac=1, random_state=0),
        "equal": frame.assign(time=1e9),
        "none": frame[["user", "item"]],
    }[times]


def build_event_sequences(data=EVENTS, validate=True):
    return build_sequences(data, data.pairs.items.astype(np.int64), SMALL["max_length"], validate, seed=0)


@pytest.fixture
def module():
    torch.manual_seed(0)
    module = SASRecModule(build_event_sequences(), len(EVENTS.items), 0, SASRecSettings(**SMALL))
    module.chunk_rows = 7
    for parameter in module.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return module


def encode_window(module, start, stop):
    return encode_sequence(module.network.export_arrays(), module.sequences.tokens[start:stop], layers=2, heads=2)


@pytest.mark.parametrize("allow_repeats", [False, True])
@pytest.mark.parametrize("validate", [False, True])
def test_windows_cover_each_target_once_within_its_user(allow_repeats, validate):
    data = replace(EVENTS, allow_repeats=allow_repeats)
    sequences, order, expected_train, expected_validation = (
        build_event_sequences(data, validate),
        data.chronological_order,
        [],
        [],
    )
    for user in range(len(data.users)):
        rows, consumed, targets = range(*data.user_indptr[user : user + 2]), set(), []
        for row in rows:
            item = data.pairs.items[order[row]]
            if row > rows.start and item not in consumed:
                targets.append(row)
            if data.is_relevant[order[row]] and not allow_repeats:
                consumed.add(item)
        if validate and len(targets) > 1:
            expected_validation.append(targets.pop())
        expected_train += targets
    actual = [row for start, stop in sequences.train_windows for row in range(start + 1, stop + 1)]
    assert sorted(row for row in actual if sequences.is_target[row]) == expected_train
    assert sequences.validation_windows[:, 1].tolist() == expected_validation
    windows = np.vstack([sequences.train_windows, sequences.validation_windows])
    assert not np.diff(data.pairs.users[windows]).any()
    assert set(np.diff(windows).flat) <= set(range(1, 7))


def test_numpy_encoder_matches_packed_network(module):
    windows = module.sequences.train_windows[:20]
    inputs, _ = pack_windows(module.sequences.tokens, windows, CPU)
    expected = module.network(inputs, Dropout())[inputs.lags == 0].detach()
    np.testing.assert_allclose([encode_window(module, *window) for window in windows], expected, atol=1e-5)


def test_hidden_states_do_not_depend_on_later_tokens(module):
    first, second = (
        module.network(pack_windows(np.array([1, 2, 3, token]), np.array([[0, 4]]), CPU)[0], Dropout())
        for token in (4, 5)
    )
    assert (first == second).all(dim=1).tolist() == [True, True, True, False]


def test_chunked_loss_and_gradients_match_autograd(module):
    sequences, windows = module.sequences, module.sequences.train_windows[:20]
    inputs, rows = pack_windows(sequences.tokens, windows, CPU)
    logits = module.network(inputs, Dropout()) @ module.network.item_factors.T
    targets = torch.tensor(np.where(sequences.is_target, sequences.tokens, -1)[rows + 1])
    expected = cross_entropy(logits, targets, ignore_index=-1, reduction="sum")
    loss, target_count, gradients = module.compute_gradients(windows, Dropout())
    assert (loss.item(), target_count) == (pytest.approx(expected.item()), (targets >= 0).sum())
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, [*module.parameters()]), atol=1e-4, rtol=1e-4)


def test_validation_ranks_exclude_consumed_items(module):
    sequences, expected = module.sequences, []
    for (start, stop), first_row in zip(sequences.validation_windows, sequences.validation_starts, strict=True):
        scores = module.network.item_factors.detach().numpy() @ encode_window(module, start, stop)
        scores[sequences.tokens[first_row:stop][sequences.is_consumed[first_row:stop]]] = -np.inf
        expected.append(1 + (scores > scores[sequences.tokens[stop]]).sum())
    assert module.rank_validation_targets(np.arange(len(expected))).tolist() == expected != []


def test_dropout_has_its_rate_and_preserves_the_mean():
    values = Dropout(0.2, torch.Generator().manual_seed(0))(torch.ones(333, 301))
    assert ((values == 0).float().mean(), values.mean()) == pytest.approx((0.2, 1), abs=0.01)


@pytest.mark.parametrize("times", ["distinct", "equal", "none"])
def test_next_item_follows_chronological_order_also_for_new_users(times):
    model = make_model("sasrec", **SMALL, epochs=15, dropout=0, learning_rate=0.02, early_stopping=0)
    model.fit(make_cycles(times))
    assert model.recommend(["u0", "u1"], top=1)["item"].tolist() == ["i6", "i11"]
    for items, expected in (["i0", "i5"], "i10"), (["i5", "i10", "i3"], "i8"):
        lists = model.recommend(top=1, explain=True, new_ratings=pd.DataFrame({"user": "ann", "item": items}))
        assert lists["item"].item() == expected
        assert any(f"history is item {item} " in lists["reason"].item() for item in items)


def test_sharded_fit_is_independent_of_threads_and_interruptions(tmp_path, monkeypatch):
    def interrupt(module):
        if module.current_epoch == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(lightning_module, "CPU_SHARD_TOKENS", 100)
    monkeypatch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setenv("RECSYS_THREADS", "1")
    expected = make_model("sasrec", **SMALL, epochs=4).fit(EVENTS)
    monkeypatch.setenv("RECSYS_THREADS", "3")
    model, epochs = make_model("sasrec", **SMALL, epochs=4, checkpoint=tmp_path / "state"), []
    monkeypatch.setattr(SASRecModule, "on_train_epoch_end", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(EVENTS)
    monkeypatch.setattr(SASRecModule, "on_train_epoch_end", lambda module: epochs.append(module.current_epoch))
    np.testing.assert_equal(model.fit(EVENTS).learned_arrays(), expected.learned_arrays())
    assert (epochs, model.diagnostics) == ([2, 3], expected.diagnostics)
    assert model.diagnostics.values["best_epoch"] == 1 + np.argmax(model.diagnostics.curves["val_ndcg"])


def test_data_without_sequences_ranks_by_popularity():
    model = make_model("sasrec").fit(load_dataset(pd.DataFrame({"user": list("abcdef"), "item": list("xyyzzz")})))
    lists = model.recommend("a", explain=True)
    assert (lists["item"].tolist(), lists["personal"].any()) == (["z", "y"], False)
    assert lists["reason"][0] == "It has 3 interactions in the training data."


def test_invalid_settings_and_size_limit_raise(monkeypatch):
    with pytest.raises(UserError, match="`heads` must divide `factors=64`, got 3"):
        make_model("sasrec", heads=3)
    with pytest.raises(UserError, match="diverged"):
        make_model("sasrec", **SMALL, learning_rate=1e30).fit(EVENTS)
    monkeypatch.setattr(model_module, "MAX_CPU_LOGITS", 1000)
    with pytest.raises(UserError, match=r"over its limit of 1e\+03"):
        make_model("sasrec").fit(EVENTS)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_loss_matches_cpu():
    cpu, cuda = (make_model("sasrec", **SMALL, epochs=3, dropout=0, device=name) for name in ("cpu", "cuda"))
    losses = [model.fit(EVENTS).diagnostics.curves["train_loss"] for model in (cpu, cuda)]
    np.testing.assert_allclose(*losses, rtol=0.02)
