"""Small data sets for tests."""

import numpy as np
import pandas as pd

from recsys import load_dataset

SCALES = {
    "1-5": np.arange(1.0, 6),
    "0-2": np.arange(3.0),
    "halves": np.arange(0.5, 5.1, 0.5),
    "signed": np.arange(-10.0, 11),
    "continuous": np.random.default_rng(0).uniform(0, 1, 500),
}


def make_random_ratings(seed, levels=SCALES["1-5"], user_count=25, item_count=15, density=0.5):
    rng = np.random.default_rng(seed)
    user_indices, item_indices = np.nonzero(rng.random((user_count, item_count)) < density)
    ids = {"user": [f"u{index:03}" for index in user_indices], "item": [f"i{index:03}" for index in item_indices]}
    return pd.DataFrame(ids | {"rating": rng.choice(levels, len(user_indices))})


def make_random_dataset(seed, *args, **kwargs):
    return load_dataset(make_random_ratings(seed, *args, **kwargs))


def as_frame(data, rows=slice(None)):
    pairs = data.pairs[rows]
    columns = {"user": data.users.id_array[pairs.users], "item": data.items.id_array[pairs.items]}
    times = {} if pairs.times is None else {"time": pairs.times}
    return pd.DataFrame(columns | {"rating": data.ratings[rows]} | times)


def as_dicts(data):
    """Return one dict of item index to rating per user index."""
    user_ratings = [{} for _ in data.users.ids]
    for user, item, rating in zip(data.pairs.users, data.pairs.items, data.ratings, strict=True):
        user_ratings[user][int(item)] = float(rating)
    return user_ratings
