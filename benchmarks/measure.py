"""Time and peak memory of functions and commands, and tables of them."""

import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

BIN_DIRECTORY = Path(sys.executable).parent
_EXCLUDED_PREFIXES = ("MLFLOW", "RECSYS_CACHE", "PYTHONDONTWRITEBYTECODE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(_EXCLUDED_PREFIXES)}
ENVIRONMENT |= {"PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}", "MLFLOW_DISABLE_TELEMETRY": "true"}


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: int


def measure_seconds(function: Callable[[], Any], min_total_seconds: float = 1.0) -> tuple[float, Any]:
    """Repeat the call for at least `min_total_seconds`, and return the median duration and the last result."""
    durations: list[float] = []
    while sum(durations) < min_total_seconds:
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations), result


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """Return the result of a call in a new process, and that process's peak memory in MB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call_and_measure_memory, function, *arguments).result()


def _call_and_measure_memory(function: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def import_and_run_suite(name: str) -> None:
    import_module(f"benchmarks.{name}").run_suite()


def run_command(
    directory: str | Path, *arguments: str, expect_failure: bool = False, **environment: str
) -> ResourceUsage:
    """Run a command in `directory`. The memory is the peak of its largest process."""
    log_path = Path(directory) / "output.txt"
    start_time = time.perf_counter()
    with log_path.open("w") as output:
        command = [BIN_DIRECTORY / "luigi", "--module", "workflows", *arguments]
        process = subprocess.Popen(command, cwd=directory, env=ENVIRONMENT | environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    if bool(status) != expect_failure:
        exit_code = os.waitstatus_to_exitcode(status)
        raise RuntimeError(f"{' '.join(arguments)} exited with code {exit_code}:\n{log_path.read_text()[-2000:]}")
    return ResourceUsage(time.perf_counter() - start_time, usage.ru_maxrss // 1024)


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Print a Markdown table, each row as it is measured. Floats are rounded to three significant digits."""
    header = list(header)
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
