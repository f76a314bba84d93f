"""Input size limits, which are checked before parsing."""

from recsys.errors import UserError

MAX_RATINGS = 50_000_000
MAX_SIDE_ROWS = 5_000_000
MAX_BYTES = 4_000_000_000  # of a text file or workbook, after decompression


def check_limit(count: int, limit: int, unit: str, origin: str) -> None:
    if count > limit:
        raise UserError(
            f"{origin} has more than the limit of {limit:,} {unit}. "
            "Keep a sample of the users, or only the columns that are needed."
        )
