"""Train a Lightning module: seeded, silent, resumable and with early stopping."""

from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, NamedTuple

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment

from recsys.errors import UserError
from recsys.training.callbacks import EarlyStopping, EpochMonitor, EpochProgress, LightningOverrides, ResumableState
from recsys.training.checkpoint import CheckpointFile
from recsys.training.isolation import isolate_fit, resolve_device


class TrainingResult[M](NamedTuple):
    """The result of `train_module`.

    Attributes
    ----------
    module : LightningModule
        On the CPU and in evaluation mode, with the weights of `best_epoch`.
    curves : dict of str to list of float
        Each name passed to `self.log`, with its value at the end of each epoch.
    best_epoch : int
        From 1. Without early stopping, the last epoch.
    """

    module: M
    curves: dict[str, list[float]]
    best_epoch: int


def train_module[M: LightningModule](
    build_module: Callable[[], M],
    train_batches: Iterable[Any] | None = None,
    validation_batches: Iterable[Any] | None = None,
    *,
    epochs: int,
    seed: int = 0,
    device: str = "cpu",
    early_stopping: EarlyStopping | None = None,
    checkpoint: CheckpointFile | None = None,
    logger: Logger | None = None,
    label: str = "Training",
) -> TrainingResult[M]:
    """Create a module and train it. torch runs on one thread, and no global state is left changed.

    Parameters
    ----------
    build_module : callable
        Returns a new module. It is called after seeding, so `seed` determines the initial weights.
    train_batches, validation_batches : iterable, optional
        Iterated once per epoch, like a DataLoader. By default the module's `train_dataloader` and `val_dataloader`.
    epochs : int
        The maximum number of epochs.
    seed : int
        Seeds torch's default generators, which must be the source of all randomness for a resumed fit to be identical.
    device : str
        "cpu", "cuda", "cuda:N" or "mps".
    early_stopping : EarlyStopping, optional
    checkpoint : CheckpointFile, optional
        Read if it has this fit's state, written between epochs, and removed when training has finished.
    logger : pytorch_lightning.loggers.Logger, optional
        Also receives the values of `self.log`.
    label : str
        The name in the progress bar and in errors.

    Returns
    -------
    TrainingResult

    Raises
    ------
    UserError
        If the device is missing, a logged value whose name ends in "loss" is not finite, the monitored value is not
        logged, or there is no training batch.
    """
    if epochs < 1:
        raise UserError(f"`epochs` must be an integer >= 1, got {epochs}.")
    torch_device, monitor = resolve_device(device), EpochMonitor(label, early_stopping)
    with isolate_fit(seed, torch_device), closing(EpochProgress(label, epochs)) as progress:
        module = build_module()
        resumption = [ResumableState(checkpoint, monitor)] if checkpoint else []
        Trainer(
            accelerator=torch_device.type,
            devices=[torch_device.index] if torch_device.type == "cuda" else 1,
            max_epochs=epochs,
            callbacks=[LightningOverrides(), *resumption, progress, monitor],
            logger=logger or False,
            num_sanity_val_steps=0,
            enable_progress_bar=False,
            enable_model_summary=False,
            plugins=[LightningEnvironment()],  # keeps SLURM's variables from starting a cluster
        ).fit(module, train_batches, validation_batches)
    if not monitor.best_epoch:
        raise UserError(f"{label}: `train_batches` must have at least one batch, got none.")
    if monitor.best_weights is not None:
        module.load_state_dict(monitor.best_weights)
    if checkpoint:
        checkpoint.remove()
    return TrainingResult(module.eval(), monitor.curves, monitor.best_epoch)
