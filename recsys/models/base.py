"""The two classes that a model extends: `Ranker`, or `Model` if it also predicts ratings."""

from abc import abstractmethod
from typing import Any

lazy import numpy as np
lazy import pandas as pd

from recsys.errors import UserError
from recsys.models.recommender import Recommender
lazy from recsys.data.dataset import Pairs
lazy from recsys.data.query import Query
lazy from recsys.inference.prediction import predict_ratings
lazy from recsys.inference.request import RequestData
lazy from recsys.readers.options import ReaderOptions
lazy from recsys.readers.request_tables import read_pairs
lazy from recsys.readers.tables import TableSource


class Ranker(Recommender):
    """A model that ranks items and predicts no ratings. A subclass implements `learn` and `rank_scores`.

    Evaluation reports only the metrics of its lists. See `Recommender` for the parameters.
    """


class Model(Recommender):
    """A model that predicts ratings, and by default ranks by them. A subclass implements `learn` and `estimate`.

    See `Recommender` for the parameters.
    """

    predicts_ratings = True
    requires_ratings = True

    def predict(
        self,
        pairs: TableSource,
        *,
        new_ratings: TableSource | None = None,
        new_users: TableSource | None = None,
        new_items: TableSource | None = None,
        **reader_options: Any,
    ) -> pd.DataFrame:
        """Predict a rating for each row of `pairs`.

        Parameters
        ----------
        pairs : DataFrame, str or Path
            A table of user, item and optionally time. Users and items may be unknown.
        new_ratings, new_users, new_items : DataFrame, str or Path, optional
            Ratings and attributes that the training data lacks. They apply to this call only.
        **reader_options
            How to read the tables: the fields of `ReaderOptions`, such as `item_column` or `missing_values`.

        Returns
        -------
        DataFrame
            `user`, `item` and `prediction`, and `std` and `p_relevant` if the model estimates them. It has the rows
            of `pairs` in order, and a DataFrame's index. A row with a missing id has NaN. `attrs["notes"]` lists
            unknown ids and unused input.

        Raises
        ------
        UserError
            If the model is not fitted, or a table is invalid.
        """
        self._check_is_fitted()
        options = ReaderOptions.from_options(**reader_options)
        notes: list[str] = []
        shares_options = any(table is not None for table in (new_ratings, new_users, new_items))
        table = read_pairs(pairs, options, data=self.data, notes=notes, shares_options=shares_options)
        user_ids = list(filter(None, table["user"].unique()))
        request = RequestData.read(self.data, user_ids, new_ratings, new_users, new_items, options)
        request.notes[:0] = notes
        return predict_ratings(self, table, request)

    def predict_pairs(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Return the result of `estimate_columns`, validated and clipped to the rating scale."""
        if self.data.is_implicit:
            raise UserError("A model that was fitted on implicit feedback predicts no ratings. Call recommend.")
        columns = self.estimate_columns(pairs)
        prediction = np.asarray(columns["prediction"], dtype=np.float64)
        method = f"{type(self).__name__}.estimate"
        if prediction.shape != (len(pairs),):
            raise UserError(f"{method} must return one number per pair, shape {(len(pairs),)}, got {prediction.shape}.")
        if not np.isfinite(prediction).all():
            raise UserError(
                f"{method} must return a finite number for every pair, also for users and items without training "
                "ratings, got NaN or infinity."
            )
        return columns | {"prediction": prediction.clip(self.data.scale.low, self.data.scale.high)}

    @abstractmethod
    def estimate(self, pairs: Pairs) -> np.ndarray:
        """Predict ratings. Several threads may call this at once.

        Parameters
        ----------
        pairs : Pairs
            User and item indices, and times or None. A user or item may have no training row.

        Returns
        -------
        ndarray of shape (len(pairs),)
            Finite values, which the caller clips to the scale.
        """

    def estimate_columns(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Return `prediction`, and optionally `std` and `p_relevant`, each of shape (len(pairs),)."""
        return {"prediction": self.estimate(pairs)}

    def rank_scores(self, query: Query) -> np.ndarray:
        item_count = len(self.data.items)
        items = np.tile(np.arange(item_count, dtype=np.int32), len(query))
        times = None if query.times is None else np.repeat(query.times, item_count)
        pairs = Pairs(np.repeat(query.users, item_count), items, times)
        return np.array(np.reshape(self.estimate(pairs), (len(query), item_count)), dtype=np.float64)
