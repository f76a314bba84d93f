"""Top-N lists for user ids, as a table."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from recsys.data.dataset import Pairs
from recsys.data.query import Query
from recsys.errors import UserError
from recsys.inference.diversity import Diversifier
from recsys.inference.filters import ItemFilter
from recsys.inference.fold_in import UserGroup, fold_in_items, fold_in_users
from recsys.inference.options import ListOptions
from recsys.inference.protocols import SupportsRanking, supports_prediction
from recsys.inference.ranking import rank_in_chunks, remove_consumed_items
from recsys.inference.request import RequestData
from recsys.numerics.topk import select_top_k
from recsys.utils.formatting import format_count

type Group = UserGroup[SupportsRanking]


def recommend_items(
    model: SupportsRanking, user_ids: list[str] | None, options: ListOptions, request: RequestData
) -> pd.DataFrame:
    """Implement `Recommender.recommend`."""
    if user_ids is None:
        user_ids = request.user_ids or list(model.data.users.ids)
    if not user_ids:
        raise UserError("`users` must have at least one id, got none. Omit it to select all users.")
    model = fold_in_items(model, request)
    catalog, builder = model.data.items, _ListBuilder(model, user_ids, options, request)
    parts, is_personal = [], np.zeros(len(user_ids), bool)
    for group in fold_in_users(model, request, user_ids):
        is_personal[group.request_indices] = group.model.is_personal(group.user_indices)
        parts.append(builder.build_columns(group, is_personal[group.request_indices]))
    request.notes += _describe_impersonal([user_ids[index] for index in np.flatnonzero(~is_personal)])

    order = np.argsort(np.concatenate([part["user"] for part in parts]), kind="stable")
    columns = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    if catalog.title_column:
        columns["title"] = np.array([catalog.get_title(item) for item in columns["item"].tolist()], dtype=object)
    columns |= {"user": np.array(user_ids, dtype=object)[columns["user"]], "item": catalog.id_array[columns["item"]]}
    recommendations = pd.DataFrame(columns, copy=False)
    recommendations.attrs["notes"] = request.notes
    return recommendations


class _ListBuilder:
    """Applies one request's options to the scores of each group of its users."""

    def __init__(self, model: SupportsRanking, user_ids: list[str], options: ListOptions, request: RequestData) -> None:
        data = model.data
        self.options, self.popularity = options, data.relevant_counts
        self.item_filter = ItemFilter(data.items, options, request.candidates, request.notes)
        self.exclusions = request.build_exclusion_matrix(user_ids, data.items)
        self.times = request.get_request_times(user_ids)
        self.diversifier = Diversifier(data, options.diversity, options.top) if options.diversity else None
        self.pool_size = min(self.diversifier.pool_size if self.diversifier else options.top, len(data.items))

    def build_columns(self, group: Group, is_personal: np.ndarray) -> dict[str, np.ndarray]:
        model, users = group.model, group.user_indices
        uses_fallback = (model.data.user_counts[users] == 0) & ~is_personal & model.uses_popularity_fallback
        times = None if self.times is None else self.times[group.request_indices]

        def select_lists(chunk: slice, query: Query, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scores[uses_fallback[chunk]] = self.popularity
            remove_consumed_items(query, scores)
            if self.exclusions is not None:
                scores[self.exclusions[group.request_indices[chunk]].nonzero()] = -np.inf
            self.item_filter.apply(scores, query.history.consumed_pairs)
            lists = select_top_k(scores, self.pool_size)
            return self.diversifier.rerank(*lists) if self.diversifier else lists

        lists, scores = rank_in_chunks(model, users, times, select_lists)
        rows, ranks = np.nonzero(lists >= 0)
        items = lists[rows, ranks]
        columns = {"user": group.request_indices[rows], "rank": ranks + 1, "item": items, "score": scores[rows, ranks]}
        if supports_prediction(model):
            columns |= model.predict_pairs(Pairs(users[rows], items, None if times is None else times[rows]))
        columns["personal"] = is_personal[rows]
        if self.options.explain:
            columns["reason"] = np.array(list(self._explain_lists(group, lists, uses_fallback)), dtype=object)
        return columns

    def _explain_lists(self, group: Group, lists: np.ndarray, uses_fallback: np.ndarray) -> Iterator[str]:
        for user, items, is_fallback in zip(group.user_indices, lists, uses_fallback, strict=True):
            items = items[items >= 0]
            if is_fallback:
                yield from (f"Liked by {format_count(self.popularity[item], 'user')}." for item in items)
            elif len(items):
                yield from group.model.reasons(int(user), items)


def _describe_impersonal(user_ids: Sequence[str]) -> list[str]:
    if not user_ids:
        return []
    subject = f"user '{user_ids[0]}'" if len(user_ids) == 1 else f"{len(user_ids):,} users, such as '{user_ids[0]}'"
    return [f"Not personal for {subject}: the id is unknown, or this model's ranking uses none of their data."]
