"""Convert nested torch state to JSON and plain arrays. `torch.save` would use pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from recsys.errors import UserError


def encode_state(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` as a JSON value, and add its tensors and arrays to `arrays`."""
    key = str(len(arrays))
    match value:
        case torch.Tensor():
            is_bfloat16 = value.dtype == torch.bfloat16  # which numpy lacks
            arrays[key] = (value.view(torch.int16) if is_bfloat16 else value).numpy(force=True)
            return {"bfloat16" if is_bfloat16 else "tensor": key}
        case np.ndarray():
            arrays[key] = value
            return {"array": key}
        case np.generic():
            return value.item()
        case Mapping():  # as pairs, since an optimizer's keys are integers
            return {"dict": [encode_state(item, arrays) for item in value.items()]}
        case tuple():
            return {"tuple": [encode_state(element, arrays) for element in value]}
        case list():
            return [encode_state(element, arrays) for element in value]
        case None | int() | float() | str():
            return value
    raise UserError(
        "The state of a module, optimizer or scheduler must consist of tensors, arrays, numbers, strings, lists, "
        f"tuples and dicts to be stored without pickle, got {type(value).__name__}."
    )


def decode_state(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `encode_state`. Tensors are on the CPU."""
    match value:
        case {"tensor": key}:
            return torch.tensor(arrays[key])
        case {"bfloat16": key}:
            return torch.tensor(arrays[key]).view(torch.bfloat16)
        case {"array": key}:
            return arrays[key]
        case {"dict": items}:
            return dict(decode_state(items, arrays))
        case {"tuple": elements}:
            return tuple(decode_state(elements, arrays))
        case list():
            return [decode_state(element, arrays) for element in value]
    return value
