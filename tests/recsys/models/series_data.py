"""Ratings of books in series. Each user reads the series of their country, one other series, and a few other books."""

import numpy as np
import pandas as pd

from recsys import load_dataset

SERIES_COUNT, VOLUME_COUNT, USER_COUNT = 8, 10, 320


def make_series_tables():
    rng, rows = np.random.default_rng(0), {}
    for user in range(USER_COUNT):
        for series, volume in rng.integers([SERIES_COUNT, VOLUME_COUNT], size=(5, 2)):
            rows[f"u{user}", f"s{series}-{volume}"] = rng.integers(1, 6)
        for series, ratings in (
            (rng.integers(SERIES_COUNT), rng.choice([[1, 2], [4, 5]])),
            (user % SERIES_COUNT, [4, 5]),
        ):
            for volume in rng.choice(VOLUME_COUNT, 6, replace=False):
                rows[f"u{user}", f"s{series}-{volume}"] = rng.choice(ratings)
    ratings = pd.DataFrame([(*pair, rating) for pair, rating in rows.items()], columns=["user", "item", "rating"])
    users = [(f"u{user}", f"country {user % SERIES_COUNT}") for user in range(USER_COUNT)]
    items = [(f"s{series}-{volume}", f"author {series}") for series, volume in np.ndindex(SERIES_COUNT, VOLUME_COUNT)]
    return {
        "ratings": ratings,
        "users": pd.DataFrame(users, columns=["user", "country"]),
        "items": pd.DataFrame(items, columns=["item", "author"]),
    }


def load_series_data():
    tables = make_series_tables()
    return load_dataset(tables["ratings"], users=tables["users"], items=tables["items"])


def get_series(item_ids):
    return item_ids.str.split("-").str[0]
