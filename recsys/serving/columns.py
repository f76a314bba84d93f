"""Read the columns of a request, whose cells are JSON values."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from recsys.errors import UserError
from recsys.readers.values import normalize_text
from recsys.serving.limits import MAX_ID_LENGTH, MAX_TEXT_LENGTH, check_length

ID_TYPES = (str, int, float)
SCALAR_TYPES = (*ID_TYPES, bool, type(None))

# The cells of each column that has a value. None is a missing cell.
type Columns = dict[str, list[Any]]


def read_columns(request: pd.DataFrame) -> Columns:
    """Convert to lists once: each pandas operation on a small request costs a share of the whole response."""
    columns = {
        name: [None if _is_missing(cell) else cell for cell in cells.tolist()] for name, cells in request.items()
    }
    return {str(name): cells for name, cells in columns.items() if any(cell is not None for cell in cells)}


def read_ids(values: Iterable[object], name: str) -> list[str]:
    ids = []
    for value in values:
        if not isinstance(value, ID_TYPES):
            raise UserError(f'Each {name} must be a string, such as "50", got {type(value).__name__}.')
        ids.append(normalize_text(value))
        check_length(ids[-1], MAX_ID_LENGTH, f"Each {name}")
    return ids


def list_user_cells(columns: Columns, name: str) -> list[tuple[str, Any]]:
    """Return the user and the cell of each row that has one in the column `name`."""
    return [
        (user, cell) for user, cell in zip(columns["user"], columns.get(name, ()), strict=False) if cell is not None
    ]


def check_array(cell: object, description: str, example: str) -> None:
    if not isinstance(cell, list | tuple | np.ndarray):
        raise UserError(f"{description} must be an array, such as {example}.")


def check_object(cell: object, value_types: tuple[type, ...], description: str, example: str) -> None:
    if not isinstance(cell, dict) or not all(type(value) in value_types for value in cell.values()):
        raise UserError(f"{description} must be an object of scalar values, such as {example}.")
    for key, value in cell.items():
        check_length(str(key), MAX_ID_LENGTH, "A key")
        check_length(str(value), MAX_TEXT_LENGTH, "A value")


def _is_missing(cell: object) -> bool:
    return cell is None or cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and cell != cell)
