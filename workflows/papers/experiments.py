"""The evaluations that the report needs."""

from collections.abc import Mapping
from functools import cached_property
from math import ceil
from typing import get_args

from recsys.errors import UserError
from recsys.evaluation.settings import ScoringSettings
from recsys.models.ghrs.settings import AutoencoderSettings
from recsys.models.ghrs.steps import ScanClusters
from recsys.splitting.settings import SplitSettings
from workflows.papers.controls import CLUSTER_COUNTS, Controls
from workflows.reporting import claims
from workflows.tasks.data import SplitFolds
from workflows.tasks.evaluation import Evaluation, EvaluationSpec
from workflows.tasks.specs import ModelSpec
lazy from recsys.models.ghrs.clustering import ClusterScan

# Multiples of the automatic alpha. On ML-100K the plotted ones are those of the paper's Figure 4.
ALPHA_FACTORS = (0.25, 0.5, 1, 1.5, 2, 3)
PLOTTED_ALPHA_FACTORS = (3, 2, 1, 0.5)
PAIR_PLOT_ALPHA = 0.015
COLD_SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)
SIMILARITIES = {
    "nhsm-ra": "FCNHSMRA_HRS",
    "nhsm": "FNHSM_HRS",
    "pearson": "F_CF, Pearson",
    "cosine": "F_CF, cosine",
    "mclaughlin": "F_MW",
    "herlocker": "F_HW",
}
PEERS = {
    "svd": "SVD",
    "svdpp": "SVD++",
    "nmf": "Non-Negative Matrix Factorization",
    "slope-one": "Slope One",
    "knn": "User kNN with means",
}
# At these limits, a peer takes tens of seconds per fold. ML-100K has 2e7 pairs.
_MAX_PEER_RATINGS, _MAX_PEER_PAIRS = 2e6, 3e7


class Experiments:
    """Run `base_evaluations` first: the others derive alpha and K from the values that GHRS selects there."""

    def __init__(self, spec: EvaluationSpec) -> None:
        self.spec = spec
        self.ghrs, self.item_mean = self._create_evaluation("ghrs"), self._create_evaluation("item-mean")
        self.base_evaluations = [self.ghrs, self.item_mean]

    @cached_property
    def k(self) -> int:
        """The K that is fixed while another setting varies: the paper's K, or else the smallest elbow."""
        claimed = claims.GHRS_K.get(self.spec.paper_dataset)
        return int(claimed["elbow"] if claimed else min(self.ghrs.get_values("k")))

    @cached_property
    def scans(self) -> list[ClusterScan]:
        return [stage.get_result(ScanClusters) for stage in self.ghrs.stages]

    @cached_property
    def k_rules(self) -> dict[str, Evaluation]:
        fixed = {f"the paper's K = {self.k}": self._create_evaluation("ghrs", k=self.k)}
        rules = {"K by elbow": self.ghrs, "K by silhouette": self._create_evaluation("ghrs", k="silhouette")}
        return rules | fixed if self.spec.paper_dataset in claims.GHRS_K else rules

    @cached_property
    def alphas(self) -> dict[float, Evaluation]:
        """The evaluations by multiple of the automatic alpha."""
        scaled = {factor: float(f"{factor * self.ghrs.means['alpha']:.3g}") for factor in ALPHA_FACTORS}
        return {
            factor: self._create_evaluation("ghrs", k=self.k, alpha="auto" if factor == 1 else alpha)
            for factor, alpha in scaled.items()
            if alpha <= 1
        }

    @cached_property
    def optimizers(self) -> dict[str, Evaluation]:
        names = get_args(AutoencoderSettings.model_fields["optimizer"].annotation)
        return {name: self._create_evaluation("ghrs", k=self.k, optimizer=name) for name in names}

    @cached_property
    def controls(self) -> Controls:
        return Controls(self.spec, {*CLUSTER_COUNTS, self.k})

    @cached_property
    def cold_users(self) -> dict[str, dict[float, Evaluation]]:
        """The evaluations by model and share of cold users. Empty with a test file, which fixes the split."""
        if self.spec.split_spec.data.source.test:
            return {}
        models = {
            "GHRS": ModelSpec.from_name("ghrs", k=self.k),
            "Item mean": self.item_mean.model,
            "Hybrid (ours, not GHRS)": ModelSpec.from_name("hybrid"),
        }
        return {
            name: {share: self._create_cold_user_spec(share).create_evaluation(model) for share in COLD_SHARES}
            for name, model in models.items()
        }

    @cached_property
    def fcnhsmra(self) -> dict[str, Evaluation]:
        return {name: self._create_evaluation("fcnhsmra", similarity=name) for name in SIMILARITIES}

    @cached_property
    def unclustered(self) -> dict[str, Evaluation]:
        return {name: self._create_evaluation("fcnhsmra", similarity=name, clusters=1) for name in ("nhsm-ra", "nhsm")}

    @cached_property
    def hybrids(self) -> dict[str, Evaluation]:
        """Scored as `EvaluateHybrid` scores them, so that the two commands share these costly fits."""
        spec = self.spec.model_copy(update={"scoring": ScoringSettings()})
        evaluations = {"Hybrid": spec.create_evaluation(ModelSpec.from_name("hybrid"))}
        if SplitFolds(split_spec=spec.split_spec).dataset.pairs.times is not None:
            evaluations["Hybrid without timestamps"] = spec.create_evaluation(
                ModelSpec.from_name("hybrid", use_time=False)
            )
        return evaluations

    @cached_property
    def bias(self) -> Evaluation:
        return self._create_evaluation("bias")

    @cached_property
    def peers(self) -> dict[str, Evaluation]:
        return {PEERS[name]: self._create_evaluation(name) for name in PEERS if name not in self.skipped_peers}

    @cached_property
    def skipped_peers(self) -> dict[str, str]:
        """The reason why each skipped peer is not run, by model name."""
        try:
            ModelSpec.from_name("svd")
        except UserError:
            return dict.fromkeys(PEERS, 'Surprise is not installed; pip install ".[peers]" adds it.')
        data = SplitFolds(split_spec=self.spec.split_spec).dataset
        item_pairs = max(data.user_counts @ data.user_counts, len(data.items) ** 2) / _MAX_PEER_PAIRS
        user_pairs = max(data.item_counts @ data.item_counts, len(data.users) ** 2) / _MAX_PEER_PAIRS
        relative_costs = {"svdpp": item_pairs, "slope-one": item_pairs, "knn": user_pairs}
        slow_names = [name for name in PEERS if relative_costs.get(name, len(data) / _MAX_PEER_RATINGS) > 1]
        return dict.fromkeys(slow_names, "Too slow on data of this size; Compare runs any model on request.")

    def group_evaluations(self) -> dict[str, list[Evaluation]]:
        return {
            "GHRS by alpha": list(self.alphas.values()),
            "GHRS by optimizer": list(self.optimizers.values()),
            "GHRS by K": [*self.k_rules.values(), *self.controls.evaluations],
            "FCNHSMRA_HRS and its rivals": [*self.fcnhsmra.values(), *self.unclustered.values()],
            "New users": [evaluation for by_share in self.cold_users.values() for evaluation in by_share.values()],
            "Other methods": [self.bias, *self.peers.values()],
            "The hybrid": list(self.hybrids.values()),
        }

    def list_evaluations(self) -> list[Evaluation]:
        return list(
            {evaluation.key: evaluation for group in self.group_evaluations().values() for evaluation in group}.values()
        )

    def format_label(self, evaluation: Evaluation) -> str:
        split = evaluation.spec.split_spec.settings
        cold = f" with {split.test_share:.0%} new users" if split != self.spec.split_spec.settings else ""
        return evaluation.model.label + cold

    def _create_evaluation(self, name: str, **settings: object) -> Evaluation:
        return self.spec.create_evaluation(ModelSpec.from_name(name, **settings))

    def _create_cold_user_spec(self, share: float) -> EvaluationSpec:
        """Use enough folds to hold out each user once, but at most `spec.fold_count`."""
        folds = min(ceil(1 / share), self.spec.fold_count)
        split = SplitSettings(
            split="cold-users", folds=folds, test_share=share, seed=self.spec.split_spec.settings.seed
        )
        split_spec = self.spec.split_spec.model_copy(update={"settings": split})
        return self.spec.model_copy(update={"split_spec": split_spec, "fold_count": folds})


def select_complete[K](evaluations: Mapping[K, Evaluation]) -> dict[K, Evaluation]:
    return {name: evaluation for name, evaluation in evaluations.items() if evaluation.is_complete()}
