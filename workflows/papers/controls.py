"""The evaluations that compare GHRS with its controls at several values of K, and their summary."""

from collections.abc import Iterable
from functools import cached_property
from statistics import fmean

from workflows.papers.content import Row, Table
from workflows.reporting import claims
from workflows.reporting.console import format_number
from workflows.tasks.controls import MeasureControls
from workflows.tasks.evaluation import Evaluation, EvaluationSpec
from workflows.tasks.specs import ModelSpec

CLUSTER_COUNTS = (1, 4, 8, 16, 30)
AS_WRITTEN, RANDOM, LEAK = "GHRS as written", "Random clusters", "DELIBERATE LEAK (not a result)"


class Controls:
    """Run `evaluations` and then `list_stages()`. A K whose evaluation failed is omitted."""

    def __init__(self, spec: EvaluationSpec, cluster_counts: Iterable[int] = CLUSTER_COUNTS) -> None:
        self.ghrs = {k: spec.create_evaluation(ModelSpec.from_name("ghrs", k=k)) for k in sorted(cluster_counts)}
        self.item_mean = spec.create_evaluation(ModelSpec.from_name("item-mean"))
        self.evaluations = [self.item_mean, *self.ghrs.values()]
        self.claimed_rmse = claims.GHRS.get(spec.paper_dataset, {}).get("rmse")

    @cached_property
    def cluster_counts(self) -> list[int]:
        return [k for k, evaluation in self.ghrs.items() if evaluation.is_complete()]

    def list_stages(self) -> list[MeasureControls]:
        return [stage for k in self.cluster_counts for stage in _create_control_stages(self.ghrs[k])]

    @cached_property
    def rmse_by_variant(self) -> dict[str, dict[int, float]]:
        """Each variant's mean RMSE over the folds, by K."""
        fold_metadata = {
            k: [stage.read_metadata() for stage in _create_control_stages(self.ghrs[k])] for k in self.cluster_counts
        }
        return {
            AS_WRITTEN: {k: self.ghrs[k].means["rmse"] for k in self.cluster_counts},
            RANDOM: {k: fmean(fold["random_clusters"] for fold in fold_metadata[k]) for k in self.cluster_counts},
            LEAK: {k: fmean(fold["deliberate_leak"] for fold in fold_metadata[k]) for k in self.cluster_counts},
        }

    def collect_metrics(self) -> dict[str, float]:
        """Return the MLflow metrics. The leak's names lack `rmse`, so that a search for the best run skips them."""
        names = {AS_WRITTEN: "ghrs_rmse", RANDOM: "random_clusters_rmse", LEAK: "deliberate_leak"}
        by_k = {
            f"{names[name]}_k{k}": error for name, errors in self.rmse_by_variant.items() for k, error in errors.items()
        }
        return by_k | {"item_mean_rmse": self.item_mean.means["rmse"]}

    def build_table(self) -> Table:
        def format_cells(name: str) -> list[str]:
            return [name, *map(format_number, self.rmse_by_variant[name].values())]

        return Table(
            "Controls",
            "RMSE by number of clusters. Random clusters have the sizes of GHRS's own. The leak keeps GHRS's "
            "clusters, and lets each cluster's mean for an item include the test ratings that it predicts.",
            ["", *(f"K = {k}" for k in self.cluster_counts)],
            [Row(format_cells(AS_WRITTEN)), Row(format_cells(RANDOM)), Row(format_cells(LEAK), "leak")],
        )

    def describe_results(self) -> list[str]:
        ghrs_errors, random_errors, leak_errors = (self.rmse_by_variant[name] for name in (AS_WRITTEN, RANDOM, LEAK))
        baseline = self.item_mean.means["rmse"]
        sentences = [f"The item mean, which needs no clusters, has an RMSE of {baseline:.4f}."]
        if nontrivial_counts := [k for k in self.cluster_counts if k > 1]:
            best_k = min(nontrivial_counts, key=ghrs_errors.__getitem__)
            max_difference = max(abs(ghrs_errors[k] - random_errors[k]) for k in nontrivial_counts)
            win_count = sum(ghrs_errors[k] < random_errors[k] for k in nontrivial_counts)
            sentences += [
                f"With more than one cluster GHRS is at best {ghrs_errors[best_k]:.4f} (K = {best_k}), which is "
                f"{'better' if ghrs_errors[best_k] < baseline else 'no better'} than that.",
                f"Its clusters beat random ones at {win_count} of {len(nontrivial_counts)} such values of K, "
                f"and the two differ by at most {max_difference:.4f}.",
            ]
        best_leak_k = min(self.cluster_counts, key=leak_errors.__getitem__)
        sentences.append(f"Leaking the test ratings gives {leak_errors[best_leak_k]:.4f} at K = {best_leak_k}.")
        if self.claimed_rmse:
            best_valid_rmse = min(baseline, *ghrs_errors.values(), *random_errors.values())
            finding = (
                "it is reached without the leak"
                if best_valid_rmse <= self.claimed_rmse
                else "here only the leak reaches it"
                if leak_errors[best_leak_k] <= self.claimed_rmse
                else "nothing here reaches it"
            )
            sentences.append(
                f"The paper claims {self.claimed_rmse}; {finding}. This does not show what its authors ran."
            )
        return sentences


def _create_control_stages(evaluation: Evaluation) -> list[MeasureControls]:
    return [MeasureControls(fold=stage.fold, model=stage.model, scoring=stage.scoring) for stage in evaluation.stages]
