"""The trainer's Lightning callbacks."""

import math
import signal
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from recsys.errors import UserError, make_unknown_name_error
from recsys.training.checkpoint import CheckpointFile
from recsys.training.isolation import get_rng_states, restore_signal_handler, set_rng_states
from recsys.training.serialization import decode_state, encode_state
from recsys.utils.progress import track_progress


@dataclass(frozen=True)
class EarlyStopping:
    """Stop when a logged value no longer improves, and restore the weights of its best epoch.

    Attributes
    ----------
    epochs : int
        The number of consecutive epochs without an improvement after which training stops.
    monitor : str
        A name that the module passes to `self.log`.
    mode : {"min", "max"}
        Whether a lower or a higher value is better.
    """

    epochs: int = 10
    monitor: str = "val_loss"
    mode: Literal["min", "max"] = "min"

    def __post_init__(self) -> None:
        if self.epochs < 1:
            raise UserError(f"EarlyStopping's `epochs` must be an integer >= 1, got {self.epochs}.")
        if self.mode not in ("min", "max"):
            raise make_unknown_name_error("`mode`", self.mode, ("min", "max"))


# Lightning calls a Checkpoint's `on_train_epoch_end` after the module's, which may still log values.
class EpochMonitor(Checkpoint):
    """Collects the logged values per epoch, detects divergence and stops early."""

    def __init__(self, label: str, early_stopping: EarlyStopping | None) -> None:
        self.label, self.early_stopping = label, early_stopping
        self.curves: dict[str, list[float]] = {}
        self.best_epoch = 0  # from 1; without early stopping, the last epoch
        self.best_weights: dict[str, Any] | None = None

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        epoch, metrics = trainer.current_epoch + 1, trainer.callback_metrics
        for name, value in metrics.items():
            stem, _, suffix = name.rpartition("_")
            if suffix in ("step", "epoch") and stem in metrics:  # Lightning's copies of a value
                continue
            self.curves.setdefault(name, []).append(float(value))
            if name.endswith("loss") and not math.isfinite(value):
                raise UserError(f"{self.label} diverged: {name} is {value} in epoch {epoch}. Lower `learning_rate`.")
        if not (stopping := self.early_stopping):
            self.best_epoch = epoch
            return
        if stopping.monitor not in self.curves:
            raise make_unknown_name_error("logged value for early stopping", stopping.monitor, self.curves)
        losses = np.array(self.curves[stopping.monitor]) * (1 if stopping.mode == "min" else -1)
        if np.nan_to_num(losses, nan=np.inf).argmin() == len(losses) - 1:
            self.best_epoch, self.best_weights = epoch, deepcopy(module.state_dict())
        elif epoch - self.best_epoch >= stopping.epochs:
            trainer.should_stop = True

    def state_dict(self) -> dict[str, Any]:
        return {"curves": self.curves, "best_epoch": self.best_epoch, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.curves, self.best_epoch, self.best_weights = state["curves"], state["best_epoch"], state["best_weights"]


class ResumableState(Callback):
    """Saves and restores the state at the start of an epoch.

    Lightning's own checkpoints are pickles, and omit the random state, so a resumed fit would differ.
    """

    def __init__(self, checkpoint: CheckpointFile, monitor: EpochMonitor) -> None:
        self.checkpoint, self.monitor = checkpoint, monitor

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if (stored := self.checkpoint.read()) is None:
            return
        state = decode_state(*stored)
        module.on_load_checkpoint(state)
        for name, component in self._get_components(trainer, module).items():
            component.load_state_dict(state[name])
        # No epoch is partly done, so Lightning must start the next one as usual, with a new iterator over the batches.
        trainer.fit_loop.restarting = False
        trainer.fit_loop.on_iteration_done()
        set_rng_states(state["rng"], module.device)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.current_epoch and self.checkpoint.is_due:
            state = {name: component.state_dict() for name, component in self._get_components(trainer, module).items()}
            state["rng"] = get_rng_states(module.device)
            module.on_save_checkpoint(state)
            arrays: dict[str, np.ndarray] = {}
            self.checkpoint.write(encode_state(state, arrays), arrays)

    def _get_components(self, trainer: Trainer, module: LightningModule) -> dict[str, Any]:
        return (
            {"state_dict": module, "loop": trainer.fit_loop, "monitor": self.monitor}
            | {f"optimizer{index}": optimizer for index, optimizer in enumerate(trainer.optimizers)}
            | {f"scheduler{index}": config.scheduler for index, config in enumerate(trainer.lr_scheduler_configs)}
        )


class EpochProgress(Callback):
    """Shows the progress over the epochs that remain."""

    def __init__(self, label: str, epochs: int) -> None:
        self.label, self.epochs = label, epochs

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._steps: Iterator[int] = iter(track_progress(range(trainer.current_epoch, self.epochs), self.label))

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        next(self._steps)

    def close(self) -> None:
        self._steps = iter(())  # finalizes the generator, which clears the bar


class LightningOverrides(Callback):
    """Reverts two defaults that Lightning and torch apply during the set-up of a fit."""

    def __init__(self) -> None:
        self._sigterm_handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's handler would end a terminated process with the exit code 0.
        restore_signal_handler(signal.SIGTERM, self._sigterm_handler)
        if module.device.type == "cpu":
            for optimizer in trainer.optimizers:
                # This check probes the GPU driver at every step, which is a fifth of a small network's time.
                optimizer._accelerator_graph_capture_health_check = lambda: None  # type: ignore[method-assign]
