"""The file from which an interrupted fit resumes. This module does not import torch."""

import hashlib
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from recsys.data.dataset import Dataset
from recsys.persistence.bundle import DamagedFileError, read_bundle, write_bundle

SAVE_INTERVAL_SECONDS = 5.0


def compute_fit_id(train: Dataset, *parameters: object) -> str:
    """Return a digest of the training data and of the `repr` of everything else that determines a fit."""
    metadata, arrays = train.to_bundle()
    digest = hashlib.sha256(repr((metadata, parameters)).encode())
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class CheckpointFile:
    """A bundle with the state of one fit.

    Parameters
    ----------
    path : Path
    fit_id : str
        Identifies the data, settings and seed. A file with another id is ignored, and then overwritten.
    """

    def __init__(self, path: Path, fit_id: str) -> None:
        self.path, self.fit_id = Path(path), fit_id
        self._last_write_time = time.monotonic()

    @property
    def is_due(self) -> bool:
        """Whether the interval between two writes has passed."""
        return time.monotonic() - self._last_write_time >= SAVE_INTERVAL_SECONDS

    def read(self) -> tuple[Any, dict[str, np.ndarray]] | None:
        """Return the arguments of this fit's last `write`, or None."""
        # If the file is absent or damaged, restarting gives the same result.
        with suppress(OSError, DamagedFileError):
            metadata, arrays = read_bundle(self.path)
            if metadata.get("fit") == self.fit_id:
                return metadata["state"], arrays
        return None

    def write(self, state: Any, arrays: Mapping[str, np.ndarray]) -> None:
        """Atomically store a JSON value and arrays."""
        write_bundle(self.path, {"fit": self.fit_id, "state": state}, arrays)
        self._last_write_time = time.monotonic()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
