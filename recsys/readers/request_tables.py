"""The tables of a request to a fitted model. Each reader appends to `notes` what it guessed or did not use."""

from difflib import get_close_matches

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.errors import UserError
from recsys.readers import column_roles, movielens
from recsys.readers.column_roles import ColumnRoles, normalize_name
from recsys.readers.formats.table import Table
from recsys.readers.ids import read_ids
from recsys.readers.interaction_tables import (
    Feedback,
    adopt_time_unit,
    drop_non_data_rows,
    open_interaction_table,
    read_interactions,
    read_time_role,
)
from recsys.readers.options import ReaderOptions
from recsys.readers.personal_exports import check_single_user, match_titles
from recsys.readers.side_tables import Role, build_side_table, iter_id_candidates, open_side_table
from recsys.readers.tables import TableSource

_DEFAULTS = ReaderOptions.from_options()


def read_ratings(
    source: TableSource,
    options: ReaderOptions = _DEFAULTS,
    *,
    data: Dataset | None = None,
    default_user: str | None = None,
    notes: list[str] | None = None,
) -> pd.DataFrame:
    """Return the columns user, item and rating, and time, event and weight if the table has them.

    With a model's `data`, ratings must be on its scale, items also match by title, and the rows are events if its
    rows are. Otherwise each pair occurs once. With a `default_user`, the table needs no user column.
    """
    table = open_interaction_table(source, options, "new_ratings")
    options = adopt_time_unit(options, None if data is None else data.pairs.times)
    feedback: Feedback = "implicit" if data is not None and data.is_implicit else "explicit"
    known, scale = (None, None) if data is None else ((data.users, data.items), data.scale)
    interactions = read_interactions(table, options, feedback, known=known, scale=scale, default_user=default_user)
    if "user" not in interactions.roles.indices and not column_roles.is_disabled(options, "user"):
        check_single_user(interactions, Catalog([]) if data is None else data.items)
    if data is not None:
        interactions = match_titles(interactions, data.items)
    interactions = interactions.merge_repeats()
    rows, roles = interactions.rows, interactions.roles
    if notes is not None:
        if len(rows) < len(table) or interactions.table.describe_rows() or roles.list_unused():
            notes.append(interactions.summarize())
        notes += roles.describe_inferred_roles(interactions.table)
    return _make_frame(
        user=rows.users.decode(),
        item=rows.items.decode(),
        rating=rows.ratings,
        time=rows.times,
        event=None if rows.types is None else rows.types.decode(),
        weight=rows.weights,
    )


def read_pairs(
    source: TableSource,
    options: ReaderOptions = _DEFAULTS,
    *,
    data: Dataset | None = None,
    notes: list[str] | None = None,
    argument: str = "pairs",
    shares_options: bool = False,
) -> pd.DataFrame:
    """Return the columns user, item and, if the table has it, time, in order. A missing id is the empty string.

    A DataFrame keeps its index and every row. Ids take their spelling in a model's `data`. With `shares_options`,
    a column option that names no column here is taken to be for another table.
    """
    table = open_interaction_table(source, options, argument)
    options = adopt_time_unit(options, None if data is None else data.pairs.times)
    if shares_options:
        options = _remove_absent_columns(options, table)
    roles = ColumnRoles(table, options, ("user", "item", "time"), ("user", "item"))
    if not isinstance(source, pd.DataFrame):
        table = drop_non_data_rows(table, roles)
    users, items = (
        read_ids(table.get_column(roles.indices[role]), None if data is None else getattr(data, f"{role}s")).decode()
        for role in ("user", "item")
    )
    if notes is not None:
        if remarks := table.describe_rows():
            notes.append(f"Read {table.origin}: {'; '.join(remarks)}.")
        notes += roles.describe_inferred_roles(table)
    pairs = _make_frame(user=users, item=items, time=read_time_role(table, roles, options))
    return pairs.set_axis(source.index) if isinstance(source, pd.DataFrame) else pairs


def read_attributes(
    source: TableSource,
    role: Role,
    known: Catalog,
    options: ReaderOptions = _DEFAULTS,
    *,
    default_id: str | None = None,
    notes: list[str] | None = None,
) -> Catalog:
    """Return the ids of a table of users or items, with those attributes that the `known` catalog has.

    With a `default_id`, a table of one row needs no id column.
    """
    known_names = {normalize_name(name): name for name in known.attributes}
    table = open_side_table(source, role, options, f"new_{role}s", known_names)
    id_name = column_roles.get_option(options, role)
    candidates = (
        index
        for index in iter_id_candidates(table, role, [id_name])
        if normalize_name(table.names[index]) not in known_names or table.names[index] == id_name
    )
    id_index = next(candidates, table.index_column if default_id is None or len(table) > 1 else None)
    if id_index is None and (default_id is None or len(table) > 1):
        raise UserError(
            f"There is no column of {role} ids in {table.origin}. Add one named '{role}', or set `{role}_column`. "
            f"Its columns are: {table.format_names()}."
        )
    side_table = build_side_table(table, role, id_index, options, known, str(default_id))
    values_by_name = dict(side_table.catalog.attributes)
    if (release_catalog := movielens.recognize_catalog(side_table, role)) is not None:
        values_by_name = dict(release_catalog.attributes) | (values_by_name if table.has_header else {})
    attributes = {
        known_names[key]: v for name, v in values_by_name.items() if (key := normalize_name(name)) in known_names
    }
    unknown_names = [name for name in values_by_name if normalize_name(name) not in known_names]
    hint = "".join(
        f" Did you mean '{known_names[match]}' for '{name}'?"
        for name in unknown_names
        for match in get_close_matches(normalize_name(name), known_names, n=1)
    )
    valid_names = f"The model's {role} attributes are: {', '.join(known.attributes) or 'none'}."
    if unknown_names and not attributes:
        raise UserError(
            f"No column of {table.origin} is an attribute that the model knows.{hint} Its columns are: "
            f"{table.format_names()}. {valid_names}"
        )
    catalog = Catalog(side_table.catalog.ids, attributes)
    if notes is not None:
        if remarks := side_table.describe_rows():
            notes.append(f"Read {table.origin}: {'; '.join(remarks)}.")
        if unknown_names:
            notes.append(f"Not used: {', '.join(map(repr, unknown_names))} in {table.origin}.{hint} {valid_names}")
        notes += _describe_unknown_values(catalog, known, table.origin)
    return catalog


def _describe_unknown_values(catalog: Catalog, known: Catalog, origin: str) -> list[str]:
    examples = []
    for encoder in known.encoders:
        values = dict.fromkeys(catalog.attributes.get(encoder.name, ()))
        examples += [f"{encoder.name} = {value!r}" for value in values if value and not encoder.encode(value)][:1]
    return [f"Not used: values in {origin} that set no feature, such as {', '.join(examples)}."] if examples else []


def _remove_absent_columns(options: ReaderOptions, table: Table) -> ReaderOptions:
    names = {role: column_roles.get_option(options, role) or "none" for role in ("user", "item", "time")}
    absent_roles = [
        role
        for role, name in names.items()
        if not (name.isdecimal() or column_roles.find_columns(table, name) or (role, name.lower()) == ("time", "none"))
    ]
    return options.model_copy(update={f"{role}_column": None for role in absent_roles})


def _make_frame(**columns: np.ndarray | None) -> pd.DataFrame:
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None}, copy=False)
