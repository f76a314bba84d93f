"""The entry point that MLflow copies into each logged model, and runs to serve it.

A copy may run against a later release, so it imports only public names and those of `recsys.serving`.
"""

import csv
import gc
import io
import json
import sys
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from recsys import UserError, load_model
from recsys.serving import answer, compile_kernels

_SERVER_MODULE = "mlflow.pyfunc.scoring_server"
_ROW_FORMATS = ("dataframe_records", "dataframe_split", "instances", "inputs")


class Served(PythonModel):
    def load_context(self, context: Any) -> None:
        self.model = load_model(context.artifacts["model"])
        compile_kernels(self.model)
        if f"{_SERVER_MODULE}.app" in sys.modules:  # this process is a server of this model alone
            server: Any = sys.modules[_SERVER_MODULE]
            server.invocations = partial(decode_and_invoke, server.invocations)
            gc.freeze()  # a full collection of the libraries' objects would stall all requests

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return answer(self.model, model_input, params or {})
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def decode_and_invoke(invoke: Callable[..., Any], body: Any, content_type: str | None, model: Any, schema: Any) -> Any:
    """Decode a request body for MLflow's handler, which has no option or hook for any of these conversions."""
    content_type = content_type or ""
    media_type, separator, parameters = content_type.partition(";")
    try:
        if media_type.strip() == "text/csv":
            body = _decode_csv(body, schema.input_names())
            content_type = f"application/json{separator}{parameters}"
        elif media_type.strip() == "application/json":
            body = _decode_json(body, schema.input_names())
    except (ValueError, TypeError, RecursionError, csv.Error) as error:
        message = f"The body must be valid JSON or CSV in UTF-8, with rows of named values: {error}."
        raise MlflowException.invalid_parameter_value(message) from None
    return invoke(body, content_type, model, schema)


def _decode_csv(body: bytes, input_names: Collection[str]) -> dict[str, Any]:
    """MLflow would read the ids NA and null as missing values."""
    lines = filter(None, csv.reader(io.StringIO(body.decode("utf-8-sig"), newline="")))
    header, rows = next(lines, []), [[cell or None for cell in line] for line in lines]
    return {"dataframe_records": _convert_to_records(header, rows, input_names)}


def _decode_json(body: bytes, input_names: Collection[str]) -> Any:
    """Return records with known keys only.

    MLflow would allocate a cell for each row and each unknown name, and pad each string to the longest of its array.
    Both take memory that is quadratic in the size of the body.
    """
    if not isinstance(request := json.loads(body), dict):
        return body
    params = request.get("params")
    if isinstance(params, dict):
        for name in ("exclude", "candidates"):
            if isinstance(ids := params.get(name), list):
                params[name] = np.fromiter((str(value) if type(value) is int else value for value in ids), object)
        for name in ("request_time", "new_items"):
            if isinstance(params.get(name), int | float | dict):  # the signature can declare only text
                params[name] = json.dumps(params[name])
    match [(key, request[key]) for key in _ROW_FORMATS if key in request]:
        case [("dataframe_split", {"columns": list(header), "data": list(rows)})]:
            records = _convert_to_records(header, rows, input_names)
        case [("dataframe_records" | "instances" | "inputs", list(rows))]:
            records = [{name: row[name] for name in input_names if name in row} for row in rows]
        case [("inputs" | "instances", dict(columns))]:
            columns = {name: columns[name] for name in input_names if name in columns}
            is_columnar = any(isinstance(columns.get(name), list) for name in ("user", "item", "similar_to"))
            records = pd.DataFrame(columns, dtype=object).to_dict("records") if is_columnar else [columns]
        case _:
            return request
    return {"dataframe_records": records, "params": params}


def _convert_to_records(header: list[Any], rows: list[Any], input_names: Collection[str]) -> list[dict[str, Any]]:
    if not all(isinstance(row, list) and len(row) <= len(header) for row in rows):
        raise ValueError(f"each row must be an array of at most {len(header)} values, one per column name")
    indices = {name: header.index(name) for name in input_names if name in header}
    return [{name: row[index] for name, index in indices.items() if index < len(row)} for row in rows]


set_model(Served())
