"""`--out` replaces only files that the product wrote."""

from pathlib import Path

import pytest

from recsys import UserError
from tests.workflows.harness import find_free_port
from workflows.reporting.output_directory import OutputDirectory


def publish_text(directory, **contents):
    def write_files(staging_directory):
        for name, text in contents.items():
            (staging_directory / name).write_text(text)

    OutputDirectory(directory).publish(write_files)


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        ("EvaluateGHRS", "users.csv", "user,age\n1,24\n"),
        ("EvaluateGHRS", "metrics.json", '{\n  "rmse": 0.9,\n  "folds": []\n}\n'),
        ("EvaluateGHRS --graphml", "graph-fold2.graphml", "<graphml/>"),
        ("EvaluateHybrid", "predictions.csv", "fold,user,item,rating,prediction\n1,1,1,4,3.5\n"),
        ("Compare", "results.csv", "model,rmse\nmine,0.9\n"),
        ("Sweep --grid {k:_[2]}", "winner.json", '{"model": "mine"}'),
        ("ColdStart", "cold_start.png", ""),
        ("GHRSControls", "controls.csv", "variant,k\n"),
        ("ReproducePapers", "report.html", "<!DOCTYPE html><p>Mine</p>"),
        ("Recommend --model-dir absent", "recommendations.csv", "user,rank,item,score\n"),
        ("Train", "model.json", '{"layers": []}'),
    ],
)
def test_foreign_file_exits_before_scheduling(project, command, name, content):
    (project / "data").mkdir()
    (project / "data" / name).write_text(content)
    arguments = [argument.replace("_", " ") for argument in command.split()]
    # The default data set is absent, so a check after the download would give another message.
    message = project.run_expecting_error(
        *arguments, "--out", "data", RECSYS_DOWNLOAD_URL=f"http://127.0.0.1:{find_free_port()}"
    )
    assert f"data/{name}" in message
    assert {path.name: path.read_text() for path in (project / "data").iterdir()} == {name: content}
    assert not project.list_stage_files()


def test_own_files_are_replaced_also_after_a_move(tmp_path):
    publish_text(tmp_path / "first", a="1", b="1")
    directory = (tmp_path / "first").rename(tmp_path / "second")
    (directory / "notes").write_text("mine")
    publish_text(directory, a="2")
    publish_text(directory, b="3")
    assert [(directory / name).read_text() for name in ("a", "b", "notes")] == ["2", "3", "mine"]


def test_edited_file_is_refused_and_nothing_is_replaced(tmp_path):
    publish_text(tmp_path, a="1", b="1")
    (tmp_path / "b").write_text("edited")
    with pytest.raises(UserError, match=f"{tmp_path / 'b'}, which"):
        publish_text(tmp_path, a="2", b="2")
    assert [(tmp_path / name).read_text() for name in "ab"] == ["1", "edited"]


def test_symbolic_link_is_refused(tmp_path):
    (tmp_path / "a").symlink_to("absent")
    with pytest.raises(UserError, match="would replace"):
        publish_text(tmp_path, a="1")
    assert (tmp_path / "a").is_symlink()


def test_interrupted_publish_can_be_repeated(tmp_path, monkeypatch):
    publish_text(tmp_path, a="1", b="1")
    replace_path = Path.replace

    def fail_on_second_file(source, target):
        if target.name == "b":
            raise OSError("interrupted")
        return replace_path(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="interrupted"):
        patch.setattr(Path, "replace", fail_on_second_file)
        publish_text(tmp_path, a="2", b="2")
    assert [(tmp_path / name).read_text() for name in "ab"] == ["2", "1"]
    publish_text(tmp_path, a="3", b="3")
    assert [(tmp_path / name).read_text() for name in "ab"] == ["3", "3"]


def test_signatures_apply_only_without_checksums(tmp_path):
    content = "known_ratings,model,rmse\n0,bias,1.0\n"
    (tmp_path / "results.csv").write_text(content)
    (tmp_path / "comparison.png").write_bytes(b"\x89PNG tEXtSoftware\0Matplotlib")  # not of the same command
    publish_text(tmp_path, other="1")
    (tmp_path / "controls.csv").write_text("variant,k,rmse,deliberate_leak\n")
    OutputDirectory(tmp_path).check_replaceable(["results.csv"])
    for name in ("comparison.png", "controls.csv"):
        with pytest.raises(UserError, match=name):
            OutputDirectory(tmp_path).check_replaceable([name])
