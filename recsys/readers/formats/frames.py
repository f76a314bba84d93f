"""Typed tables: DataFrames, and Parquet files and directories."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow import parquet

from recsys.errors import UserError
from recsys.readers.formats import limits
from recsys.readers.formats.table import Table, TableSpec
from recsys.readers.paths import list_parquet_parts
from recsys.readers.values import format_cells

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_frame(frame: pd.DataFrame, spec: TableSpec, origin: str) -> Table:
    """Named index levels become the first columns. A side table's unnamed index becomes the last, as it may be ids."""
    limits.check_limit(len(frame), spec.max_rows, "rows", origin)
    labels = frame.index
    levels = [name for name in labels.names if name is not None and name not in frame.columns]
    columns = [*map(labels.get_level_values, levels), *(values for _, values in frame.items())]
    names = [str(name).strip() for name in (*levels, *frame.columns)]
    has_id_index = spec.is_side_table and labels.names == [None] and not _is_row_numbers(labels)
    if has_id_index:
        columns, names = [*columns, labels], [*names, ""]
    table = Table.from_columns(
        origin,
        names,
        (len(frame), len(names)),
        lambda index: _convert_to_arrow(pd.Series(columns[index])),
        lambda row: f"index {labels[row]}",
    )
    return replace(table, index_column=len(names) - 1) if has_id_index else table


def open_parquet(path: Path, spec: TableSpec) -> Table:
    """Read through pandas, whose metadata holds indexes and periods. Partition values are read as strings."""
    pa.array(pd.array([], "period[D]"))  # makes pandas register its Arrow types; else a period is read as an integer
    frames, row_count = [], 0
    for part in list_parquet_parts(path) or [path]:
        try:
            with parquet.ParquetFile(part) as file:
                row_count += file.metadata.num_rows
                limits.check_limit(row_count, spec.max_rows, "rows", path.name)
                frame = file.read(use_threads=False).to_pandas(
                    use_threads=False, date_as_object=False, types_mapper=_get_lossless_dtype
                )
        except pa.ArrowException, OSError:
            raise UserError(f"{part.name} is a corrupt or truncated Parquet file. Copy it again.") from None
        partitions = (unquote(name).split("=", 1) for name in part.relative_to(path).parts[:-1])
        frames.append(frame.assign(**{key: "" if value == _NULL_PARTITION else value for key, value in partitions}))
        if set(frames[-1].columns) != set(frames[0].columns):
            raise UserError(f"{part.name} has other columns than the first file of {path.name}. Select one file.")
    has_row_numbers = all(frame.index.names == [None] and _is_row_numbers(frame.index) for frame in frames)
    table = open_frame(pd.concat(frames, ignore_index=has_row_numbers), spec, path.name)
    return replace(table, locate_source_row=lambda row: f"row {row + 1}")


def _get_lossless_dtype(arrow_type: pa.DataType) -> pd.ArrowDtype | None:
    """By default, integers with nulls would become floats."""
    return pd.ArrowDtype(arrow_type) if pa.types.is_integer(arrow_type) else None


def _is_row_numbers(labels: pd.Index) -> bool:
    is_integer = pd.api.types.is_integer_dtype(labels) and not labels.hasnans
    return is_integer and np.array_equal(np.sort(labels.to_numpy()), np.arange(len(labels)))


def _convert_to_arrow(values: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(values.dtype, pd.ArrowDtype):
        return pa.array(values.array)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    dtype = getattr(values.dtype, "categories", values).dtype
    is_mixed = pd.api.types.is_object_dtype(dtype) and pd.api.types.infer_dtype(values) != "string"
    if is_mixed or isinstance(dtype, pd.IntervalDtype | pd.PeriodDtype | pd.SparseDtype):
        return pa.array(format_cells(list(values)), pa.string())
    return pa.array(values)
