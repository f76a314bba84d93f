"""numba compilation with an on-disk cache that all copies of the same source share."""

import hashlib
import logging
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from recsys.numerics.source_stamp import compute_source_stamp
from recsys.utils.environment import create_cache_directory

logger = logging.getLogger(__name__)


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `numba.njit(cache=True, nogil=True, **options)`.

    A kernel's compiled code contains the kernels, intrinsics and constants that it uses. Its cache key therefore covers
    the content of its own module, and of each module of its package or of `recsys` that this module imports
    transitively. The key has no path, so the code in a logged model uses what the installation has compiled.

    The cache is in `NUMBA_CACHE_DIR`, or else in the user's cache directory, such as `~/.cache/ghrs-recsys`. If that is
    not writable, new entries go to `RECSYS_CACHE_DIR`. If neither is, each process compiles what the cache lacks.

    Parameters
    ----------
    **options
        Keyword arguments of `numba.njit`.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(nogil=True, **options)(function)
        if Path(function.__code__.co_filename).is_file():
            dispatcher._cache = _KernelCache(function, options)  # what `cache=True` assigns; numba has no public hook
        else:  # a notebook cell or a zip member, whose source only numba can locate
            with suppress(RuntimeError):
                dispatcher.enable_caching()
        return dispatcher

    return decorate


class _KernelCache(NullCache):
    """One file per kernel, signature and CPU. numba's own index file would race between concurrent writers."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        code, package = function.__code__, function.__globals__.get("__package__") or ""
        stamp = compute_source_stamp(Path(code.co_filename), package)
        self._function = function
        self._identity = (
            function.__module__,
            function.__qualname__,
            code.co_firstlineno,
            stamp,
            _format_options(options),
        )

    def load_overload(self, signature: Any, target_context: Any) -> CompileResult | None:
        target_context.refresh()
        file_name = self._get_file_name(signature, target_context.codegen())
        for directory in filter(None, (_get_shared_directory(), _find_writable_directory())):
            try:
                stored_signature, payload = pickle.loads((directory / file_name).read_bytes())
            except OSError, EOFError, pickle.UnpicklingError, ImportError, AttributeError:
                continue
            if stored_signature == signature:  # two classes of named tuples may have one name
                return CompileResult._rebuild(target_context, *payload)
        return None

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.lifted or result.library.has_dynamic_globals or not (directory := _find_writable_directory()):
            return
        try:
            with tempfile.NamedTemporaryFile(dir=directory, suffix=".tmp", delete_on_close=False) as file:
                file.write(dumps((signature, result._reduce())))
                file.close()
                Path(file.name).chmod(0o644)  # a container may run as another user than the one that built its image
                Path(file.name).replace(directory / self._get_file_name(signature, result.codegen))
        except OSError as error:
            logger.debug(f"The kernel {self._function.__qualname__} was not cached: {error}")

    def _get_file_name(self, signature: Any, codegen: Any) -> str:
        versions = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
        target = (codegen.magic_tuple(), numba.config.BOUNDSCHECK, int(numba.config.OPT))
        digest = hashlib.sha256(repr((self._identity, versions, target, str(signature))).encode())
        if closure := self._function.__closure__:
            digest.update(dumps([cell.cell_contents for cell in closure]))
        return f"{self._function.__name__.strip('<>')}-{digest.hexdigest()[:32]}.nbc"


def _format_options(options: dict[str, Any]) -> str:
    """The order of a set, such as `fastmath`'s flags, differs between processes."""
    return repr(
        {name: sorted(value) if isinstance(value, set | frozenset) else value for name, value in options.items()}
    )


def _get_shared_directory() -> Path:
    return Path(numba.config.CACHE_DIR or user_cache_dir("ghrs-recsys", appauthor=False), "kernels")


@cache
def _find_writable_directory() -> Path | None:
    for get_directory in (_get_shared_directory, lambda: create_cache_directory("kernels")):
        with suppress(OSError):
            (directory := get_directory().absolute()).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            return directory
    return None
