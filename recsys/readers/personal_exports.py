"""One person's export from another site, such as a film diary: no user column, and items by title or by id."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from recsys.data.catalog import Catalog
from recsys.errors import UserError
from recsys.readers.column_roles import TITLE_NAMES, normalize_name
from recsys.readers.interaction_tables import InteractionTable
from recsys.readers.values import EncodedStrings

_YEAR = re.compile(r"\((\d{4})\)\s*$")
_YEAR_NAMES = ("year", "releaseyear", "originalpublicationyear", "yearpublished", "yearofpublication")
_TRAILING_ARTICLE = re.compile(r"(?i)^(.*), (the|an?|l[ae]|les|l'|il|el|der|die|das)$")
# Columns that describe an item or a row, and so do not identify users.
_DESCRIPTIVE_NAME = re.compile(
    "year|date|time|title|author|director|artist|publisher|genre|categor|tag|shel[fv]|status|type|format|comment|"
    "review|note|ur[il]|link|rewatch|rating|count|page"
)

# By title key: the item's index, the variant of its title, and its year.
type _TitleIndex = dict[str, list[tuple[int, int, int | None]]]

_title_indexes: WeakKeyDictionary[Catalog, _TitleIndex] = WeakKeyDictionary()


def check_single_user(interactions: InteractionTable, items: Catalog) -> None:
    """Reject a table without a user column in which an unused column groups the rows as a user column would."""
    table, item_codes = interactions.table, interactions.rows.items.codes
    unused, attribute_keys = interactions.roles.list_unused(), set(map(normalize_name, items.attributes))
    for index in unused:
        key, (names, codes) = normalize_name(table.names[index]), table.get_column(index).distinct
        if _DESCRIPTIVE_NAME.search(key) or key in attribute_keys - {"name"} or "" in names or len(names) < 2:
            continue
        pair_count = len(set(zip(codes.tolist(), item_codes.tolist(), strict=True)))
        is_likely_user = len(unused) == 1 or index < interactions.roles.indices["item"] or key == "name"
        splits_an_item = pair_count > len(interactions.rows.items.names) and key != "id"
        if splits_an_item or (pair_count > len(names) and is_likely_user):
            raise UserError(
                f"{table.origin} has no user column, but '{table.names[index]}' may be one: it has "
                f"{names[0]!r} and {names[1]!r}. Set {interactions.roles.format_option('user', index)}, or "
                "`user_column='none'` if all rows are one user's."
            )


def match_titles(interactions: InteractionTable, items: Catalog) -> InteractionTable:
    """Replace titles, and ids that `items` lacks, with the ids of the items that have the row's title and year.

    In a table with a user column, an unknown id is a new item unless the titles contradict the known ids.
    """
    table, rows, item_index = interactions.table, interactions.rows, interactions.roles.indices["item"]
    columns = {normalize_name(table.names[index]): index for index in (*interactions.roles.list_unused(), item_index)}
    title_index = next((columns[name] for name in TITLE_NAMES if name in columns), None)
    by_id = items.get_indices(rows.items.names)[rows.items.codes]
    has_id = by_id >= 0
    has_titles = title_index is not None, items.title_column is not None
    if not any(has_titles) or (has_id.all() and not all(has_titles)):
        return interactions
    title_index = item_index if title_index is None else title_index
    titles = table.get_column(title_index).distinct.decode()
    year_columns = [table.get_column(columns[name]).distinct.decode() for name in _YEAR_NAMES if name in columns]
    by_title = _find_titles(titles, year_columns[0] if year_columns else np.full(len(titles), ""), items)
    has_title = by_title >= 0
    if not has_title.any():
        if title_index == item_index or not has_id.any() or not items.title_column:
            return interactions
        row = int(has_id.argmax())
        remark = f"matched by id, although {titles[row]!r} is {items.get_title(by_id[row])!r} in the model"
        return replace(interactions, table=table.add_remark(remark))
    # Another site's ids, or titles such as "300", can equal unrelated ids of the model.
    if title_index == item_index:
        are_ids_foreign = has_title.sum() >= has_id.sum() and items.title_column is not None
        needs_titles = are_ids_foreign or has_title[~has_id].any()
    else:
        comparable_count = (has_title & has_id).sum()
        are_ids_foreign = 2 * (has_title & (by_title == by_id)).sum() <= comparable_count
        needs_titles = are_ids_foreign and comparable_count > 0
    if "user" in interactions.roles.indices and not needs_titles:
        return interactions
    indices = by_title if are_ids_foreign else np.where(has_id, by_id, by_title)
    if title_count := int((has_title & (indices != by_id)).sum()):
        table = table.add_remark(f"{title_count:,} matched by title")
    matched_rows = replace(rows, items=EncodedStrings(items.ids, indices))
    example = titles[(indices < 0).argmax()]
    return replace(interactions, table=table, rows=matched_rows).drop_rows(
        indices < 0, f"with no single matching item (such as {example!r})"
    )


def _find_titles(titles: np.ndarray, years: np.ndarray, items: Catalog) -> np.ndarray:
    """Return the index of the only best match of each title, or -1. Years may differ by one, as between databases."""
    if items not in _title_indexes:
        _title_indexes[items] = _build_title_index(items)
    candidates = _title_indexes[items]

    def find_title(title: str, year_text: str) -> int:
        year = _parse_year(title, year_text)
        matches = sorted(
            (abs(year - item_year) if year and item_year else 0.5, variant + item_variant, index)
            for variant, key in enumerate(_iter_title_keys(title))
            for index, item_variant, item_year in candidates.get(key, ())
        )
        best = {index for *cost, index in matches if cost == list(matches[0][:2]) and cost[0] <= 1}
        return best.pop() if len(best) == 1 else -1

    return np.array([find_title(title, year) for title, year in zip(titles, years, strict=True)], np.int32)


def _build_title_index(items: Catalog) -> _TitleIndex:
    attributes = {normalize_name(name): values for name, values in items.attributes.items()}
    item_years = next((attributes[name] for name in _YEAR_NAMES if name in attributes), [None] * len(items))
    title_index: _TitleIndex = {}
    for index, item_year in enumerate(item_years):
        title = items.get_title(index)
        for variant, key in enumerate(_iter_title_keys(title)):
            title_index.setdefault(key, []).append((index, variant, _parse_year(title, item_year)))
    return title_index


def _iter_title_keys(title: str) -> Iterator[str]:
    """Yield the key of the whole title without its year, and then that of the part before any parenthesis."""
    title = _YEAR.sub("", title).strip()
    for variant in dict.fromkeys([title, title.partition(" (")[0]]):
        letters = unicodedata.normalize("NFKD", _TRAILING_ARTICLE.sub(r"\2 \1", variant).replace("&", "and"))
        if key := re.sub(r"[\W_]", "", letters.casefold()):
            yield key


def _parse_year(title: str, year: str | None) -> int | None:
    match = re.match(r"(\d{4})", year or "") or _YEAR.search(title)
    return int(match[1]) if match else None
