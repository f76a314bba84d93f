"""The table that every format is opened as. Rows leave it only through `drop_rows`, which counts them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from recsys.errors import UserError
from recsys.readers.values import Column
from recsys.utils.formatting import format_count


class TableSpec(NamedTuple):
    """What a reader expects of its table."""

    get_role: Callable[[str], str | None]  # the role that a header cell names, if the reader looks for it
    max_rows: int
    is_other_id: Callable[[str], bool] | None = None  # for a side table: whether a cell names the other id column

    @property
    def is_side_table(self) -> bool:
        return self.is_other_id is not None


@dataclass(frozen=True, eq=False)
class Table:
    """Columns that are converted on first use, and that can locate a value in the source."""

    origin: str
    names: list[str]
    load_cells: Callable[[int], pa.Array | pa.ChunkedArray]  # all source rows of a column
    locate_source_row: Callable[[int], str]  # such as "line 3"
    source_indices: np.ndarray  # of the rows that are not dropped
    has_header: bool = True
    remarks: tuple[str, ...] = ()  # choices made for the user, such as the sheet or the encoding
    index_column: int | None = None  # the unnamed index of a DataFrame
    dropped_counts: tuple[tuple[str, int], ...] = ()
    _columns: dict[int, Column] = field(default_factory=dict, init=False)

    @classmethod
    def from_columns(
        cls,
        origin: str,
        names: list[str] | None,
        shape: tuple[int, int],
        load_cells: Callable[[int], pa.Array | pa.ChunkedArray],
        locate_source_row: Callable[[int], str],
    ) -> Self:
        """Create a table of `shape` (row_count, column_count). Column labels 0, 1, 2... are not a header."""
        if not shape[0]:
            raise UserError(f"There are no rows in {origin}.")
        has_header = names is not None and not is_numbered(list(filter(None, names)))
        names = names or [f"column {index + 1}" for index in range(shape[1])]
        return cls(origin, names, load_cells, locate_source_row, np.arange(shape[0], dtype=np.int32), has_header)

    def __len__(self) -> int:
        return len(self.source_indices)

    @property
    def source_row_count(self) -> int:
        return len(self) + sum(count for _, count in self.dropped_counts)

    def get_column(self, index: int) -> Column:
        if index not in self._columns:
            cells, origin, rows, locate = (
                self.load_cells(index),
                self.origin,
                self.source_indices,
                self.locate_source_row,
            )
            self._columns[index] = Column(
                self.names[index],
                cells.take(rows) if self.dropped_counts else cells,
                lambda row: f"{origin}, {locate(int(rows[row]))}",
            )
        return self._columns[index]

    def drop_rows(self, mask: np.ndarray, reason: str) -> Self:
        """Return the table without the rows of `mask`. `reason` continues "3 rows", as in "with no rating"."""
        if not (count := int(mask.sum())):
            return self
        if count == len(self):
            raise UserError(f"No usable row is left in {self.origin}: it has {format_count(count, 'row')} {reason}.")
        dropped_counts = (*self.dropped_counts, (reason, count))
        return replace(self, source_indices=self.source_indices[~mask], dropped_counts=dropped_counts)

    def add_remark(self, remark: str) -> Self:
        table = replace(self, remarks=(*self.remarks, remark))
        table._columns.update(self._columns)
        return table

    def describe_rows(self, merged_count: int = 0, merge_rule: str = "") -> list[str]:
        """Return the remarks and, unless all rows are kept, the number of rows read, kept, dropped and merged."""
        parts = [f"{format_count(count, 'row')} {reason} dropped" for reason, count in self.dropped_counts]
        if merged_count:
            parts.append(f"{format_count(merged_count, 'repeated row')} merged{merge_rule}")
        accounting = f"{self.source_row_count:,} rows read: {len(self) - merged_count:,} kept, {', '.join(parts)}"
        return [*self.remarks, *([accounting] if parts else [])]

    def format_names(self) -> str:
        return ", ".join(name or "(unnamed)" for name in self.names[:30])


def is_numbered(names: list[str], start: int = 0) -> bool:
    """Return whether `names` are consecutive integers, as pandas writes above unnamed columns."""
    return names == [str(start + index) for index in range(len(names))]
