"""The real and the generated data sets, and models by their command-line specification."""

import os
from pathlib import Path

import pandas as pd

from recsys import Dataset, Model, load_dataset, make_model
from recsys.data.demo import synthetic
from recsys.splitting.folds import make_fold
from recsys.splitting.settings import SplitSettings
from workflows.tasks.specs import parse_model_spec

_FILE_NAMES = {
    "book-crossing": ("BX-Ratings.csv", "BX-Users.csv", "BX-Books.csv"),
    "restaurants": ("rating_final.csv", "userprofile.csv", "geoplaces2.csv"),
}
REAL_DATASETS = ("ml-100k", "ml-1m", "ml-latest-small", *_FILE_NAMES)
# The numbers of users, items and ratings, `activity_tail` and `popularity_tail`.
SYNTHETIC_SHAPES = {
    "many users": (100_000, 1_000, 1_000_000, 0.7, 1.0),
    "many items": (2_000, 50_000, 500_000, 0.7, 1.0),
    "heavy-tailed": (10_000, 5_000, 400_000, 1.6, 2.0),
    "dense": (1_000, 500, 300_000, 0.3, 0.5),
}
LARGE_SHAPES = {
    "1M generated": (6_000, 3_700, 1_000_000, 1.0, 1.5),
    "10M generated": (60_000, 10_000, 10_000_000, 1.0, 1.5),
    "100,000 items": (10_000, 100_000, 2_000_000, 0.7, 1.0),
}


def get_source_options(name: str) -> dict[str, str]:
    if name not in _FILE_NAMES:
        return {"dataset": name}
    directory = Path(os.environ["RECSYS_DATA_DIR"]).resolve() / name
    return {
        role: str(directory / file) for role, file in zip(("dataset", "users", "items"), _FILE_NAMES[name], strict=True)
    }


def get_cli_options(name: str) -> list[str]:
    return [argument for role, path in get_source_options(name).items() for argument in (f"--{role}", path)]


def load_data(name: str) -> Dataset:
    if shape := (SYNTHETIC_SHAPES | LARGE_SHAPES).get(name):
        users, items, ratings, activity, popularity = shape
        return synthetic(users, items, ratings, seed=1, activity_tail=activity, popularity_tail=popularity)
    return load_dataset(**get_source_options(name))


def load_first_training_fold(name: str) -> Dataset:
    data = load_data(name)
    return data.subset(make_fold(data, SplitSettings(), 0).train)


def write_ratings(name: str, directory: str) -> list[str]:
    """Write a generated data set as CSV files, and return the options that name them."""
    data = load_data(name)
    ids = {"user": data.users.id_array[data.pairs.users], "item": data.items.id_array[data.pairs.items]}
    tables = {
        "dataset": ids | {"rating": data.ratings.astype(int), "timestamp": data.pairs.times.astype(int)},
        "users": {"user": data.users.ids, **data.users.attributes},
        "items": {"item": data.items.ids, **data.items.attributes},
    }
    for role, columns in tables.items():
        pd.DataFrame(columns).to_csv(Path(directory) / f"{role}.csv", index=False)
    return [argument for role in tables for argument in (f"--{role}", str(Path(directory) / f"{role}.csv"))]


def create_model(model_spec: str) -> Model:
    name, settings = parse_model_spec(model_spec)
    return make_model(name, **settings)
