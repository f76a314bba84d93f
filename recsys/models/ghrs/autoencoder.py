"""Step 4: an autoencoder with ReLU layers, mean squared error and an elastic-net penalty."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import nn
from torch.nn.functional import mse_loss
from torch.nn.utils import parameters_to_vector

from recsys.models.ghrs.settings import AutoencoderSettings
from recsys.training.trainer import train_module

# The class and the default learning rate.
OPTIMIZERS: dict[str, tuple[Any, float]] = {
    "adam": (torch.optim.Adam, 0.01),
    "adagrad": (torch.optim.Adagrad, 0.05),
    "adadelta": (torch.optim.Adadelta, 5.0),
    "rmsprop": (torch.optim.RMSprop, 0.003),
    "adamax": (torch.optim.Adamax, 0.02),
    "nadam": (torch.optim.NAdam, 0.01),
    "sgd": (torch.optim.SGD, 1.0),
}
BATCHES_PER_EPOCH = 4
# The paper holds out 20% of ML-100K's users and 10% of ML-1M's.
LARGE_USER_COUNT = 5000
# About float32's resolution for a typical weight, and 10**9 times float64's.
PARAMETER_DECIMALS = 7


class TrainedEncoder(NamedTuple):
    encoder: dict[str, np.ndarray]
    curves: dict[str, list[float]]


class Autoencoder(LightningModule):
    """Reconstructs the rows of `features`, of which it holds out a random fraction for validation.

    One Lightning step is a whole epoch: on a network this small, Lightning's overhead per step exceeds a batch's cost.
    """

    train_rows: torch.Tensor
    validation_rows: torch.Tensor

    def __init__(self, features: torch.Tensor, settings: AutoencoderSettings) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings = settings
        (user_count, width), dtype = features.shape, features.dtype
        shuffled = features[torch.randperm(user_count)]
        validation_count = int(user_count * (0.1 if user_count >= LARGE_USER_COUNT else 0.2))
        self.register_buffer("train_rows", shuffled[validation_count:], persistent=False)
        self.register_buffer("validation_rows", shuffled[: max(validation_count, 1)], persistent=False)
        widths = [width, *settings.hidden, settings.code_size, *reversed(settings.hidden), width]
        self.layers = [nn.Linear(inputs, outputs, dtype=dtype) for inputs, outputs in pairwise(widths)]
        self.network = nn.ModuleList(self.layers)
        self.encoder_depth = len(settings.hidden) + 1
        self.initialize_biases(self.train_rows)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            values = layer(values).relu()
        return values

    @torch.no_grad()
    def initialize_biases(self, features: torch.Tensor) -> None:
        """Set each bias so that its unit is active for most users, and the output starts near their mean."""
        values = features
        for layer in self.layers[:-1]:
            nn.init.orthogonal_(layer.weight)
            layer.bias.sub_(layer(values).quantile(0.1, dim=0) - 0.05)
            values = layer(values).relu()
        output = self.layers[-1]
        output.weight.mul_(0.1)
        output.bias.add_(features.mean(dim=0) + 0.05 - output(values).mean(dim=0))

    @torch.no_grad()
    def reactivate_dead_units(self, values: torch.Tensor) -> None:
        """Raise the bias of a code unit with a negative mean input: an inactive ReLU gets no gradient."""
        *hidden, code = self.layers[: self.encoder_depth]
        for layer in hidden:
            values = layer(values).relu()
        code.bias.sub_(code(values).mean(dim=0).clamp(max=0))
        self.round_parameters()

    def round_parameters(self) -> None:
        """Discard the last bits of an update, which vary with the CPU's vector instructions.

        Training is chaotic: within 100 epochs it can amplify even float64's rounding error into a different K.
        """
        self.parameter_vector.round_(decimals=PARAMETER_DECIMALS)

    def flatten_parameters(self) -> None:
        """Make the weights and then the biases views of one vector, since a step's cost is per tensor at this size."""
        weights = [layer.weight for layer in self.layers]
        self.parameter_views = weights + [layer.bias for layer in self.layers]
        self.parameter_vector = parameters_to_vector(self.parameter_views).detach()
        parts = self.parameter_vector.split([parameter.numel() for parameter in self.parameter_views])
        for parameter, part in zip(self.parameter_views, parts, strict=True):
            parameter.data = part.view_as(parameter)
        self.weight_count = sum(weight.numel() for weight in weights)
        self.round_parameters()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.flatten_parameters()  # only now is the model on its device
        optimizer_class, default_rate = OPTIMIZERS[self.settings.optimizer]
        learning_rate = default_rate if self.settings.learning_rate == "auto" else self.settings.learning_rate
        options = {"momentum": 0.9} if optimizer_class is torch.optim.SGD else {}
        return optimizer_class([self.parameter_vector], lr=learning_rate, **options)

    def train_dataloader(self) -> torch.Tensor:
        return self.train_rows[None]  # a sequence of one batch

    def val_dataloader(self) -> torch.Tensor:
        return self.validation_rows[None]

    def training_step(self, rows: torch.Tensor) -> None:
        loss_sum = rows.new_zeros(())
        for batch in rows[torch.randperm(len(rows))].chunk(BATCHES_PER_EPOCH):
            loss = mse_loss(self(batch), batch)
            gradient = parameters_to_vector(torch.autograd.grad(loss, self.parameter_views))
            self.parameter_vector.grad = self.add_penalty_gradient(gradient)
            self.trainer.optimizers[0].step()
            self.round_parameters()
            loss_sum += loss.detach() * len(batch)
        self.reactivate_dead_units(rows)
        self.log("train_loss", loss_sum / len(rows))

    def validation_step(self, rows: torch.Tensor) -> None:
        self.log("val_loss", mse_loss(self(rows), rows), batch_size=1)

    def add_penalty_gradient(self, gradient: torch.Tensor) -> torch.Tensor:
        """Add the gradient of `l1 * |w| + l2 * w**2` in place. Autograd would double the step's cost."""
        weights = self.parameter_vector[: self.weight_count]
        gradient[: self.weight_count].add_(weights.sign(), alpha=self.settings.l1).add_(
            weights, alpha=2 * self.settings.l2
        )
        return gradient


def train_autoencoder(features: np.ndarray, settings: AutoencoderSettings, seed: int) -> TrainedEncoder:
    """Return the encoder's weights, and the reconstruction errors per epoch without the penalty."""
    # `round_parameters` needs float64's extra digits, which mps lacks.
    dtype = torch.float32 if settings.device == "mps" else torch.float64
    module, curves, _ = train_module(
        lambda: Autoencoder(torch.from_numpy(features).to(dtype), settings),
        epochs=settings.epochs,
        seed=seed,
        device=settings.device,
        label="Autoencoder",
    )
    encoder = {
        f"{name}{depth}": parameter.numpy(force=True)
        for depth, layer in enumerate(module.layers[: module.encoder_depth])
        for name, parameter in (("weight", layer.weight), ("bias", layer.bias))
    }
    return TrainedEncoder(encoder, curves)
