"""From a name, files or DataFrames to a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset, Pairs, compute_pair_keys
from recsys.data.demo import make_demo_dataset, make_demo_events
from recsys.data.events import EventLog
from recsys.data.scale import Scale
from recsys.datasets.selection import apply_selection
from recsys.datasets.source import DEMO, MOVIELENS, SYNTHETIC, DataSource
from recsys.errors import UserError
from recsys.readers import column_roles, movielens
from recsys.readers.encoder_selection import describe_encoder, select_encoders
from recsys.readers.ids import describe_similar_ids
from recsys.readers.interaction_tables import (
    Feedback,
    InteractionTable,
    adopt_time_unit,
    open_interaction_table,
    read_interactions,
)
from recsys.readers.interactions import Interactions
from recsys.readers.side_tables import Role, read_side_table
from recsys.readers.tables import TableSource
from recsys.utils.formatting import format_count
lazy from recsys.datasets.download import download_dataset

_OFFICIAL_FOLD_COUNT = 5


def load_dataset(
    dataset: TableSource = DataSource.model_fields["dataset"].default,
    *,
    users: TableSource | None = None,
    items: TableSource | None = None,
    test: TableSource | None = None,
    **options: Any,
) -> Dataset:
    """Read a named data set, or a table of ratings or events.

    Parameters
    ----------
    dataset : str, Path or DataFrame
        "ml-100k", "ml-1m", "ml-latest-small", "demo", "demo-events", a MovieLens directory, or a table: delimited
        text, a workbook, a Parquet file or directory, or a DataFrame. A MovieLens release is downloaded if needed.
    users, items : str, Path or DataFrame, optional
        Tables of attributes, with a column of ids.
    test : str, Path or DataFrame, optional
        Ratings or events to score after training on all of `dataset`.
    user_column, item_column, rating_column, time_column, event_column, weight_column : str or int, optional
        A column's name, or its number from 1. "none" reads no such column. By default, found by name or position.
    feedback : {"auto", "explicit", "implicit"}
        Whether the rows are ratings or events. On ratings, "implicit" makes each one a target event.
    target_events : str or sequence of str, optional
        The event types that count as hits. By default all do.
    allow_repeats : bool
        Whether lists and test sets may include items for which the user already has a target event.
    min_interactions : int
        Keep the k-core: the largest subset in which each user and item has at least this many rows.
    missing_values : str, number or sequence, optional
        Rating codes that mean "not rated".
    date_format : str, optional
        "day-first", "month-first", "year-first", a strptime pattern, or "seconds" to keep numbers as they are.
    decimal : {"auto", "point", "comma"}
        The decimal mark.
    encoding, sheet : str, optional
        The encoding of files that are not UTF-8, and the sheet of a workbook. By default both are detected.

    Returns
    -------
    Dataset
        Its `notes` state the column of each role, and count the rows read, kept and dropped. Nothing is printed.

    Raises
    ------
    UserError
        If an option is invalid, a table is missing, malformed or ambiguous, or a download fails.
    """
    arguments = {"dataset": dataset, "users": users, "items": items, "test": test}
    paths = {name: os.fspath(value) for name, value in arguments.items() if isinstance(value, str | os.PathLike)}
    if isinstance(dataset, os.PathLike):  # Path("./ml-100k") loses its "./", and would be read as the name
        paths["dataset"] = str(Path(dataset).expanduser().absolute())
    frames = {name: value for name, value in arguments.items() if value is not None and name not in paths}
    # The demo has no files, so with a DataFrame only the other paths are resolved.
    source = DataSource.from_options(**{"dataset": DEMO} | paths, **options)
    if release := source.get_pending_download():
        download_dataset(release)
    tables: dict[str, TableSource] = {**source.resolve_paths(), **frames}
    if "dataset" not in paths:
        data = _read_dataset("ratings", None, source, tables | {"dataset": dataset})
    elif source.dataset not in SYNTHETIC:
        data = _read_dataset(source.get_name(), source.find_release(), source, tables)
    elif tables:
        raise UserError(f"{source.dataset} takes no `users`, `items` or `test`. Set `dataset` to your own table.")
    else:
        data = make_demo_dataset() if source.dataset == DEMO else make_demo_events()
    return apply_selection(data, source)


class _Rows(NamedTuple):
    """The training and test rows, without their source tables, which take most of the memory."""

    interactions: Interactions
    is_implicit: bool
    folds: np.ndarray | None
    id_names: dict[str, str]  # of the user and item columns
    notes: list[str]
    source_row_count: int  # of the training table


def _read_rows(tables: Mapping[str, TableSource], source: DataSource, is_release: bool) -> _Rows:
    train, test = _read_train_and_test(tables, source)
    rows, folds, notes = train.rows, None, _describe_table(train, is_release)
    if test is not None:
        rows, folds, overlap_notes = _append_test_rows(train, test, source)
        notes += [*_describe_table(test, is_release=False), *overlap_notes]
    id_names = {role: train.table.names[train.roles.indices[role]] for role in ("user", "item")}
    return _Rows(rows, train.is_implicit, folds, id_names, notes, train.table.source_row_count)


def _read_dataset(name: str, release: str | None, source: DataSource, tables: Mapping[str, TableSource]) -> Dataset:
    rows, is_implicit, folds, id_names, notes, row_count = _read_rows(tables, source, is_release=release is not None)
    if release is not None and row_count == MOVIELENS[release].rating_count:
        name = release
        if release == "ml-100k" and folds is None:
            folds = (rows.source_indices * _OFFICIAL_FOLD_COUNT // row_count).astype(np.int8)
    elif release is not None and name == release:
        notes.append(
            f"{MOVIELENS[release].files['dataset']} has {row_count:,} ratings, but the {release} release has "
            f"{MOVIELENS[release].rating_count:,}. The file is truncated or modified, so results are not comparable "
            "with published ones."
        )
    users, user_notes = _build_catalog("user", rows.users.names, tables.get("users"), id_names["user"], source)
    items, item_notes = _build_catalog("item", rows.items.names, tables.get("items"), id_names["item"], source)
    notes += [
        *user_notes,
        *describe_similar_ids("user", users.ids),
        *item_notes,
        *describe_similar_ids("item", items.ids),
    ]
    pairs = Pairs(
        users.get_indices(rows.users.names)[rows.users.codes],
        items.get_indices(rows.items.names)[rows.items.codes],
        rows.times,
    )
    events = _build_event_log(rows) if is_implicit else None
    scale = Scale.from_ratings(rows.ratings)
    data = Dataset(name, users, items, pairs, rows.ratings, scale, None, tuple(notes), rows.source_indices, events)
    order = np.argsort(compute_pair_keys(pairs), kind="stable")
    return replace(data.take(order), predefined_folds=None if folds is None else folds[order])


def _read_train_and_test(
    tables: Mapping[str, TableSource], source: DataSource
) -> tuple[InteractionTable, InteractionTable | None]:
    feedback: Feedback = source.feedback
    values = {f"{role}_column": column_roles.get_option(source, role) for role in ("event", "weight")}
    event_options = [name for name, value in values.items() if value and value.lower() != "none"]
    event_options += ["target_events"] if source.target_events else []
    if event_options:
        if feedback == "explicit":
            raise UserError(f"`{event_options[0]}` is for events, but `feedback='explicit'` is set. Omit one of them.")
        feedback = "implicit"
    train_table = open_interaction_table(tables["dataset"], source, "dataset")
    train = read_interactions(train_table, source, feedback)
    if "test" not in tables:
        return train.merge_repeats(), None
    test_table = open_interaction_table(tables["test"], source, "test")
    known = Catalog(train.rows.users.names), Catalog(train.rows.items.names)
    test_options = adopt_time_unit(source, train.rows.times)
    test = read_interactions(test_table, test_options, "implicit" if train.is_implicit else "explicit", known=known)
    has_ratings = all("rating" in table.roles.indices for table in (train, test))
    if feedback == "auto" and train.is_implicit and has_ratings and (test.rows.ratings != train.rows.ratings[0]).any():
        # Only the training ratings are all equal.
        return _read_train_and_test(tables, source.model_copy(update={"feedback": "explicit"}))
    return train.merge_repeats(), test.merge_repeats()


def _describe_table(table: InteractionTable, is_release: bool) -> list[str]:
    notes = [
        table.summarize(),
        *([] if is_release else table.roles.describe_inferred_roles(table.table)),
        *table.warnings,
    ]
    if table.is_implicit and "rating" in table.roles.indices:
        notes.append("The ratings are read as implicit feedback (see `feedback`): each one is an event.")
    return notes


def _append_test_rows(
    train: InteractionTable, test: InteractionTable, source: DataSource
) -> tuple[Interactions, np.ndarray, list[str]]:
    """Return both tables' rows, their folds (0 for a test row) and notes. A test rating replaces a training rating."""
    rows = train.rows.append(test.rows, default_type=next(iter(source.target_events), "event"))
    folds = np.repeat(np.array([-1, 0], np.int8), [len(train.rows), len(test.rows)])
    train_keys, test_keys = np.split(rows.compute_pair_keys(), [len(train.rows)])
    is_shared = np.isin(train_keys, test_keys)
    if is_shared.all() and not (train.is_implicit and source.allow_repeats and len(train.rows) != len(test.rows)):
        raise UserError("Every training pair is in the test table too. Set `test` to other rows than `dataset`.")
    if not is_shared.any():
        return rows, folds, []
    if train.is_implicit:
        count = format_count(int(np.isin(test_keys, train_keys).sum()), "test event")
        return rows, folds, [f"The user and item of {count} also have a training event (see `allow_repeats`)."]
    is_kept = np.append(~is_shared, np.ones(len(test_keys), bool))
    note = f"{is_shared.sum():,} of these pairs were in the training table too, and are dropped from it."
    return rows.take(is_kept), folds[is_kept], [note]


def _build_event_log(rows: Interactions) -> EventLog:
    events = EventLog.from_row_count(len(rows))
    if rows.types is not None:
        spellings = {name.casefold(): name for name in reversed(rows.types.names)}  # the first of View and view
        names = tuple(sorted(spellings.values()))
        indices = np.array([names.index(spellings[name.casefold()]) for name in rows.types.names], np.int16)
        events = EventLog(indices[rows.types.codes], names, names)
    return replace(events, weights=rows.weights)


def _build_catalog(
    role: Role, rated_ids: Sequence[str], table_source: TableSource | None, id_name: str, source: DataSource
) -> tuple[Catalog, list[str]]:
    """Return the catalog of `rated_ids` and the ids of the side table, and notes."""
    rated = Catalog(sorted(rated_ids))
    if table_source is None:
        return rated, []
    side_table = read_side_table(table_source, role, source, id_name, rated)
    release_catalog = movielens.recognize_catalog(side_table, role)
    catalog, unused = select_encoders(side_table.catalog, role) if release_catalog is None else (release_catalog, {})
    parts = [f"Read {side_table.table.origin}: {format_count(len(catalog), role)}", *side_table.describe_rows()]
    if unrated_count := (rated.get_indices(catalog.ids) < 0).sum():
        parts.append(f"{unrated_count:,} have no ratings")
    if absent_count := (catalog.get_indices(rated.ids) < 0).sum():
        parts.append(f"{absent_count:,} {role}s with ratings are not in it")
    parts.append(
        f"using {', '.join(describe_encoder(catalog, encoder) for encoder in catalog.encoders) or 'no column'}"
    )
    if catalog.title_column:
        parts.append(f"titles from {catalog.title_column}")
    if unused:
        parts.append("left out " + ", ".join(f"{name} ({reason})" for name, reason in unused.items()))
    return catalog.select(sorted({*rated.ids, *catalog.ids})), ["; ".join(parts) + "."]
