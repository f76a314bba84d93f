"""A logged model holds the modules that it imports, and no other file of the user's."""

import sys
from importlib import import_module

import pytest

from recsys.models.factory import get_model_class
from recsys.models.registry import MODELS, ModelEntry
from tests.builders import make_random_ratings
from workflows.tracking.model_code import export_model_code

MODEL_SOURCE = """
import numpy as np
from recsys import Model

class Mean(Model):
    def learn(self, train):
        self.mean = train.mean

    def estimate(self, pairs):
        return np.full(len(pairs), self.mean)
"""
PRIVATE_FILES = {
    "mine/.env": "TOKEN=s3cret",
    "mine/data/customers.csv": "s3cret",
    "mine/settings.py": "TOKEN = 's3cret'",
    "uv.lock": "# s3cret",
    "pyproject.toml": "# s3cret",
}


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.fixture
def export(tmp_path, monkeypatch):
    """`export(imports, other_files)` returns the copied files outside `recsys`, and the required libraries."""

    def export_model(imports, other_files):
        write_files(tmp_path / "source", PRIVATE_FILES | other_files | {"mine/models.py": MODEL_SOURCE + imports})
        monkeypatch.syspath_prepend(tmp_path / "source")
        requirements = export_model_code(import_module("mine.models").Mean, tmp_path / "code")
        names = {str(path.relative_to(tmp_path / "code")) for path in tmp_path.glob("code/**/*") if path.is_file()}
        assert all(name.endswith(".py") for name in names)
        libraries = {requirement.partition("==")[0] for requirement in requirements}
        return {name for name in names if not name.startswith("recsys/")}, libraries

    yield export_model
    for name in [name for name in sys.modules if name.partition(".")[0] in ("mine", "sibling")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("imports", "expected_files"),
    [
        ("", []),
        ("import sibling", ["sibling.py"]),
        ("from . import helper", ["mine/helper.py", "sibling.py"]),
        ("def load():\n    from mine.helper import value", ["mine/helper.py", "sibling.py"]),
        ("lazy from .namespace.deep import value", ["mine/namespace/deep.py"]),
        (
            "import importlib\ndef load():\n    importlib.import_module('mine.sub.leaf')",
            ["mine/sub/__init__.py", "mine/sub/leaf.py"],
        ),
        ("from .sub import *", ["mine/sub/__init__.py", "mine/sub/leaf.py"]),
        ("try:\n    import absent\nexcept ImportError:\n    pass", []),
        ("if __name__ == '__main__':\n    from mine import settings", []),
    ],
)
@pytest.mark.parametrize("package_files", [{"mine/__init__.py": ""}, {}], ids=["package", "namespace"])
def test_only_imported_modules_are_copied(export, imports, expected_files, package_files):
    other_files = {
        "sibling.py": "",
        "mine/helper.py": "import sibling\nfrom . import models",
        "mine/namespace/deep.py": "",
    }
    other_files |= {"mine/sub/__init__.py": "__all__ = ['leaf']", "mine/sub/leaf.py": "", "mine/sub/unused.py": ""}
    copied_files, libraries = export(imports, other_files | package_files)
    assert copied_files == {"mine/models.py", *package_files, *expected_files}
    assert "torch" not in libraries


@pytest.mark.parametrize(
    ("imports", "expected_libraries"),
    [
        ("from . import helper", {"torch", "pyyaml"}),
        ("lazy from recsys import GHRS", {"torch", "pytorch-lightning"}),
        ("def build():\n    return make_model('fcnhsmra')", {"scikit-fuzzy"}),
    ],
)
def test_imported_libraries_are_required(export, imports, expected_libraries):
    assert export(imports, {"mine/helper.py": "lazy import torch.nn\nlazy import yaml"})[1] >= expected_libraries


@pytest.mark.parametrize("name", ["bias", "ghrs", "hybrid"])
def test_builtin_model_does_not_require_its_training_libraries(tmp_path, name):
    requirements = export_model_code(get_model_class(name), tmp_path)
    assert not [line for line in requirements if line.startswith(("torch", "pytorch", "lightgbm", "luigi"))]


def test_builtin_model_requires_the_libraries_that_it_imports(export, monkeypatch):
    monkeypatch.setitem(MODELS, "mean", ModelEntry("mine.models.Mean"))
    assert "pyyaml" in export("lazy from . import helper", {"mine/helper.py": "import yaml"})[1]


def test_train_logs_a_working_model_and_no_private_data(project):
    source = MODEL_SOURCE.replace("train.mean", "train.mean + sibling.SHIFT") + "import sibling"
    write_files(project.directory, PRIVATE_FILES | {"mine/models.py": source, "sibling.py": "SHIFT = 0.25"})
    ratings = make_random_ratings(0)
    ratings.to_csv(project / "ratings.csv", index=False)
    rows = [f"{user},s3cret-{user}@example.com" for user in ratings["user"].unique()]
    (project / "users.csv").write_text("\n".join(["user,email", *rows]))
    project.run(
        "Train", "--dataset", "ratings.csv", "--users", "users.csv", "--model", "mine.models.Mean", "--out", "model"
    )
    stored_paths = [project / "mlflow.db", *project.directory.glob("mlruns/**/*"), *project.directory.glob("model/*")]
    assert [path for path in stored_paths if path.is_file() and b"s3cret" in path.read_bytes()] == []

    (model_directory,) = project.directory.glob("mlruns/*/models/*/artifacts")
    script = f"""
import mlflow, pandas as pd
model = mlflow.pyfunc.load_model({str(model_directory)!r})
print(model.predict(pd.DataFrame({{"user": ["u001"], "item": ["i002"]}}))["prediction"][0])
"""
    # -P keeps the source files in the working directory off sys.path.
    assert float(project.spawn("python", "-P", "-c", script, preload=True).wait_for_exit().stdout) == pytest.approx(
        ratings["rating"].mean() + 0.25
    )


def test_train_warns_when_the_logged_code_needs_a_data_file(project):
    source = MODEL_SOURCE + "from pathlib import Path\nPath(__file__).with_name('.env').read_text()"
    write_files(project.directory, PRIVATE_FILES | {"mine/models.py": source})
    process = project.run("Train", "--dataset", "demo", "--model", "mine.models.Mean")
    assert "cannot serve this model, since importing its logged code fails (FileNotFoundError" in process.stderr
