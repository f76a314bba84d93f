"""The conversion between dataclasses of arrays and the arrays of a saved model."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from recsys.models.hybrid.kernels.simd import pad_to_simd_width


class ArrayRecord:
    """The base of dataclasses whose fields are arrays.

    Attributes
    ----------
    STORED_KEYS : mapping
        Field name to key in a saved model. The keys are part of the file format, and must not change.
    PADDED_AXES : mapping
        Field name to the axes that are zero-padded in memory. They are stored without padding, so that the format
        does not depend on the SIMD width. Format 1 stored the padding, which loading discards.
    """

    STORED_KEYS: ClassVar[Mapping[str, str]]
    PADDED_AXES: ClassVar[Mapping[str, tuple[int, ...]]] = {}

    def to_state_dict(self, prefix: str, dimension: int | None = None) -> dict[str, np.ndarray]:
        """Return the arrays under `prefix` + key. `dimension` is the unpadded length of the `PADDED_AXES`."""
        return {
            prefix + key: _truncate_axes(np.asarray(getattr(self, field)), self.PADDED_AXES.get(field, ()), dimension)
            for field, key in self.STORED_KEYS.items()
        }

    @classmethod
    def from_state_dict(cls, arrays: Mapping[str, np.ndarray], prefix: str, dimension: int | None = None) -> Self:
        """Invert `to_state_dict`."""
        fields = {field: arrays[prefix + key] for field, key in cls.STORED_KEYS.items()}
        for field, axes in cls.PADDED_AXES.items():
            fields[field] = pad_to_simd_width(_truncate_axes(fields[field], axes, dimension), axes)
        return cls(**fields)


def _truncate_axes(array: np.ndarray, axes: tuple[int, ...], length: int | None) -> np.ndarray:
    return array[*(slice(length if axis in axes else None) for axis in range(array.ndim)), ...]
