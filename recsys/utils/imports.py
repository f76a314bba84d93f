"""Find the modules that a module imports, by reading its statements. Nothing is imported."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path

_IMPORTERS = {"import_module", "__import__"}
_INACTIVE_CONDITIONS = {"TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'"}


def trace_imports(
    root_module: str,
    is_followed: Callable[[str], bool],
    list_implied_modules: Callable[[str, list[ast.AST]], Iterable[str]] = lambda name, nodes: (),
) -> tuple[dict[Path, Path], set[str]]:
    """Return the source files, by path relative to `sys.path`, and the installed packages that they import.

    `list_implied_modules` receives a module's name and syntax nodes, and adds modules that no statement imports.
    """
    own_packages = {root_module.partition(".")[0], "recsys", "workflows"}
    module_paths: dict[Path, Path] = {}
    library_packages: set[str] = set()
    pending, visited = [root_module], {""}
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in visited or package in sys.stdlib_module_names or not is_followed(name):
            continue
        visited.add(name)
        if (spec := _find_module(name)) is None:
            continue
        location = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
        if package not in own_packages and is_installed(location):
            library_packages.add(package)
            continue
        pending.append(name.rpartition(".")[0])
        parent_package = spec.parent or ""
        if spec.has_location:  # a namespace package has no file
            module_paths[Path(*parent_package.split("."), location.name)] = location
        if location.suffix == ".py":
            nodes = list(_walk_active_nodes(ast.parse(location.read_bytes())))
            pending += [*_list_imports(nodes, parent_package), *list_implied_modules(name, nodes)]
    return module_paths, library_packages


def is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


def _find_module(name: str) -> ModuleSpec | None:
    """Unlike `find_spec`, this does not import the parent packages."""
    parent_name, _, child_name = name.rpartition(".")
    if not parent_name:
        return None if name == "__main__" else find_spec(name)
    parent = _find_module(parent_name)
    if parent is None or not parent.submodule_search_locations:
        return None
    # By its last component alone: a nested namespace package would look its parent up in `sys.modules`.
    if spec := PathFinder.find_spec(child_name, list(parent.submodule_search_locations)):
        spec.name = name
    return spec


def _walk_active_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, without the branches that never run in an imported module."""
    yield node
    if isinstance(node, ast.If) and ast.unparse(node.test) in _INACTIVE_CONDITIONS:
        children: list[ast.AST] = [*node.orelse]
    else:
        children = list(ast.iter_child_nodes(node))
    for child in children:
        yield from _walk_active_nodes(child)


def _list_imports(nodes: list[ast.AST], package: str) -> Iterator[str]:
    """Yield absolute names, also from inside functions. `from a import b` gives `a.b`, which may not be a module."""
    for node in nodes:
        match node:
            case ast.Import(names=aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module=module, names=aliases, level=level):
                prefix = "." * level + (f"{module}." if module else "")
                names = [prefix + alias.name for alias in aliases]
            case ast.Call(func=function, args=[ast.Constant(str(name)), *_]) if get_identifier(function) in _IMPORTERS:
                names = [name]
            case _:
                continue
        for name in names:
            with suppress(ImportError):  # a relative import from outside a package
                absolute_name = resolve_name(name, package)
                yield from accumulate(absolute_name.split("."), "{}.{}".format)
                if absolute_name.endswith(".*"):
                    yield from _list_exports(absolute_name.removesuffix(".*"))


def _list_exports(package: str) -> Iterator[str]:
    """Yield the names in a package's `__all__`, whose submodules `from package import *` imports."""
    spec = _find_module(package)
    if spec and spec.origin and spec.origin.endswith("__init__.py"):
        for statement in ast.parse(Path(spec.origin).read_bytes()).body:
            nodes = list(ast.walk(statement))
            if "__all__" in map(get_identifier, nodes):
                yield from (f"{package}.{node.value!s}" for node in nodes if isinstance(node, ast.Constant))


def get_identifier(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
            return name
    return None
