"""Identify the code behind a model that is not part of this package, for cache keys."""

import hashlib
import inspect
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from recsys.models.factory import get_model_class
from recsys.models.registry import MODELS, get_peer_library
from recsys.utils.imports import is_installed, trace_imports


def identify_external_code(name: str) -> str:
    """Return an adapter's library version, a digest of a user's source files, or "" for any other model."""
    if name in MODELS:
        library = get_peer_library(name)
        return f"{library} {version(library)}" if library else ""
    return _hash_source_files(get_model_class(name))


@cache  # an edit does not affect a class that is already imported, so it must not affect its keys
def _hash_source_files(model_class: type) -> str:
    digest = hashlib.sha256()
    for path in sorted(_list_source_files(model_class)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _list_source_files(model_class: type) -> set[Path]:
    """Return the packages of the class and its bases, the modules beside them, and the local files that they import."""
    paths: set[Path] = set()
    for module_name in {base.__module__ for base in model_class.__mro__}:
        package = module_name.partition(".")[0]
        if package == "recsys" or (package in sys.stdlib_module_names and module_name != model_class.__module__):
            continue
        module = sys.modules[package]
        roots = [Path(directory) for directory in getattr(module, "__path__", ())] or [Path(inspect.getfile(module))]
        paths.update(path for root in roots for path in (root.rglob("*.py") if root.is_dir() else [root]))
        if not is_installed(roots[0]):
            paths.update(roots[0].parent.glob("*.py"))  # a computed module name is not traced
            paths.update(trace_imports(module_name, _is_external)[0].values())
    return paths


def _is_external(module_name: str) -> bool:
    return module_name.partition(".")[0] not in ("recsys", "workflows")
