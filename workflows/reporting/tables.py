"""The result tables of single evaluations."""

from collections.abc import Sequence

from recsys.metrics.top_n import TOP_N_CUTOFFS
from workflows.reporting import claims
from workflows.reporting.console import METRIC_HEADINGS, format_number, format_table
from workflows.tasks.evaluation import Evaluation

TOP_N_METRICS = ("accuracy", "precision", "recall", "mae")


def get_top_n_values(evaluation: Evaluation, metric: str) -> tuple[list[float], Sequence[float] | None]:
    """Return the measured values and the second paper's claims at each cutoff, in that paper's units."""
    measured = [evaluation.means[f"paper_top{n}_{metric}"] * (1 if metric == "mae" else 100) for n in TOP_N_CUTOFFS]
    is_comparable = evaluation.spec.paper_dataset == "ml-100k"
    return measured, claims.FCNHSMRA.get(evaluation.model.settings["similarity"], {}).get(
        metric
    ) if is_comparable else None


def format_top_n_table(evaluation: Evaluation) -> str:
    rows, note = [], ""
    uses_substitute_claim = (
        evaluation.spec.paper_dataset == "ml-100k" and evaluation.model.settings["similarity"] == "nhsm-ra"
    )
    for metric in TOP_N_METRICS:
        measured, claimed = get_top_n_values(evaluation, metric)
        claimed = claims.FCNHSMRA["nhsm"][metric] if uses_substitute_claim else claimed
        name, digits = (METRIC_HEADINGS[metric], 3) if metric == "mae" else (f"{METRIC_HEADINGS[metric]} %", 1)
        rows.append([name, *(format_number(value, digits) for value in measured)])
        if claimed:
            rows.append(
                [f"  paper's claim{'*' * uses_substitute_claim}", *(format_number(value, digits) for value in claimed)]
            )
    if uses_substitute_claim:
        note = "\n* For the same method without resource allocation: our copy of the paper lacks this method's row."
    return (
        "Each user's top N test items, under the paper's threshold (the middle of the scale or more is relevant)\n\n"
        + format_table(["", *(f"Top {n}" for n in TOP_N_CUTOFFS)], rows)
        + note
        + "\nThe paper does not state its rule for accuracy and recall, so only precision and MAE compare."
        * (evaluation.spec.paper_dataset == "ml-100k")
    )
