"""The limits of one request."""

from recsys.errors import UserError

MAX_ROWS = 100_000
MAX_TOP = 1_000
MAX_NEW_RATINGS = 100_000
MAX_USERS = 10_000
MAX_NEW_ITEMS = 10_000
MAX_LISTED_IDS = 100_000
# A response repeats a user's id in each row.
MAX_ID_LENGTH = 1_000
MAX_TEXT_LENGTH = 10_000


def check_limit(count: int, limit: int, description: str) -> None:
    if count > limit:
        raise UserError(f"The request has {count:,} {description}, over the limit of {limit:,}. Split it.")


def check_length(text: str, limit: int, description: str) -> None:
    if len(text) > limit:
        raise UserError(f"{description} must have at most {limit:,} characters, got {len(text):,}: '{text[:20]}...'.")
