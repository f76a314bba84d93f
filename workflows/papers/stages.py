"""The report's own stages: the graph layout and the page."""

from functools import cached_property
from pathlib import Path
from typing import Any

lazy import networkx as nx
lazy import numpy as np

from recsys.models.ghrs.settings import GraphSettings
from recsys.models.ghrs.steps import BuildGraph
from recsys.models.pipeline import Step, StepContext, StoredResult
from recsys.settings import Settings
from workflows.cache.keys import compute_digest
from workflows.papers.experiments import PLOTTED_ALPHA_FACTORS, Experiments, select_complete
from workflows.parameters import make_spec_parameter
from workflows.tasks.base import Stage
from workflows.tasks.evaluation import EvaluationSpec
lazy from workflows.papers import page, summary

_MAX_PLOTTED_USERS = 1000


class ComputeGraphLayout(Step["dict[str, np.ndarray]"]):
    """A spring layout of the graph, or of a sample of its users."""

    name, title = "PlaceUsers", "Graph layout"
    settings_type = GraphSettings
    dependencies = (BuildGraph,)

    def serialize(self, result: dict[str, np.ndarray], context: StepContext) -> StoredResult:
        return StoredResult({}, result, f"{len(result['users']):,} users")

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return arrays

    def compute(self, context: StepContext) -> dict[str, np.ndarray]:
        rater_indices = np.flatnonzero(context.train.user_counts)
        users = np.random.default_rng(context.seed).permutation(rater_indices)[:_MAX_PLOTTED_USERS]
        adjacency = context.get_result(BuildGraph).adjacency[users][:, users]
        positions = np.array(list(nx.spring_layout(nx.from_scipy_sparse_array(adjacency), seed=context.seed).values()))
        # Weakly connected users are outliers that would dominate the axes, so radii are replaced by their ranks.
        positions -= np.median(positions, axis=0)
        radii = np.hypot(*positions.T)
        ranks = np.lexsort((radii, np.diff(adjacency.indptr) == 0)).argsort()
        positions *= (np.sqrt(ranks + 0.5) / np.maximum(radii, 1e-12))[:, None]
        return {"users": users, "places": positions}


class ReportSpec(Settings):
    spec: EvaluationSpec
    failures: tuple[tuple[str, str], ...]  # label and cause of each evaluation that failed


class RenderReport(Stage):
    """Create it only when every evaluation has finished or failed."""

    stage_name, title = "RenderReport", "Report"
    report_spec: ReportSpec = make_spec_parameter(ReportSpec)

    @cached_property
    def experiments(self) -> Experiments:
        return Experiments(self.report_spec.spec)

    @property
    def is_result(self) -> bool:
        return True

    def get_dependencies(self) -> dict[str, Stage]:
        experiments = self.experiments
        score_stages = [
            stage
            for evaluation in experiments.list_evaluations()
            if evaluation.is_complete()
            for stage in evaluation.stages
        ]
        plotted = [
            evaluation
            for factor, evaluation in select_complete(experiments.alphas).items()
            if factor in PLOTTED_ALPHA_FACTORS
        ]
        layout = (plotted or [experiments.ghrs])[0].stages[0].get_step_stage(ComputeGraphLayout)
        return {stage.key: stage for stage in (*score_stages, *experiments.controls.list_stages())} | {"layout": layout}

    def get_key_parts(self) -> Any:
        # Any change to the page's text or plots invalidates it.
        sources = sorted(path for path in Path(__file__).parent.iterdir() if path.suffix in (".py", ".jinja"))
        return [
            self.report_spec.spec.title,
            self.report_spec.failures,
            self.experiments.skipped_peers,
            compute_digest([path.read_text(encoding="utf-8") for path in sources]),
        ]

    def compute(self) -> StoredResult:
        experiments = self.experiments
        html = page.render_page(
            experiments, self.dependencies["layout"].read_arrays(), self.report_spec.failures
        ).encode()
        metadata = {
            "verdict": summary.format_paragraphs(experiments),
            "left_out": page.list_omissions(experiments, self.report_spec.failures),
            "metrics": summary.collect_metrics(experiments),
        }
        return StoredResult(metadata, {"html": np.frombuffer(html, np.uint8)}, f"{len(html) / 1e6:.1f} MB")

    def read_html(self) -> str:
        return self.read_arrays()["html"].tobytes().decode()
