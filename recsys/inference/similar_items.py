"""The items that are most similar to given ones, as a table."""

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Pairs
from recsys.errors import UserError
from recsys.inference.filters import ItemFilter
from recsys.inference.fold_in import fold_in_items
from recsys.inference.options import ItemOptions
from recsys.inference.protocols import SupportsRanking
from recsys.inference.ranking import MAX_CHUNK_CELLS
from recsys.inference.request import RequestData, list_unknown_ids
from recsys.numerics.similarity import compute_cosines
from recsys.numerics.topk import select_top_k
from recsys.readers.ids import resolve_ids, suggest_known_id
from recsys.utils.formatting import format_count
from recsys.utils.parallel import make_chunks, parallel_map

# Attributes and then popularity order the items that a sparse model leaves at equal similarity.
_TIE_BREAK_WEIGHT = 1e-9


def find_similar_items(
    model: SupportsRanking, item_ids: list[str], options: ItemOptions, request: RequestData
) -> pd.DataFrame:
    """Implement `Recommender.get_similar_items`."""
    model = fold_in_items(model, request)
    data, catalog = model.data, model.data.items
    if not (item_ids := resolve_ids(item_ids, catalog)):
        raise UserError("Similar items need at least one item id, got none.")
    if unknown_ids := list_unknown_ids(item_ids, catalog):
        hint = f"{suggest_known_id(unknown_ids, catalog)} For a new item, pass its attributes in `new_items`."
        if len(unknown_ids) == len(item_ids):
            raise UserError(f"Unknown item '{unknown_ids[0]}'.{hint}")
        request.notes.append(
            f"No list for {format_count(len(unknown_ids), 'unknown item')}, such as '{unknown_ids[0]}'.{hint}"
        )
        item_ids = list_unknown_ids(item_ids, Catalog(unknown_ids))
    items, item_filter = catalog.get_indices(item_ids), ItemFilter(catalog, options, request.candidates, request.notes)
    is_cold = data.item_counts[items] == 0
    has_attributes = np.diff(catalog.features.indptr)[items] > 0

    def rank_chunk(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
        scores = compute_cosines(catalog.features, items[chunk]).astype(np.float64)
        if (is_known := ~is_cold[chunk]).any():
            similarities = model.compute_item_similarities(items[chunk][is_known])
            similarities = np.nan_to_num(similarities, posinf=0, neginf=0)
            _impute_cold_similarities(similarities, scores[is_known], items[chunk][is_known], data.item_counts == 0)
            scores[is_known] = similarities + _TIE_BREAK_WEIGHT * scores[is_known]
        scores += _TIE_BREAK_WEIGHT * 1e-3 * data.item_counts / max(data.item_counts.max(), 1)
        scores[is_cold[chunk] & ~has_attributes[chunk]] = -np.inf
        own_pairs = Pairs(np.arange(len(scores)), items[chunk])
        scores[own_pairs.users, own_pairs.items] = -np.inf
        item_filter.apply(scores, own_pairs)
        return select_top_k(scores, min(options.top, len(catalog)))

    chunks = make_chunks(len(items), max(16, MAX_CHUNK_CELLS // len(catalog)))
    lists, scores = map(np.concatenate, zip(*parallel_map(rank_chunk, chunks, "Similar items"), strict=True))
    remarks = {"Compared by attributes": has_attributes, "No list and no attributes": ~has_attributes}
    for remark, condition in remarks.items():
        if (mask := is_cold & condition).any():
            subject = f"{format_count(mask.sum(), 'item')} without ratings or events"
            request.notes.append(f"{remark}: {subject}, such as '{item_ids[mask.argmax()]}'.")

    rows, ranks = np.nonzero(lists >= 0)
    similar_items = lists[rows, ranks]
    columns = {
        "item": catalog.id_array[items[rows]],
        "rank": ranks + 1,
        "similar_item": catalog.id_array[similar_items],
        "score": scores[rows, ranks].round(8),
    }
    if catalog.title_column:
        columns["title"] = np.array(list(map(catalog.get_title, similar_items.tolist())), dtype=object)
    table = pd.DataFrame(columns)
    table.attrs["notes"] = request.notes
    return table


def _impute_cold_similarities(
    similarities: np.ndarray, cosines: np.ndarray, items: np.ndarray, is_cold: np.ndarray
) -> None:
    """Give an unscored cold item its attribute cosine, times the mean similarity of the items that share attributes."""
    if not is_cold.any():
        return
    weights = cosines * ~is_cold
    weights[np.arange(len(items)), items] = 0
    means = ((weights * similarities).sum(axis=1) / weights.sum(axis=1).clip(1e-12)).clip(0)
    np.copyto(similarities, cosines * means[:, None], where=is_cold & (similarities == 0))
