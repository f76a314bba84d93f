"""`Train --sweep` trains the last sweep's winner on that sweep's own data."""

import json
import shutil
import signal

import pytest

from recsys import UserError, load_model
from recsys.datasets.source import DataSource
from tests.builders import make_random_ratings
from tests.workflows.harness import Project, make_sweep_arguments, wait_until
from workflows import Train
from workflows.commands.sweep.best_trial import BestTrial

SWEEP = ("Sweep", "--dataset", "ratings.csv", "--rating-column", "quality", "--folds", 1, "--out", "out")
GRID = ("--model", "item-mean", "--grid", "damping: [1, 5]")
RATINGS = make_random_ratings(0).assign(quality=lambda frame: 6 - frame["rating"])
OTHER_RATINGS = make_random_ratings(1).assign(quality=lambda frame: frame["rating"].clip(upper=3))


@pytest.fixture(scope="module")
def file_sweep_project(build_shared_directory, empty_store):
    def populate(directory):
        with Project(directory, empty_store) as project:
            RATINGS.to_csv(project / "ratings.csv", index=False)
            project.run(*SWEEP, *GRID)

    return Project(build_shared_directory("file sweep", populate))


@pytest.fixture
def sweep_directory(file_sweep_project, tmp_path, monkeypatch):
    """The output directory of a sweep that has run in tmp_path/original, which is the working directory."""
    directory = tmp_path / "original"
    shutil.copytree(file_sweep_project / "out", directory / "out")
    shutil.copy(file_sweep_project / "ratings.csv", directory)
    path = directory / "out/winner.json"
    path.write_text(path.read_text().replace(str(file_sweep_project.directory), str(directory)))
    monkeypatch.chdir(directory)
    return directory / "out"


def resolve_options(directory, **overrides):
    return BestTrial.read(directory).resolve_options(directory, overrides)


def test_train_in_another_directory_uses_the_sweeps_file(file_sweep_project, project):
    OTHER_RATINGS.to_csv(project / "ratings.csv", index=False)
    stderr = project.run("Train", "--sweep", file_sweep_project / "out", "--out", "model").stderr
    assert load_model(project / "model").data.mean == pytest.approx(RATINGS["quality"].mean())
    assert "ratings.csv' --rating-column quality" in stderr
    assert "Warning" not in stderr


def test_file_changed_during_the_sweep_is_reported(project):
    RATINGS.to_csv(project / "ratings.csv", index=False)
    block_file = project.block_fits(0)
    process = project.start(*SWEEP, "--model", "toy.Shifted", "--grid", "shift: 0")
    wait_until(project.list_fit_shifts, process)
    OTHER_RATINGS.to_csv(project / "ratings.csv", index=False)
    block_file.unlink()
    process.wait_for_exit()
    stderr = project.run("Train", "--sweep", "out").stderr
    assert "the data has changed since the sweep" in stderr
    assert f"{len(OTHER_RATINGS)} ratings from 1 to 3" in stderr


@pytest.mark.parametrize("is_changed", [False, True])
def test_another_spelling_of_the_path_keeps_column_options(sweep_directory, is_changed):
    if is_changed:
        OTHER_RATINGS.to_csv("ratings.csv", index=False)
    source = Train(sweep=sweep_directory, dataset="./ratings.csv").get_settings(DataSource)
    assert (source.dataset, source.rating_column) == ("./ratings.csv", "quality")
    assert ("has changed" in resolve_options(sweep_directory, dataset="./ratings.csv")[1]) == is_changed


def test_other_dataset_reports_the_unused_options(sweep_directory):
    OTHER_RATINGS.to_csv("other.csv", index=False)
    options, warning = resolve_options(sweep_directory, dataset="other.csv")
    assert options == {}
    assert warning.endswith("other.csv is not the sweep's data, so these are not used: `rating_column='quality'`")


def test_file_is_found_in_a_moved_project(sweep_directory, tmp_path, monkeypatch):
    moved_directory = sweep_directory.parent.rename(tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    OTHER_RATINGS.to_csv("ratings.csv", index=False)
    expected = {"dataset": str(moved_directory / "ratings.csv"), "rating_column": "quality"}
    assert resolve_options(moved_directory / "out") == (expected, "")

    monkeypatch.chdir(moved_directory)
    OTHER_RATINGS.to_csv("ratings.csv", index=False)
    with pytest.raises(UserError, match=r"no longer exists\. Give its present path as `dataset`"):
        resolve_options(moved_directory / "out")
    options, warning = resolve_options(moved_directory / "out", dataset="./ratings.csv")
    assert options == {"rating_column": "quality"}
    assert "has changed" in warning


def test_format_1_winner_warns_about_relative_paths(sweep_directory):
    path = sweep_directory / "winner.json"
    content = json.loads(path.read_text())
    path.write_text(json.dumps({name: content[name] for name in ("model", "settings", "options")}))
    options, warning = resolve_options(sweep_directory)
    assert options == {"dataset": "ratings.csv", "rating_column": "quality"}
    assert f"Check that they are {sweep_directory.parent / 'ratings.csv'}" in warning
    assert resolve_options(sweep_directory, dataset="./ratings.csv") == ({"rating_column": "quality"}, "")


def test_release_that_is_not_downloaded_is_not_reported_as_changed(tmp_path, monkeypatch):
    monkeypatch.delenv("RECSYS_DATA_DIR", raising=False)
    monkeypatch.setenv("RECSYS_CACHE_DIR", str(tmp_path))
    trial = BestTrial(model="bias", settings={}, options={"dataset": "ml-100k"}, fingerprint="0" * 64)
    assert trial.resolve_options(tmp_path, {}) == ({"dataset": "ml-100k"}, "")


def test_previous_winner_is_not_trained(swept_project, copy_project):
    project = copy_project(swept_project)
    arguments = (*make_sweep_arguments(2), "--seed", 1)
    project.run(*arguments, fault="SIGKILL 1 SplitFolds", exit_code=-signal.SIGKILL)
    assert "The last sweep into out has not finished" in project.run("Train", "--sweep", "out", exit_code=1).stderr
    project.run(*arguments)
    assert BestTrial.read(project / "out").settings == {"shift": 2}

    project.run("Compare", "--dataset", "demo", "--folds", 1, "--models", "global-mean", "--out", "out")
    assert sorted(path.name for path in project.directory.glob("out/[!.]*")) == ["comparison.png", "results.csv"]
