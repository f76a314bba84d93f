"""Run the selected suites and print their tables as Markdown."""

import argparse
import os
import platform

from benchmarks.measure import import_and_run_suite, run_in_subprocess
from recsys.utils.environment import get_thread_count

SUITES = (
    "accuracy",
    "ablation",
    "centralities",
    "models",
    "myfm",
    "commands",
    "sweep",
    "recommending",
    "lists",
    "serving",
    "scale",
    "ranking",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Needs the peers and dev extras, RECSYS_DATA_DIR, and an otherwise idle Linux machine.",
    )
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; default: all, in about three hours")
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"unknown suite {', '.join(unknown)}")
    if not os.environ.get("RECSYS_DATA_DIR"):
        parser.error("set RECSYS_DATA_DIR to the directory of data sets that docs/benchmarks.md lists")
    print(f"{platform.machine()}, {get_thread_count()} threads, Python {platform.python_version()}", flush=True)
    for suite in suites:
        # A child inherits its parent's peak memory, so each suite runs in its own process.
        run_in_subprocess(import_and_run_suite, suite)


if __name__ == "__main__":
    main()
