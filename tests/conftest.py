import gc
import os
from pathlib import Path

import pytest

lazy from recsys import load_dataset

gc.set_threshold(200_000, 50, 100)  # as in the commands: heavy imports take a third less time
if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers occupy every core, so BLAS's busy-waiting threads would only slow them.
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))


@pytest.fixture(scope="session")
def demo():
    return load_dataset("demo")


@pytest.fixture(scope="session")
def real_data():
    """`real_data("ml-100k")` returns that subdirectory of RECSYS_DATA_DIR; the test is skipped without it."""

    def get_directory(name):
        root = os.environ.get("RECSYS_DATA_DIR")
        if not root or not (Path(root) / name).is_dir():
            pytest.skip(f"needs {name} in RECSYS_DATA_DIR")
        return Path(root).resolve() / name

    return get_directory
