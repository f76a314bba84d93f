"""Fit and predict one fold in Python, compared with Surprise. Each case runs in its own process."""

import numpy as np

from benchmarks import inputs
from benchmarks.measure import measure_seconds, print_table, run_in_subprocess
from recsys import UserError
from recsys.splitting.folds import make_fold
from recsys.splitting.settings import SplitSettings

HEADER = ["Data", "Model", "RMSE", "Seconds", "Peak MB"]
KNN_EQUIVALENT = "fcnhsmra(clusters=1,neighborhood=raters,similarity=herlocker)"
MODELS = ("hybrid", "hybrid(samples=4,use_neighbors=false)", "svd", "ghrs", "fcnhsmra", KNN_EQUIVALENT, "knn")


def fit_and_predict(name: str, model_spec: str, fold_count: int) -> list:
    """The measured time excludes imports, compilation and reading."""
    demo = inputs.load_data("demo")
    inputs.create_model("myfm(iterations=2)" if model_spec == "myfm" else model_spec).fit(demo).estimate_columns(
        demo.pairs[:9]
    )
    data, errors, seconds = inputs.load_data(name), [], []
    for index in range(fold_count):
        train, test = make_fold(data, SplitSettings(), index)

        def predict(train=train, test=test) -> np.ndarray:
            return inputs.create_model(model_spec).fit(data.subset(train)).predict_pairs(data.pairs[test])["prediction"]

        fold_seconds, predictions = measure_seconds(predict)
        errors.append(np.sqrt(np.mean((predictions - data.ratings[test]) ** 2)))
        seconds.append(fold_seconds)
    return [f"{np.mean(errors):.4f}", float(np.mean(seconds))]


def measure_row(name: str, model_spec: str, fold_count: int = 1) -> list:
    try:
        cells, megabytes = run_in_subprocess(fit_and_predict, name, model_spec, fold_count)
    except UserError:
        return [name, model_spec, "too large", "", ""]
    return [name, model_spec, *cells, megabytes]


def run_suite() -> None:
    print_table(
        "One fold in Python",
        HEADER,
        (
            measure_row(name, model_spec)
            for name in (*inputs.REAL_DATASETS, *inputs.SYNTHETIC_SHAPES)
            for model_spec in MODELS
        ),
    )
