"""Delimited text: its encoding, its separator, its quoting, and its cells as strings."""

import codecs
import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import Self

import pyarrow as pa
from pyarrow import csv as arrow_csv
lazy import chardet

from recsys.errors import UserError
from recsys.readers.formats import limits
from recsys.readers.formats.header import SAMPLE_ROWS, Record, apply_layout, find_layout
from recsys.readers.formats.table import Table, TableSpec
from recsys.readers.values import is_number
from recsys.utils.formatting import format_count

_DOUBLE_COLON = "\x1f"  # replaces "::", since the parsers take one character
_SEPARATORS = (_DOUBLE_COLON, "\t", ";", ",", "|", " ")  # on a tie, the earlier one is used
_SPACE_WEIGHT = 0.6  # prose and dates contain spaces too
_SAMPLE_BYTES = 1 << 18
_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250", "cp1251", "cp1252", "gb18030", "cp932")
_MARKUP_PREFIXES = (b'{"', b"[{", b"{\n", b"[\n", b"<!doctype", b"<html", b"<?xml")
_field_limit_lock = threading.Lock()


def open_text(data: bytes, spec: TableSpec, encoding: str | None, origin: str) -> Table:
    data, encoding = _convert_to_utf8(data, encoding, origin)
    if data[:100].lstrip().lower().startswith(_MARKUP_PREFIXES):
        raise UserError(f"{origin} contains JSON, HTML or XML, not a table. Save it as CSV, Parquet or xlsx.")
    limits.check_limit(data.count(b"\n") - 1, spec.max_rows, "lines", origin)
    with _allow_long_fields():
        text = _Text.from_bytes(origin, data)
        layout = find_layout(text.read_sample(), spec, origin)
        cells = text.parse(layout.first_line, layout.width)

    def locate_row(row: int) -> str:
        with _allow_long_fields():
            return f"line {next(islice(text.iter_records(layout.first_line), row, None)).line}"

    table = Table.from_columns(origin, layout.names, cells.shape, cells.column, locate_row)
    if encoding:
        table = table.add_remark(f"decoded as {encoding} (see `encoding`)")
    if not text.is_quoted and text.separator != _DOUBLE_COLON:
        table = table.add_remark("quotation marks are unbalanced, and read as text")
    if text.has_irregular_quotes:
        line_count = sum(map(bool, text.data.splitlines()[layout.first_line - 1 :]))
        if line_count > len(table):
            table = table.add_remark(f"{format_count(line_count - len(table), 'line')} inside quoted values")
    return apply_layout(table, layout)


def _convert_to_utf8(data: bytes, encoding: str | None, origin: str) -> tuple[bytes, str | None]:
    """Return the text as UTF-8, and its original encoding if that was another. `encoding` skips UTF-8 files."""
    is_wide = data[:400].count(0) > len(data[:400]) / 4  # UTF-16 without a BOM is also valid UTF-8
    if not is_wide:
        with suppress(UnicodeDecodeError):
            if not data.isascii():
                data.decode()
            return data.removeprefix(codecs.BOM_UTF8), None
    if encoding is None:
        # ASCII lines are no evidence, and would fill the detector's window.
        sample = data if is_wide else b"".join(line for line in io.BytesIO(data) if not line.isascii())
        encoding = chardet.detect(sample, max_bytes=len(sample), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise UserError(f"{origin} is not text, Parquet or xlsx. Save it as UTF-8 CSV, or set `encoding`.")
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except LookupError, UnicodeError:
        raise UserError(f"{origin} cannot be decoded as {encoding}. Set `encoding` to its encoding.") from None


@contextmanager
def _allow_long_fields() -> Iterator[None]:
    """Raise the csv module's process-wide field size limit, and restore it."""
    with _field_limit_lock:
        previous_limit = csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
        try:
            yield
        finally:
            csv.field_size_limit(previous_limit)


@dataclass(frozen=True)
class _Text:
    """UTF-8 text with a known dialect."""

    origin: str
    data: bytes
    separator: str
    is_quoted: bool = True
    has_irregular_quotes: bool = False  # some do not enclose a whole value on one line

    @classmethod
    def from_bytes(cls, origin: str, data: bytes) -> Self:
        """Select the separator that gives the most rows the same width, and then the most numeric cells."""
        sample = data[:_SAMPLE_BYTES].decode(errors="ignore").replace("::", _DOUBLE_COLON).encode()

        def score_separator(separator: str) -> tuple[float, int]:
            # An unbalanced quotation mark must not hide the rows of these dialects, which often have no quoting.
            dialects = (False,) if separator == _DOUBLE_COLON else (True, False) if separator == "\t" else (True,)
            return max(score_dialect(separator, is_quoted) for is_quoted in dialects)

        def score_dialect(separator: str, is_quoted: bool) -> tuple[float, int]:
            records = cls(origin, sample, separator, is_quoted).read_sample()
            widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
            number_count = sum(is_number(value) for record in records for value in record.values)
            return max(widths.values(), default=0) * (_SPACE_WEIGHT if separator == " " else 1), number_count

        scores = {separator: score_separator(separator) for separator in _SEPARATORS}
        separator = max(scores, key=scores.__getitem__) if max(scores.values())[0] else ","
        if separator == _DOUBLE_COLON:
            return cls(origin, data.replace(b"::", separator.encode()), separator, is_quoted=False)
        other = rf"[^{re.escape(separator)}\r\n]"
        regular_quoting = rf'(?:[^"]*+(?<!{other})"(?:[^"\r\n]++|"")*+"(?!{other}))*+[^"]*+'
        text = cls(origin, data, separator)
        if b'"' not in data or re.fullmatch(regular_quoting.encode(), data):
            return text
        return (
            replace(text, is_quoted=False) if text._has_literal_quotes() else replace(text, has_irregular_quotes=True)
        )

    def read_sample(self) -> list[Record]:
        return list(islice((record for record in self.iter_records() if record.values), SAMPLE_ROWS))

    def iter_records(self, first_line: int = 1, strict: bool = False) -> Iterator[Record]:
        """Yield the rows from `first_line` on. Empty lines give none."""
        lines = io.TextIOWrapper(io.BytesIO(self.data), encoding="utf-8", newline="")
        reader = csv.reader(
            islice(lines, first_line - 1, None),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        line = first_line
        try:
            for cells in reader:
                if cells:
                    yield Record(line, cells)
                line = first_line + reader.line_num
        except csv.Error:
            raise UserError(
                f'{self.origin}, line {line}: a quotation mark is not closed. Close it, or double it ("") '
                "inside a quoted value."
            ) from None

    def parse(self, first_line: int, width: int) -> pa.Table:
        """Return one row of `width` strings for each record from `first_line` on."""
        start = sum(map(len, self.data[:_SAMPLE_BYTES].splitlines(keepends=True)[: first_line - 1]))
        # Arrow neither skips spaces after a separator nor rejects an unclosed quotation mark.
        if not (self.has_irregular_quotes or (self.separator == " " and b"  " in self.data)):
            with suppress(pa.ArrowInvalid):
                return _parse_csv(pa.py_buffer(self.data)[start:], self.separator, self.is_quoted, width)
        return _parse_csv(pa.py_buffer(self._rewrite_as_csv(first_line, width)), ",", True, width)

    def _has_literal_quotes(self) -> bool:
        """Return whether the writer did not quote, so that a `"` in a value would merge the rows after it."""
        try:
            return any(map(self._contains_rows, self.iter_records(strict=True)))
        except UserError:
            return self.separator not in ",;"  # CSV requires quoting, so there `parse` reports the line

    def _contains_rows(self, record: Record) -> bool:
        """Return whether most continuation lines of a record resemble rows of their own."""
        text = self.separator.join(record.cells)
        if "\n" not in text and "\r" not in text:
            return False
        lines = re.split(r"[\r\n]+", text)
        first, *rest = ([cell.strip() for cell in line.split(self.separator)] for line in lines)
        rows = [cells for cells in rest if len(cells) == len(first) > 1]
        # A line of prose can have as many commas as a row, but rarely a number in the same column.
        is_numeric = [is_number(cell) for cell in first]
        if self.separator != "\t" and any(is_numeric):
            rows = [cells for cells in rows if any(map(is_number, compress(cells, is_numeric)))]
        min_count = 1 if self.separator == "\t" or any(is_numeric) else 3
        return len(rows) >= max(min_count, len(rest) / 2)

    def _rewrite_as_csv(self, first_line: int, width: int) -> bytes:
        """The slow path, for what Arrow rejects: write every row at full width, or report the line."""
        output = io.StringIO()
        writer = csv.writer(output)
        has_open_quotes = self.has_irregular_quotes and any(line.count(b'"') % 2 for line in io.BytesIO(self.data))
        for line, cells in self.iter_records(first_line, strict=has_open_quotes):
            if len(cells) != width:
                if not "".join(cells).strip():
                    cells = [""] * width
                elif len(cells) < width or "".join(cells[width:]).strip():
                    excerpt = self.separator.join(cells).replace(_DOUBLE_COLON, "::")[:80]
                    raise UserError(
                        f"{self.origin}, line {line}: expected {width} values but found {len(cells)} in "
                        f"{excerpt!r}. Complete or remove the line, and quote values that contain the separator."
                    )
            writer.writerow(cells[:width])
        return output.getvalue().encode()


def _parse_csv(data: pa.Buffer, separator: str, is_quoted: bool, width: int) -> pa.Table:
    names = [str(index) for index in range(width)]
    return arrow_csv.read_csv(
        data,
        # Arrow's thread pool does not survive the forks of Luigi's workers.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        arrow_csv.ParseOptions(delimiter=separator, quote_char=is_quoted and '"', newlines_in_values=True),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
