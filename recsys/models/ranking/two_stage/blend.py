"""The weights that blend the retrievers' scores, each divided by its maximum, into the first stage's score."""

import numpy as np
lazy from scipy import optimize

from recsys.models.ranking.two_stage.requests import Task

type BlendWeights = dict[str, float]

MINOR_WEIGHT = 0.03  # the prior weight of a retriever that the task's table omits
PRIOR_WEIGHTS: dict[Task, BlendWeights] = {
    Task.NEXT: {
        "ease": 0.3,
        "ridge_long": 0.2,
        "ridge_medium": 0.4,
        "nearby_recent": 0.2,
        "session_following": 1.0,
        "session_preceding": 0.3,
        "attributes": 0.1,
        "repeat": 0.3,
    },
    Task.FORECAST: {
        "ease": 0.6,
        "user_neighbors": 0.4,
        "attributes": 0.1,
        "popularity_short": 0.2,
        "popularity_medium": 0.2,
        "popularity_long": 0.1,
        "repeat": 0.5,
    },
    Task.COMPLETION: {
        "ease": 1.0,
        "ease_relevant": 0.5,
        "ease_window": 0.5,
        "user_neighbors": 0.5,
        "similarity": 0.1,
        "nearby": 0.2,
        "attributes": 0.1,
        "repeat": 0.5,
    },
}
PRIOR_PRECISION = 1.0  # of the logarithm of a weight


def get_weight(weights: BlendWeights, name: str) -> float:
    return weights.get(name, MINOR_WEIGHT)


def fit_blend(task: Task, names: list[str], scores: np.ndarray, labels: np.ndarray) -> BlendWeights:
    """Return the most probable weights if a hit is drawn in proportion to `(offset + scores @ weights) ** exponent`.

    `scores` has the shape (request_count, item_count, len(names)) and values from 0 to 1, and `labels` marks at least
    one hit per request. The weights sum to 1.
    """
    prior = np.log([*(get_weight(PRIOR_WEIGHTS[task], name) for name in names), 0.05, 1.5])
    targets = (labels / np.sqrt(labels.sum(axis=1, keepdims=True))).astype(np.float32)
    totals = targets.sum(axis=1, keepdims=True)

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        values = np.exp(parameters).astype(np.float32)
        weights, offset, exponent = values[:-2], values[-2], values[-1]
        blend = scores @ weights + offset
        logarithms = np.log(blend / blend.max(axis=1, keepdims=True))
        powers = np.exp(exponent * logarithms)
        sums = powers.sum(axis=1, keepdims=True)
        loss = -(targets * (exponent * logarithms - np.log(sums))).sum(dtype=np.float64)
        residuals = totals * powers / sums - targets
        slopes = exponent * residuals / blend
        gradient = np.append(
            slopes.ravel() @ scores.reshape(-1, len(names)), [slopes.sum(), (residuals * logarithms).sum()]
        )
        deviations = parameters - prior
        return loss + PRIOR_PRECISION * deviations @ deviations / 2, gradient * values + PRIOR_PRECISION * deviations

    bounds = optimize.Bounds(prior - 6, prior + 4)
    result = optimize.minimize(compute_loss, prior, method="L-BFGS-B", jac=True, bounds=bounds, options={"maxiter": 40})
    weights = np.exp(result.x[:-2])
    return dict(zip(names, (weights / weights.sum()).tolist(), strict=True))
