"""The base class of all models. Imports are lazy, so that a cached command can read a class's declarations."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

lazy import numpy as np
lazy import pandas as pd

from recsys.errors import UserError
from recsys.models.diagnostics import Diagnostics
from recsys.models.registry import get_model_name, list_implicit_feedback_models
from recsys.settings import Settings
lazy from recsys.data.catalog import Catalog
lazy from recsys.data.dataset import Dataset
lazy from recsys.data.query import Query
lazy from recsys.data.updates import DataUpdate, merge_users
lazy from recsys.datasets.loading import load_dataset
lazy from recsys.inference.arguments import Time, normalize_ids, read_ids_or_table
lazy from recsys.inference.options import ItemOptions, ListOptions
lazy from recsys.inference.recommendation import recommend_items
lazy from recsys.inference.request import RequestData
lazy from recsys.inference.similar_items import find_similar_items
lazy from recsys.inference.update import build_update
lazy from recsys.numerics.similarity import compute_cosines
lazy from recsys.persistence.model_directory import SavedModel, write_model
lazy from recsys.readers.ids import resolve_ids
lazy from recsys.readers.options import ReaderOptions
lazy from recsys.readers.tables import TableSource


class Recommender(ABC):
    """A model that ranks items. Subclass `Model` if it also predicts ratings, and `Ranker` if not.

    Callers use `fit`, `recommend` and `save`, with ids and tables. A subclass implements `learn` and `rank_scores`,
    and may override the methods after them. All of those work on indices.

    Parameters
    ----------
    seed : int
        The seed of all randomness in the fit.
    checkpoint : Path, optional
        A file in which a long fit may store its state, and from which it resumes.
    **settings
        The fields of `settings_type`.

    Attributes
    ----------
    data : Dataset
        The training data, set by `fit`.
    diagnostics : Diagnostics
    predicts_ratings : bool
        Whether the class has `predict`.
    requires_ratings : bool
        Whether it refuses implicit feedback.
    ranks_catalog : bool
        Whether evaluation ranks the whole catalog. False where that would take far longer than the fit.
    supports_fold_in : bool
        Whether `for_users` and `for_items` avoid a refit. A server compiles such a model before it listens.
    uses_popularity_fallback : bool
        Whether `recommend` gives the most popular items to a user with no rows for whom `is_personal` is false.
        Evaluation always scores `rank_scores`.
    libraries : tuple of str
        The slow imports of `learn`. A command loads them once before it forks, and outside the measured fit time.

    Raises
    ------
    UserError
        If a setting is unknown or invalid.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    predicts_ratings: ClassVar[bool] = False
    requires_ratings: ClassVar[bool] = False
    ranks_catalog: ClassVar[bool] = True
    supports_fold_in: ClassVar[bool] = False
    uses_popularity_fallback: ClassVar[bool] = False
    libraries: ClassVar[tuple[str, ...]] = ()

    data: Dataset

    def __init__(self, *, seed: int = 0, checkpoint: Path | None = None, **settings: Any) -> None:
        self.settings: Any = self.settings_type.from_options(**settings)
        self.seed = seed
        self.checkpoint = checkpoint
        self.diagnostics = Diagnostics()

    def fit(self, data: Dataset | TableSource) -> Self:
        """Fit the model.

        Parameters
        ----------
        data : Dataset, DataFrame, str or Path
            A data set, or an argument of `load_dataset`. The rows of its `test` table are not used.

        Returns
        -------
        self
        """
        if not isinstance(data, Dataset):
            data = load_dataset(data)
        self.check_feedback(data.is_implicit)
        if data.has_test_file:
            data = data.select_training_rows()
        self.data = data
        try:
            self.learn(data)
        except BaseException:
            del self.data  # the parameters of an earlier fit do not match this data's indices
            raise
        return self

    def recommend(
        self,
        users: Iterable[object] | str | int | None = None,
        top: int = 10,
        *,
        where: Mapping[str, object] | str | None = None,
        exclude: Iterable[object] = (),
        exclude_pairs: TableSource | None = None,
        candidates: Iterable[object] | Path | None = None,
        group_by: str | None = None,
        diversity: float = 0,
        request_time: Time | Mapping[str, Time] | None = None,
        explain: bool = False,
        new_ratings: TableSource | None = None,
        new_users: TableSource | None = None,
        new_items: TableSource | None = None,
        **reader_options: Any,
    ) -> pd.DataFrame:
        """Return each user's highest-scoring items, less those that they have rated or have a target event for.

        Parameters
        ----------
        users : id or iterable of ids, optional
            By default the users in `new_ratings` and `new_users`, or else all known users.
        top : int
            The maximum length of each list.
        where : mapping or str, optional
            Only items that meet all conditions: `{"genres": "Comedy|Drama"}` or `"genres!=Horror;price<10"`.
        exclude : iterable of ids
            Items to omit from every list.
        exclude_pairs : DataFrame, str or Path, optional
            A table of user and item: items to omit from those users' lists.
        candidates : iterable of ids, DataFrame or Path, optional
            Rank only these items.
        group_by : str, optional
            An item attribute. A list has at most one item per value, and none of a value that the user has rated.
        diversity : float
            From 0 to 1: the weight of dissimilarity in maximal marginal relevance. `score` is then not sorted.
        request_time : time or mapping of user id to time, optional
            Epoch seconds, a date, or `"now"`.
        explain : bool
            Whether to add the column `reason`.
        new_ratings, new_users, new_items : DataFrame, str or Path, optional
            Ratings and attributes that the training data lacks. They apply to this call only.
        **reader_options
            How to read the tables: the fields of `ReaderOptions`, such as `item_column` or `missing_values`.

        Returns
        -------
        DataFrame
            `user`, `rank` (from 1), `item` and `score`; the columns of `predict` if the model predicts ratings;
            `personal`; `reason` if requested; and `title` if items have one. `attrs["notes"]` lists unused input.

        Raises
        ------
        UserError
            If the model is not fitted, or an argument or table is invalid.
        """
        self._check_is_fitted()
        options = ListOptions.from_options(
            top=top,
            where=where,
            exclude=normalize_ids(exclude),
            group_by=group_by,
            diversity=diversity,
            explain=explain,
        )
        user_ids = None if users is None else resolve_ids(normalize_ids(users), self.data.users)
        table_options = ReaderOptions.from_options(**reader_options)
        request = RequestData.read(self.data, user_ids, new_ratings, new_users, new_items, table_options)
        request.read_list_arguments(self.data, table_options, candidates, exclude_pairs, request_time)
        return recommend_items(self, user_ids, options, request)

    def get_similar_items(
        self,
        items: Iterable[object] | str | int,
        top: int = 10,
        *,
        where: Mapping[str, object] | str | None = None,
        exclude: Iterable[object] = (),
        candidates: Iterable[object] | Path | None = None,
        group_by: str | None = None,
        new_items: TableSource | None = None,
        **reader_options: Any,
    ) -> pd.DataFrame:
        """Return the other items that are most similar to each of `items`.

        An item without ratings or events is compared by the cosine of its attributes.

        Parameters
        ----------
        items : id or iterable of ids
        top, where, exclude, candidates, group_by, new_items, **reader_options
            As for `recommend`. `group_by` also omits the item's own group.

        Returns
        -------
        DataFrame
            `item`, `rank` (from 1), `similar_item` and `score`, and the similar item's `title` if items have one.

        Raises
        ------
        UserError
            If the model is not fitted, an item is unknown, or an argument is invalid.
        """
        self._check_is_fitted()
        options = ItemOptions.from_options(top=top, where=where, exclude=normalize_ids(exclude), group_by=group_by)
        table_options = ReaderOptions.from_options(**reader_options)
        request = RequestData.read(self.data, None, None, None, new_items, table_options)
        request.read_list_arguments(self.data, table_options, candidates)
        return find_similar_items(self, normalize_ids(items), options, request)

    def update(
        self,
        new_ratings: TableSource | None = None,
        *,
        new_users: TableSource | None = None,
        new_items: TableSource | None = None,
        remove_users: Iterable[object] | str | int | Path = (),
        notes: list[str] | None = None,
        **reader_options: Any,
    ) -> Self:
        """Return a model that includes new data. This model is not modified, and data that it has changes nothing.

        Parameters
        ----------
        new_ratings : DataFrame, str or Path, optional
            Ratings or events. Their unknown users and items are added. A rating replaces that of the same pair.
        new_users, new_items : DataFrame, str or Path, optional
            The attributes of new or known users and items. A missing value keeps the stored one.
        remove_users : id, iterable of ids, DataFrame or Path
            Users whose rows, attributes and parameters to delete.
        notes : list of str, optional
            Receives a summary of the changes, and of unused input.
        **reader_options
            As for `recommend`.

        Returns
        -------
        Recommender

        Raises
        ------
        UserError
            If the model is not fitted, or a table is invalid.
        """
        self._check_is_fitted()
        options = ReaderOptions.from_options(**reader_options)
        request = RequestData.read(self.data, None, new_ratings, new_users, new_items, options)
        removed_ids = read_ids_or_table(remove_users, "user", self.data.users, options, "remove_users")
        update = build_update(self.data, request, removed_ids)
        if notes is not None:
            notes += request.notes
        return copy(self) if update is None else self.for_update(update)

    def save(self, directory: str | Path) -> None:
        """Write a self-contained directory for `load_model`, atomically replacing a model that is there.

        Parameters
        ----------
        directory : str or Path

        Raises
        ------
        UserError
            If the model is not fitted, or `directory` has a `model.json` from another program.
        """
        self._check_is_fitted()
        name, settings = get_model_name(type(self)), self.settings.model_dump(mode="json")
        saved = SavedModel(name, settings, self.seed, self.data, self.diagnostics.to_metadata(), self.learned_arrays())
        write_model(saved, Path(directory).expanduser())

    def clone(self) -> Self:
        """Return an unfitted model with the same settings and seed."""
        return type(self)(seed=self.seed, **self.settings.model_dump())

    @classmethod
    def get_revisions(cls) -> list[int]:
        """Return the revision numbers of the code behind a fit, for cache keys."""
        return [cls.settings_type.revision]

    @classmethod
    def check_feedback(cls, is_implicit: bool) -> None:
        """Raise UserError if the model needs ratings and the data is implicit feedback."""
        if is_implicit and cls.requires_ratings:
            raise UserError(
                f"The model {get_model_name(cls)} needs ratings, but the data is implicit feedback. "
                f"Use one of: {', '.join(list_implicit_feedback_models())}."
            )

    def _check_is_fitted(self) -> None:
        if not hasattr(self, "data"):
            raise UserError(f"This {type(self).__name__} is not fitted. Call fit(ratings) first.")

    @abstractmethod
    def learn(self, train: Dataset) -> None:
        """Fit the parameters.

        Parameters
        ----------
        train : Dataset
            The training rows, also available as `self.data`. Its catalogs may include users and items without rows.
        """

    @abstractmethod
    def rank_scores(self, query: Query) -> np.ndarray:
        """Score all items for each request. Several threads may call this at once.

        Parameters
        ----------
        query : Query
            User indices, histories and request times.

        Returns
        -------
        ndarray of shape (len(query), item_count)
            A new array, in which a higher score ranks first. The caller removes rated and excluded items.
        """

    def compute_item_similarities(self, items: np.ndarray) -> np.ndarray:
        """Compare some items with all items. The default is the cosine of their sets of users.

        Parameters
        ----------
        items : ndarray of int, shape (query_count,)

        Returns
        -------
        ndarray of shape (query_count, item_count)
            A new array, in which a higher value is more similar.
        """
        return compute_cosines(self.data.rated.T, items)

    def is_personal(self, users: np.ndarray) -> np.ndarray:
        """Return a mask of the `users` whose ranking depends on their ratings or attributes."""
        return self.data.user_counts[users] > 0

    def reasons(self, user: int, items: np.ndarray) -> list[str]:
        """Return one sentence per index in `items` that explains its rank for the index `user`."""
        return ["This model gives no reasons."] * len(items)

    def for_users(self, user_data: Dataset, /) -> Self:
        """Return a model for new or changed users, without modifying this one. The default refits.

        Parameters
        ----------
        user_data : Dataset
            These users with all of their ratings, and this model's items and scale.

        Returns
        -------
        Recommender
            Its `data.users` must include these users, and need not include others.
        """
        return self.clone().fit(merge_users(self.data, user_data))

    def for_items(self, items: Catalog, /) -> Self:
        """Return a new model for `items`: this model's catalog, followed by unrated items. The default refits."""
        return self.clone().fit(replace(self.data, items=items))

    def for_update(self, update: DataUpdate, /) -> Self:
        """Return a model of changed data, without modifying this one. The default refits.

        Parameters
        ----------
        update : DataUpdate
            All rows after the change, and which rows, users and items have changed.

        Returns
        -------
        Recommender
            Its `data` is `update.data`, and it has no parameter of a removed user.
        """
        return self.clone().fit(update.data)

    def learned_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that `save` stores beside the training data. The default is none."""
        return {}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Set the parameters from the result of `learned_arrays`. `self.data` is set already. The default refits."""
        self.learn(self.data)
