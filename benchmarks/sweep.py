"""The papers' whole grid on ML-100K: 9 alphas x 7 optimizers x 8 values of K x 5 folds."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import measure_seconds, print_table, run_command
from recsys.persistence.bundle import read_metadata
lazy from benchmarks import inputs
lazy from recsys import GHRS, cross_validate

GRID = {
    "alpha": [0.002, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.02, 0.025, 0.03],
    "optimizer": ["adam", "adagrad", "adadelta", "rmsprop", "adamax", "nadam", "sgd"],
    "k": [2, 4, 6, 8, 10, 15, 20, 30],
}
POINT_COUNT = 9 * 7 * 8


def report_single_point() -> None:
    data = inputs.load_data("ml-100k")
    cross_validate(GHRS(k=8), data, folds=1, ranking=False)
    seconds, _ = measure_seconds(lambda: cross_validate(GHRS(k=8), data, ranking=False))
    total = f"{POINT_COUNT} x {seconds:.2f} = {POINT_COUNT * seconds:.0f} s"
    print(f"\nEach point from nothing in one Python process: {total}")


def iterate_rows() -> Iterator[list]:
    for workers in (1, 2):
        with TemporaryDirectory() as directory:
            arguments = ("Sweep", "--grid", json.dumps(GRID), "--workers", str(workers))
            usage = run_command(directory, *arguments, RECSYS_THREADS="1")
            stage_seconds = sum(
                read_metadata(path)["stage"]["seconds"] for path in Path(directory).glob("*/stages/*/*.npz")
            )
            overhead_share = 1 - stage_seconds / workers / usage.seconds
            yield [f"{workers} x 1 thread", *usage, f"{overhead_share:.0%}", run_command(directory, *arguments).seconds]


def run_suite() -> None:
    print_table("Sweeps", ["Workers", "Seconds", "Peak MB", "Outside stages", "Cached s"], iterate_rows())
    with TemporaryDirectory() as directory:
        seconds = run_command(directory, "EvaluateGHRS", "--k", "8").seconds
    print(f"\nEach point from nothing as a command: {POINT_COUNT} x {seconds:.1f} = {POINT_COUNT * seconds:.0f} s")
    report_single_point()
