import os
import shutil

import pytest
from filelock import FileLock

from tests.workflows.harness import Project, make_sweep_arguments


@pytest.fixture(scope="session")
def build_shared_directory(tmp_path_factory):
    """Return `get_directory(name, populate)`, which calls `populate(directory)` once for all xdist workers."""
    base_directory = tmp_path_factory.getbasetemp()
    base_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory

    def get_directory(name, populate):
        with FileLock(base_directory / f"{name}.lock"):
            if not (base_directory / f"{name}.done").exists():
                shutil.rmtree(base_directory / name, ignore_errors=True)
                populate(base_directory / name)
                (base_directory / f"{name}.done").touch()
        return base_directory / name

    return get_directory


@pytest.fixture(scope="session")
def empty_store(build_shared_directory):
    def populate(directory):
        with Project(directory) as project:
            script = "import mlflow; mlflow.MlflowClient('sqlite:///mlflow.db').search_experiments()"
            project.spawn("python", "-P", "-c", script, preload=True).wait_for_exit()

    return build_shared_directory("store", populate) / "mlflow.db"


@pytest.fixture
def project(tmp_path, empty_store):
    with Project(tmp_path / "project", empty_store) as project:
        yield project


@pytest.fixture(scope="session")
def prepare_project(build_shared_directory, empty_store):
    """Return `get_project(name, *arguments)`: a shared project with that command's stdout.txt and stderr.txt."""

    def get_project(name, *arguments, **options):
        def populate(directory):
            with Project(directory, empty_store) as project:
                process = project.run(*arguments, **options)
                (directory / "stdout.txt").write_text(process.stdout, encoding="utf-8")
                (directory / "stderr.txt").write_text(process.stderr, encoding="utf-8")

        return Project(build_shared_directory(name, populate))

    return get_project


@pytest.fixture(scope="session")
def swept_project(prepare_project):
    """An uninterrupted sweep. A new interpreter has another hash seed than the commands that are compared with it."""
    return prepare_project("swept", *make_sweep_arguments(0, 0.5, 1), preload=False)


@pytest.fixture
def copy_project(tmp_path):
    """Return a function that copies a shared project, so that the test can modify it."""
    copies = []

    def copy_directory(original):
        copies.append(Project(shutil.copytree(original.directory, tmp_path / "copy")))
        return copies[-1]

    yield copy_directory
    for project in copies:
        project.__exit__()
