"""The results of steps 1 to 5."""

from typing import NamedTuple

import numpy as np

from recsys.models.diagnostics import Diagnostics
from recsys.models.ghrs.clustering import compute_memberships
from recsys.models.ghrs.features import GraphFeatures
from recsys.models.ghrs.settings import GHRSSettings


class UserEncoding(NamedTuple):
    encoder: dict[str, np.ndarray]
    curves: dict[str, list[float]]
    code: np.ndarray  # shape (user_count, code_size)


class UserClustering(NamedTuple):
    features: GraphFeatures
    encoder: dict[str, np.ndarray]
    curves: dict[str, list[float]]
    code: np.ndarray
    centers: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """Each user's nearest cluster, which under fuzzy clustering has their largest membership."""
        return compute_memberships(self.code, self.centers, "kmeans").argmax(axis=1)

    def get_diagnostics(self, settings: GHRSSettings) -> Diagnostics:
        features = self.features
        values = {"alpha": features.alpha, "edges": features.edge_count, "k": len(self.centers)}
        values["sampled_sources"] = settings.path_sources if features.sampled else 0
        notes = []
        if features.sampled:
            notes.append(
                "The graph is large, so closeness, betweenness and load are estimates "
                f"from {settings.path_sources:,} sampled users."
            )
        return Diagnostics(values, self.curves, notes)
