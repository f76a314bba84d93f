"""The hybrid compared with myFM, the most accurate peer. myFM has one thread; the hybrid runs with all and with one."""

import os
from collections.abc import Iterator
from unittest.mock import patch

from benchmarks.measure import print_table
from benchmarks.models import HEADER, measure_row

FOLD_COUNTS = {"ml-100k": 5, "ml-1m": 1}


def iterate_rows() -> Iterator[list]:
    for name, fold_count in FOLD_COUNTS.items():
        for model_spec in ("hybrid", "hybrid(samples=12)"):
            yield [*measure_row(name, model_spec, fold_count), "all"]
        with patch.dict(os.environ, RECSYS_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1"):
            for model_spec in ("hybrid", "myfm"):
                yield [*measure_row(name, model_spec, fold_count), "1"]


def run_suite() -> None:
    print_table(
        "Beside myFM: ML-100K's five folds and ML-1M's first, seconds per fold", [*HEADER, "Threads"], iterate_rows()
    )
