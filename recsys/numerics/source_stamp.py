"""Digests of a module's source together with the project modules that it imports."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

# Parsing whole files with `ast` is many times slower. A match inside a docstring only adds a dependency.
_IMPORT_STATEMENT = re.compile(r"^[ \t]*(?:lazy +)?(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)", re.MULTILINE)
_COMMENT_OR_CONTINUATION = re.compile(r"#.*|\\\r?\n")
_RECSYS_ROOT = Path(__file__).parents[2]


@cache
def compute_source_stamp(path: Path, package: str) -> str:
    """Return a digest of a source file and of the project modules that it imports, transitively.

    The project is `recsys`, the file's own top-level package and, outside site-packages, the modules beside that.
    Each file is read once per process, so the digest describes the imported code even if the file changes later.

    Parameters
    ----------
    path : Path
        The module's source file.
    package : str
        The module's `__package__`; empty for a top-level module.
    """
    pending, digests = [(path, package)], {}
    while pending:
        module = pending.pop()
        if module not in digests:
            digests[module], imported_modules = _scan_module(*module)
            pending += imported_modules
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


@cache
def _scan_module(path: Path, package: str) -> tuple[bytes, list[tuple[Path, str]]]:
    """Return the file's digest, and the path and package of each project module that it imports directly."""
    try:
        source = path.read_bytes()
    except OSError:  # deleted or unreadable since its import
        return b"", []
    own_package = package.partition(".")[0]
    root = path.parents[package.count(".") + bool(package)]
    includes_siblings = own_package != "recsys" and root.name not in ("site-packages", "dist-packages")
    imported_modules = []
    for name in _list_imported_names(source.decode(errors="replace"), package):
        parts = name.split(".")
        if includes_siblings or parts[0] in ("recsys", own_package):
            base = (_RECSYS_ROOT if parts[0] == "recsys" else root).joinpath(*parts)
            candidates = ((base / "__init__.py", name), (base.with_suffix(".py"), name.rpartition(".")[0]))
            imported_modules += [candidate for candidate in candidates if candidate[0].is_file()]
    return hashlib.sha256(source).digest(), imported_modules


def _list_imported_names(source: str, package: str) -> Iterator[str]:
    """Yield the absolute names that may be imported modules: both `a` and `a.b` for `from a import b`."""
    for parent, targets in _IMPORT_STATEMENT.findall(_COMMENT_OR_CONTINUATION.sub(" ", source)):
        names = re.findall(r"(?:^|,)[\s(]*(\w[\w.]*)", targets)
        if not parent:
            yield from names
        elif package or not parent.startswith("."):
            parent = resolve_name(parent, package)
            yield parent
            yield from (f"{parent}.{name}" for name in names)
