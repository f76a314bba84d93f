"""Tables for the terminal."""

import re
from collections.abc import Iterable, Sequence

METRIC_HEADINGS = {
    "mae": "MAE",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
}


def format_number(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Iterable[int] = (0,)) -> str:
    """Columns are right-aligned, except the indices in `left`. Control characters in users' text become spaces."""
    cells = [[re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * min(width, 60) for width in widths])
    aligners = [str.ljust if index in set(left) else str.rjust for index in range(len(widths))]
    lines = (
        "  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)) for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)
