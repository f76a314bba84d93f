"""setup.cfg declares exactly what the source imports, and light entry points stay light. See also .importlinter."""

import ast
import configparser
import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def list_imports(directory):
    for path in (ROOT / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


def test_declared_dependencies_equal_imported_ones():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    listed = config["options"]["install_requires"] + config["options.extras_require"]["peers"]
    declared = set(re.findall(r"^[\w-]+", listed, re.MULTILINE))
    modules = {name.split(".")[0] for directory in ("recsys", "workflows") for _, name in list_imports(directory)}
    modules -= {*sys.stdlib_module_names, "recsys", "workflows", "pydantic_core"}
    distributions = packages_distributions() | {
        "surprise": ["scikit-surprise"],
        "myfm": ["myfm"],
        "mlflow": ["mlflow"],
    }
    imported = {distributions[module][0].lower().replace("_", "-") for module in modules}
    assert declared == imported | {"setuptools"}  # an undeclared dependency of luigid


def list_loaded_modules(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_importing_the_commands_loads_no_slow_library():
    assert not list_loaded_modules("import workflows") & {"numpy", "pandas", "torch", "mlflow", "numba", "matplotlib"}


@pytest.mark.parametrize("name", ["ghrs", "fcnhsmra", "hybrid"])
def test_inference_from_a_saved_model_imports_no_framework(name):
    directory = ROOT / "tests/released/format-1/models" / name
    loaded = list_loaded_modules(
        f"import recsys; recsys.load_model({str(directory)!r}).recommend(['1', 'new'], explain=True)"
    )
    assert "pandas" in loaded
    assert not loaded & {"luigi", "mlflow", "torch", "sklearn", "skfuzzy", "networkx"}


def test_importing_the_commands_leaves_the_start_method_unset():
    assert "workflows" in list_loaded_modules(
        "import multiprocessing, workflows; multiprocessing.set_start_method('spawn')"
    )
