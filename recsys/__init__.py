"""Recommenders: read interactions, fit a model, predict, recommend, save and load."""

from recsys.utils.version import VERSION as __version__
lazy from recsys.data.dataset import Dataset, Pairs
lazy from recsys.data.query import Query
lazy from recsys.datasets.loading import load_dataset
lazy from recsys.errors import UserError
lazy from recsys.evaluation.cross_validation import cross_validate
lazy from recsys.models.base import Model, Ranker
lazy from recsys.models.factory import load_model, make_model
lazy from recsys.models.fcnhsmra.model import FCNHSMRA
lazy from recsys.models.ghrs.model import GHRS
lazy from recsys.models.hybrid.model import Hybrid
lazy from recsys.models.recommender import Recommender
lazy from recsys.settings import Settings

__all__ = [
    "FCNHSMRA",
    "GHRS",
    "Dataset",
    "Hybrid",
    "Model",
    "Pairs",
    "Query",
    "Ranker",
    "Recommender",
    "Settings",
    "UserError",
    "__version__",
    "cross_validate",
    "load_dataset",
    "load_model",
    "make_model",
]
