"""GHRS gives the same result with and without the CPU's vector instructions."""

import os
import subprocess
import sys

import numpy as np

from recsys import GHRS

SCALAR_ENVIRONMENT = {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE", "OPENBLAS_CORETYPE": "Nehalem"}


def fit_and_predict(dataset, optimizer):
    model = GHRS(optimizer=optimizer).fit(dataset)
    return {"prediction": model.estimate(model.data.pairs), "centers": model.centers, **model.encoder}


def test_result_is_independent_of_vector_instructions(tmp_path, pytestconfig):
    # rmsprop and nadam amplify rounding errors the most.
    optimizers = ["adam", "rmsprop", "nadam"]
    script = f"""
import numpy as np
from tests.recsys.models.ghrs.test_determinism import fit_and_predict
for optimizer in {optimizers}:
    np.savez(optimizer, **fit_and_predict("demo", optimizer))
"""
    environment = os.environ | SCALAR_ENVIRONMENT | {"PYTHONPATH": str(pytestconfig.rootpath)}
    process = subprocess.run(
        [sys.executable, "-W", "default", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    # Also covers library noise from Python: warnings, and triton's leak report at exit.
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    for optimizer in optimizers:
        with np.load(tmp_path / f"{optimizer}.npz") as actual:
            for name, expected in fit_and_predict("demo", optimizer).items():
                np.testing.assert_allclose(actual[name], expected, rtol=0, atol=1e-12, err_msg=f"{optimizer} {name}")
