"""GHRS's results: its paper's Tables 3 and 4 and Figure 13, and the controls."""

from io import BytesIO

from workflows.papers import figures
from workflows.papers.content import CLAIM_LABEL, Image, Row, RowStyle, Section, Table
from workflows.papers.experiments import PEERS, Experiments, select_complete
from workflows.papers.summary import get_compared_methods
from workflows.reporting import claims, plots
from workflows.reporting.console import format_number
from workflows.tasks.evaluation import Evaluation

_METRICS = ("rmse", "precision", "recall")


def build_results_section(experiments: Experiments) -> Section:
    return Section(
        "GHRS: results",
        [_build_accuracy_table(experiments), *_build_comparison(experiments), *_build_cold_user_images(experiments)],
    )


def build_controls_section(experiments: Experiments) -> Section:
    controls = experiments.controls
    if not controls.cluster_counts:
        return Section("GHRS: controls", [])
    with plots.create_figure(png := BytesIO(), size=figures.WIDE_SIZE) as (axes,):
        figures.plot_controls(axes, controls)
    caption = "GHRS and its controls. The dashed line has seen the test ratings, and is not a result."
    image = Image("Controls", caption, png.getvalue())
    return Section("GHRS: controls", [" ".join(controls.describe_results()), image, controls.build_table()])


def _build_accuracy_table(experiments: Experiments) -> Table:
    def build_row(name: str, evaluation: Evaluation, style: RowStyle = "measured", starts_group: bool = False) -> Row:
        rmse, *other_cells = (format_number(evaluation.means[metric], 3) for metric in _METRICS)
        std_cell = format_number(evaluation.compute_std("rmse") if experiments.spec.fold_count > 1 else None, 3)
        return Row([name, rmse, std_cell, *other_cells], style, starts_group)

    rows = [build_row(f"GHRS, {rule}", evaluation) for rule, evaluation in select_complete(experiments.k_rules).items()]
    if claim := claims.GHRS.get(experiments.spec.paper_dataset):
        rmse, *other_cells = (format_number(claim[metric], 3) for metric in _METRICS)
        std_cell = format_number(claims.GHRS_RMSE_VARIANCE[experiments.spec.paper_dataset] ** 0.5, 3)
        rows.append(Row([f"GHRS, {CLAIM_LABEL}", rmse, std_cell, *other_cells], "claim"))
    rows.append(build_row("Item mean", experiments.item_mean, starts_group=True))
    rows += [
        build_row(f"{name} (ours, not GHRS)", evaluation, "hybrid")
        for name, evaluation in select_complete(experiments.hybrids).items()
    ]
    scale = experiments.ghrs.stages[0].split.dataset.scale
    return Table(
        "Table 3",
        f"Means over the folds. A rating of {scale.relevant:g} or more is relevant, and a prediction of "
        f"{scale.selected:g} or more is selected. SD is the standard deviation of RMSE over the folds.",
        ["Method", "RMSE", "SD", "Precision", "Recall"],
        rows,
    )


def _build_comparison(experiments: Experiments) -> list[Table | Image]:
    dataset = experiments.spec.paper_dataset
    results: list[tuple[str, float, RowStyle]] = [
        *(
            (name, evaluation.means["rmse"], "measured")
            for name, evaluation in get_compared_methods(experiments).items()
        ),
        *(
            (name, evaluation.means["rmse"], "hybrid")
            for name, evaluation in select_complete(experiments.hybrids).items()
        ),
        *((name, quote[dataset], "claim") for name, quote in claims.GHRS_QUOTES.items() if dataset in quote),
    ]
    caption = "Every measured row comes from the same folds."
    if experiments.controls.claimed_rmse:
        results.append((f"GHRS, {CLAIM_LABEL}", experiments.controls.claimed_rmse, "claim"))
        caption += " The quoted rows are copied from the paper; their splits and tuning may differ from ours."
    if experiments.peers:
        caption += " Surprise's models run untuned."
    results.sort(key=lambda result: result[1])

    def describe_source(name: str, style: RowStyle) -> str:
        if style == "claim":
            return "Quoted from the paper"
        library = ", with Surprise" if name in PEERS.values() else ""
        return "Measured; ours, not GHRS" if style == "hybrid" else f"Measured{library}"

    rows = [Row([name, describe_source(name, style), format_number(rmse, 3)], style) for name, rmse, style in results]
    with plots.create_figure(png := BytesIO(), size=(figures.WIDE_SIZE[0], 1.2 + 0.19 * len(results))) as (axes,):
        figures.plot_method_ranking(axes, results)
    return [
        Table("Table 4", caption, ["Method", "Source", "RMSE"], rows, text_column_count=2),
        Image("Table 4, drawn", "The same rows on one axis.", png.getvalue()),
    ]


def _build_cold_user_images(experiments: Experiments) -> list[Image]:
    lines = {
        name: {share: evaluation.means["rmse"] for share, evaluation in select_complete(by_share).items()}
        for name, by_share in experiments.cold_users.items()
    }
    if not any(lines.values()):
        return []
    with plots.create_figure(png := BytesIO(), size=figures.WIDE_SIZE) as (axes,):
        figures.plot_cold_users(axes, lines)
    caption = (
        "RMSE against the share of new users. All their ratings are held out, so only their side information "
        f"is known. Each share has test users of its own, so compare the lines. GHRS has K = {experiments.k}."
    )
    return [Image("Figure 13", caption, png.getvalue())]
