"""Validation and dispatch of a served model's requests."""

from recsys.serving.requests import handle_request
from recsys.serving.warm_up import compile_kernels

# The entry point stored in each logged MLflow model imports these names.
__all__ = ["answer", "compile_kernels"]

answer = handle_request
