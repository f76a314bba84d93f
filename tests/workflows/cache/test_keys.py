"""The keys of stages and MLflow runs. A changed key orphans users' runs, so it needs a raised version."""

from importlib import import_module
from pkgutil import walk_packages

import pytest

import workflows
from recsys.datasets.source import DataSource
from recsys.evaluation.settings import ScoringSettings
from recsys.models import code_identity
from recsys.models.ghrs.steps import TrainAutoencoder
from recsys.models.pipeline import PipelineModel, Step
from recsys.splitting.settings import SplitSettings
from workflows.commands.cache import list_stage_names
from workflows.commands.cold_start import KNOWN_RATINGS, compute_cold_start_key
from workflows.commands.compare import compute_comparison_key
from workflows.commands.sweep.progress import compute_sweep_key
from workflows.tasks.base import Stage
from workflows.tasks.evaluation import EvaluationSpec
from workflows.tasks.fitting import FitModel, FitSpec
from workflows.tasks.specs import DataSpec, ModelSpec, SplitSpec

SOURCE = DataSource(dataset="demo")
DATA = DataSpec(source=SOURCE, fingerprint=SOURCE.compute_fingerprint())
PLUGIN_SOURCE = """from recsys import Model
import numpy as np
class M(Model):
    def learn(self, train): self.m = train.mean
    def estimate(self, pairs): return np.full(len(pairs), self.m)
"""
# The evaluations of 0.1.0 on two folds of demo, with scikit-surprise 1.1.5.
COMPARED_KEYS = {
    "bias": "16928c6dc709fb61d4b2f642",
    "global-mean": "2f3b166cda769c6459e2a5d5",
    "item-mean": "1427a1a7acf883f9a2bfbe27",
    "user-mean": "65e4f6aab74513c727219ba7",
    "popularity": "0feecd3259fc6f469df3425e",
    "knn": "a1b53dbf0f6951912e1d85b8",
    "nmf": "7339fe6ef728f1523aa89999",
    "slope-one": "e5a72d45a6b23de2ec533539",
    "svd": "e6a6c71404ba472da9b380a9",
    "svdpp": "c94b3cc8d3cec1de37220b23",
    "plug.M": "dc3391a7767dbec1cba833ca",
}


def create_evaluation(model, ranking=True, validation_share=None, folds=2, **split_options):
    settings = SplitSettings(folds=folds, **split_options)
    spec = EvaluationSpec(
        split_spec=SplitSpec(data=DATA, settings=settings, validation_share=validation_share),
        scoring=ScoringSettings(ranking=ranking),
        dataset="demo (synthetic)",
        fold_count=folds,
        is_implicit=False,
    )
    return spec.create_evaluation(ModelSpec.parse_spec(model))


def collect_stage_keys(stage):
    keys = {stage.stage_name: stage.key}
    for dependency in stage.dependencies.values():
        keys |= collect_stage_keys(dependency)
    return keys


def get_stage_keys(model):
    # Luigi reuses an instance with equal parameters, and an instance caches its key.
    Stage.clear_instance_cache()
    return collect_stage_keys(create_evaluation(model).stages[0])


def list_subclasses(base_class):
    return [subclass for child in base_class.__subclasses__() for subclass in (child, *list_subclasses(child))]


def test_comparison_run_keys_are_those_of_format_1(tmp_path, monkeypatch):
    pytest.importorskip("surprise")
    (tmp_path / "plug.py").write_text(PLUGIN_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(code_identity, "version", {"scikit-surprise": "1.1.5"}.get)
    evaluations = {model: create_evaluation(model) for model in COMPARED_KEYS}
    assert {model: evaluation.key for model, evaluation in evaluations.items()} == COMPARED_KEYS
    assert compute_comparison_key(list(evaluations.values()), "rmse") == "71b62444f0a675b8ae290ffc"


def test_sweep_run_keys_are_those_of_format_1():
    points = [create_evaluation(f"bias(item_damping={value})", False, 0.1) for value in (1, 2)]
    assert compute_sweep_key(points[0].spec, "bias") == "799b77b856a32b06a4a8beac"
    assert [point.key for point in points] == ["54624a87cbebf7acceefc839", "15ad732422a96a8d4a23d136"]


def test_cold_start_run_key_is_that_of_format_1():
    options = {"ranking": False, "folds": 1, "split": "cold-users"}
    evaluations = [create_evaluation("bias", known_ratings=count, **options) for count in KNOWN_RATINGS]
    assert compute_cold_start_key(evaluations) == "c36547e16e5532a041a043de"


def test_train_run_key_is_that_of_format_1():
    spec = FitSpec(data=DATA, model=ModelSpec.from_name("bias"), seed=0, relevant=None)
    assert FitModel(spec=spec).key == "92d8416d38f0464ee3ab2084"


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("fcnhsmra", "0dd35ff58273e140a71d2fda"),
        ("ghrs", "a655faedbf4c3ee891626121"),
        ("hybrid", "431b32ad26668c2ab5ebe692"),
    ],
)
def test_evaluation_run_key_is_pinned(model, expected):
    assert create_evaluation(model).key == expected


def test_stage_keys_are_pinned():
    assert get_stage_keys("ghrs") | get_stage_keys("fcnhsmra") | get_stage_keys("bias") == {
        "ScoreGHRS": "e74d6651e7b973f1ab91d6ab",
        "SplitFolds": "f0c4a11991f25932ed8aa1ae",
        "LoadDataset": "064b4e98f622a7fc8df8f8af",
        "ClusterUsers": "5529b60610c2d91983561432",
        "TrainAutoencoder": "e0161e848b2b54e48eceb139",
        "ExtractFeatures": "45090aa492f698e3a653ae31",
        "BuildGraph": "8cd0d7805ca5eebcada6d3e1",
        "CountAgreements": "e71ad35fd37cbdbf145e6795",
        "ScanClusters": "a11062bef7f4fc1484619b9a",
        "FindSimilarItems": "be65557a9a101f8c273444db",
        "ScoreFCNHSMRA": "6bd7f84990d4147a804f0005",
        "FindNeighbors": "bd2664e10114ebaaef793759",
        "FindPartition": "8026f60ebe25b097efb442da",
        "ScoreFold": "4f9e071eb38b010112921243",
    }


def test_raised_step_version_changes_the_keys_of_its_dependents_only(monkeypatch):
    models = ("ghrs", "hybrid(user_prior=code)", "fcnhsmra")
    old_keys = [get_stage_keys(model) for model in models]
    old_specs = list(map(ModelSpec.parse_spec, models))
    monkeypatch.setattr(TrainAutoencoder, "version", TrainAutoencoder.version + 1)
    changed_names = [
        {name for name, key in get_stage_keys(model).items() if key != keys[name]}
        for model, keys in zip(models, old_keys, strict=True)
    ]
    Stage.clear_instance_cache()
    assert changed_names == [{"TrainAutoencoder", "ScanClusters", "ClusterUsers", "ScoreGHRS"}, {"ScoreFold"}, set()]
    # Train's key has no steps, only the model's spec.
    assert [ModelSpec.parse_spec(model) in old_specs for model in models] == [False, False, True]


def test_cache_command_lists_every_stage_name():
    listed_names = set(list_stage_names())
    for module in walk_packages(workflows.__path__, "workflows."):
        if module.name.startswith(("workflows.tasks", "workflows.papers.stages")):
            import_module(module.name)
    attributes = {Stage: "stage_name", PipelineModel: "stage_name", Step: "name"}
    names = {
        name
        for base_class, attribute in attributes.items()
        for subclass in list_subclasses(base_class)
        if subclass.__module__.startswith(("recsys.", "workflows."))
        and isinstance(name := getattr(subclass, attribute, None), str)
    }
    assert listed_names == names | {"ScoreFold"}
