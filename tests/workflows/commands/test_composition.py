"""The commands as tasks in a user's pipeline. Each `check_` function runs in a process of its own."""

import io
import multiprocessing
import os
import sys
from pathlib import Path

import luigi
import pandas as pd
import pytest

import workflows
from tests.builders import make_random_ratings
from tests.workflows import pipeline
from tests.workflows.harness import ROOT, find_free_port, send_request, wait_until

GLOBAL_STATE_SCRIPT = """
import csv, gc, logging, multiprocessing, os, signal, sys
import luigi

def get_state():
    config = luigi.configuration.get_config()
    loggers = [logging.getLogger(name) for name in ("", "luigi-interface", "recsys", "workflows", "matplotlib")]
    return {
        "environment": dict(os.environ),
        "luigi": {section: dict(config.items(section)) for section in config.sections()},
        "events": repr(luigi.Task._event_callbacks),
        "excepthook": sys.excepthook,
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "csv": csv.field_size_limit(),
        "logging": [(logger.level, logger.propagate, *logger.handlers, *logger.filters) for logger in loggers],
        "gc": gc.get_threshold(),
        "path": list(sys.path),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "files": sorted(os.listdir()),
    }

old_state = get_state()
import workflows
from recsys import load_dataset
load_dataset("ratings.csv")
print([name for name, value in get_state().items() if value != old_state[name]])
print(workflows.Compare(dataset="demo", models=["bias"]).task_id)
"""


def run_check(project, function, *arguments, preload=True):
    script = (
        f"from tests.workflows.commands import test_composition; test_composition.{function.__name__}(*{arguments})"
    )
    path = os.pathsep.join(map(str, [ROOT, project.directory]))
    return project.spawn("python", "-P", "-c", script, preload=preload, PYTHONPATH=path).wait_for_exit()


def build_tasks(*tasks, **options):
    """Return whether all tasks succeeded."""
    options = {"local_scheduler": "scheduler_url" not in options, "log_level": "WARNING"} | options
    result = luigi.build(tasks, detailed_summary=True, **options)
    return result.status in (luigi.LuigiStatusCode.SUCCESS, luigi.LuigiStatusCode.SUCCESS_WITH_RETRY)


def parse_output(task):
    return pd.read_csv(io.StringIO(task.read_output()))


def write_ratings(path, scale_factor):
    """The RMSE of the global mean is proportional to `scale_factor`."""
    ratings = make_random_ratings(0)
    ratings.assign(rating=ratings["rating"] * scale_factor).to_csv(path, index=False)


def read_rmse(command):
    return pd.read_csv(command.output()["results.csv"].path)["rmse"][0]


def check_requires_and_yield():
    luigi.configuration.get_config().set("worker", "check_complete_on_run", "true")
    environment = dict(os.environ)
    tasks = [
        pipeline.RequireCompare(),
        pipeline.RequireCompare({"out": "out"}),
        pipeline.YieldTrain(),
        pipeline.Batch(),
    ]
    cached, written = (task.requires() for task in tasks[:2])
    assert not cached.complete()
    assert build_tasks(*tasks)
    assert cached.complete()
    assert written.complete()
    assert parse_output(tasks[0])["model"].tolist() == ["bias", "item-mean"]
    assert tasks[1].read_output() == tasks[0].read_output() == Path("out/results.csv").read_text()
    assert Path(cached.output()["results.csv"].path).is_relative_to("recsys-cache")
    assert parse_output(tasks[2])["user"].tolist() == [7, 7, 8, 8]
    assert tasks[3].read_output() == "mine"
    assert os.environ == environment, os.environ.items() ^ environment.items()

    Path("out/comparison.png").unlink()
    assert not written.complete()
    evaluate = workflows.Evaluate(dataset="demo", folds=1, model="popularity")
    assert build_tasks(written, evaluate)
    assert Path("out/comparison.png").is_file()
    assert sorted(evaluate.output()) == ["metrics.json", "predictions.csv", "recommendations.csv"]


def test_user_task_requires_and_yields_commands(project):
    process = run_check(project, check_requires_and_yield)
    assert "Traceback" not in process.stderr
    assert project.list_temp_files() == []
    stage_files = project.list_stage_files()
    # The command line prints a result that is complete.
    arguments = ("Compare", "--dataset", "demo", "--folds", 1, "--models", "bias,item-mean", "--out", "out")
    assert "item-mean" in project.run(*arguments).stdout
    assert project.list_stage_files() == stage_files


def check_data_files(scheduler_url):
    write_ratings("a.csv", 1)
    write_ratings("b.csv", 2)
    options = {"folds": 1, "models": ["global-mean"]}
    first, second = (workflows.Compare(dataset=name, **options) for name in ("a.csv", "b.csv"))
    yielding, subclass = pipeline.YieldCompare("b.csv"), pipeline.CompareExport(dataset="exported-a.csv", **options)
    assert build_tasks(first, second, yielding, subclass, scheduler_url=scheduler_url)
    rmse = read_rmse(first)
    assert [read_rmse(second), parse_output(yielding)["rmse"][0], read_rmse(subclass)] == pytest.approx(
        [2 * rmse, 2 * rmse, rmse]
    )

    Path("a.csv").write_text("user,item,rating\n")
    assert (first.complete(), second.complete()) == (False, True)
    assert not build_tasks(first, scheduler_url=scheduler_url)  # leaves the state of a failed run
    write_ratings("a.csv", 3)
    assert build_tasks(first, scheduler_url=scheduler_url)
    assert read_rmse(first) == pytest.approx(3 * rmse)


def test_each_data_file_and_version_gets_its_own_result_under_luigid(project):
    port = find_free_port()
    scheduler = project.spawn("luigid", "--address", "127.0.0.1", "--port", port, "--state-path", "state")
    wait_until(lambda: send_request(port, "/api/task_list")[0] == 200, scheduler)
    run_check(project, check_data_files, f"http://127.0.0.1:{port}")
    assert "CompareExport" in send_request(port, "/api/graph")[1]
    assert project.list_temp_files() == []


def check_failures():
    failing = pipeline.RequireCompare({"models": ["toy.Shifted(shift=1)", "bias"]})
    invalid, unrelated = workflows.Compare(dataset="demo", folds=0), pipeline.RequireCompare()
    Path("fail-1").touch()
    overlapping = workflows.Compare(dataset="demo", folds=1, models=["toy.Shifted(shift=1)", "item-mean"])
    assert not build_tasks(pipeline.FailingTask(), failing, overlapping, invalid, unrelated, pipeline.Batch())
    assert [task.complete() for task in (failing.requires(), unrelated, pipeline.Batch())] == [False, True, True]
    Path("fail-1").unlink()
    assert build_tasks(failing)


def test_failures_stop_no_unrelated_task_and_name_keywords(project):
    stderr = run_check(project, check_failures).stderr
    assert 'raise KeyError("from the user\'s task")' in stderr
    assert stderr.count("toy.Shifted(shift=1.0): RuntimeError: injected failure") >= 2
    assert "`folds` must be" in stderr
    assert "Made 12,000 synthetic ratings" in stderr
    assert "--folds must be" in project.run_expecting_error("Compare", "--dataset", "demo", "--folds", 0)


def check_saved_model():
    train = workflows.Train(dataset="demo", model="bias", out="model")
    assert build_tasks(train)
    assert not build_tasks(workflows.Update(model_dir="model", remove_users=[7], out="model"))
    assert train.complete()
    next(Path("model").glob("arrays-*.npz")).unlink()
    assert not train.complete()


def test_train_is_complete_while_its_model_is_intact_and_no_update_replaces_it(project):
    assert "model is the output of the task Train" in run_check(project, check_saved_model).stderr


def check_default_start_method():
    task = pipeline.RequireCompare({"models": ["toy.Shifted"]})
    assert build_tasks(task, pipeline.Batch(), workflows.Cache(), workers=2)
    assert workflows.Cache().complete()
    assert build_tasks(workflows.Cache(clean=True))
    assert multiprocessing.get_start_method() == ("forkserver" if sys.platform == "linux" else "spawn")
    assert task.requires().complete()
    assert parse_output(task)["model"].tolist() == ["toy.Shifted"]


def test_two_workers_under_default_start_method(project):
    run_check(project, check_default_start_method, preload=False)
    assert project.list_temp_files() == []


def check_late_completeness_check():
    multiprocessing.set_start_method("fork")
    Path("fail-1").touch()
    assert not build_tasks(pipeline.CheckCompareLate({"models": ["toy.Shifted(shift=1)"]}), workers=2)


def test_completeness_check_does_not_restart_a_scheduled_command(project):
    assert "injected failure" in run_check(project, check_late_completeness_check).stderr
    assert project.list_fit_shifts() == [1]


def test_user_task_as_root_keeps_luigi_defaults(project):
    def run_root(*arguments):
        command_line = ("luigi", "--module", "tests.workflows.pipeline", *arguments, "--local-scheduler")
        return project.spawn(*command_line, preload=True).wait_for_exit()

    # Luigi's default exit code after a failed task is 0.
    assert 'raise KeyError("from the user\'s task")' in run_root("FailingTask").stderr
    assert "Luigi Execution Summary" in run_root("RequireCompare").stderr
    (output,) = project.directory.glob("RequireCompare*.txt")
    assert project.read_csv(output)["model"].tolist() == ["bias", "item-mean"]

    write_ratings(project / "a.csv", 1)
    run_root("CompareExport", "--dataset", "exported-a.csv", "--folds", 1, "--models", "bias")
    assert len(list(project.directory.glob("recsys-cache/results/CompareExport-*/results.csv"))) == 1
    assert project.list_temp_files() == []


def test_import_and_load_dataset_change_no_global_state(project):
    write_ratings(project / "ratings.csv", 1)
    changed_names, task_id = (
        project.spawn("python", "-P", "-c", GLOBAL_STATE_SCRIPT).wait_for_exit().stdout.splitlines()
    )
    assert changed_names == "[]"
    # The id is the same in a process with another hash seed.
    script = "import workflows; print(workflows.Compare(dataset='demo', models='bias').task_id)"
    assert project.spawn("python", "-P", "-c", script, preload=True).wait_for_exit().stdout == f"{task_id}\n"
