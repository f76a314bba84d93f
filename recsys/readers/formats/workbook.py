"""A sheet of a workbook as a table of strings."""

import io
import re
import zipfile
import zlib
from functools import reduce

import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineWorkbook

from recsys.errors import UserError, make_unknown_name_error
from recsys.readers.formats import limits
from recsys.readers.formats.header import SAMPLE_ROWS, Record, apply_layout, find_layout
from recsys.readers.formats.table import Table, TableSpec
from recsys.readers.values import format_cell

_MAX_EXACT_NUMBER = 1e15  # spreadsheets keep 15 digits
_MAX_EMPTY_CELLS = 5_000_000
_FILLED_CELL = re.compile(rb'[<:]c r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')


def open_workbook(data: bytes, spec: TableSpec, sheet: str | None, origin: str) -> Table:
    try:
        if data.startswith(b"PK"):
            _check_extent(data, origin)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            sheet = _select_sheet(workbook, spec, sheet, origin)
            records, sheet_count = _read_records(workbook, sheet), len(workbook.sheet_names)
    except CalamineError, zipfile.BadZipFile, zlib.error:
        raise UserError(
            f"{origin} cannot be opened as a workbook. If it is a zip archive, unpack it; else save it again."
        ) from None
    layout = find_layout(records[:SAMPLE_ROWS], spec, origin)
    rows = [record for record in records if record.line >= layout.first_line]
    table = Table.from_columns(
        origin,
        layout.names,
        (len(rows), layout.width),
        lambda index: pa.array([record.cells[index] for record in rows], pa.string()),
        lambda row: f"row {rows[row].line}",
    )
    return apply_layout(table.add_remark(f"sheet {sheet} (see `sheet`)") if sheet_count > 1 else table, layout)


def _check_extent(data: bytes, origin: str) -> None:
    """Reject a cell far from the others, since the parser allocates the whole rectangle that encloses them."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_limit(sum(member.file_size for member in archive.infolist()), limits.MAX_BYTES, "bytes", origin)
        for name in archive.namelist():
            if not (cells := _FILLED_CELL.findall(archive.read(name)) if "worksheets/" in name else []):
                continue
            last_column = max({column for column, _ in cells}, key=lambda column: (len(column), column))
            width, last_row = reduce(lambda total, letter: 26 * total + letter - 64, last_column, 0), int(cells[-1][1])
            if width * last_row > _MAX_EMPTY_CELLS + 10 * len(cells):
                raise UserError(
                    f"{origin} has a sheet with {len(cells):,} filled cells that extends to column "
                    f"{last_column.decode()} and row {last_row}. Delete the rows and columns outside the table."
                )


def _read_records(workbook: CalamineWorkbook, sheet: str, max_rows: int | None = None) -> list[Record]:
    rows = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False, nrows=max_rows)
    records = [Record(number, list(map(_format_sheet_cell, row))) for number, row in enumerate(rows, 1)]
    records = [record for record in records if record.values]
    margin = 0  # empty columns to the left of the table
    while records and not any(record.cells[margin].strip() for record in records):
        margin += 1
    return [Record(line, cells[margin:]) for line, cells in records]


def _format_sheet_cell(cell: object) -> str:
    """A long number shows only the digits that it has, so that it is rejected as an id."""
    return f"{cell:.14e}" if isinstance(cell, int | float) and abs(cell) >= _MAX_EXACT_NUMBER else format_cell(cell)


def _select_sheet(workbook: CalamineWorkbook, spec: TableSpec, sheet: str | None, origin: str) -> str:
    """Return `sheet`, or else the sheet whose header names the most roles."""

    def score_sheet(name: str) -> tuple[int, bool]:
        records = _read_records(workbook, name, SAMPLE_ROWS)
        if len(records) < 2:
            return -2, False
        header = find_layout(records, spec, origin).names or []
        if spec.is_other_id and any(map(spec.is_other_id, header)) and not spec.get_role(name):
            return -1, False
        roles = set(map(spec.get_role, header)) - {None}
        return len(roles) + len(roles & {"user", "item"}), spec.get_role(name) is not None

    names = workbook.sheet_names
    if len(names) == 1:
        return names[0]
    if sheet is not None:
        match = next((name for name in names if name.strip().casefold() == sheet.strip().casefold()), None)
        # The option applies to all tables, so a side table ignores a sheet that is absent or has the ratings.
        if match is not None and (not spec.is_side_table or score_sheet(match)[0] >= 0):
            return match
        if not spec.is_side_table:
            raise make_unknown_name_error(f"`sheet` of {origin}", sheet, names)
    scores = {name: score_sheet(name) for name in names}
    best_names = [name for name in names if scores[name] == max(scores.values())]
    if len(best_names) > 1 and scores[best_names[0]][0] > -2:
        raise UserError(f"{origin} has several sheets that fit: {', '.join(best_names)}. Select one with `sheet`.")
    return best_names[0]
