"""The Evaluate commands: their results, files, cached stages and MLflow runs."""

import json
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from recsys import make_model
from recsys.splitting.folds import make_fold
from recsys.splitting.settings import SplitSettings
from tests.builders import as_frame, make_random_ratings
from tests.workflows.harness import DEMO_OPTIONS, find_free_port

SETTINGS = {"ghrs": {"epochs": 3, "k": 4, "alpha": 0.02}, "fcnhsmra": {}, "hybrid": {"samples": 6}}
TASKS = {"ghrs": "EvaluateGHRS", "fcnhsmra": "EvaluateFCNHSMRA", "hybrid": "EvaluateHybrid"}
ATTRIBUTE_PROBE_MODEL = """
from pathlib import Path

import toy


class Probe(toy.Shifted):
    def learn(self, train):
        Path("attributes.txt").write_text(",".join(encoder.name for encoder in train.items.encoders))
        super().learn(train)
"""


def make_arguments(name, **changes):
    options = [part for option, value in (SETTINGS[name] | changes).items() for part in (f"--{option}", value)]
    return TASKS[name], *DEMO_OPTIONS, *options


@pytest.fixture
def get_evaluated_project(prepare_project):
    # The main job runs as a new interpreter, without a writable home directory.
    options = {"ghrs": {"preload": False, "HOME": os.devnull}}
    return lambda name: prepare_project(name, *make_arguments(name), "--out", "out", **options.get(name, {}))


@pytest.mark.parametrize("name", TASKS)
def test_staged_predictions_equal_in_memory_fit(get_evaluated_project, demo, name):
    project = get_evaluated_project(name)
    written, metrics = project.read_csv("out/predictions.csv"), json.loads((project / "out/metrics.json").read_text())
    assert list(written)[:5] == ["fold", "user", "item", "rating", "prediction"]
    assert len(written) == len(demo)
    for index, fold in enumerate(metrics["folds"]):
        train, test = make_fold(demo, SplitSettings(folds=2), index)
        model = make_model(name, **SETTINGS[name])
        expected = model.fit(demo.subset(train)).predict_pairs(demo.pairs[test])["prediction"]
        rows = written[written["fold"] == index + 1]
        columns = ["user", "item", "rating"]
        assert rows[columns].to_numpy().tolist() == as_frame(demo, test)[columns].to_numpy().tolist()
        np.testing.assert_allclose(rows["prediction"], expected, atol=1e-5)
        assert fold["rmse"] == pytest.approx(np.sqrt(np.mean((rows["rating"] - rows["prediction"]) ** 2)))
    for metric in ("rmse", "mae", "precision", "recall"):
        assert metrics[metric] == pytest.approx(np.mean([fold[metric] for fold in metrics["folds"]]))
    assert f"{metrics['rmse']:.4f}" in (project / "stdout.txt").read_text(encoding="utf-8")


def test_ghrs_writes_user_features(get_evaluated_project):
    users = get_evaluated_project("ghrs").read_csv("out/users.csv")
    assert ",".join(users) == "fold,user,cluster,pagerank,degree,closeness,betweenness,load,neighbor_degree"
    assert users.groupby("fold")[["user", "cluster"]].nunique().to_numpy().tolist() == [[300, 4]] * 2


def test_evaluate_logs_one_run_with_a_child_per_fold(get_evaluated_project):
    project = get_evaluated_project("ghrs")
    *folds, parent = project.list_runs()
    assert [(run.name, run.parent) for run in folds] == [("fold 1", parent.id), ("fold 2", parent.id)]
    assert parent.metrics["rmse"] == pytest.approx(json.loads((project / "out/metrics.json").read_text())["rmse"])
    for run in (parent, *folds):
        assert run.status == "FINISHED"
        assert run.params.items() >= {"alpha": "0.02", "k": "4", "optimizer": "adam", "folds": "2"}.items()
        assert len(run.params["data_fingerprint"]) == 64
        assert run.params["code_version"]
        assert run.metrics.keys() >= {"rmse", "mae", "precision", "recall", "k", "train_loss", "val_loss"}
    assert folds[0].metrics["seconds_autoencoder"] > 0
    assert folds[0].files == ["code_by_cluster.png", "elbow_and_silhouette.png", "losses.png"]


def test_rerun_prints_cached_result_after_clean(get_evaluated_project, copy_project):
    original = get_evaluated_project("ghrs")
    project = copy_project(original)
    before = project.list_stage_files()
    project.run("Cache", "--clean")
    rerun = project.run(*make_arguments("ghrs"), "--out", "out", "--graphml")
    assert rerun.stdout == (original / "stdout.txt").read_text(encoding="utf-8")
    assert project.list_stage_files() == before
    assert [run.id for run in project.list_runs()] == [run.id for run in original.list_runs()]
    graph = ElementTree.parse(project / "out/graph-fold1.graphml")
    assert {node.get("id") for node in graph.iterfind(".//{*}node")} == set(project.read_csv("out/users.csv")["user"])
    edges = json.loads((project / "out/metrics.json").read_text())["folds"][0]["edges"]
    assert len(graph.findall(".//{*}edge")) == edges


def test_changed_k_reuses_autoencoder_and_logs_its_losses(get_evaluated_project, copy_project):
    project = copy_project(get_evaluated_project("ghrs"))
    assert project.count_created_stages(*make_arguments("ghrs", k=5)) == {"ClusterUsers": 2, "ScoreGHRS": 2}
    query = "SELECT step, value FROM metrics WHERE run_uuid = ? AND key = 'val_loss' ORDER BY step"
    first, second = (project.query(query, run.id) for run in project.list_runs() if run.name == "fold 1")
    assert len(first) == 3
    assert first == second


def test_changed_optimizer_and_alpha_reuse_upstream_stages(get_evaluated_project, copy_project):
    project = copy_project(get_evaluated_project("ghrs"))
    models = "ghrs(epochs=3,k=4,alpha=0.02,optimizer=sgd),ghrs(epochs=3,k=4,alpha=0.03)"
    created_counts = project.count_created_stages("Compare", *DEMO_OPTIONS, "--models", models)
    assert created_counts == {
        "BuildGraph": 2,
        "ExtractFeatures": 2,
        "TrainAutoencoder": 4,
        "ClusterUsers": 4,
        "ScoreGHRS": 4,
    }


def test_changed_similarity_reuses_partition(get_evaluated_project, copy_project):
    created_counts = copy_project(get_evaluated_project("fcnhsmra")).count_created_stages(
        *make_arguments("fcnhsmra", similarity="pearson")
    )
    assert created_counts == {"FindNeighbors": 2, "ScoreFCNHSMRA": 2}


def test_edited_test_file_is_reread_without_leakage_and_formulas_are_escaped(project):
    ratings = make_random_ratings(0).replace({"u000": "=1+1", "u001": "007", "i000": "@SUM(A1)"})
    train, test = ratings.drop(ratings.index[::4]), ratings[::4]

    def get_predictions(train, test):
        train.to_csv(project / "train.csv", index=False)
        test.to_csv(project / "test.csv", index=False)
        project.run("EvaluateFCNHSMRA", "--dataset", "train.csv", "--test", "test.csv", "--out", "out")
        return project.read_csv("out/predictions.csv")

    first = get_predictions(train, test)
    assert {"'=1+1", "007"} <= set(first["user"])
    assert "'@SUM(A1)" in set(first["item"])
    second = get_predictions(train, test.assign(rating=6 - test["rating"]))
    assert second["rating"].tolist() == (6 - first["rating"]).tolist()
    pd.testing.assert_series_equal(second["prediction"], first["prediction"])


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("EvaluateGHRS --dataset ml-100", "Did you mean ml-100k"),
        ("EvaluateGHRS --dataset absent.csv", "absent.csv does not exist"),
        ("EvaluateGHRS --dataset demo --optimizer adan", "Did you mean adam"),
        ("EvaluateGHRS --dataset demo --alpha 1.5", "--alpha must be"),
        ("EvaluateGHRS --dataset demo --alpha nan", "--alpha must be a finite number"),
        ("EvaluateGHRS --dataset demo --graphml", "Add --out"),
        ("EvaluateGHRS --dataset demo --out toy.py", "is a file"),
        ("EvaluateGRHS", "Did you mean EvaluateGHRS"),
    ],
)
def test_invalid_option_exits_before_scheduling(project, arguments, expected_message):
    assert expected_message in project.run_expecting_error(*arguments.split())
    assert not project.list_stage_files()


@pytest.mark.parametrize("workers", [1, 2])
def test_alpha_without_edges_reports_one_error(get_evaluated_project, copy_project, workers):
    project = copy_project(get_evaluated_project("ghrs"))
    before = project.list_stage_files()
    assert "no edge" in project.run_expecting_error(*make_arguments("ghrs", alpha=1), "--workers", workers)
    assert project.list_stage_files() == before


def test_k_above_user_count_is_rejected(get_evaluated_project, copy_project):
    project = copy_project(get_evaluated_project("ghrs"))
    before = project.list_stage_files()
    assert "distinct users" in project.run_expecting_error(*make_arguments("ghrs", k=301))
    assert project.list_stage_files() == before


def test_failed_download_names_alternatives(project):
    (project / "recsys-cache/downloads/ml-100k.recsys.partial/killed").mkdir(parents=True)
    message = project.run_expecting_error("EvaluateGHRS", RECSYS_DOWNLOAD_URL=f"http://127.0.0.1:{find_free_port()}")
    assert "Could not download ml-100k" in message
    assert "RECSYS_DATA_DIR" in message
    assert not list(project.directory.glob("recsys-cache/downloads/*"))


@pytest.mark.parametrize("workers", [1, 2])
def test_missing_and_damaged_stages_are_recomputed(get_evaluated_project, copy_project, workers):
    original = get_evaluated_project("ghrs")
    project = copy_project(original)
    for index, path in enumerate(sorted(project.directory.glob("recsys-cache/stages/*/*"))):
        content = path.read_bytes()
        if path.parent.name in ("LoadDataset", "BuildGraph"):
            path.unlink()
        elif index % 2:
            path.write_bytes(content[:100])
        else:
            path.write_bytes(content.replace(b"'descr': '<", b"'descr': '>"))
    project.run(*make_arguments("ghrs"), "--out", "out", "--workers", workers)
    for name in ("out/predictions.csv", "out/users.csv"):
        assert (project / name).read_bytes() == (original / name).read_bytes()
    assert [run.id for run in project.list_runs()] == [run.id for run in original.list_runs()]


def test_stderr_contains_only_progress_lines(get_evaluated_project):
    lines = (get_evaluated_project("ghrs") / "stderr.txt").read_text(encoding="utf-8").splitlines()
    assert len(lines) > 10
    assert [line for line in lines if not re.match(r"(Data|Split|Similar items|Made|Fold \d )", line)] == []


@pytest.mark.parametrize("name", TASKS)
def test_cached_command_imports_neither_torch_nor_mlflow(get_evaluated_project, copy_project, name):
    process = copy_project(get_evaluated_project(name)).run(
        *make_arguments(name), preload=False, PYTHONPROFILEIMPORTTIME="1"
    )
    modules = {line.rpartition("|")[2].strip().partition(".")[0] for line in process.stderr.splitlines()}
    assert "luigi" in modules
    assert not modules & {"torch", "mlflow"}


def test_help_lists_commands_and_options(project):
    assert "ReproducePapers:  Repeat both papers'" in project.run("--help").stdout
    stdout = project.run("EvaluateGHRS", "--help").stdout
    assert all(arguments in stdout for arguments in ("Cross-validate GHRS", "--alpha", "--workers"))
    assert "ReproducePapers" not in stdout


def test_evaluate_with_a_spec_equals_the_named_command(get_evaluated_project, copy_project):
    original = get_evaluated_project("ghrs")
    project = copy_project(original)
    shutil.rmtree(project / "out")
    process = project.run("Evaluate", *DEMO_OPTIONS, "--model", "ghrs(epochs=3,k=4,alpha=0.02)", "--out", "out")
    assert process.stdout == (original / "stdout.txt").read_text(encoding="utf-8")
    for name in ("metrics.json", "predictions.csv", "recommendations.csv", "users.csv"):
        assert (project / "out" / name).read_bytes() == (original / "out" / name).read_bytes()
    assert project.list_stage_files() == original.list_stage_files()
    assert [run.id for run in project.list_runs()] == [run.id for run in original.list_runs()]


def test_average_rating_attribute_is_left_out(project, demo):
    (project / "probe.py").write_text(ATTRIBUTE_PROBE_MODEL)
    ratings = as_frame(demo)
    ratings.to_csv(project / "ratings.csv", index=False)
    items = ratings.groupby("item")["rating"].mean().round(2).to_frame("stars")
    items.assign(price=np.random.default_rng(0).uniform(1, 50, len(items))).to_csv(project / "items.csv")
    arguments = ("Evaluate", "--dataset", "ratings.csv", "--items", "items.csv", "--folds", 1, "--model", "probe.Probe")
    for _ in range(2):  # the second run reads the cache
        assert "Left out the item attribute 'stars'" in project.run(*arguments).stderr
    assert (project / "attributes.txt").read_text() == "price"
