"""`Cache --clean` removes unneeded files, and nothing that finished or unfinished work needs."""

import signal

from tests.workflows.harness import DEMO_OPTIONS, find_free_port, make_sweep_arguments, wait_until


def test_clean_removes_only_unneeded_files(swept_project, copy_project):
    project = copy_project(swept_project)
    needed = project.list_stage_files()
    # The kill before the rename leaves an unused split and a partial file.
    project.run(
        "Compare",
        *DEMO_OPTIONS,
        "--seed",
        1,
        "--models",
        "bias",
        fault="SIGKILL 1 ScoreFold",
        exit_code=-signal.SIGKILL,
    )
    assert "--clean removes the 2 files" in project.run("Cache").stdout
    assert project.list_stage_files() > needed
    assert "Removed 2 files" in project.run("Cache", "--clean").stdout
    assert project.list_stage_files() == needed
    assert project.list_temp_files() == []
    assert "Winner" in project.run(*make_sweep_arguments(0, 0.5, 1)).stdout
    assert project.list_stage_files() == needed


def test_clean_is_refused_during_a_sweep(project):
    project.block_fits(0)
    running = project.start(*make_sweep_arguments(0))
    wait_until(project.list_fit_shifts, running)
    before = project.list_stage_files()
    assert "Another command is using this cache" in project.run("Cache", "--clean", exit_code=1).stderr
    assert project.list_stage_files() == before


def test_clean_keeps_stages_of_unfinished_sweep(project):
    arguments = ("Sweep", *DEMO_OPTIONS, "--model", "fcnhsmra", "--grid", '{"neighbors": [5]}')
    project.run(*arguments, fault="SIGKILL 1 ScoreFCNHSMRA", exit_code=-signal.SIGKILL)
    before = project.list_stage_files()
    assert {"FindPartition", "FindNeighbors"} <= {stage for stage, *_ in before}
    assert "unfinished sweep" in project.run("Cache", "--clean").stdout
    assert project.list_stage_files() == before


def test_cache_in_working_directory_preserves_user_files(project):
    names = [
        *("commands/deploy/run.sh", "commands/notes.txt", f"commands/{'a' * 32}/running", "locks/commands"),
        *("stages/raw/data.npz", f"stages/raw/{'a' * 24}.npz", "stages/ScoreFold/notes.npz", "progress/week-1.md"),
        *("stages/ScoreFold/notes.npz.partial", "downloads/.ml-100k-backup/u.data", "downloads/paper.pdf"),
        *(f"{directory}/.DS_Store" for directory in ("commands", "progress", "stages", "stages/ScoreFold")),
    ]
    for name in names:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    variables = {"RECSYS_CACHE_DIR": ".", "RECSYS_DOWNLOAD_URL": f"http://127.0.0.1:{find_free_port()}"}
    project.run(*make_sweep_arguments(0), **variables)
    project.run("recsys.DownloadDataset", "--dataset", "ml-100k", exit_code=1, **variables)
    output = project.run("Cache", "--clean", **variables).stdout
    assert "Removed 0 files" in output
    assert "unfinished" not in output
    assert [(project / name).read_text() for name in names] == names
    assert not (project / ".gitignore").exists()


def test_new_cache_directory_is_ignored_by_git(swept_project):
    assert (swept_project / "recsys-cache/.gitignore").read_text() == "*\n"
