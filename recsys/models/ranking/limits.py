"""The size limits of the ranking models, which are checked before any long computation."""

import numpy as np

from recsys.data.dataset import Dataset
from recsys.errors import UserError

MAX_ITEMS = 500_000
MAX_ROWS = 100_000_000
MAX_COOCCURRENCES = 10**11


def check_size(model_name: str, data: Dataset) -> None:
    """Raise UserError if `data` exceeds a limit."""

    def check_limit(noun: str, count: int, limit: int, remedy: str) -> None:
        if count > limit:
            raise UserError(f"{model_name} supports at most {limit:,} {noun}, got {count:,}. {remedy}")

    check_limit("items", len(data.items), MAX_ITEMS, "Drop rare items with `min_interactions`.")
    check_limit("rows", len(data), MAX_ROWS, "Train on the most recent rows, or on a sample of the users.")
    check_limit(
        "co-occurrences (the sum over users of their squared number of items)",
        int(np.square(np.diff(data.rated.indptr).astype(np.int64)).sum()),
        MAX_COOCCURRENCES,
        "Drop the users with the most items, or train on the most recent rows.",
    )
