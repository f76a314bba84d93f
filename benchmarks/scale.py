"""Ten times ML-1M, a large catalog, and the errors for inputs above the limits."""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import inputs, models
from benchmarks.commands import EVALUATIONS
from benchmarks.measure import measure_seconds, print_table, run_command, run_in_subprocess
lazy from recsys import load_dataset


def measure_loading(path: str) -> float:
    load_dataset("demo")
    return measure_seconds(lambda: load_dataset(path))[0]


def measure_large_inputs(directory: str) -> Iterator[list]:
    data_options = run_in_subprocess(inputs.write_ratings, "10M generated", directory)[0]
    yield ["Reading ML-1M", *run_in_subprocess(measure_loading, "ml-1m")]
    yield ["Reading 10M ratings", *run_in_subprocess(measure_loading, data_options[1])]
    for command in EVALUATIONS:
        yield [f"{command}, 10M ratings, one fold", *run_command(directory, command, *data_options, "--folds", "1")]
    data_options = run_in_subprocess(inputs.write_ratings, "100,000 items", directory)[0]
    yield ["Train, 10,000 users x 100,000 items", *run_command(directory, "Train", *data_options, "--out", "model")]
    yield ["Recommend for all of them", *run_command(directory, "Recommend", "--model-dir", "model", "--out", "lists")]


def measure_limit_errors(directory: str) -> Iterator[list]:
    cases = {
        "51 million rows": ("EvaluateHybrid", (f"{user},1,5\n" * 1000 for user in range(51_000))),
        "GHRS, 2 million users of one item": ("EvaluateGHRS", (f"{user},1,5\n" for user in range(2_000_000))),
        "FCNHSMRA, the same": ("EvaluateFCNHSMRA", (f"{user},1,5\n" for user in range(2_000_000))),
    }
    for label, (command, lines) in cases.items():
        with (Path(directory) / "huge.csv").open("w") as file:
            file.writelines(lines)
        usage = run_command(directory, command, "--dataset", "huge.csv", "--folds", "1", expect_failure=True)
        yield [label, *usage, re.findall(r"Error: (.*)", (Path(directory) / "output.txt").read_text())[0]]


def run_suite() -> None:
    names = ("ml-1m", "1M generated", "10M generated")
    print_table("The hybrid, one fold in Python", models.HEADER, (models.measure_row(name, "hybrid") for name in names))
    with TemporaryDirectory() as directory:
        print_table("Large inputs", ["Job", "Seconds", "Peak MB"], measure_large_inputs(directory))
        print_table("Refusals", ["Input", "Seconds", "Peak MB", "Message"], measure_limit_errors(directory))
