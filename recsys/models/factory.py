"""Create a model from its name or import path, or from a saved directory."""

import inspect
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from recsys.errors import UserError, make_unknown_name_error
from recsys.models.diagnostics import Diagnostics
from recsys.models.recommender import Recommender
from recsys.models.registry import MODELS, get_peer_library
from recsys.settings import Settings
lazy from recsys.persistence.model_directory import read_model, report_damage


def make_model(name: str, **settings: Any) -> Any:
    """Create an unfitted model.

    Parameters
    ----------
    name : str
        A built-in model's name, such as `"bias"`, or an import path, such as `"my_package.MyModel"`.
    **settings
        The model's settings, `seed` and `checkpoint`.

    Returns
    -------
    Model or Ranker

    Raises
    ------
    UserError
        If the model cannot be imported, or a setting is unknown or invalid.
    """
    return get_model_class(name)(**settings)


def load_model(directory: str | Path) -> Any:
    """Load a fitted model, and verify the checksums of its files.

    Parameters
    ----------
    directory : str or Path
        A directory from `Recommender.save` or `Train`, of this or an earlier release.

    Returns
    -------
    Model or Ranker

    Raises
    ------
    UserError
        If the directory has no model, is damaged or is from a newer release, or if the class cannot be imported.
    """
    directory = Path(directory).expanduser()
    with report_damage(directory):
        saved = read_model(directory)
        model = make_model(saved.name, seed=saved.seed, **saved.settings)
        model.data, model.diagnostics = saved.data, Diagnostics.from_metadata(saved.diagnostics)
        model.restore(saved.learned_arrays)
    return model


def get_settings_class(name: str) -> type[Settings]:
    return get_model_class(name).settings_type


def get_model_class(name: str) -> type[Recommender]:
    if name not in MODELS and "." not in name:
        raise make_unknown_name_error("model", name, MODELS)
    module_name, _, class_name = (MODELS[name].class_path if name in MODELS else name).rpartition(".")
    try:
        model_class = resolve_name(f"{module_name}:{class_name}")
    except Exception as error:  # importing runs the user's own code
        if library := get_peer_library(name):
            raise UserError(
                f'The model {name} needs {library}. Install the peers extra: pip install ".[peers]" in the '
                "project's directory."
            ) from None
        raise UserError(
            f"Cannot import the model {name} ({type(error).__name__}: {error}). Write package.Class, with the "
            "package installed or in the working directory."
        ) from None
    if not (inspect.isclass(model_class) and issubclass(model_class, Recommender)) or inspect.isabstract(model_class):
        raise UserError(
            f"{name} is not a model. Subclass recsys.Model and implement learn and estimate, or recsys.Ranker and "
            "implement learn and rank_scores."
        )
    return model_class
