"""The RMSE and fit time of the hybrid with each component changed, on validation ratings cut from training folds."""

import statistics
import time

import numpy as np

from benchmarks import inputs
from benchmarks.measure import print_table
from recsys import Dataset, Hybrid
from recsys.splitting.folds import make_fold, make_validation_fold
from recsys.splitting.settings import SplitSettings

FOLD_COUNTS = {"ml-100k": 5, "ml-1m": 1}
DEFAULT_PRIOR = ("side", "degree", "spectrum")
VARIANTS = {
    "Default": {},
    "No time": {"use_time": False},
    "No neighbours": {"use_neighbors": False},
    **{
        f"No {part}": dict.fromkeys(
            ("user_prior", "item_prior"), tuple(other for other in DEFAULT_PRIOR if other != part)
        )
        for part in DEFAULT_PRIOR
    },
    "No learned prior": {"user_prior": "none", "item_prior": "none"},
    "No factors": {"rank": 0},
    "50 samples": {"samples": 50},
    "400 samples": {"samples": 400},
    **{f"Plus users' {part}": {"user_prior": (*DEFAULT_PRIOR, part)} for part in ("graph", "code", "clusters")},
    **{f"Plus items' {part}": {"item_prior": (*DEFAULT_PRIOR, part)} for part in ("graph", "code", "clusters")},
}


def measure_variant(data: Dataset, fold_count: int, settings: dict) -> list:
    errors, seconds = [], []
    for index in range(fold_count):
        train, validation = make_validation_fold(
            data, make_fold(data, SplitSettings(), index).train, SplitSettings(), 0.1
        )
        start_time = time.perf_counter()
        predictions = Hybrid(**settings).fit(data.subset(train)).estimate(data.pairs[validation])
        seconds.append(time.perf_counter() - start_time)
        errors.append(np.sqrt(np.mean((predictions - data.ratings[validation]) ** 2)))
    return [f"{np.mean(errors):.4f}", statistics.median(seconds)]


def run_suite() -> None:
    Hybrid(user_prior="graph").fit("demo")  # imports and compiles
    datasets = {name: inputs.load_data(name) for name in FOLD_COUNTS}
    header = ["Variant", *(f"{name} {column}" for name in FOLD_COUNTS for column in ("RMSE", "s"))]
    rows = (
        [
            label,
            *(
                cell
                for name, fold_count in FOLD_COUNTS.items()
                for cell in measure_variant(datasets[name], fold_count, settings)
            ),
        ]
        for label, settings in VARIANTS.items()
    )
    print_table("The hybrid's ingredients", header, rows)
