"""Open a text file, a workbook, Parquet or a DataFrame as a `Table`."""

import gzip
import io
import os
import zlib
from pathlib import Path

import pandas as pd

from recsys.errors import UserError
from recsys.readers.formats import limits
from recsys.readers.formats.frames import open_frame, open_parquet
from recsys.readers.formats.table import Table, TableSpec
from recsys.readers.formats.text import open_text
from recsys.readers.formats.workbook import open_workbook
from recsys.readers.options import ReaderOptions
from recsys.readers.paths import resolve_table_path

type TableSource = pd.DataFrame | str | Path

_GZIP_MAGIC, _PARQUET_MAGIC, _WORKBOOK_MAGICS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(source: TableSource, spec: TableSpec, options: ReaderOptions, argument: str) -> Table:
    """Open `source`, the value of the caller's `argument`. The format is detected from the content."""
    if isinstance(source, pd.DataFrame):
        return open_frame(source, spec, f"the {argument} DataFrame")
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"`{argument}` must be a path or a pandas DataFrame, got {type(source).__name__}.")
    path = resolve_table_path(Path(source), argument)
    if path.is_dir():
        return open_parquet(path, spec)
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == _PARQUET_MAGIC:
        return open_parquet(path, spec)
    limits.check_limit(path.stat().st_size, limits.MAX_BYTES, "bytes", path.name)
    data = _decompress(path) if magic.startswith(_GZIP_MAGIC) else path.read_bytes()
    if data.startswith(_WORKBOOK_MAGICS):
        return open_workbook(data, spec, options.sheet, path.name)
    return open_text(data, spec, options.encoding, path.name)


def _decompress(path: Path) -> bytes:
    content = io.BytesIO()
    try:
        with gzip.open(path) as file:
            while block := file.read(1 << 24):
                content.write(block)
                limits.check_limit(content.tell(), limits.MAX_BYTES, "bytes", path.name)
    except OSError, EOFError, zlib.error:
        raise UserError(f"{path.name} is a corrupt or truncated gzip file. Copy it again.") from None
    return content.getvalue()
