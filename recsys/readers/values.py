"""A column's cells as strings or numbers. Each distinct value is converted once."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.errors import UserError

# Not for ids, where NA is a string like any other.
_MISSING = frozenset({"", "?", "-", "null", "na", "n/a", "nan", "nat", "<na>", "#n/a", "\\n"})
_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED_NUMBER = {
    "point": re.compile(r"[+-]?[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?"),
    "comma": re.compile(r"[+-]?[1-9]\d{0,2}([. ]\d{3})+(,\d+)?"),
}


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def format_cell(cell: object) -> str:
    """Return a typed cell as text. Spreadsheets, pandas and databases store the id 7 as 7.0."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return format_cells([cell])[0]
    if isinstance(cell, list | tuple | set | np.ndarray):
        return "|".join(sorted(map(format_cell, cell)))
    if pd.isna(cell):
        return ""
    if isinstance(cell, Decimal):
        text = f"{cell:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(cell, float | np.floating) and cell.is_integer():
        # From here on the type skips integers. Scientific notation shows that, so that the value is rejected as an id.
        is_exact = abs(float(cell)) < 2.0 ** (np.finfo(type(cell)).nmant + 1)
        return str(int(cell)) if is_exact else np.format_float_scientific(cell, unique=True)
    return str(cell)


def format_cells(cells: Sequence[object]) -> list[str]:
    """Return one column's cells as text. Bytes are decoded if all of them are printable UTF-8, and else hexadecimal."""
    try:
        is_text = all(cell.decode().isprintable() for cell in cells if isinstance(cell, bytes))
    except UnicodeDecodeError:
        is_text = False
    return [
        (cell.decode() if is_text else cell.hex()) if isinstance(cell, bytes) else format_cell(cell) for cell in cells
    ]


def normalize_text(cell: object) -> str:
    """Return a cell's text in Unicode NFC, without surrounding whitespace and zero-width characters."""
    return unicodedata.normalize("NFC", format_cell(cell).strip().strip("\0\ufeff\u200b"))


def normalize_number(text: str, decimal: str) -> str | None:
    """Return the number in the syntax of `float`, given the decimal mark, or None if `text` is not a number."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if _GROUPED_NUMBER[decimal].fullmatch(text):
        text = re.sub("[, ]" if decimal == "point" else "[. ]", "", text)
    if decimal == "comma":
        text = text.replace(",", ".")
    return text if "," not in text and is_number(text) else None


def infer_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return 'point' or 'comma', or None if every comma could also group thousands, as in 1,250."""
    with_commas = [text for text in texts if "," in text and normalize_number(text, "comma")]
    if not with_commas:
        return "point"
    return None if all(map(_GROUPED_NUMBER["point"].fullmatch, with_commas)) else "comma"


class EncodedStrings(NamedTuple):
    """A dictionary-encoded column: row `r` has the string `names[codes[r]]`, and the names are distinct."""

    names: Sequence[str]
    codes: np.ndarray

    @classmethod
    def from_codes(cls, names: Sequence[str], codes: np.ndarray) -> Self:
        """Create it from `names` that may repeat."""
        indices = {name: index for index, name in enumerate(dict.fromkeys(names))}
        if len(indices) == len(names):
            return cls(names, codes)
        return cls(list(indices), np.array([indices[name] for name in names], np.int32)[codes])

    @classmethod
    def from_constant(cls, name: str, row_count: int) -> Self:
        return cls([name], np.zeros(row_count, np.int32))

    def decode(self) -> np.ndarray:
        return np.array(self.names, dtype=object)[self.codes]

    def take(self, rows: np.ndarray) -> Self:
        """Return these rows, with only the names that they use."""
        codes = self.codes[rows]
        is_used = np.bincount(codes, minlength=len(self.names)) > 0
        return type(self)(list(compress(self.names, is_used)), (np.cumsum(is_used, dtype=np.int32) - 1)[codes])

    def append(self, other: EncodedStrings) -> Self:
        return self.from_codes([*self.names, *other.names], np.append(self.codes, other.codes + len(self.names)))


class Column:
    """The cells of one column. `locate_row` describes where a row is in the source, for errors."""

    def __init__(self, name: str, cells: pa.Array | pa.ChunkedArray, locate_row: Callable[[int], str]) -> None:
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        is_opaque = isinstance(cells.type, pa.BaseExtensionType) or pa.types.is_nested(cells.type)
        if is_opaque or pa.types.is_null(cells.type) or pa.types.is_decimal(cells.type):
            cells = pa.array(format_cells(cells.to_pylist()), pa.string())
        self.name = name
        self.cells = cells
        self.locate_row = locate_row

    @property
    def label(self) -> str:
        return self.name if self.name.startswith("column ") else f"column '{self.name}'"

    @cached_property
    def distinct(self) -> EncodedStrings:
        """The normalized text of each row, with names in order of first appearance. A null is the empty string."""
        encoded = self.cells.dictionary_encode(null_encoding="encode")
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        values = encoded.dictionary
        cells = list(values.to_numpy(zero_copy_only=False)) if pa.types.is_floating(values.type) else values.to_pylist()
        return EncodedStrings.from_codes(list(map(normalize_text, format_cells(cells))), encoded.indices.to_numpy())

    def get_text(self, row: int) -> str:
        return normalize_text(self.cells[row].as_py())

    def get_sample(self, row_count: int = 100) -> list[str]:
        """Return the distinct values of the first rows, without missing ones."""
        texts = map(normalize_text, format_cells(self.cells[:row_count].to_pylist()))
        return [text for text in dict.fromkeys(texts) if not is_missing(text)]

    def get_mask(self, predicate: Callable[[str], bool]) -> np.ndarray:
        """Return a mask of the rows whose text satisfies `predicate`."""
        names, codes = self.distinct
        return np.fromiter(map(predicate, names), bool, len(names))[codes]

    def make_error(self, mask: np.ndarray, problem: str) -> UserError:
        """Return the error for the first row of `mask`. `problem` continues a sentence that starts with the value."""
        return UserError(f"{self.describe_cell(mask)} {problem}")

    def describe_cell(self, mask: np.ndarray) -> str:
        row = int(mask.argmax())
        return f"{self.locate_row(row)}: {self.get_text(row)[:60]!r} in {self.label}"

    def try_cast_floats(self) -> np.ndarray | None:
        """Return the cells as floats if each is a null or a number in the syntax of `float`."""
        # A float32 goes through its shortest text, so that 0.1 stays 0.1.
        cells = self.cells.cast(pa.string()) if pa.types.is_float32(self.cells.type) else self.cells
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells[:100].cast(pa.float64(), safe=False)  # a failing cast is slow, as it continues to the end
            return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return None

    def parse_numbers(self, decimal: str, missing_values: Sequence[str] = ()) -> np.ndarray:
        """Return finite numbers, with NaN for a missing value or one of `missing_values`."""
        values = self.try_cast_floats() if decimal != "comma" or pa.types.is_floating(self.cells.type) else None
        if values is None:
            values = self._parse_texts(decimal, {value.casefold() for value in missing_values})
        if codes := [float(number) for value in missing_values if (number := normalize_number(value, "point"))]:
            values = np.where(np.isin(values, codes), np.nan, values)
        if (is_infinite := np.isinf(values)).any():
            raise self.make_error(is_infinite, "is not a finite number. Correct or remove the row.")
        return values

    def check_thousands_points(self) -> None:
        """Raise an error if every point in a text column could group thousands, as in the count 1.250."""
        if pa.types.is_floating(self.cells.type):
            return
        with_points = {text for text in self.distinct.names if "." in text}
        if 0 < len(with_points) < len(self.distinct.names) and all(
            map(_GROUPED_NUMBER["comma"].fullmatch, with_points)
        ):
            raise self.make_error(
                self.get_mask(with_points.__contains__),
                "is ambiguous. Set `decimal='point'`, or `decimal='comma'` if points group thousands.",
            )

    def _parse_texts(self, decimal: str, missing_words: set[str]) -> np.ndarray:
        texts, codes = self.distinct
        mark = infer_decimal_mark(texts) if decimal == "auto" else decimal
        if mark is None:
            raise self.make_error(
                self.get_mask(lambda text: "," in text),
                "is ambiguous. Set `decimal='comma'`, or `decimal='point'` if commas group thousands.",
            )
        numbers = [
            "nan" if is_missing(text) or text.casefold() in missing_words else normalize_number(text, mark)
            for text in texts
        ]
        if None in numbers:
            is_invalid = np.array([number is None for number in numbers])[codes]
            raise self.make_error(is_invalid, "is not a number. Correct or remove the row, or select another column.")
        return np.array([float(number or math.nan) for number in numbers])[codes]
