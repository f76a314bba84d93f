"""The second paper's Tables 2 and 3, and the ablations of its clustering and resource allocation."""

from collections.abc import Sequence
from io import BytesIO
from statistics import fmean

from recsys.metrics.top_n import TOP_N_CUTOFFS
from workflows.papers import figures, summary
from workflows.papers.content import CLAIM_LABEL, Image, Row, RowStyle, Section, Table
from workflows.papers.experiments import SIMILARITIES, Experiments, select_complete
from workflows.reporting import plots
from workflows.reporting.console import METRIC_HEADINGS, format_number
from workflows.reporting.tables import TOP_N_METRICS, get_top_n_values
from workflows.tasks.evaluation import Evaluation

_TITLE = "FCNHSMRA_HRS"


def build_section(experiments: Experiments) -> Section:
    methods = {SIMILARITIES[name]: evaluation for name, evaluation in select_complete(experiments.fcnhsmra).items()}
    if not methods:
        return Section(_TITLE, [])
    middle = experiments.ghrs.stages[0].split.dataset.scale.middle
    introduction = (
        "Each user is recommended their N test items with the highest predictions, and a rating of "
        f"{middle:g} or more is relevant. MAE is over the recommended items."
    )
    if any(get_top_n_values(evaluation, "mae")[1] for evaluation in methods.values()):
        introduction += (
            " The paper's recall falls as N grows, under a rule that it does not state, so its accuracy and "
            "recall do not compare with ours. Our copy of it lacks the figures for FCNHSMRA_HRS itself."
        )
    blocks: list[str | Table | Image] = [
        introduction,
        _build_mean_table(methods),
        _build_mae_image(methods),
        _build_cutoff_table(methods),
    ]
    return Section(
        _TITLE,
        [*blocks, " ".join(summary.describe_ablations(experiments)), _build_ablation_table(experiments, methods)],
    )


def _format_cell(value: float, metric: str) -> str:
    return format_number(value, 3 if metric == "mae" else 1)


def _format_heading(metric: str) -> str:
    return METRIC_HEADINGS[metric] + " %" * (metric != "mae")


def _build_cutoff_table(methods: dict[str, Evaluation]) -> Table:
    rows = []
    for name, evaluation in methods.items():
        for metric in TOP_N_METRICS:
            measured, claimed = get_top_n_values(evaluation, metric)
            is_first = metric == TOP_N_METRICS[0]
            cells = [_format_cell(value, metric) for value in measured]
            claim_cells: Sequence[str] = (
                ["", "", *(_format_cell(value, metric) for value in claimed)] if claimed else ()
            )
            rows.append(
                Row([name * is_first, _format_heading(metric), *cells], starts_group=is_first, claims=claim_cells)
            )
    caption = "By length of the list."
    if any(row.claims for row in rows):
        caption += f" The {CLAIM_LABEL} is in brackets."
    return Table("Table 2", caption, ["Method", "Metric", *(f"Top {n}" for n in TOP_N_CUTOFFS)], rows, 2)


def _build_mean_table(methods: dict[str, Evaluation]) -> Table:
    rows = []
    for name, evaluation in methods.items():
        values_by_metric = {metric: get_top_n_values(evaluation, metric) for metric in TOP_N_METRICS}
        cells = [_format_cell(fmean(measured), metric) for metric, (measured, _) in values_by_metric.items()]
        claim_cells = [
            _format_cell(fmean(claimed), metric) for metric, (_, claimed) in values_by_metric.items() if claimed
        ]
        rows.append(Row([name, *cells], claims=["", *claim_cells] if claim_cells else ()))
    caption = f"Means over N = {', '.join(map(str, TOP_N_CUTOFFS))}."
    if any(row.claims for row in rows):
        caption += f" The {CLAIM_LABEL} is in brackets."
    return Table("Table 3", caption, ["Method", *map(_format_heading, TOP_N_METRICS)], rows)


def _build_mae_image(methods: dict[str, Evaluation]) -> Image:
    with plots.create_figure(png := BytesIO(), rows=2, columns=3, size=(figures.WIDE_SIZE[0] / 3, 2.1)) as panels:
        lines = {name: get_top_n_values(evaluation, "mae") for name, evaluation in methods.items()}
        figures.plot_mae_with_claims(panels, TOP_N_CUTOFFS, lines)
    return Image("Table 2, drawn", "MAE on each user's top N test items.", png.getvalue())


def _build_ablation_table(experiments: Experiments, methods: dict[str, Evaluation]) -> Table:
    unclustered = {
        f"{SIMILARITIES[name]}, no clusters": evaluation for name, evaluation in experiments.unclustered.items()
    }
    groups: list[tuple[dict[str, Evaluation], RowStyle]] = [
        (methods, "measured"),
        (unclustered, "measured"),
        ({f"{name} (ours)": evaluation for name, evaluation in experiments.hybrids.items()}, "hybrid"),
    ]
    rows = [
        Row(
            [name, format_number(evaluation.means["mae"]), format_number(evaluation.means["rmse"])],
            style,
            starts_group=index == 0,
        )
        for group, style in groups
        for index, (name, evaluation) in enumerate(select_complete(group).items())
    ]
    caption = "Errors on all test ratings. FNHSM_HRS is FCNHSMRA_HRS without resource allocation."
    return Table("What each part adds", caption, ["Method", "MAE", "RMSE"], rows)
