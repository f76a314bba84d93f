"""Find the Python modules and the libraries that a logged model needs, by reading import statements.

A model's package is not copied whole, since it may also hold secrets and data.
"""

import ast
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.metadata import packages_distributions, version
from pathlib import Path

import recsys
from recsys.models.base import Recommender
from recsys.models.registry import MODELS, get_model_name, get_peer_library
from recsys.utils.imports import get_identifier, trace_imports

# The distributions that answering from any saved model may import.
_SERVING_LIBRARIES = (
    *("mlflow", "numpy", "scipy", "pandas", "pyarrow", "numba", "pydantic", "filelock", "tqdm"),
    *("chardet", "networkx", "scikit-learn", "threadpoolctl"),
)
# Where a built-in model's own imports are followed. `_SERVING_LIBRARIES` covers the other packages.
_MODEL_PACKAGES = ("recsys.models.", "recsys.numerics.", "recsys.training.")
# GHRS and the hybrid encode new users with numpy, so their servers need no torch.
_FIT_ONLY_MODULE = "recsys.models.ghrs.autoencoder"


def export_model_code(model_class: type[Recommender], output_directory: Path) -> list[str]:
    """Copy `recsys` and the modules that `model_class` imports, and return the pip requirements."""
    package_directory = Path(recsys.__file__).parent
    source_paths = {path.relative_to(package_directory.parent): path for path in package_directory.rglob("*.py")}
    libraries = {*_SERVING_LIBRARIES, *filter(None, [get_peer_library(get_model_name(model_class))])}
    is_needed = partial(_is_needed, is_builtin=get_model_name(model_class) in MODELS)
    module_paths, library_packages = trace_imports(model_class.__module__, is_needed, _list_builtin_model_modules)
    source_paths |= module_paths
    # The scan of all installed distributions is slow, and most packages have the name of their distribution.
    if library_packages := library_packages - libraries:
        distributions = packages_distributions()
        libraries.update(name for package in library_packages for name in distributions.get(package, ()))
    for relative_path, source_path in source_paths.items():
        (output_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_path, output_directory / relative_path)
    # A local version, such as torch's +cpu, exists only on its own package index.
    return sorted({f"{name.lower().replace('_', '-')}=={version(name).partition('+')[0]}" for name in libraries})


def find_import_error(model_class: type[Recommender], code_directory: Path) -> str | None:
    """Import a user's model from its exported code in a new interpreter, and return the error if that fails."""
    if get_model_name(model_class) in MODELS:
        return None
    script = "import sys; sys.path.insert(0, sys.argv[1]); __import__(sys.argv[2])"
    command = [sys.executable, "-B", "-P", "-c", script, str(code_directory), model_class.__module__]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.stderr.strip().rpartition("\n")[2] if result.returncode else None


def _is_needed(module_name: str, is_builtin: bool) -> bool:
    if module_name == "recsys":  # it imports every model, which would require torch for all of them
        return False
    if is_builtin and module_name.startswith("recsys."):
        return module_name != _FIT_ONLY_MODULE and module_name.startswith(_MODEL_PACKAGES)
    return True


def _list_builtin_model_modules(module_name: str, nodes: list[ast.AST]) -> Iterator[str]:
    """Yield the modules of the built-in models that the code names, as in `recsys.GHRS` or `make_model("ghrs")`."""
    if module_name.startswith("recsys."):
        return
    identifiers = set(map(get_identifier, nodes))
    constants = {node.value for node in nodes if isinstance(node, ast.Constant)}
    for name, entry in MODELS.items():
        module, _, class_name = entry.class_path.rpartition(".")
        if name in constants or class_name in identifiers:
            yield module
