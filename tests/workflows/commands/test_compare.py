"""The commands that evaluate several models."""

import re

import pytest

from tests.builders import make_random_ratings
from tests.workflows.harness import DEMO_OPTIONS

COMPARE = ("Compare", *DEMO_OPTIONS, "--models", "toy.Shifted(shift=1),bias,item-mean", "--out", "out")


@pytest.fixture
def compared_project(prepare_project):
    return prepare_project("compared", *COMPARE)


def test_compare_ranks_models_and_tests_differences(compared_project):
    results = compared_project.read_csv("out/results.csv")
    assert results["model"].tolist() == ["bias", "item-mean", "toy.Shifted(shift=1.0)"]
    assert results["rmse"].is_monotonic_increasing
    others = results[1:]
    assert others["difference"].tolist() == pytest.approx((others["rmse"] - results["rmse"][0]).tolist(), abs=1e-3)
    assert (others["ci_low"].between(0, others["difference"]) & (others["difference"] < others["ci_high"])).all()
    stdout = (compared_project / "stdout.txt").read_text(encoding="utf-8")
    assert re.findall(r"^(\S+) +\d\.\d{4} ±", stdout, re.MULTILINE) == results["model"].tolist()

    (parent,) = (run for run in compared_project.list_runs() if run.parent is None)
    assert parent.files == ["comparison.png", "results.csv"]
    assert {run.name for run in compared_project.list_runs() if run.parent == parent.id} == set(results["model"])


def test_source_edit_invalidates_only_that_model(compared_project, copy_project):
    project = copy_project(compared_project)
    source = project / "toy.py"
    source.write_text(source.read_text().replace("train.mean + shift", "train.mean + shift / 2"))
    assert project.count_created_stages(*COMPARE) == {"ScoreFold": 2}
    assert project.read_csv("out/results.csv")["rmse"][2] < compared_project.read_csv("out/results.csv")["rmse"][2]


def test_failed_model_does_not_affect_other_results(project):
    (project / "fail-1").touch()
    failed = project.run(*COMPARE, exit_code=1)
    assert "toy.Shifted(shift=1.0): RuntimeError: injected failure" in failed.stderr
    assert "item-mean" in failed.stdout
    assert project.read_csv("out/results.csv")["model"].tolist() == ["bias", "item-mean"]


@pytest.mark.parametrize(
    ("models", "expected_message"),
    [
        ("bias,hybird", "Did you mean hybrid"),
        ("bias,ghrs(alpa=0.1)", "Did you mean alpha"),
        ("bias,toy.Absent", "Cannot import the model toy.Absent"),
        ("bias,toy.ShiftSettings", "is not a model"),
        ("bias,broken.Model", "NameError"),
    ],
)
def test_invalid_model_spec_exits_before_scheduling(project, models, expected_message):
    (project / "broken.py").write_text("undefined_name\n")
    assert expected_message in project.run_expecting_error("Compare", *DEMO_OPTIONS, "--models", models)
    assert not project.list_stage_files()


def test_cold_start_rmse_decreases_with_known_ratings(project):
    project.run("ColdStart", "--dataset", "demo", "--models", "bias,item-mean", "--out", "out")
    errors = project.read_csv("out/results.csv").pivot(index="known_ratings", columns="model", values="rmse")
    assert errors.index.tolist() == [0, 1, 2, 5, 10, 20]
    assert errors["bias"][20] < errors["bias"][0]
    assert [run.files for run in project.list_runs()] == [["cold_start.png", "results.csv"]]


def test_report_is_self_contained_and_controls_reuse_its_stages(project):
    markup = "<script>alert(1)"
    make_random_ratings(0, user_count=40, item_count=30).to_csv(project / f"{markup}.csv", index=False)
    data = ("--dataset", f"{markup}.csv", "--folds", "1")
    project.run("ReproducePapers", *data)
    page = (project / "report/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search(r"<script|<link|<iframe|@import|url\(", page)
    sources = re.findall(r'src="([^,"]*)', page)
    assert len(sources) >= 8
    assert set(sources) == {"data:image/png;base64"}
    assert [run.files for run in project.list_runs()] == [["report.html"]]

    assert not project.count_created_stages("GHRSControls", *data, "--k", "1,8", "--out", "out")
    controls = project.read_csv("out/controls.csv")
    # The leak's RMSE is never in the `rmse` column.
    assert (controls["deliberate_leak"].isna() == controls["rmse"].notna()).all()
    leaked = controls[controls["k"] == 8]
    assert leaked["deliberate_leak"].min() < leaked["rmse"].min()
