import logging
import multiprocessing
import os
import random
import signal
import warnings

import numpy as np
import pytest
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.loggers import CSVLogger
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader

from recsys import UserError
from recsys.training import checkpoint as checkpoint_module
from recsys.training.callbacks import EarlyStopping
from recsys.training.checkpoint import CheckpointFile
from recsys.training.serialization import decode_state, encode_state
from recsys.training.trainer import train_module

ROWS = torch.tensor(np.random.default_rng(0).normal(size=(24, 3)), dtype=torch.float32)
SCORES = [3.0, 1.0, 2.0, 0.5, 0.5, 4.0, 5.0, 0.1]


class Regression(LightningModule):
    """Uses the random state, an optimizer's and a scheduler's state, and the step count."""

    def __init__(self, on_epoch=lambda epoch: None):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.3), nn.Linear(8, 3))
        self.on_epoch = on_epoch

    def training_step(self, batch):
        self.on_epoch(self.current_epoch)
        loss = mse_loss(self.network(batch), batch) * (1 + self.global_step / 10)
        self.log("train_loss", loss, on_epoch=True)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", mse_loss(self.network(batch), batch))

    def on_train_epoch_end(self):
        self.log("score", SCORES[self.current_epoch])

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=0.02)
        return [optimizer], [torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5], 0.5)]


def train(on_epoch=lambda epoch: None, **options):
    batches = DataLoader(ROWS, batch_size=8, shuffle=True), DataLoader(ROWS, batch_size=10)
    return train_module(lambda: Regression(on_epoch), *batches, **{"epochs": 8} | options)


def interrupt_at(stop_epoch):
    return lambda epoch: signal.raise_signal(signal.SIGINT) if epoch == stop_epoch else None


def assert_same_weights(actual, expected):
    torch.testing.assert_close(actual.module.state_dict(), expected.module.state_dict(), rtol=0, atol=0)


def get_global_state():
    return (
        dict(os.environ),
        torch.get_num_threads(),
        torch.get_rng_state().tolist(),
        random.getstate(),
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        list(warnings.filters),
        logging.getLogger("pytorch_lightning").level,
    )


def test_logged_values_become_curves_and_reach_logger(tmp_path):
    result = train(logger=CSVLogger(tmp_path))
    assert {name: len(curve) for name, curve in result.curves.items()} == {"train_loss": 8, "val_loss": 8, "score": 8}
    assert result.curves["score"] == pytest.approx(SCORES)
    assert result.curves["val_loss"][-1] == pytest.approx(mse_loss(result.module.network(ROWS), ROWS).item())
    assert "val_loss" in next(tmp_path.rglob("metrics.csv")).read_text()


def test_seed_determines_weights():
    assert_same_weights(train(epochs=2), train(epochs=2))
    assert train(epochs=2, seed=1).curves != train(epochs=2).curves


@pytest.mark.parametrize(("mode", "best_epoch", "epoch_count"), [("min", 4, 7), ("max", 1, 4)])
def test_early_stopping_restores_best_weights(mode, best_epoch, epoch_count):
    result = train(early_stopping=EarlyStopping(3, "score", mode))
    assert (result.best_epoch, len(result.curves["score"])) == (best_epoch, epoch_count)
    assert_same_weights(result, train(epochs=best_epoch))


@pytest.mark.parametrize("early_stopping", [None, EarlyStopping(3, "score")])
def test_resumed_fit_equals_uninterrupted_fit(tmp_path, monkeypatch, early_stopping):
    monkeypatch.setattr(checkpoint_module, "SAVE_INTERVAL_SECONDS", 0)
    options = {"checkpoint": CheckpointFile(tmp_path / "state", "id"), "early_stopping": early_stopping}
    for stop_epoch in (1, 5):
        with pytest.raises(KeyboardInterrupt):
            train(interrupt_at(stop_epoch), **options)
    with np.load(tmp_path / "state", allow_pickle=False) as bundle:
        assert all(bundle[name].dtype != object for name in bundle.files)
    epochs = []
    actual, expected = train(epochs.append, **options), train(early_stopping=early_stopping)
    assert_same_weights(actual, expected)
    assert (epochs[0], actual.curves, actual.best_epoch) == (5, expected.curves, expected.best_epoch)
    assert not list(tmp_path.iterdir())


def test_foreign_or_damaged_checkpoint_is_ignored(tmp_path):
    CheckpointFile(tmp_path / "state", "id").write([1], {})
    assert CheckpointFile(tmp_path / "state", "id").read() == ([1], {})
    assert CheckpointFile(tmp_path / "state", "other id").read() is None
    (tmp_path / "state").write_bytes(b"truncated")
    assert CheckpointFile(tmp_path / "state", "id").read() is None


def test_state_round_trips_and_rejects_objects():
    state, arrays = {0: (torch.ones(2, dtype=torch.bfloat16), [None, 1.5]), "step": torch.tensor(3)}, {}
    torch.testing.assert_close(decode_state(encode_state(state, arrays), arrays), state, rtol=0, atol=0)
    with pytest.raises(UserError, match="without pickle, got object"):
        encode_state({"key": object()}, {})


def test_fit_is_silent_and_restores_global_state(tmp_path, monkeypatch, capfd, recwarn):
    expected = train(epochs=2)
    monkeypatch.chdir(tmp_path)
    for name, value in {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "job", "WORLD_SIZE": "4", "PL_GLOBAL_SEED": "9"}.items():
        monkeypatch.setenv(name, value)
    state = get_global_state()
    assert_same_weights(train(epochs=2), expected)
    assert get_global_state() == state
    with pytest.raises(KeyboardInterrupt):
        train(interrupt_at(0))
    assert get_global_state() == state
    assert (*capfd.readouterr(), recwarn.list, list(tmp_path.iterdir())) == ("", "", [], [])


def test_module_warnings_and_exits_reach_caller():
    with pytest.warns(UserWarning, match="from the module"):
        train(lambda epoch: warnings.warn("from the module", stacklevel=1), epochs=1)
    with pytest.raises(SystemExit):
        train(lambda epoch: exit(3))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("on_epoch", "exit_code"), [(abs, 0), (lambda epoch: signal.raise_signal(signal.SIGTERM), -signal.SIGTERM)]
)
def test_forked_child_trains_and_keeps_default_sigterm(on_epoch, exit_code):
    train(epochs=1)
    process = multiprocessing.get_context("fork").Process(target=train, args=[on_epoch], daemon=True)
    process.start()
    process.join(timeout=120)
    assert process.exitcode == exit_code


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
        ({"epochs": 0}, "`epochs` must be"),
        ({"early_stopping": EarlyStopping(monitor="val_los")}, "Did you mean val_loss"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(UserError, match=message):
        train(**options)


def test_empty_training_data_raises():
    with pytest.raises(UserError, match="at least one batch"):
        train_module(Regression, [], epochs=1)
