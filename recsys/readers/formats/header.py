"""Find the header and the first data row among the first rows of a text file or sheet."""

from statistics import median_high
from typing import NamedTuple

import numpy as np

from recsys.errors import UserError
from recsys.readers.formats.table import Table, TableSpec, is_numbered
from recsys.readers.values import is_number
from recsys.utils.formatting import format_count

SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30


class Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def values(self) -> list[str]:
        """The cells that are not blank."""
        return [cell.strip() for cell in self.cells if cell.strip()]


class Layout(NamedTuple):
    names: list[str] | None
    first_line: int  # of the data
    width: int
    title_count: int  # non-blank rows above the table


def find_layout(records: list[Record], spec: TableSpec, origin: str) -> Layout:
    """Return the layout of a table whose first non-blank rows are `records`."""
    if not records:
        raise UserError(f"{origin} is empty. Export it again.")
    header_index = _find_known_header(records, spec)
    first_index = _find_first_wide_row(records) if header_index is None else header_index
    first, rest = records[first_index], records[first_index + 1 :]
    width = _infer_width(first, rest)
    if header_index is None and not _is_header(first, rest, spec):
        return Layout(None, first.line, width, first_index)
    if not rest:
        raise UserError(f"{origin} has a header but no rows. Export it again.")
    return Layout([cell.strip() for cell in first.cells[:width]], rest[0].line, width, first_index)


def apply_layout(table: Table, layout: Layout) -> Table:
    """Record the title rows, and drop a first row of column numbers such as `0,1,2` unless it resembles the data."""
    if layout.title_count:
        table = table.add_remark(f"{format_count(layout.title_count, 'title row')} above the table skipped")
    if layout.names is not None or min(layout.width, len(table)) < 2:
        return table
    first_row = [table.get_column(index).get_text(0) for index in range(layout.width)]
    if not (is_numbered(first_row) or (is_numbered(first_row, 1) and len(table) > 10)):
        return table
    columns = [table.get_column(index) for index in range(layout.width)]
    # Ids that start at 0 or 1 recur in their column, and a column with 4.0 would not have 2.
    id_count = 1 if first_row[0] == "0" else 2
    has_recurring_id = any(np.count_nonzero(column.distinct.codes == 0) > 1 for column in columns[:id_count])
    has_floats = any(text.endswith(".0") for text in columns[-1].get_sample())
    if has_recurring_id and not has_floats:
        return table.add_remark(f"the first row ({', '.join(first_row)}) is read as data, not as column numbers")
    return table.drop_rows(table.source_indices == 0, f"of column numbers ({', '.join(first_row)})")


def _find_known_header(records: list[Record], spec: TableSpec) -> int | None:
    typical_width = median_high(len(record.values) for record in records)
    best_index, best_score = None, (0, 0)
    for index, record in enumerate(records[:_MAX_TITLE_ROWS]):
        known_count = sum(spec.get_role(value) is not None for value in record.values)
        is_full, score = len(record.values) >= typical_width, (known_count, len(record.values))
        if (known_count > 1 or (known_count and is_full)) and score > best_score:
            best_index, best_score = index, score
        elif is_full and any(map(is_number, record.values)):
            break
    return best_index


def _find_first_wide_row(records: list[Record]) -> int:
    for index, record in enumerate(records[:_MAX_TITLE_ROWS]):
        is_comment = record.cells[0].startswith("#") and not any(map(is_number, record.values))
        if len(record.values) > 1 and not is_comment:
            return index
    return 0


def _is_header(first: Record, rest: list[Record], spec: TableSpec) -> bool:
    if is_numbered(first.values) and (len(first.values) > 3 or not first.cells[0]):
        return True
    if any(map(is_number, first.values)):
        return False
    return spec.is_side_table or any(is_number(value) for record in rest[:5] for value in record.values)


def _infer_width(first: Record, rest: list[Record]) -> int:
    """Return the first row's width, without the empty cells of trailing separators that other rows lack."""
    min_width = max(number for number, cell in enumerate(first.cells, 1) if cell.strip())
    return max(min_width, min(len(first.cells), median_high(len(record.cells) for record in rest or [first])))
