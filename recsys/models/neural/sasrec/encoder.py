"""The trained network in plain numpy, so that using a fitted model needs no torch."""

import math
from collections.abc import Mapping

import numpy as np

_LAYER_NORM_EPSILON = 1e-5  # torch's default


def encode_sequence(arrays: Mapping[str, np.ndarray], tokens: np.ndarray, layers: int, heads: int) -> np.ndarray:
    """Return the hidden state after the last of `tokens`, for the result of `Network.export_arrays`."""
    length, width = len(tokens), arrays["item_factors"].shape[1]

    def project(name: str, values: np.ndarray) -> np.ndarray:
        return values @ arrays[f"{name}_weight"].T + arrays[f"{name}_bias"]

    def normalize(name: str, values: np.ndarray) -> np.ndarray:
        centered = values - values.sum(axis=1, keepdims=True) / width
        std = np.sqrt((centered * centered).sum(axis=1, keepdims=True) / width + _LAYER_NORM_EPSILON)
        return centered / std * arrays[f"{name}_weight"] + arrays[f"{name}_bias"]

    hidden = arrays["item_factors"][tokens] * math.sqrt(width) + arrays["lag_factors"][:length][::-1]
    for depth in range(layers):
        parts = project(f"attention_input{depth}", normalize(f"attention_norm{depth}", hidden))
        query, key, value = parts.reshape(length, 3, heads, -1).transpose(1, 2, 0, 3)
        start = length - 1 if depth == layers - 1 else 0  # the last block needs only the last position
        logits = query[:, start:] @ key.mT / math.sqrt(width // heads)
        logits = np.where(np.arange(length) <= np.arange(start, length)[:, None], logits, -np.inf)
        weights = np.exp(logits - logits.max(axis=2, keepdims=True))
        attended = (weights @ value / weights.sum(axis=2, keepdims=True)).transpose(1, 0, 2).reshape(-1, width)
        hidden = hidden[start:] + project(f"attention_output{depth}", attended)
        activations = project(f"feedforward_input{depth}", normalize(f"feedforward_norm{depth}", hidden))
        hidden += project(f"feedforward_output{depth}", np.maximum(activations, 0))
    return normalize("output_norm", hidden)[0]
