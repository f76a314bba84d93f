"""The trained encoder, in plain numpy, so that using a fitted model needs no torch."""

from collections.abc import Mapping

import numpy as np


def compute_code(layers: Mapping[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    """Apply the ReLU layers `weight0`, `bias0`, `weight1` and so on to `features`."""
    code = features.astype(np.float64)
    for depth in range(sum(name.startswith("weight") for name in layers)):
        # einsum sums every row in one order, so equal users get equal codes; a BLAS product may not.
        code = np.maximum(np.einsum("uf,cf->uc", code, layers[f"weight{depth}"]) + layers[f"bias{depth}"], 0)
    return code
