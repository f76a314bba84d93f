"""The causal transformer, on packed sequences: only attention sees padding."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from recsys.models.neural.sasrec.sequences import expand_ranges
from recsys.models.neural.sasrec.settings import SASRecSettings


class PackedWindows(NamedTuple):
    """The concatenated inputs of several windows."""

    tokens: torch.Tensor
    lags: torch.Tensor  # the distance from the window's last input
    padded_indices: torch.Tensor  # shape (window_count, longest length): each cell's index in `tokens`
    packed_indices: torch.Tensor  # each token's index in the flattened padded layout


def pack_windows(tokens: np.ndarray, windows: np.ndarray, device: torch.device) -> tuple[PackedWindows, np.ndarray]:
    """Return the inputs of `windows`, and their row indices in `tokens`."""
    starts, stops = windows.T
    rows, window_indices = expand_ranges(starts, stops)
    lengths, ends = stops - starts, np.cumsum(stops - starts)
    # Padding follows a window's inputs, where causal attention cannot reach it, so it may repeat any token.
    padded_indices = np.minimum((ends - lengths)[:, None] + np.arange(lengths.max()), ends[:, None] - 1)
    packed_indices = window_indices * lengths.max() + rows - starts[window_indices]
    arrays = tokens[rows], stops[window_indices] - 1 - rows, padded_indices, packed_indices
    return PackedWindows(*(torch.as_tensor(array, device=device) for array in arrays)), rows


class Dropout(NamedTuple):
    """Dropout with its own generator, so that threads do not share a random stream."""

    rate: float = 0.0
    generator: torch.Generator | None = None

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        if not self.rate:
            return values
        # A 64-bit draw gives four mask values. torch's own dropout draws once per value.
        bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64, device=values.device)
        draws = bits.random_(-(2**63), None, generator=self.generator).view(torch.int16)[: values.numel()]
        mask = draws.view_as(values).to(values.dtype).ge_(round((self.rate - 0.5) * 2**16))
        return values * mask.div_(1 - self.rate)


class Block(nn.Module):
    """Causal self-attention and a feed-forward layer, each with layer normalization before it and a residual."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.feedforward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention_input, self.attention_output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feedforward_input, self.feedforward_output = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, hidden: torch.Tensor, inputs: PackedWindows, dropout: Dropout) -> torch.Tensor:
        padded = self.attention_input(self.attention_norm(hidden)).index_select(0, inputs.padded_indices.flatten())
        parts = padded.view(*inputs.padded_indices.shape, 3, self.heads, -1).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in parts)
        attended = scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2)
        attended = attended.reshape(-1, hidden.shape[1]).index_select(0, inputs.packed_indices)
        hidden = hidden + dropout(self.attention_output(attended))
        activations = dropout(self.feedforward_input(self.feedforward_norm(hidden)).relu())
        return hidden + dropout(self.feedforward_output(activations))

    def export_layers(self) -> dict[str, nn.Linear | nn.LayerNorm]:
        """Return the layers by their stored names."""
        return {
            "attention_norm": self.attention_norm,
            "attention_input": self.attention_input,
            "attention_output": self.attention_output,
            "feedforward_norm": self.feedforward_norm,
            "feedforward_input": self.feedforward_input,
            "feedforward_output": self.feedforward_output,
        }


class Network(nn.Module):
    """Maps each input to a hidden state, whose dot product with `item_factors` is the next item's logit."""

    def __init__(self, vocabulary_size: int, settings: SASRecSettings) -> None:
        super().__init__()
        width = settings.factors
        self.item_factors = nn.Parameter(0.02 * torch.randn(vocabulary_size, width))
        self.lag_factors = nn.Parameter(0.02 * torch.randn(settings.max_length, width))
        self.blocks = [Block(width, settings.heads) for _ in range(settings.layers)]
        self.block_list = nn.ModuleList(self.blocks)
        self.output_norm = nn.LayerNorm(width)

    def forward(self, inputs: PackedWindows, dropout: Dropout) -> torch.Tensor:
        items = self.item_factors.index_select(0, inputs.tokens) * math.sqrt(self.item_factors.shape[1])
        hidden = dropout(items + self.lag_factors.index_select(0, inputs.lags))
        for block in self.blocks:
            hidden = block(hidden, inputs, dropout)
        return self.output_norm(hidden)

    def export_arrays(self) -> dict[str, np.ndarray]:
        """Return the parameters by their stored names, which `encoder.encode_sequence` reads."""
        layers: dict[str, nn.Linear | nn.LayerNorm] = {"output_norm": self.output_norm}
        for depth, block in enumerate(self.blocks):
            layers |= {f"{name}{depth}": layer for name, layer in block.export_layers().items()}
        tensors: dict[str, torch.Tensor] = {"item_factors": self.item_factors, "lag_factors": self.lag_factors}
        for name, layer in layers.items():
            tensors |= {f"{name}_weight": layer.weight, f"{name}_bias": layer.bias}
        return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
