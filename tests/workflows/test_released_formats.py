"""What 0.1.0 stored still loads. tests/released/generate.py made the archives; they are never regenerated."""

import json
import shutil
import tarfile

import pandas as pd
import pytest
lazy from mlflow import MlflowClient

from recsys import UserError, load_model
from tests.workflows.harness import ROOT, Project
from workflows.reporting.output_directory import OutputDirectory

ARCHIVE_DIRECTORY = ROOT / "tests/released/format-1"
MODEL_NAMES = [
    *("ghrs", "ghrs-fuzzy", "fcnhsmra", "fcnhsmra-raters", "hybrid", "global-mean", "item-mean", "user-mean", "bias"),
    *("popularity", "svd", "svdpp", "nmf", "slope-one", "knn", "myfm", "plugin"),
]
DATA_OPTIONS = ("--dataset", "ratings.csv", "--users", "users.csv", "--items", "items.csv")
SWEEP = ("Sweep", *DATA_OPTIONS, "--folds", 2, "--model", "item-mean", "--grid", '{"damping": [1, 5]}')
PREDICT_SCRIPT = """
import sys
import mlflow, pandas as pd
for name in sys.argv[1:]:
    model = mlflow.pyfunc.load_model(f"models:/{name}/1")
    pairs = pd.read_csv(f"expected/{name}-predictions.csv", dtype=str)[["user", "item"]]
    model.predict(pairs).to_csv(f"{name}-predictions.csv", index=False)
    users = pd.DataFrame([{"user": "1"}, {"user": "2"}, {"user": "new", "ratings": {"1": 5, "2": 2, "3": 4}}])
    model.predict(users, params={"top": 3, "explain": True}).to_csv(f"{name}-lists.csv", index=False)
print(sys.modules["recsys"].__file__)
"""


def extract_archive(name, directory):
    with tarfile.open(ARCHIVE_DIRECTORY / name) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="module")
def released_project(build_shared_directory):
    """A shared project, for tests that only read."""
    return Project(build_shared_directory("format-1", lambda directory: extract_archive("project.tar.xz", directory)))


@pytest.fixture
def resumed_project(released_project, copy_project):
    """A copy where the stored sweep has run again, which also corrects the store's artifact paths."""
    project = copy_project(released_project)
    project.run(*SWEEP, "--out", "sweep")
    return project


def assert_equals_stored(actual, project, file_name):
    expected = project.read_csv(f"expected/{file_name}")
    pd.testing.assert_frame_equal(actual[list(expected)], expected, check_dtype=False, rtol=1e-4)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_saved_model_reproduces_stored_outputs(released_project, monkeypatch, name):
    monkeypatch.syspath_prepend(released_project.directory)
    model = load_model(released_project / f"models/{name}")
    pairs = released_project.read_csv(f"expected/{name}-predictions.csv")[["user", "item"]]
    assert_equals_stored(model.predict(pairs), released_project, f"{name}-predictions.csv")
    new_ratings = pd.DataFrame({"user": "new", "item": ["1", "2", "3"], "rating": [5, 2, 4]})
    lists = model.recommend(["1", "2", "new"], top=3, explain=True, new_ratings=new_ratings)
    assert_equals_stored(lists, released_project, f"{name}-lists.csv")


def test_save_replaces_a_stored_model(released_project, tmp_path):
    directory = shutil.copytree(released_project / "models/bias", tmp_path / "model")
    load_model(released_project / "models/item-mean").save(directory)
    assert type(load_model(directory)).__name__ == "ItemMean"
    assert len(list(directory.glob("arrays-*"))) == 1


@pytest.mark.parametrize(
    ("prelude", "names", "code_directory"),
    [("import recsys", MODEL_NAMES, f"{ROOT}/recsys"), ("", ["plugin", "bias", "svd"], "artifacts/code/recsys")],
    ids=["installed-code", "bundled-code"],
)
def test_logged_model_reproduces_stored_outputs(resumed_project, prelude, names, code_directory):
    process = resumed_project.spawn(
        "python", "-P", "-c", prelude + PREDICT_SCRIPT, *names, preload=True, MLFLOW_TRACKING_URI="sqlite:///mlflow.db"
    )
    assert f"{code_directory}/__init__.py" in process.wait_for_exit().stdout
    for file_name in (f"{name}-{table}.csv" for name in names for table in ("predictions", "lists")):
        assert_equals_stored(resumed_project.read_csv(file_name), resumed_project, file_name)


def test_sweep_directory_resumes_and_trains_its_winner(released_project, resumed_project):
    pd.testing.assert_frame_equal(
        resumed_project.read_csv("sweep/results.csv"), released_project.read_csv("sweep/results.csv")
    )
    resumed_project.run("Train", "--sweep", "sweep", "--out", "winner")
    stored_winner = json.loads((released_project / "sweep/winner.json").read_text())
    assert load_model(resumed_project / "winner").settings.model_dump() == stored_winner["settings"]


def test_store_keeps_its_runs_and_accepts_new_ones(resumed_project):
    resumed_project.run("Train", *DATA_OPTIONS, "--model", "bias(item_damping=3)", "--registered-name", "bias")
    assert resumed_project.query("SELECT version FROM model_versions WHERE name = 'bias' ORDER BY version") == [
        (1,),
        (2,),
    ]
    runs = MlflowClient(f"sqlite:///{resumed_project / 'mlflow.db'}").search_runs(["1"])
    actual = {
        run.info.run_id: {"name": run.info.run_name, "status": run.info.status, **run.data.to_dictionary()}
        for run in runs
    }
    expected = json.loads((resumed_project / "expected/runs.json").read_text())
    assert len(actual) == len(expected) + 1
    # 0.1.0 ranked for cold users by popularity, not by the model, so the winner's nDCG is the one changed result.
    (sweep_id,) = (run_id for run_id, run in expected.items() if run["name"].startswith("sweep"))
    metrics, tags = actual[sweep_id]["metrics"], actual[sweep_id]["tags"]
    assert metrics["winner_catalog_ndcg_at_10"] == pytest.approx(0.581774, abs=1e-6)
    expected[sweep_id]["metrics"] |= {name: value for name, value in metrics.items() if "ndcg" in name}
    expected[sweep_id]["tags"] |= {name: tags[name] for name in ("recsys.result", "recsys.update_time")}
    assert {run_id: actual[run_id] for run_id in expected} == expected
    assert ["results.csv", "sweep.png", "winner.json"] in [run.files for run in resumed_project.list_runs()]


def test_output_directories_can_be_written_again(tmp_path):
    directories = list((extract_archive("outputs.tar.xz", tmp_path) / "out").iterdir())
    assert len(directories) == 8
    for directory in directories:
        names = [path.name for path in directory.iterdir()]
        OutputDirectory(directory).publish(lambda staging, names=names: [(staging / name).touch() for name in names])
        assert {(directory / name).read_bytes() for name in names} == {b""}


def test_output_file_with_an_added_column_is_refused(tmp_path):
    paths = list(extract_archive("outputs.tar.xz", tmp_path).glob("out/*/*.csv"))
    assert len(paths) == 8
    for path in paths:
        pd.read_csv(path).assign(notes="keep").to_csv(path, index=False)
        with pytest.raises(UserError, match=path.name):
            OutputDirectory(path.parent).check_replaceable([path.name])
