"""Result files: CSV that is safe to open in a spreadsheet, JSON, and text for XML."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from recsys.utils.files import atomic_write, write_text

# A spreadsheet evaluates a cell with this prefix, unless the cell is a plain number.
_FORMULA = re.compile(r"\s*(?![+-]\d+\.?\d*\Z)[=+@-]|[\t\r]")
# The characters that XML 1.0 forbids even as references, and a backslash that would read as the start of an escape.
_XML_ESCAPED = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|\\(?=u[0-9a-f]{4})")


def write_csv(path: Path, frames: pd.DataFrame | Iterable[pd.DataFrame]) -> None:
    """Write the frames under one header. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    with atomic_write(path) as file:
        for index, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
            text_columns = frame.select_dtypes(exclude=["number", "bool"])
            escaped = frame.assign(**{str(name): _escape_formulas(text_columns[name]) for name in text_columns})
            escaped.to_csv(file, index=False, header=index == 0, lineterminator="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def escape_xml_ids(ids: Iterable[str]) -> list[str]:
    r"""Write each character that XML cannot represent as `\uXXXX`. Distinct ids stay distinct."""
    return [_XML_ESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", text) for text in ids]


def _escape_formulas(column: pd.Series) -> pd.Series:
    formulas = [value for value in column.unique() if isinstance(value, str) and _FORMULA.match(value)]
    return column.mask(column.isin(formulas), "'" + column.astype(str)) if formulas else column
