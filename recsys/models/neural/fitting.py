"""Train a model's Lightning module with the model's seed, checkpoint and diagnostics."""

from collections.abc import Callable, Iterable
from typing import Any

from pytorch_lightning import LightningModule

from recsys.models.recommender import Recommender
from recsys.training.checkpoint import CheckpointFile, compute_fit_id
from recsys.training.trainer import train_module


def fit_module[M: LightningModule](
    model: Recommender,
    build_module: Callable[[], M],
    train_batches: Iterable[Any] | None = None,
    validation_batches: Iterable[Any] | None = None,
    **options: Any,
) -> M:
    """Call this from `learn`. The fit uses `model.seed`, and resumes from `model.checkpoint`.

    The values of `self.log` become `model.diagnostics.curves`, which the commands log to MLflow. With early stopping,
    `model.diagnostics.values` gets `best_epoch`.

    Parameters
    ----------
    model : Recommender
    build_module, train_batches, validation_batches
        As in `train_module`.
    **options
        `epochs`, and optionally `device`, `early_stopping`, `logger` and `label`, as in `train_module`.
        A model that trains several modules gives each its own `label`.

    Returns
    -------
    LightningModule
        The trained module, on the CPU and in evaluation mode.
    """
    options.setdefault("label", type(model).__name__)
    checkpoint = None
    if model.checkpoint:
        trainer_options = [options.get(name) for name in ("label", "epochs", "device", "early_stopping")]
        fit_id = compute_fit_id(model.data, model.settings, model.get_revisions(), model.seed, trainer_options)
        checkpoint = CheckpointFile(model.checkpoint, fit_id)
    result = train_module(
        build_module, train_batches, validation_batches, seed=model.seed, checkpoint=checkpoint, **options
    )
    model.diagnostics.curves |= result.curves
    if options.get("early_stopping"):
        model.diagnostics.values["best_epoch"] = result.best_epoch
    return result.module
