"""GHRS's controls as a stage. It stores two numbers and no predictions, so that no evaluation can depend on it."""

from recsys.evaluation.settings import ScoringSettings
from recsys.models.ghrs.steps import FindSimilarItems, get_user_clustering
from recsys.models.pipeline import StoredResult
from recsys.splitting.base import Fold
from workflows.parameters import make_spec_parameter
from workflows.tasks.base import Stage
from workflows.tasks.scoring import ScoreFold
from workflows.tasks.specs import FoldSpec, ModelSpec
lazy from recsys.models.ghrs.controls import compute_leaked_rmse, compute_random_cluster_rmse


class MeasureControls(Stage):
    """Uses the clusters of one fold of an ordinary GHRS evaluation."""

    stage_name, title = "MeasureControls", "Controls"
    fold: FoldSpec = make_spec_parameter(FoldSpec)
    model: ModelSpec = make_spec_parameter(ModelSpec)
    scoring: ScoringSettings = make_spec_parameter(ScoringSettings)

    @property
    def is_result(self) -> bool:
        return True

    @property
    def log_label(self) -> str:
        return f"Fold {self.fold.index + 1}  {self.title} of {self.model.label}"

    def get_dependencies(self) -> dict[str, Stage]:
        return {"ghrs": ScoreFold(fold=self.fold, model=self.model, scoring=self.scoring)}

    def list_libraries(self) -> tuple[str, ...]:
        return ("recsys.models.ghrs.controls", "recsys.models.ghrs.user_clustering")

    def compute(self) -> StoredResult:
        ghrs: ScoreFold = self.dependencies["ghrs"]
        fold = Fold(ghrs.split.get_mask("train", self.fold.index), ghrs.split.get_mask("test", self.fold.index))
        arguments = (ghrs.split.dataset, fold, get_user_clustering(ghrs).labels, ghrs.get_result(FindSimilarItems))
        random_rmse, leaked_rmse = compute_random_cluster_rmse(*arguments, ghrs.seed), compute_leaked_rmse(*arguments)
        summary = f"random clusters {random_rmse:.4f}, deliberate leak {leaked_rmse:.4f}"
        return StoredResult({"random_clusters": random_rmse, "deliberate_leak": leaked_rmse}, {}, summary)
