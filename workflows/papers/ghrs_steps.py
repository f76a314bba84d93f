"""GHRS's intermediate results: its paper's Figures 4 to 12 and Table 2."""

from collections.abc import Mapping
from io import BytesIO

import numpy as np
from scipy import sparse

from recsys.models.ghrs.centrality import CENTRALITY_NAMES
from recsys.models.ghrs.features import build_encoder_input
from recsys.models.ghrs.steps import BuildGraph, get_user_clustering
from recsys.utils.formatting import format_count
from workflows.papers import figures
from workflows.papers.content import CLAIM_LABEL, Image, Row, Section, Table
from workflows.papers.experiments import PAIR_PLOT_ALPHA, PLOTTED_ALPHA_FACTORS, Experiments, select_complete
from workflows.reporting import claims, plots
from workflows.reporting.console import format_number
from workflows.tasks.evaluation import Evaluation

_MAX_PLOTTED_EDGES = 20_000
_HALF_SIZE = (figures.WIDE_SIZE[0] / 2, 3.0)
_FEATURE_LABELS = {"pagerank": "PageRank", "neighbor_degree": "Neighbour\ndegree"}
_OPTIMIZER_LABELS = {"rmsprop": "RMSProp", "adamax": "AdaMax", "sgd": "SGD"}


def build_graph_section(experiments: Experiments, layout: Mapping[str, np.ndarray]) -> Section:
    alphas = select_complete(experiments.alphas) or {1: experiments.ghrs}
    plotted = [alphas[factor] for factor in PLOTTED_ALPHA_FACTORS if factor in alphas] or [experiments.ghrs]
    paper_evaluations = [
        evaluation for evaluation in alphas.values() if evaluation.get_values("alpha")[0] == PAIR_PLOT_ALPHA
    ]
    pair_plot_evaluation = (
        paper_evaluations[0] if paper_evaluations and experiments.controls.claimed_rmse else experiments.ghrs
    )
    blocks = [
        _build_graph_image(plotted, layout),
        _build_pair_plot(pair_plot_evaluation),
        _build_alpha_image(experiments, list(alphas.values())),
    ]
    return Section("GHRS: the graph and its features", blocks)


def build_cluster_section(experiments: Experiments) -> Section:
    clustering = get_user_clustering(experiments.ghrs.stages[0])
    with plots.create_figure(code := BytesIO(), columns=2, size=_HALF_SIZE) as panels:
        plots.plot_code_by_cluster(panels, clustering.code, clustering.labels)
    with plots.create_figure(scan := BytesIO(), columns=2, size=_HALF_SIZE) as panels:
        plots.plot_cluster_scan(panels, experiments.scans[0])
    code_caption = (
        f"Each user's code on fold 1, coloured by the elbow's {format_count(len(clustering.centers), 'cluster')}."
    )
    blocks = [
        *_build_optimizer_blocks(experiments),
        Image("Figure 10", code_caption, code.getvalue()),
        Image("Figures 11 and 12", "The two rules for K, on fold 1.", scan.getvalue()),
        _build_k_table(experiments),
    ]
    return Section("GHRS: the autoencoder and the clusters", blocks)


def _build_graph_image(plotted: list[Evaluation], layout: Mapping[str, np.ndarray]) -> Image:
    users, is_subsampled = layout["users"], False
    rows = 1 + (len(plotted) > 2)
    with plots.create_figure(png := BytesIO(), rows=rows, columns=2, size=(_HALF_SIZE[0], 3.4)) as panels:
        for axes, evaluation in zip(panels, plotted, strict=False):
            graph = evaluation.stages[0].get_result(BuildGraph)
            edges = np.column_stack(sparse.triu(graph.adjacency[users][:, users]).nonzero())
            is_subsampled |= len(edges) > _MAX_PLOTTED_EDGES
            edges = np.random.default_rng(0).permutation(edges)[:_MAX_PLOTTED_EDGES]
            has_edge = np.diff(graph.adjacency.indptr)[users] > 0
            title = f"alpha = {graph.alpha:g}: {format_count(graph.edge_count, 'edge')}"
            figures.plot_graph(axes, layout["places"], edges, has_edge, title)
        for axes in panels[len(plotted) :]:
            axes.remove()
    caption = "The graph of fold 1. Users keep their places in all panels; those with no edge are grey."
    if len(users) < np.count_nonzero(plotted[0].stages[0].train.user_counts):
        caption += f" A sample of {len(users):,} users is drawn."
    if is_subsampled:
        caption += f" A panel shows at most {_MAX_PLOTTED_EDGES:,} edges, chosen at random."
    return Image("Figure 4", caption, png.getvalue())


def _build_pair_plot(evaluation: Evaluation) -> Image:
    clustering, names = (
        get_user_clustering(evaluation.stages[0]),
        [_FEATURE_LABELS.get(name, name.capitalize()) for name in CENTRALITY_NAMES],
    )
    panel_width = figures.WIDE_SIZE[0] / len(names)
    with plots.create_figure(png := BytesIO(), "", len(names), len(names), (panel_width, 0.9 * panel_width)) as panels:
        figures.plot_scatter_matrix(panels, clustering.features.values, names)
    caption = (
        f"The six graph features at alpha {clustering.features.alpha:g} on fold 1, each divided by its maximum. "
        "The diagonal holds their histograms, with the counts on a square-root scale."
    )
    return Image("Figure 5", caption, png.getvalue())


def _build_alpha_image(experiments: Experiments, evaluations: list[Evaluation]) -> Image:
    alphas, errors = ([evaluation.means[name] for evaluation in evaluations] for name in ("alpha", "rmse"))
    users = evaluations[0].stages[0].train.users
    inputs = (
        build_encoder_input(get_user_clustering(evaluation.stages[0]).features.values, users, False)
        for evaluation in evaluations
    )
    zero_percentages = [100 * np.mean(values == 0) for values in inputs]
    with plots.create_figure(png := BytesIO(), columns=2, size=(_HALF_SIZE[0], 3.4)) as (left, right):
        figures.plot_against_alpha(left, alphas, zero_percentages, "Zeros in the features (%)")
        figures.plot_against_alpha(right, alphas, errors, "RMSE")
        figures.plot_reference_lines(right, experiments.item_mean.means["rmse"], experiments.controls.claimed_rmse)
        figures.add_legend_below(right)
    caption = (
        f"Left: sparsity of the autoencoder's input on fold 1. Right: RMSE at K = {experiments.k}, which is "
        f"lowest at alpha {alphas[np.argmin(errors)]:.3g} and varies by {np.ptp(errors):.4f} over this range."
    )
    if experiments.controls.claimed_rmse:
        caption += f" The paper claims an optimum near {experiments.ghrs.means['alpha']:g}."
    else:
        caption += f" The alphas are multiples of the automatic one, {experiments.ghrs.means['alpha']:.3g}."
    return Image("Figures 6 and 7", caption, png.getvalue())


def _build_optimizer_blocks(experiments: Experiments) -> list[Image | Table]:
    by_label = {
        _OPTIMIZER_LABELS.get(name, name.capitalize()): evaluation
        for name, evaluation in select_complete(experiments.optimizers).items()
    }
    if not by_label:
        return []
    losses = {
        name: np.mean([metadata["curves"]["val_loss"] for metadata in evaluation.fold_metadata], axis=0).tolist()
        for name, evaluation in by_label.items()
    }
    with plots.create_figure(png := BytesIO(), size=figures.WIDE_SIZE) as (axes,):
        plots.plot_curves(axes, losses, "Epoch", "Validation loss (mean squared error)")
        figures.add_legend_beside(axes)
    order = sorted(by_label, key=lambda name: losses[name][-1])
    caption = "The autoencoder's loss on held-out users, averaged over the folds."
    if experiments.controls.claimed_rmse:
        caption += " The paper claims that Adam, Adadelta and RMSProp do best."
    rows = [Row([name, format_number(losses[name][-1]), format_number(by_label[name].means["rmse"])]) for name in order]
    return [
        Image("Figure 9", caption, png.getvalue()),
        Table(
            "Optimizers",
            f"Where each curve of Figure 9 ends, and GHRS's RMSE with that code at K = {experiments.k}.",
            ["Optimizer", "Final validation loss", "RMSE"],
            rows,
        ),
    ]


def _build_k_table(experiments: Experiments) -> Table:
    rows = []
    for fold, scan in enumerate(experiments.scans, 1):
        elbow, silhouette_k = scan.select_k("elbow"), scan.select_k("silhouette")
        scores = format_number(scan.distortion[elbow - 1], 2), format_number(scan.silhouette[silhouette_k - 1], 3)
        rows.append(Row([f"Fold {fold}", str(elbow), scores[0], str(silhouette_k), scores[1]]))
    caption = "The K that each rule chooses. Distortion depends on the scale of the code, which is arbitrary."
    if claim := claims.GHRS_K.get(experiments.spec.paper_dataset):
        cells = [f"{claim[name]:g}" for name in ("elbow", "distortion", "silhouette", "mean_silhouette")]
        rows.append(Row([CLAIM_LABEL.capitalize(), *cells], "claim"))
        caption += " A silhouette lies between -1 and 1, so the paper's figure must be in another unit."
    return Table("Table 2", caption, ["", "K by elbow", "Distortion", "K by silhouette", "Silhouette"], rows)
