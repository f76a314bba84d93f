"""The content types of the report page. All text is plain; the template escapes it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

RowStyle = Literal["measured", "claim", "hybrid", "leak"]
CLAIM_LABEL = "paper's claim"


class Row(NamedTuple):
    cells: Sequence[str]
    style: RowStyle = "measured"
    starts_group: bool = False
    claims: Sequence[str] = ()  # empty, or the paper's value for each cell


class Table(NamedTuple):
    label: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Row]
    text_column_count: int = 1  # the remaining columns are numeric


class Image(NamedTuple):
    label: str
    caption: str
    png: bytes


class Section(NamedTuple):
    title: str
    blocks: Sequence[str | Table | Image]
