"""Rankers and implicit feedback in every command."""

import json
import re

import numpy as np
import pytest

from recsys import load_dataset
from tests.builders import as_frame, make_random_ratings
from tests.workflows.harness import DEMO_OPTIONS

EVENT_OPTIONS = ("--dataset", "demo-events", "--split", "leave-last-out")
EVALUATE = ("Evaluate", *EVENT_OPTIONS, "--model", "toy.Cooccurrence", "--cutoffs", "5,20", "--out", "out")


@pytest.fixture(scope="module")
def events():
    return as_frame(load_dataset("demo-events"))


@pytest.fixture
def evaluated_project(prepare_project):
    return prepare_project("ranker", *EVALUATE)


def list_output_names(project):
    return sorted(path.name for path in project.directory.glob("out/[!.]*"))


def test_metrics_follow_from_the_written_lists(evaluated_project, events):
    assert list_output_names(evaluated_project) == ["metrics.json", "recommendations.csv"]
    lists = evaluated_project.read_csv("out/recommendations.csv")
    assert list(lists) == ["fold", "user", "rank", "item", "score"]
    assert lists["rank"].tolist() == list(range(1, 21)) * lists["user"].nunique()

    test = events.loc[events.groupby("user")["time"].idxmax()]
    train = events.drop(test.index)
    assert lists.merge(train, on=["user", "item"]).empty
    repeat_users = test.merge(train, on=["user", "item"])["user"]
    test = test[~test["user"].isin(repeat_users) & test["user"].isin(train["user"])]
    ranks = test.merge(lists, on=["user", "item"], how="left")["rank"].fillna(np.inf)
    metrics = json.loads((evaluated_project / "out/metrics.json").read_text())
    assert "rmse" not in metrics
    for cutoff in (5, 20):
        is_hit = ranks <= cutoff
        assert metrics[f"catalog_hit_rate_at_{cutoff}"] == pytest.approx(is_hit.mean())
        assert metrics[f"catalog_mrr_at_{cutoff}"] == pytest.approx((is_hit / ranks).mean())
        assert metrics[f"catalog_ndcg_at_{cutoff}"] == pytest.approx((is_hit / np.log2(ranks + 1)).mean())

    stdout = (evaluated_project / "stdout.txt").read_text(encoding="utf-8")
    assert re.search(r"nDCG@5 +Recall@5 +nDCG@20 +Recall@20", stdout)
    assert re.search(rf"fold 1 +{metrics['catalog_ndcg_at_5']:.4f}.*\npopularity +0\.", stdout)
    assert f"Not scored: {repeat_users.nunique()} test events" in stdout
    assert "--allow-repeats includes them" in stdout


def test_ranker_replaces_the_files_of_a_rating_model(project):
    project.run("Evaluate", "--dataset", "demo", "--folds", 1, "--model", "popularity", "--out", "out")
    assert list_output_names(project) == ["metrics.json", "predictions.csv", "recommendations.csv"]
    stdout = project.run(
        "Evaluate", "--dataset", "demo", "--folds", 1, "--model", "toy.Cooccurrence", "--out", "out"
    ).stdout
    assert list_output_names(project) == ["metrics.json", "recommendations.csv"]
    assert "nDCG@10" in stdout
    assert "RMSE" not in stdout


def test_compare_ranks_rankers_and_rating_models_by_one_metric(project):
    arguments = ("Compare", *DEMO_OPTIONS, "--models", "toy.Cooccurrence,bias,popularity", "--out", "out")
    assert "ranked by nDCG@10" in project.run(*arguments).stdout
    results = project.read_csv("out/results.csv").set_index("model")
    assert results["catalog_ndcg_at_10"].is_monotonic_decreasing
    assert results["rmse"].isna().to_dict() == {"toy.Cooccurrence": True, "bias": False, "popularity": False}
    assert results["p_value"].notna().tolist() == [False, True, True]

    assert not project.count_created_stages(*arguments, "--metric", "rmse")
    results = project.read_csv("out/results.csv")
    assert results["model"].tolist() == ["bias", "popularity", "toy.Cooccurrence"]
    assert results["p_value"].notna().tolist() == [False, True, False]


def test_ranker_is_swept_trained_and_queried(project, events):
    grid = ("--model", "toy.Cooccurrence", "--grid", "sign: [-1, 1]")
    assert "Validation MRR@10" in project.run("Sweep", *EVENT_OPTIONS, *grid, "--metric", "mrr", "--out", "out").stdout
    results = project.read_csv("out/results.csv")
    assert results["sign"].tolist() == [1, -1]
    assert results["validation_catalog_mrr_at_10"].is_monotonic_decreasing
    assert [run.status for run in project.list_runs()] == ["FINISHED"] * 3

    project.run("Train", "--sweep", "out", "--out", "model")
    project.run("Recommend", "--model-dir", "model", "--user", events["user"][0], "--out", "lists")
    lists = project.read_csv("lists/recommendations.csv")
    assert len(lists) == 10
    assert "prediction" not in lists
    assert lists.merge(events, on=["user", "item"]).empty


def test_default_models_suit_an_event_file(project):
    make_random_ratings(0, density=0.3)[["user", "item"]].to_csv(project / "events.csv", index=False)
    data_options = ("--dataset", "events.csv", "--folds", 1)
    project.run("Compare", *data_options, "--out", "out")
    assert set(project.read_csv("out/results.csv")["model"]) == {"two-stage", "ease", "item-knn", "popularity"}
    assert "two-stage on events.csv" in project.run("Evaluate", *data_options).stdout
    assert "Saved two-stage" in project.run("Train", "--dataset", "events.csv").stdout


@pytest.mark.parametrize(
    ("arguments", "expected_pattern"),
    [
        ("Evaluate --model bias", "bias needs ratings.*Use one of: .*popularity"),
        ("Compare --models popularity,bias", "bias needs ratings"),
        ("Train --model bias", "bias needs ratings"),
        ("Sweep --model bias --grid {item_damping:_1}", "bias needs ratings"),
        ("Compare --models popularity --metric rmse", "--metric rmse needs predicted ratings.*--metric ndcg"),
        ("Evaluate --model popularity --ranking false", "only its lists can be scored. Set --ranking true"),
        ("ColdStart --models popularity", "run Compare with --split cold-users"),
    ],
)
def test_rating_option_is_rejected_on_implicit_data(evaluated_project, copy_project, arguments, expected_pattern):
    project = copy_project(evaluated_project)
    arguments = [argument.replace(":_", ": ") for argument in arguments.split()]
    assert re.search(expected_pattern, project.run_expecting_error(*arguments, "--dataset", "demo-events"))
