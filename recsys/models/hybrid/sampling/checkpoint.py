"""Periodic checkpoints of the sampler, from which an interrupted fit resumes."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from recsys.data.dataset import Dataset
from recsys.models.hybrid.kernels.simd import SIMD_WIDTH
from recsys.models.hybrid.sampling.sampler import GibbsSampler
from recsys.models.hybrid.settings import HybridSettings
from recsys.persistence.bundle import DamagedFileError, read_bundle, write_bundle
from recsys.utils.progress import track_progress

SAVE_INTERVAL_SECONDS = 5.0
CHECKPOINT_VERSION = 2  # raise this when the keys or the meaning of the arrays change


class Checkpoint:
    """Runs samplers and saves their state to `path`, unless that is None.

    Attributes
    ----------
    saved_state : dict of ndarray
        The state to resume from. It is empty unless `path` is an intact checkpoint with the same layout, training
        data, `ghrs_features`, settings and seed.
    """

    def __init__(
        self,
        path: Path | None,
        train: Dataset,
        ghrs_features: Iterable[np.ndarray],
        settings: HybridSettings,
        seed: int,
    ) -> None:
        self.path, self.last_save_time = path, time.monotonic()
        self.saved_state: dict[str, np.ndarray] = {}
        if path is None:
            return
        data_metadata, data_arrays = train.to_bundle()
        digest = hashlib.sha256(repr((data_metadata, settings.model_dump(), settings.revision, seed)).encode())
        for array in (*data_arrays.values(), *ghrs_features):
            digest.update(np.ascontiguousarray(array).data)
        self.metadata = {"version": CHECKPOINT_VERSION, "simd_width": SIMD_WIDTH, "fit": digest.hexdigest()}
        # If the file is missing or damaged, restarting the chain gives the same result.
        with suppress(OSError, DamagedFileError):
            metadata, state = read_bundle(path)
            if metadata == self.metadata:
                self.saved_state = state

    def run_sampler(self, sampler: GibbsSampler, label: str, extra_arrays: Mapping[str, np.ndarray]) -> None:
        """Run the remaining sweeps of `sampler`, and periodically save its state together with `extra_arrays`."""
        if self.saved_state:
            sampler.load_state_dict(self.saved_state)
            self.saved_state = {}
        for _ in track_progress(range(sampler.sweep_count, sampler.averaged_sweeps.stop), label):
            sampler.run_sweep()
            if self.path and time.monotonic() - self.last_save_time >= SAVE_INTERVAL_SECONDS:
                write_bundle(self.path, self.metadata, {**sampler.to_state_dict(), **extra_arrays})
                self.last_save_time = time.monotonic()

    def remove_file(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
