"""The interface of a metric."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, SupportsFloat

lazy import numpy as np

lazy from recsys.metrics.results import FoldResults


class Metric(ABC):
    """One number per fold.

    Attributes
    ----------
    name : str
        Its key in result files and in MLflow.
    label : str
        Its heading in tables and plots. A metric without one cannot rank a comparison or a sweep.
    greater_is_better : bool or None
        None for a count, which is not a measure of quality.
    requires : {"prediction", "p_relevant", "lists"} or None
        The model output that it needs. Without that output, the metric is not reported.
    """

    name: str
    label: str = ""
    greater_is_better: bool | None = None
    requires: ClassVar[Literal["prediction", "p_relevant", "lists"] | None] = None
    is_root_mean: ClassVar[bool] = False

    def is_supported(self, results: FoldResults) -> bool:
        if self.requires == "lists":
            return results.lists is not None
        return self.requires is None or self.requires in results.columns

    @abstractmethod
    def compute(self, results: FoldResults) -> float | None:
        """Compute the metric of one fold.

        Parameters
        ----------
        results : FoldResults
            The training and test rows, and the model's predictions and lists.

        Returns
        -------
        float or None
            None where the metric is undefined. It is then not reported.
        """

    def compute_terms(self, results: FoldResults) -> tuple[np.ndarray, np.ndarray] | None:
        """Return user indices and values whose mean is the metric, or its square if `is_root_mean`.

        Significance tests resample these by user. A metric that is no such mean returns None.
        """
        return None


def safe_divide(numerator: SupportsFloat, denominator: SupportsFloat) -> float:
    """Return 0 for a zero denominator, so that an empty selection never scores as perfect."""
    return float(numerator) / float(denominator) if denominator else 0.0
