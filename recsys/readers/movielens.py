"""MovieLens's own user and item files, recognized by their shape and encoded as the GHRS paper does."""

import re
from collections.abc import Sequence

from recsys.data.catalog import Catalog
from recsys.data.encoders import FeatureEncoder
from recsys.readers.encoder_selection import count_levels
from recsys.readers.side_tables import Role, SideTable

type Texts = Sequence[str | None]

AGE_EDGES_100K = (10, 20, 30, 40, 50)
AGE_EDGES_1M = (18, 25, 35, 45, 50, 56)
YEAR_EDGES = (1960, 1980, 1990, 1995, 2000, 2010)
GENRES_100K = (
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama",
    "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western",
)  # fmt: skip
OCCUPATIONS_1M = (
    "other", "academic/educator", "artist", "clerical/admin", "college/grad student", "customer service",
    "doctor/health care", "executive/managerial", "farmer", "homemaker", "K-12 student", "lawyer",
    "programmer", "retired", "sales/marketing", "scientist", "self-employed", "technician/engineer",
    "tradesman/craftsman", "unemployed", "writer",
)  # fmt: skip
_OCCUPATION_CODES: dict[str | None, str] = {str(code): name for code, name in enumerate(OCCUPATIONS_1M)}
_YEAR = re.compile(r"\((\d{4})\)")
_NO_GENRES = "(no genres listed)"


def recognize_catalog(side_table: SideTable, role: Role) -> Catalog | None:
    """Return the catalog of u.user, users.dat, u.item, movies.dat or movies.csv, or None for any other table."""
    ids, values = side_table.catalog.ids, list(side_table.catalog.attributes.values())
    if role == "user":
        if side_table.table.has_header or len(values) != 4:
            return None
        first, second, occupations, zip_codes = values
        if set(second) <= {"F", "M"}:
            return _make_users(ids, second, first, occupations, zip_codes, AGE_EDGES_100K)
        if set(first) <= {"F", "M"} and set(occupations) <= _OCCUPATION_CODES.keys():
            return _make_users(
                ids, first, second, [_OCCUPATION_CODES[code] for code in occupations], zip_codes, AGE_EDGES_1M
            )
        return None
    if side_table.table.has_header:
        values = (
            [side_table.catalog.attributes.get(name, []) for name in ("title", "genres")] if len(values) == 2 else []
        )
    if not values or not all(values) or sum(map(bool, _extract_years(values[0]))) <= len(ids) / 2:
        return None
    if len(values) == 2:
        return _make_items(ids, values[0], [None if genres == _NO_GENRES else genres for genres in values[1]])
    if len(values) == 4 + len(GENRES_100K):
        rows = (zip(GENRES_100K, flags, strict=True) for flags in zip(*values[4:], strict=True))
        return _make_items(
            ids, values[0], ["|".join(name for name, flag in row if flag == "1") or None for row in rows]
        )
    return None


def _extract_years(titles: Texts) -> Texts:
    return [(_YEAR.findall(title or "") or [None])[-1] for title in titles]


def _make_users(
    ids: Sequence[str], gender: Texts, age: Texts, occupations: Texts, zip_codes: Texts, edges: tuple[int, ...]
) -> Catalog:
    regions = [code[0] if code and code[0].isdigit() else None for code in zip_codes]
    encoders = (
        FeatureEncoder("gender", "category", tuple(count_levels(gender, is_tagged=False))),
        FeatureEncoder("age", "number", edges=edges),
        FeatureEncoder("occupation", "category", tuple(count_levels(occupations, is_tagged=False))),
        FeatureEncoder("region", "category", tuple(count_levels(regions, is_tagged=False)), location=True),
    )
    return Catalog(
        ids, {"gender": gender, "age": age, "occupation": occupations, "zip": zip_codes, "region": regions}, encoders
    )


def _make_items(ids: Sequence[str], titles: Texts, genres: Texts) -> Catalog:
    encoders = (
        FeatureEncoder("genres", "tags", tuple(count_levels(genres, is_tagged=True))),
        FeatureEncoder("year", "number", edges=YEAR_EDGES),
    )
    return Catalog(ids, {"title": titles, "genres": genres, "year": _extract_years(titles)}, encoders, "title")
