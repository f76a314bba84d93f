"""What the evaluation reports of GHRS, FCNHSMRA_HRS and the hybrid add."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

lazy import networkx as nx
lazy import pandas as pd

from recsys.models.ghrs.steps import BuildGraph, ScanClusters, get_user_clustering
from recsys.utils.files import atomic_write
from workflows.reporting import claims
from workflows.reporting.evaluation import EvaluationReport
from workflows.reporting.tables import format_top_n_table
from workflows.tasks.base import Stage
lazy from recsys.models.ghrs.features import get_feature_names
lazy from workflows.reporting import plots
lazy from workflows.reporting.export import escape_xml_ids, write_csv


class GHRSReport(EvaluationReport):
    model_title = "GHRS"
    extra_columns: ClassVar[Mapping[str, str]] = {"k": "K"}
    file_names = ("users.csv",)

    def list_extra_stages(self) -> list[Stage]:
        return [stage.get_step_stage(ScanClusters) for stage in self.evaluation.stages]

    def get_claims(self) -> dict[str, dict[str, float]]:
        claim = claims.GHRS.get(self.evaluation.spec.paper_dataset)
        return {"paper's claim": claim} if claim else {}

    def list_remarks(self) -> list[str]:
        evaluation = self.evaluation
        alphas = ", ".join(f"{alpha:g}" for alpha in sorted(set(evaluation.get_values("alpha"))))
        lines = [f"Graph: alpha {alphas}, with {evaluation.means['edges']:,.0f} edges on average."]
        if any(evaluation.means["rmse"] > claim["rmse"] for claim in self.get_claims().values()):
            lines.append(
                "The method as written does not reach the paper's claim. For the evidence, run\n"
                f"  luigi --module workflows GHRSControls --dataset {evaluation.spec.dataset}"
            )
        return ["\n".join(lines)]

    def write_fold_plots(self, fold_index: int, directory: Path) -> None:
        stage, title = self.evaluation.stages[fold_index], self.get_fold_title(fold_index)
        clustering = get_user_clustering(stage)
        with plots.create_figure(directory / "losses.png", title) as (axes,):
            losses = {"Training": clustering.curves["train_loss"], "Validation": clustering.curves["val_loss"]}
            plots.plot_curves(axes, losses, "Epoch", "Mean squared error")
        with plots.create_figure(directory / "elbow_and_silhouette.png", title, columns=2) as panels:
            plots.plot_cluster_scan(panels, stage.get_result(ScanClusters))
        title += f": {len(clustering.centers)} clusters"
        with plots.create_figure(directory / "code_by_cluster.png", title, columns=2) as panels:
            plots.plot_code_by_cluster(panels, clustering.code, clustering.labels)

    def write_files(self, directory: Path) -> None:
        super().write_files(directory)
        frames = []
        for number, stage in enumerate(self.evaluation.stages, 1):
            clustering, user_ids = get_user_clustering(stage), list(stage.split.dataset.users.ids)
            settings: Any = stage.settings
            features = dict(zip(get_feature_names(settings), clustering.features.values.T, strict=True))
            frames.append(pd.DataFrame({"fold": number, "user": user_ids, "cluster": clustering.labels, **features}))
            if self.write_graphs:
                with atomic_write(directory / f"graph-fold{number}.graphml") as file:
                    nx.write_graphml(stage.get_result(BuildGraph).to_networkx(escape_xml_ids(user_ids)), file)
        write_csv(directory / "users.csv", frames)


class FCNHSMRAReport(EvaluationReport):
    model_title = "FCNHSMRA"
    extra_columns: ClassVar[Mapping[str, str]] = {"accuracy": "Accuracy", "f1": "F1"}

    def list_remarks(self) -> list[str]:
        means = self.evaluation.means
        sizes = " + ".join(f"{value:,.0f}" for name, value in means.items() if name.startswith("cluster_"))
        return [
            format_top_n_table(self.evaluation),
            f"Clusters: {sizes} users on average, partition coefficient {means['partition_coefficient']:.2f}.",
        ]


class HybridReport(EvaluationReport):
    model_title = "Hybrid"
    extra_columns: ClassVar[Mapping[str, str]] = {"calibration_error": "Calibration"}

    def get_claims(self) -> dict[str, dict[str, float]]:
        claim = claims.GHRS.get(self.evaluation.spec.paper_dataset)
        return {"GHRS paper's claim": claim} if claim else {}

    def write_fold_plots(self, fold_index: int, directory: Path) -> None:
        metadata, title = self.evaluation.fold_metadata[fold_index], self.get_fold_title(fold_index)
        with plots.create_figure(directory / "convergence_and_reliability.png", title, columns=2) as (left, right):
            curves = {"Training ratings": metadata["curves"]["train_rmse"]}
            plots.plot_curves(left, curves, "Sample", "RMSE of one draw")
            plots.plot_reliability(right, [metadata["reliability"]])


_REPORT_CLASSES = {"ghrs": GHRSReport, "fcnhsmra": FCNHSMRAReport, "hybrid": HybridReport}


def get_report_class(model_name: str) -> type[EvaluationReport]:
    return _REPORT_CLASSES.get(model_name, EvaluationReport)
