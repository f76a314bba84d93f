"""Synthetic ratings and events with the structure of real ones: the demo data sets, and inputs for benchmarks."""

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset, Pairs, compute_pair_keys
from recsys.data.encoders import FeatureEncoder
from recsys.data.events import EventLog
from recsys.data.scale import Scale
from recsys.errors import UserError
from recsys.utils.parallel import make_chunks

GENRES = ("Action", "Comedy", "Drama", "Fantasy", "Horror", "Musical", "Romance", "Thriller")
OCCUPATIONS = ("artist", "clerk", "engineer", "nurse", "retired", "student", "teacher", "trader")
CATEGORIES = ("books", "toys", "garden", "kitchen", "sports", "clothing", "tools", "audio")
EVENT_TYPES = ("view", "cart", "purchase")
_ADJECTIVES = ("Amber", "Broken", "Distant", "Electric", "Frozen", "Hidden", "Last", "Paper", "Quiet", "Wild")
_NOUNS = ("Bridge", "Garden", "Harbour", "Island", "Lantern", "Orchard", "River", "Signal", "Tower", "Winter")
_USER_GROUP_COUNT = 6
_RANK = 6
_RATINGS_PER_SESSION = 12
_MAX_SESSION_VIEWS = 16
_START = 1_577_836_800  # 1 January 2020
_DAY = 86_400


def make_demo_dataset() -> Dataset:
    return synthetic(300, 200, 12_000, name="demo (synthetic)")


def make_demo_events() -> Dataset:
    return synthetic_events(400, 240, 1_500, name="demo-events (synthetic)")


def synthetic(
    users: int,
    items: int,
    ratings: int,
    seed: int = 0,
    *,
    activity_tail: float = 0.7,
    popularity_tail: float = 1.0,
    name: str = "synthetic",
) -> Dataset:
    """Generate ratings from 1 to 5, with times and side information.

    Each user belongs to a latent group, which affects their attributes, the items that they rate and their ratings.

    Parameters
    ----------
    users, items, ratings : int
        The exact size of the data set. Each user has at least one rating.
    seed : int
        Seed of the generator.
    activity_tail, popularity_tail : float
        Standard deviation of the logarithm of user activity and of item popularity, which are log-normal.
    name : str
        The data set's name.

    Returns
    -------
    Dataset

    Raises
    ------
    UserError
        If `ratings` is not between `users` and `users * items`.
    """
    if not (items > 0 and 0 < users <= ratings <= users * items):
        raise UserError(f"ratings must be between users and users * items, got {ratings=}, {users=}, {items=}.")
    rng = np.random.default_rng(seed)
    groups = rng.integers(_USER_GROUP_COUNT, size=users)
    group_factors = rng.normal(size=(_USER_GROUP_COUNT, _RANK))
    user_factors = 0.7 * group_factors[groups] + 0.7 * rng.normal(size=(users, _RANK))
    genres = rng.random((items, len(GENRES))) < 0.12
    genres[np.arange(items), rng.integers(len(GENRES), size=items)] = True
    item_factors = genres @ rng.normal(size=(len(GENRES), _RANK)) / np.sqrt(genres.sum(axis=1, keepdims=True))
    item_factors = 0.8 * item_factors + 0.6 * rng.normal(size=(items, _RANK))
    log_popularity = rng.normal(size=items)
    item_biases = 0.2 * log_popularity + 0.35 * rng.normal(size=items)

    counts = _draw_counts(rng.lognormal(sigma=activity_tail, size=users), ratings, items)
    user_indices = np.repeat(np.arange(users, dtype=np.int32), counts)
    item_indices = _draw_items(rng, counts, 0.35 * user_factors, item_factors, popularity_tail * log_popularity)
    times, session_offsets = _draw_sessions(rng, counts, user_indices)
    scores = (
        3.4
        + rng.normal(0, 0.35, users)[user_indices]
        + item_biases[item_indices]
        + session_offsets
        + rng.normal(0, 0.6, ratings)
    )
    for factor in range(_RANK):
        scores += 0.24 * user_factors[user_indices, factor] * item_factors[item_indices, factor]
    values = scores.round().clip(1, 5)
    note = f"Made {ratings:,} synthetic ratings, 1 to 5, by {users:,} users of {items:,} items."
    catalogs = _make_users(rng, groups), _make_items(rng, genres)
    pairs, source_indices = Pairs(user_indices, item_indices, times), rng.permutation(ratings).astype(np.int32)
    return Dataset(
        name, *catalogs, pairs, values, Scale.from_ratings(values), notes=(note,), source_indices=source_indices
    )


def synthetic_events(
    users: int, items: int, sessions: int, seed: int = 0, *, name: str = "synthetic events"
) -> Dataset:
    """Generate a shop's log of view, cart and purchase events, with times, repeats and item attributes.

    A session starts in one of the user's preferred categories, or at an item that they viewed before. It mostly
    continues with one of the current item's three successors, so the last events predict the next one.

    Parameters
    ----------
    users, items, sessions : int
        The exact size of the data set. Each user has at least one session, and a session has about nine events.
    seed : int
        Seed of the generator.
    name : str
        The data set's name.

    Returns
    -------
    Dataset
        Implicit feedback, in which every type is a target event.

    Raises
    ------
    UserError
        If there are fewer `sessions` than `users`.
    """
    if not (items > 0 and 0 < users <= sessions):
        raise UserError(f"users and items must be >= 1 and sessions >= users, got {users=}, {items=}, {sessions=}.")
    rng = np.random.default_rng(seed)
    categories = rng.permutation(items) % len(CATEGORIES)
    session_users = np.repeat(np.arange(users), _draw_counts(rng.lognormal(sigma=0.6, size=users), sessions, sessions))
    paths = _draw_paths(rng, session_users, categories)
    lengths = np.minimum(1 + rng.geometric(0.17, sessions), _MAX_SESSION_VIEWS)
    # A view may lead to a cart event, and that to a purchase.
    event_counts = rng.choice([1, 2, 3], paths.shape, p=[0.72, 0.12, 0.16])
    event_counts[np.arange(_MAX_SESSION_VIEWS) >= lengths[:, None]] = 0
    session_indices, steps, types = np.nonzero(event_counts[..., None] > np.arange(len(EVENT_TYPES)))
    starts = _START + rng.integers(180 * _DAY, size=sessions)
    starts = starts[np.lexsort((starts, session_users))]
    times = (starts[session_indices] + 90 * steps + 25 * types).astype(np.float64)
    pairs = Pairs(session_users[session_indices].astype(np.int32), paths[session_indices, steps], times)
    chronological_order = np.argsort(times, kind="stable")
    source_indices = np.argsort(compute_pair_keys(pairs[chronological_order]), kind="stable").astype(np.int32)
    order, values = chronological_order[source_indices], np.ones(len(pairs))
    note = f"Made {len(pairs):,} synthetic events ({', '.join(EVENT_TYPES)}) by {users:,} users of {items:,} items."
    return Dataset(
        name,
        Catalog(_make_ids(users)),
        _make_products(rng, categories),
        pairs[order],
        values,
        Scale.from_ratings(values),
        notes=(note,),
        source_indices=source_indices,
        events=EventLog(types[order].astype(np.int16), EVENT_TYPES, EVENT_TYPES),
    )


def _draw_paths(rng: np.random.Generator, session_users: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """Return the viewed items, of shape (session_count, _MAX_SESSION_VIEWS)."""
    by_category = np.argsort(categories, kind="stable").astype(np.int32)
    popularity = np.cumsum(np.append(0, rng.lognormal(sigma=0.8, size=len(categories))))
    bounds = popularity[np.searchsorted(categories[by_category], np.arange(categories.max() + 2))]

    def draw_from(category: np.ndarray) -> np.ndarray:
        return by_category[np.searchsorted(popularity, rng.uniform(bounds[category], bounds[category + 1])) - 1]

    session_count = len(session_users)
    successors = draw_from(np.repeat(categories[:, None], 3, axis=1))
    successors[:, 1] = rng.permutation(len(categories))  # an accessory, from any category
    preferences = rng.integers(categories.max() + 1, size=(session_users[-1] + 1, 2))
    paths = draw_from(preferences[session_users[:, None], rng.integers(2, size=(session_count, _MAX_SESSION_VIEWS))])
    is_return = (np.diff(session_users, prepend=-1) == 0) & (rng.random(session_count) < 0.25)
    paths[is_return, 0] = paths[np.flatnonzero(is_return) - 1, 0]
    for step in range(1, _MAX_SESSION_VIEWS):
        following = successors[paths[:, step - 1], rng.choice(3, session_count, p=[0.45, 0.35, 0.2])]
        paths[:, step] = np.where(rng.random(session_count) < 0.7, following, paths[:, step])
    return paths


def _make_products(rng: np.random.Generator, categories: np.ndarray) -> Catalog:
    ids = _make_ids(len(categories))
    brands = rng.choice(_NOUNS, len(ids)).tolist()
    names = [CATEGORIES[category] for category in categories]
    attributes = {
        "title": [f"{brand} {name} {item_id}" for brand, name, item_id in zip(brands, names, ids, strict=True)],
        "category": names,
        "brand": brands,
        "price": [f"{price:.2f}" for price in rng.lognormal(2.2 + 0.2 * categories, 0.5)],
    }
    encoders = (
        FeatureEncoder("category", "category", CATEGORIES),
        FeatureEncoder("brand", "category", tuple(map(str.casefold, _NOUNS))),
        FeatureEncoder("price", "number", edges=(10, 15, 25, 40)),
    )
    return Catalog(ids, attributes, encoders, "title")


def _draw_counts(activity: np.ndarray, total: int, max_count: int) -> np.ndarray:
    """Return integers from 1 to `max_count`, proportional to `activity`, that sum to `total`."""
    counts = np.ones(len(activity), dtype=np.int64)
    while remaining := total - counts.sum():
        weights = np.cumsum(activity * (counts < max_count))
        shares = np.diff(np.round(weights / weights[-1] * remaining), prepend=0).astype(np.int64)
        counts = np.minimum(counts + shares, max_count)
    return counts


def _draw_items(
    rng: np.random.Generator,
    counts: np.ndarray,
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    log_popularity: np.ndarray,
) -> np.ndarray:
    """Draw each user's items without replacement, as the smallest of exponential variates."""
    selected_items = []
    user_factors, item_factors, log_popularity = (
        array.astype(np.float32) for array in (user_factors, item_factors, log_popularity)
    )
    for chunk in make_chunks(len(counts), 2_000_000 // len(log_popularity)):
        rates = np.exp(user_factors[chunk] @ item_factors.T + log_popularity)
        arrivals = rng.standard_exponential(rates.shape, dtype=np.float32) / rates
        for row, row_count in zip(arrivals, counts[chunk], strict=True):
            selected_items.append(np.sort(row.argpartition(row_count - 1)[:row_count]).astype(np.int32))
    return np.concatenate(selected_items)


def _draw_sessions(rng: np.random.Generator, counts: np.ndarray, user_indices: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each rating's time, and the rating offset of its session."""
    session_counts = 1 + counts // _RATINGS_PER_SESSION
    session_indices = (np.cumsum(session_counts) - session_counts)[user_indices] + rng.integers(
        session_counts[user_indices]
    )
    signup_times = np.repeat(rng.uniform(0, 500 * _DAY, len(counts)), session_counts)
    starts = _START + signup_times + rng.uniform(0, 230 * _DAY, len(signup_times))
    times = (starts[session_indices] + rng.uniform(0, 900, len(user_indices))).round()
    return times, rng.normal(0, 0.25, len(starts))[session_indices]


def _make_ids(row_count: int) -> list[str]:
    return sorted(str(number) for number in range(1, row_count + 1))


def _make_users(rng: np.random.Generator, groups: np.ndarray) -> Catalog:
    row_count = len(groups)
    ages = (20 + 7 * groups + rng.normal(0, 7, row_count)).clip(13, 85).astype(int)
    is_female = rng.random(row_count) < np.where(groups % 2, 0.7, 0.3)
    modal_occupations = rng.permutation(len(OCCUPATIONS))[groups]
    occupations = np.where(
        rng.random(row_count) < 0.5, modal_occupations, rng.integers(len(OCCUPATIONS), size=row_count)
    )
    regions = ("east", "north", "south", "west")
    attributes = {
        "gender": np.where(is_female, "F", "M").tolist(),
        "age": ages.astype(str).tolist(),
        "occupation": [OCCUPATIONS[occupation] for occupation in occupations],
        "region": rng.choice(regions, row_count).tolist(),
    }
    encoders = (
        FeatureEncoder("gender", "category", ("f", "m")),
        FeatureEncoder("age", "number", edges=(20, 30, 40, 50)),
        FeatureEncoder("occupation", "category", OCCUPATIONS),
        FeatureEncoder("region", "category", regions, location=True),
    )
    return Catalog(_make_ids(row_count), attributes, encoders)


def _make_items(rng: np.random.Generator, genres: np.ndarray) -> Catalog:
    row_count = len(genres)
    years = rng.integers(1970, 2020, row_count)
    titles = []
    for number, year in zip(rng.permutation(row_count).tolist(), years, strict=True):
        sequel, phrase = divmod(number, len(_ADJECTIVES) * len(_NOUNS))
        adjective, noun = divmod(phrase, len(_NOUNS))
        part = f" {sequel + 1}" if sequel else ""
        titles.append(f"The {_ADJECTIVES[adjective]} {_NOUNS[noun]}{part} ({year})")
    attributes = {
        "title": titles,
        "genres": ["|".join(GENRES[genre] for genre in np.flatnonzero(row)) for row in genres],
        "year": years.astype(str).tolist(),
    }
    by_frequency = np.argsort(-genres.sum(axis=0), kind="stable")
    encoders = (
        FeatureEncoder("genres", "tags", tuple(GENRES[genre].casefold() for genre in by_frequency)),
        FeatureEncoder("year", "number", edges=(1980, 1990, 2000, 2010)),
    )
    return Catalog(_make_ids(row_count), attributes, encoders, "title")
