"""`two-stage` with its defaults beside the baselines, each with the best of a small grid on validation data.

`python -m benchmarks.ranking PROTOCOL [MODEL ...]` runs a part of the suite.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.inputs import create_model, get_source_options
from benchmarks.measure import measure_seconds, print_table, run_in_subprocess
from recsys import Dataset, load_dataset
from recsys.evaluation.scoring import collect_results
from recsys.evaluation.settings import ScoringSettings
from recsys.metrics.registry import compute_metrics
from recsys.splitting.base import Fold
from recsys.splitting.folds import make_fold, make_validation_fold
from recsys.splitting.settings import SplitSettings


class Protocol(NamedTuple):
    data_options: dict[str, Any]  # paths are relative to RECSYS_DATA_DIR
    split: SplitSettings
    metric: str = "catalog_ndcg_at_10"
    fold_count: int = 1


_LEAVE_LAST_OUT, _TEMPORAL = SplitSettings(split="leave-last-out"), SplitSettings(split="temporal")
_ML_1M = {"dataset": "ml-1m", "feedback": "implicit"}
_KNOWN_USERS = "catalog_ndcg_at_10_known_users"
PROTOCOLS = {
    "ml-1m": Protocol(_ML_1M, _LEAVE_LAST_OUT),
    "beauty": Protocol(
        {"dataset": "amazon-beauty/events.csv.gz", "items": "amazon-beauty/items.csv.gz"}, _LEAVE_LAST_OUT
    ),
    "gowalla": Protocol(
        {"dataset": "gowalla/train.csv.gz", "test": "gowalla/test.csv.gz"}, SplitSettings(), "catalog_recall_at_20"
    ),
    "deskdrop": Protocol({"dataset": "deskdrop/events.csv.gz"}, _TEMPORAL, _KNOWN_USERS),
    "online-retail": Protocol(
        {"dataset": "online-retail/transactions.csv.gz", "allow_repeats": True}, _TEMPORAL, _KNOWN_USERS
    ),
    "ml-1m-temporal": Protocol(_ML_1M, SplitSettings(split="temporal", test_share=0.1), _KNOWN_USERS),
    "ml-100k": Protocol({"dataset": "ml-100k"}, SplitSettings(), fold_count=5),
    "book-crossing": Protocol({}, SplitSettings()),
}
GRIDS = {
    "two-stage": ["two-stage"],
    "ease": ["ease", "ease(regularization=30)", "ease(regularization=2000)"],
    "item-knn": ["item-knn", "item-knn(neighbors=20)", "item-knn(neighbors=400,shrinkage=0)"],
    "popularity": ["popularity", *(f"popularity(half_life={days})" for days in (1, 7, 30, 180))],
    "ials": ["ials"],
    "bpr": ["bpr"],
    "sasrec": ["sasrec"],
}
SCORING = ScoringSettings(cutoffs=(10, 20))


def load_protocol_data(name: str) -> Dataset:
    options = PROTOCOLS[name].data_options or get_source_options(name)
    root = Path(os.environ["RECSYS_DATA_DIR"])
    return load_dataset(**{key: root / value if "/" in str(value) else value for key, value in options.items()})


def score_fold(model_spec: str, data: Dataset, fold: Fold) -> dict[str, float]:
    start_time = time.perf_counter()
    model = create_model(model_spec).fit(data.subset(fold.train))
    seconds = time.perf_counter() - start_time
    metrics = compute_metrics(collect_results(model, data.take(fold.test), {}, SCORING), SCORING.cutoffs)
    user_id = data.users.ids[model.data.pairs.users[len(model.data) // 2]]
    return metrics | {"seconds": seconds, "list_seconds": measure_seconds(lambda: model.recommend(user_id), 0.2)[0]}


def measure_model(name: str, model: str) -> list[Any]:
    protocol, data = PROTOCOLS[name], load_protocol_data(name)
    folds = [make_fold(data, protocol.split, index) for index in range(protocol.fold_count)]
    specs = [spec for spec in GRIDS.get(model, [model]) if "half_life" not in spec or data.pairs.times is not None]
    if len(specs) > 1:
        share = protocol.split.test_share if protocol.split.split == "temporal" else 0.1
        validation = make_validation_fold(data, folds[0].train, protocol.split, share)
        specs.sort(key=lambda spec: -score_fold(spec, data, validation)[protocol.metric])
    scores = [score_fold(specs[0], data, fold) for fold in folds]
    means = {key: float(np.mean([fold_scores[key] for fold_scores in scores])) for key in scores[0]}
    values = (f"{means[key]:.4f}" for key in (protocol.metric, "catalog_ndcg_at_10", "catalog_hit_rate_at_10"))
    return [specs[0], *values, means["seconds"], 1000 * means["list_seconds"]]


def report_protocol(name: str, models: list[str]) -> None:
    def measure_row(model: str) -> list[Any]:
        row, megabytes = run_in_subprocess(measure_model, name, model)
        return [*row, megabytes]

    header = ["Model", PROTOCOLS[name].metric, "nDCG@10, all users", "Hit rate@10", "Fit s", "One list, ms", "MB"]
    print_table(name, header, map(measure_row, models))


def run_suite() -> None:
    for name in PROTOCOLS:
        # SASRec needs an order, and hours on a CPU for the larger data sets.
        report_protocol(name, [model for model in GRIDS if model != "sasrec" or name in ("deskdrop", "ml-100k")])
    report_protocol("ml-1m", ["two-stage(use_request_time=false)"])


if __name__ == "__main__":
    report_protocol(sys.argv[1], sys.argv[2:] or list(GRIDS))
