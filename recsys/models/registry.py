"""The built-in models by name. Saved models and cache keys store these names."""

from contextlib import suppress
from pkgutil import resolve_name
from typing import NamedTuple


class ModelEntry(NamedTuple):
    class_path: str
    peer_library: str | None = None  # the distribution of the `peers` extra that the class adapts


MODELS = {
    "ghrs": ModelEntry("recsys.models.ghrs.model.GHRS"),
    "fcnhsmra": ModelEntry("recsys.models.fcnhsmra.model.FCNHSMRA"),
    "hybrid": ModelEntry("recsys.models.hybrid.model.Hybrid"),
    "global-mean": ModelEntry("recsys.models.baselines.means.GlobalMean"),
    "item-mean": ModelEntry("recsys.models.baselines.means.ItemMean"),
    "user-mean": ModelEntry("recsys.models.baselines.means.UserMean"),
    "bias": ModelEntry("recsys.models.baselines.means.Bias"),
    "popularity": ModelEntry("recsys.models.baselines.popularity.Popularity"),
    "two-stage": ModelEntry("recsys.models.ranking.two_stage.model.TwoStage"),
    "ease": ModelEntry("recsys.models.ranking.model.Ease"),
    "item-knn": ModelEntry("recsys.models.ranking.model.ItemKNN"),
    "svd": ModelEntry("recsys.models.adapters.surprise.SVD", "scikit-surprise"),
    "svdpp": ModelEntry("recsys.models.adapters.surprise.SVDpp", "scikit-surprise"),
    "nmf": ModelEntry("recsys.models.adapters.surprise.NMF", "scikit-surprise"),
    "slope-one": ModelEntry("recsys.models.adapters.surprise.SlopeOne", "scikit-surprise"),
    "knn": ModelEntry("recsys.models.adapters.surprise.KNN", "scikit-surprise"),
    "myfm": ModelEntry("recsys.models.adapters.myfm.MyFM", "myfm"),
    "ials": ModelEntry("recsys.models.adapters.lenskit.IALS", "lenskit"),
    "bpr": ModelEntry("recsys.models.adapters.lenskit.BPR", "lenskit"),
    "sasrec": ModelEntry("recsys.models.neural.sasrec.model.SASRec"),
}


def get_model_name(model_class: type) -> str:
    """Return the registered name, or else the import path."""
    class_path = f"{model_class.__module__}.{model_class.__qualname__}"
    return next((name for name, entry in MODELS.items() if entry.class_path == class_path), class_path)


def get_peer_library(name: str) -> str | None:
    return MODELS[name].peer_library if name in MODELS else None


def list_implicit_feedback_models() -> list[str]:
    """Return the names of the installed models that accept implicit feedback."""
    names = []
    for name, entry in MODELS.items():
        with suppress(ImportError, AttributeError):  # an adapter whose library is not installed
            if not resolve_name(entry.class_path).requires_ratings:
                names.append(name)
    return names
