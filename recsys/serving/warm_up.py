"""Run each kind of request once, so that no later request waits for a kernel to compile."""

import logging
from collections.abc import Iterator
from typing import Any

import pandas as pd

from recsys.data.dataset import Dataset
from recsys.inference.protocols import supports_prediction
from recsys.models.recommender import Recommender
from recsys.serving.requests import handle_request

logger = logging.getLogger(__name__)

_NEW_ID = "warm-up id"
_EVENT_COUNT = 20
_TIME = 10**9


def compile_kernels(model: Recommender) -> None:
    """Compile the kernels that serving `model` needs, or load them from the cache. This never refits the model."""
    for rows, params in _iter_requests(model):
        try:
            handle_request(model, pd.DataFrame(rows), params)
        except Exception:  # a plug-in that fails one kind of request may still serve the others
            logger.debug(f"The warm-up request {rows} with {params} failed.", exc_info=True)


def _iter_requests(model: Recommender) -> Iterator[tuple[list[dict[str, Any]], dict[str, Any]]]:
    data = model.data
    user, item = data.users.ids[data.pairs.users[0]], data.items.ids[data.pairs.items[-1]]
    rows: list[dict[str, Any]] = [{"user": user}]
    if model.supports_fold_in:
        rows.append({"user": _NEW_ID, "events": _list_first_events(data)})
    list_params = {"top": 2, "explain": True, "group_by": next(iter(data.items.attributes), "")}
    for time in (None, _TIME):
        yield [row | {"time": time} for row in rows], list_params
        if supports_prediction(model):
            yield [row | {"time": time, "item": item} for row in rows], {}
    yield [{"similar_to": item}], {}
    if model.supports_fold_in:
        yield [*rows, {"user": f"another {_NEW_ID}"}], {"new_items": {_NEW_ID: {}}}


def _list_first_events(data: Dataset) -> list[dict[str, Any]]:
    """They have one time, since a model may have kernels that only a session of several events reaches."""
    items, ratings = data.items.id_array[data.pairs.items[:_EVENT_COUNT]], data.ratings[:_EVENT_COUNT].tolist()
    return [{"item": item, "rating": rating, "time": _TIME} for item, rating in zip(items, ratings, strict=True)]
