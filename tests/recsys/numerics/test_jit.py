"""The kernel cache: invalidation across modules, and installations without a writable cache directory."""

import os
import shutil
import subprocess
import sys

import pytest

KERNEL_SOURCE = """
from recsys.numerics.jit import compile_kernel

@compile_kernel()
def double(value):
    return 2 * value

print(double(21))
"""


@pytest.mark.parametrize(("cache_directory", "is_cached"), [("cache", True), ("file/cache", False)])
def test_kernel_runs_from_read_only_install_without_home(tmp_path, pytestconfig, cache_directory, is_cached):
    (tmp_path / "kernel.py").write_text(KERNEL_SOURCE)
    # Permissions do not restrict root, but nobody can create a directory where a file is.
    for name in ("__pycache__", "file"):
        (tmp_path / name).touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    environment |= {
        "HOME": str(tmp_path / "file"),
        "RECSYS_CACHE_DIR": cache_directory,
        "PYTHONPATH": str(pytestconfig.rootpath),
    }
    process = subprocess.run(
        [sys.executable, "kernel.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (process.stdout, process.stderr) == ("42\n", "")
    assert bool(list(tmp_path.glob("cache/kernels/*.nbc"))) == is_cached


KERNEL_HEADER = "from recsys.numerics.jit import compile_kernel\n@compile_kernel()\n"
INTRINSIC_SOURCE = """
from numba import extending, types

@extending.intrinsic
def get_value(typing_context):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 1)
"""
# Each dependency is reached through a kernel in an intermediate module.
DEPENDENCIES = {
    "constant": ("VALUE = 1\n", "VALUE", "VALUE"),
    "kernel": (KERNEL_HEADER + "def get_value(): return 1\n", "get_value", "get_value()"),
    "intrinsic": (INTRINSIC_SOURCE, "get_value", "get_value()"),
}
CALL_SCRIPT = """
import importlib, sys
for name in sys.argv[1:]:
    kernel = importlib.import_module(f"project.{name}_caller").call
    print(kernel(), "cached" if kernel.stats.cache_hits else "compiled")
"""


def test_editing_a_dependency_recompiles_only_its_callers(tmp_path, pytestconfig):
    package = tmp_path / "project"
    package.mkdir()
    (package / "unrelated_caller.py").write_text(KERNEL_HEADER + "def call(): return 0\n")
    for name, (source, imported_name, expression) in DEPENDENCIES.items():
        (package / f"{name}.py").write_text(source)
        (package / f"{name}_callee.py").write_text(
            f"from project.{name} import {imported_name}\n{KERNEL_HEADER}def callee(): return {expression}\n"
        )
        (package / f"{name}_caller.py").write_text(
            f"from project.{name}_callee import callee\n{KERNEL_HEADER}def call(): return callee()\n"
        )

    def call_kernels():
        command = [sys.executable, "-c", CALL_SCRIPT, "unrelated", *DEPENDENCIES]
        environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath), "NUMBA_CACHE_DIR": str(tmp_path / "jit")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).splitlines()

    assert call_kernels() == ["0 compiled", *["1 compiled"] * 3]
    for name, (source, _, _) in DEPENDENCIES.items():
        # Another file size invalidates Python's bytecode, whose time stamp has a resolution of one second.
        (package / f"{name}.py").write_text(source.replace("1", "20"))
    assert call_kernels() == ["0 cached", *["20 compiled"] * 3]
    assert call_kernels() == ["0 cached", *["20 cached"] * 3]


def test_copy_of_the_source_shares_the_cache_unless_the_cpu_differs_or_the_entry_is_damaged(tmp_path, pytestconfig):
    (tmp_path / "original/project").mkdir(parents=True)
    (tmp_path / "original/project/only_caller.py").write_text(KERNEL_HEADER + "def call(): return 7\n")
    shutil.copytree(tmp_path / "original", tmp_path / "copy")

    def call_kernel(directory, **variables):
        variables |= {"PYTHONPATH": str(pytestconfig.rootpath), "NUMBA_CACHE_DIR": str(tmp_path / "jit")}
        command = [sys.executable, "-c", CALL_SCRIPT, "only"]
        return subprocess.check_output(command, cwd=tmp_path / directory, env=os.environ | variables, text=True)

    assert call_kernel("original") == "7 compiled\n"
    (entry,) = tmp_path.glob("jit/kernels/*")
    assert call_kernel("copy", NUMBA_CPU_NAME="generic") == "7 compiled\n"
    assert call_kernel("copy") == "7 cached\n"
    entry.write_bytes(entry.read_bytes()[:100])
    assert call_kernel("copy") == "7 compiled\n"
