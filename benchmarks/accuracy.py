"""Accuracy over all folds. Nothing here is timed."""

from benchmarks import inputs
from benchmarks.measure import print_table
from recsys import UserError, cross_validate
from recsys.metrics.catalog import NDCG_NAME

BUILTIN_MODELS = (
    "hybrid",
    "hybrid(use_time=false)",
    "ghrs",
    "ghrs(estimator=residual)",
    "fcnhsmra",
    "bias",
    "item-mean",
)
PEERS = ("myfm(plain=true)", "svd", "svdpp", "nmf", "slope-one", "knn")
DAMPINGS = (2, 5, 10, 25)


def measure_rmse(model: str, name: str, **split: object) -> str:
    try:
        folds = cross_validate(inputs.create_model(model), inputs.load_data(name), ranking=False, **split)
    except UserError:
        return "too large"
    return f"{folds['rmse'].mean():.4f}"


def report_movielens(name: str) -> None:
    metrics, data = ("rmse", "mae", "precision", "recall", NDCG_NAME, "calibration_error"), inputs.load_data(name)

    def measure_row(model: str) -> list[str]:
        means = cross_validate(inputs.create_model(model), data).mean()
        return [model, *(f"{means[metric]:.4f}" if metric in means else "" for metric in metrics)]

    print_table(f"{name}, all folds", ["Model", *metrics], map(measure_row, (*BUILTIN_MODELS, "popularity")))


def report_other_datasets() -> None:
    names = ("ml-latest-small", "book-crossing", "restaurants")
    rows = (
        [model, *(measure_rmse(model, name) for name in names)]
        for model in ("hybrid", *PEERS, "bias", "ghrs", "fcnhsmra")
    )
    print_table("RMSE on other data, five folds", ["Model", *names], rows)


def report_cold_start() -> None:
    def measure_row(name: str, split: str, baseline: str) -> list[str]:
        baseline_specs = (
            [baseline] if baseline == "bias" else [f"{baseline}(damping={damping})" for damping in DAMPINGS]
        )
        best = min(measure_rmse(spec, name, split=split) for spec in baseline_specs)
        return [
            name,
            split,
            measure_rmse("hybrid", name, split=split),
            measure_rmse("ghrs", name, split=split),
            f"{best} {baseline}",
        ]

    splits = {"cold-users": "item-mean", "cold-items": "user-mean", "temporal": "bias"}
    rows = (measure_row(name, split, baseline) for name in ("ml-100k", "ml-1m") for split, baseline in splits.items())
    print_table(
        "RMSE on cold and temporal splits", ["Data", "Split", "Hybrid", "GHRS", "Baseline at its best damping"], rows
    )


def run_suite() -> None:
    report_movielens("ml-100k")
    report_movielens("ml-1m")
    report_other_datasets()
    report_cold_start()
