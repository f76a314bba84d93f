"""The base class of rankers that score an item by a dot product with an embedding of the request's history."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

lazy import numpy as np

from recsys.models.history_ranker import HistoryRanker
from recsys.utils.formatting import format_count
lazy from recsys.data.dataset import Dataset
lazy from recsys.data.query import Query


class EmbeddingRanker(HistoryRanker):
    """Scores `user_factors(history) @ item_factors.T` over the vocabulary: the items that the fit saw.

    Other items, including those added later, rank below the vocabulary. A history without a vocabulary item ranks
    by popularity.

    Attributes
    ----------
    vocabulary : ndarray of shape (vocabulary_size,)
        Ascending item indices.
    vocabulary_counts : ndarray of shape (vocabulary_size,)
        Their numbers of training rows.
    item_factors : ndarray of shape (vocabulary_size, factor_count)
    """

    context_name: ClassVar[str] = "history"  # what a reason calls the result of `get_context_items`

    vocabulary: np.ndarray
    vocabulary_counts: np.ndarray
    item_factors: np.ndarray

    def learn(self, train: Dataset) -> None:
        self.vocabulary = np.flatnonzero(train.item_counts)
        arrays = {"vocabulary": self.vocabulary, "vocabulary_counts": train.item_counts[self.vocabulary]}
        self.restore(arrays | self.fit_factors(train))

    @abstractmethod
    def fit_factors(self, train: Dataset) -> dict[str, np.ndarray]:
        """Return `item_factors` and any other learned arrays. `self.vocabulary` is set already."""

    @abstractmethod
    def compute_user_factors(self, query: Query) -> np.ndarray:
        """Return an array of shape (len(query), factor_count), with zeros for a history that it cannot use."""

    def select_rows(self, data: Dataset) -> Dataset:
        """Return the rows of `data` that are inputs of the model. The default is all."""
        return data

    def get_tokens(self, items: np.ndarray) -> np.ndarray:
        """Return the indices in `vocabulary` of these item indices, or -1."""
        tokens = np.searchsorted(self.vocabulary, items).clip(max=len(self.vocabulary) - 1)
        return np.where(self.vocabulary[tokens] == items, tokens, -1)

    def rank_scores(self, query: Query) -> np.ndarray:
        user_factors = self.compute_user_factors(query)
        token_scores = user_factors @ self.item_factors.T
        token_scores[~user_factors.any(axis=1)] = self.vocabulary_counts
        if len(self.vocabulary) == len(self.data.items):
            return token_scores
        scores = np.repeat(token_scores.min(axis=1, keepdims=True) - 1, len(self.data.items), axis=1)
        scores[:, self.vocabulary] = token_scores
        return scores

    def is_personal(self, users: np.ndarray) -> np.ndarray:
        pairs = self.select_rows(self.data.take_users(users)).pairs
        has_token = np.bincount(pairs.users[self.get_tokens(pairs.items) >= 0], minlength=len(users)) > 0
        return has_token & self._has_factors

    def reasons(self, user: int, items: np.ndarray) -> list[str]:
        history = self.get_tokens(self.get_context_items(user))
        history = history[history >= 0] if self._has_factors else history[:0]
        return [self._explain_token(token, history) for token in self.get_tokens(items)]

    def get_context_items(self, user: int) -> np.ndarray:
        """Return the items of `user` that a reason may name."""
        return self.select_rows(self.data.take_users(np.array([user]))).pairs.items

    def _explain_token(self, token: int, history: np.ndarray) -> str:
        if token < 0:
            return "It has no training data, so it ranks below the items that do."
        if not len(history):
            return f"It has {format_count(self.vocabulary_counts[token], 'interaction')} in the training data."
        if token in history:
            return f"It is in your {self.context_name}."
        factors = self.item_factors[np.append(history, token)]
        directions = factors / np.linalg.norm(factors, axis=1, keepdims=True).clip(1e-12)
        cosines = directions[:-1] @ directions[-1]
        item, catalog = self.vocabulary[history[cosines.argmax()]], self.data.items
        name = catalog.get_title(item) if catalog.title_column else f"item {catalog.ids[item]}"
        return f"The most similar item in your {self.context_name} is {name} (cosine {cosines.max():.2f})."

    def learned_arrays(self) -> dict[str, np.ndarray]:
        return dict(self._arrays)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = dict(arrays)
        self.vocabulary, self.vocabulary_counts = arrays["vocabulary"], arrays["vocabulary_counts"]
        # In float64, the rounding of a score does not depend measurably on the other requests of its batch.
        self.item_factors = arrays["item_factors"].astype(np.float64)
        self._has_factors = bool(self.item_factors.any())  # false if the data had nothing to learn from
