"""The statistics of a draw, and their running sums. The draws themselves are not stored."""

from collections.abc import Mapping

import numpy as np

from recsys.models.hybrid.sampling.state import DesignMatrix, FactorState, UserState


class MeanAccumulator:
    """Running float32 sums of named arrays."""

    def __init__(self) -> None:
        self.sums: dict[str, np.ndarray] = {}

    def add_sample(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            if name in self.sums:
                self.sums[name] += array
            else:
                self.sums[name] = array.astype(np.float32)

    def compute_means(self, sample_count: int) -> dict[str, np.ndarray]:
        return {name: array / sample_count for name, array in self.sums.items()}


def compute_second_moment(factors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the mean over ratings of x x', where x is an entity's (1, latent factors)."""
    design = DesignMatrix(factors, (counts / counts.sum()).astype(np.float32)).values
    return design.T @ design


def compute_score_mse(factor_errors: np.ndarray, counterpart_moment: np.ndarray) -> np.ndarray:
    """Return the mean squared error of the latent score that each row of `factor_errors` causes."""
    return np.einsum("ij,ij->i", factor_errors @ counterpart_moment, factor_errors)


def compute_draw_statistics(state: FactorState, counterpart_moment: np.ndarray) -> dict[str, np.ndarray]:
    """Return the current draw's terms of the posterior means. The factors are Rao-Blackwellized."""
    statistics: dict[str, np.ndarray] = {
        "factors": state.conditional_means,
        "noise_variance": 1 / state.noise_precisions,
        "posterior_variance": compute_score_mse(state.factors - state.conditional_means, counterpart_moment),
    }
    if isinstance(state, UserState):
        statistics |= {"cutpoints": state.cutpoints, "time_offsets": state.time_offsets}
    return statistics
