"""Whole commands, from start to exit: in an empty directory, and then again with everything cached."""

from tempfile import TemporaryDirectory

from benchmarks import inputs
from benchmarks.measure import print_table, run_command

EVALUATIONS = ("EvaluateGHRS", "EvaluateFCNHSMRA", "EvaluateHybrid")
CASES = [
    *((command, name) for name in inputs.REAL_DATASETS for command in EVALUATIONS),
    *((command, "ml-100k") for command in ("Compare", "ReproducePapers")),
    ("Train", "ml-100k"),
    ("Train", "ml-1m"),
]


def measure_row(command: str, name: str) -> list:
    fold_options = ["--folds", "1"] * (name == "book-crossing" or (command, name) == ("EvaluateHybrid", "ml-1m"))
    with TemporaryDirectory() as directory:
        cold, cached = (run_command(directory, command, *inputs.get_cli_options(name), *fold_options) for _ in range(2))
    return [" ".join([command, *fold_options]), name, *cold, cached.seconds]


def run_suite() -> None:
    for command in EVALUATIONS:
        measure_row(command, "demo")  # compiles
    print_table(
        "Commands", ["Command", "Data", "Cold s", "Peak MB", "Cached s"], (measure_row(*case) for case in CASES)
    )
