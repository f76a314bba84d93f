"""Read a table of ratings or events."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.catalog import Catalog
from recsys.data.scale import Scale
from recsys.errors import UserError
from recsys.readers import column_roles, rating_checks
from recsys.readers.column_roles import ROLES, ColumnRoles, normalize_name
from recsys.readers.formats import limits
from recsys.readers.formats.table import Table, TableSpec
from recsys.readers.ids import read_id_column
from recsys.readers.interactions import Interactions
from recsys.readers.options import ReaderOptions
from recsys.readers.tables import TableSource, open_table
from recsys.readers.times import combine_date_parts, match_time_unit, read_times
from recsys.readers.values import Column, EncodedStrings, is_missing, is_number
from recsys.utils.formatting import format_count

type Feedback = Literal["auto", "explicit", "implicit"]

MAX_EVENT_TYPES = 1_000
_IMPLICIT_HINT = ". If the rows are events without ratings, set `feedback='implicit'`"


@dataclass(frozen=True, eq=False)
class InteractionTable:
    """The rows of a table, aligned with those of `table` until `merge_repeats`."""

    rows: Interactions
    table: Table
    roles: ColumnRoles
    is_implicit: bool
    warnings: list[str]

    def drop_rows(self, mask: np.ndarray, reason: str) -> Self:
        return replace(self, table=self.table.drop_rows(mask, reason), rows=self.rows.take(~mask))

    def merge_repeats(self) -> Self:
        """Keep one rating per pair. Repeated events stay."""
        return self if self.is_implicit else replace(self, rows=self.rows.select_latest())

    def summarize(self) -> str:
        """Return a note with the counts, the column of each role, and the accounting of rows."""
        rows, table = self.rows, self.table
        size = format_count(len(rows), "event" if self.is_implicit else "rating")
        if "rating" in self.roles.indices and len(rows) > 1:
            low, high = rows.ratings.min(), rows.ratings.max()
            size += " with ratings" if self.is_implicit else ""
            size += f" all equal to {low:g}" if low == high else f" from {low:g} to {high:g}"
        parts = [
            f"Read {table.origin}: {size} by {format_count(len(rows.users.names), 'user')} "
            f"of {format_count(len(rows.items.names), 'item')}",
            ", ".join(f"{role} = {table.names[index]}" for role, index in self.roles.get_sorted()),
        ]
        if rows.types:
            counts = sorted(zip(np.bincount(rows.types.codes).tolist(), rows.types.names, strict=True), reverse=True)
            parts.append("event types " + ", ".join(f"{name} ({count:,})" for count, name in counts[:10]))
        if unused := self.roles.list_unused():
            parts.append(f"ignored {', '.join(table.names[index] for index in unused)}")
        merge_rule = f", keeping each pair's {'last row' if rows.times is None else 'latest'}"
        return "; ".join([*parts, *table.describe_rows(len(table) - len(rows), merge_rule)]) + "."


def open_interaction_table(source: TableSource, options: ReaderOptions, argument: str) -> Table:
    def get_role(cell: str) -> str | None:
        # The names of event and weight columns, such as "action" or "count", also occur as values.
        return column_roles.find_role(cell, ("user", "item", "rating", "time"), options)

    return open_table(source, TableSpec(get_role, limits.MAX_RATINGS), options, argument)


def read_interactions(
    table: Table,
    options: ReaderOptions,
    feedback: Feedback,
    *,
    known: tuple[Catalog, Catalog] | None = None,
    scale: Scale | None = None,
    default_user: str | None = None,
) -> InteractionTable:
    """Read the rows of `table`.

    Ids take the spelling of the `known` users and items. Ratings must be on a fitted model's `scale`, if there is one.
    With a `default_user`, the table needs no user column.
    """
    required = {"item", *(["user"] if default_user is None else []), *(["rating"] if feedback == "explicit" else [])}
    roles = ColumnRoles(table, options, ROLES[:4] if feedback == "explicit" else ROLES, required)
    if scale is None:
        column_roles.check_not_side_table(table, roles, options)
    table = drop_non_data_rows(table, roles)
    has_ratings, warnings = "rating" in roles.indices, []
    is_implicit = feedback == "implicit" or not has_ratings
    if not is_implicit:
        table, ratings = _read_ratings(table, roles, options)
        if scale is None:
            warnings = _check_training_ratings(table, roles, ratings, options)
        is_implicit = feedback == "auto" and bool(ratings.min() == ratings.max() or "event" in roles.indices)
    if is_implicit:
        roles.assign_event_roles()
        if feedback == "auto" and not has_ratings and not _is_event_log(table, roles, options):
            roles.require_roles(["rating"], _IMPLICIT_HINT)
        table = _drop_invalid_events(table, roles, options)
        ratings = np.full(len(table), np.nan)
        if has_ratings:
            ratings = table.get_column(roles.indices["rating"]).parse_numbers(options.decimal, options.missing_values)
    if has_ratings and scale is not None and not (is_implicit and scale.low == scale.high):
        rating_checks.check_on_scale(table.get_column(roles.indices["rating"]), ratings, scale, options)
    ids = {"user": EncodedStrings.from_constant(str(default_user), len(table))}
    for role, catalog in zip(("user", "item"), known or (None, None), strict=True):
        if role in roles.indices:
            table, ids[role] = read_id_column(table, roles.indices[role], role, catalog)
            warnings += _describe_placeholder_ids(role, ids[role]) if is_implicit else []
    ratings = np.nan_to_num(ratings, nan=1.0) + 0.0  # adding zero turns -0 into 0
    rows = Interactions(ids["user"], ids["item"], ratings, table.source_indices, read_time_role(table, roles, options))
    if is_implicit:
        rows = replace(rows, types=_read_types(table, roles), weights=_read_weights(table, roles, options))
    return InteractionTable(rows, table, roles, is_implicit, warnings)


def drop_non_data_rows(table: Table, roles: ColumnRoles) -> Table:
    """Drop the rows with no value in any role's column, and copies of the header, which concatenated files have."""
    item_index = roles.indices["item"]
    for is_header in (False, True):
        if (table.names[item_index] if is_header else "") in table.get_column(item_index).distinct.names:
            masks = [
                table.get_column(index).get_mask((table.names[index] if is_header else "").__eq__)
                for index in roles.indices.values()
            ]
            table = table.drop_rows(
                np.logical_and.reduce(masks), "with the header again" if is_header else "with no values"
            )
    return table


def adopt_time_unit[O: ReaderOptions](options: O, known_times: np.ndarray | None) -> O:
    """Return the options for a table whose times are compared with `known_times`."""
    return options.model_copy(update={"date_format": match_time_unit(options.date_format, known_times)})


def read_time_role(table: Table, roles: ColumnRoles, options: ReaderOptions) -> np.ndarray | None:
    """Return each row's time in epoch seconds, or None if no row has one."""
    if "time" not in roles.indices:
        return None
    column = table.get_column(roles.indices["time"])
    if parts := column_roles.find_date_parts(table, roles.indices["time"]):
        times = combine_date_parts({unit: table.get_column(index) for unit, index in parts.items()})
    else:
        for clock in map(table.get_column, roles.find_clock_column()):
            texts = (pa.array(part.distinct.names).take(part.distinct.codes) for part in (column, clock))
            column = Column(column.name, pc.binary_join_element_wise(*texts, " "), column.locate_row)
        times = read_times(column, options.date_format)
    return None if np.isnan(times).all() else times


def _read_ratings(table: Table, roles: ColumnRoles, options: ReaderOptions) -> tuple[Table, np.ndarray]:
    column = table.get_column(roles.indices["rating"])
    ratings = column.parse_numbers(options.decimal, options.missing_values)
    if (is_unrated := np.isnan(ratings)).all():
        raise UserError(
            f"There are no ratings in {column.label} of {table.origin}. Select another with `rating_column`"
            f"{_IMPLICIT_HINT}."
        )
    return table.drop_rows(is_unrated, "with no rating"), ratings[~is_unrated]


def _check_training_ratings(table: Table, roles: ColumnRoles, ratings: np.ndarray, options: ReaderOptions) -> list[str]:
    columns = {role: table.get_column(index) for role, index in roles.indices.items()}
    if "rating" in roles.inferred_roles and "user" in columns:
        rating_checks.check_column_order(columns, ratings)
    return rating_checks.check_ratings(columns["rating"], ratings, options)


def _is_event_log(table: Table, roles: ColumnRoles, options: ReaderOptions) -> bool:
    """Return whether a table without a rating column has event types or quantities, or no column that could be one."""
    keys = {role: normalize_name(table.names[index]) for role, index in roles.indices.items()}
    if keys.get("event") in column_roles.EVENT_NAMES or keys.get("weight") in column_roles.QUANTITY_NAMES:
        return True
    if column_roles.is_disabled(options, "rating"):
        return True
    has_numeric_type = "event" in keys and all(map(is_number, table.get_column(roles.indices["event"]).get_sample()))
    is_time_disabled = column_roles.is_disabled(options, "time")
    unused = [
        index
        for index in roles.list_unused()
        if not (is_time_disabled and any(index in group for group in column_roles.find_candidates(table, "time")))
    ]
    return not (unused or "weight" in keys or has_numeric_type)


def _drop_invalid_events(table: Table, roles: ColumnRoles, options: ReaderOptions) -> Table:
    """A log has rows of anonymous visitors and of cancellations, which a table of ratings does not."""
    missing_texts = {"", *(text for text in options.missing_values if not is_number(text))}
    for role, description in (("user", "user id"), ("item", "item id"), ("event", "event type")):
        if role in roles.indices:
            mask = table.get_column(roles.indices[role]).get_mask(missing_texts.__contains__)
            table = table.drop_rows(mask, f"with no {description}")
    if (weights := _read_weights(table, roles, options)) is not None:
        table = table.drop_rows(weights <= 0, f"with {table.names[roles.indices['weight']]} <= 0 (cancellations)")
    return table


def _describe_placeholder_ids(role: str, ids: EncodedStrings) -> list[str]:
    """NA or NULL is an id like any other, but in a log it may stand for every anonymous visitor."""
    return [
        f"The {role} id {text!r} has {format_count((ids.codes == code).sum(), 'event')}. If it means "
        f"'no {role}', set `missing_values={text!r}`."
        for code, text in enumerate(ids.names)
        if is_missing(text)
    ]


def _read_weights(table: Table, roles: ColumnRoles, options: ReaderOptions) -> np.ndarray | None:
    if "weight" not in roles.indices:
        return None
    column = table.get_column(roles.indices["weight"])
    if options.decimal == "auto":
        column.check_thousands_points()
    weights = column.parse_numbers(options.decimal)
    if "event" in roles.indices:
        # An export writes 0 where a type has no amount, as the quantity of a view.
        types = table.get_column(roles.indices["event"]).distinct.codes
        has_amount = np.bincount(types, np.nan_to_num(weights) != 0) > 0
        weights = np.where(has_amount[types], weights, np.nan)
    return np.nan_to_num(weights, nan=1.0)


def _read_types(table: Table, roles: ColumnRoles) -> EncodedStrings | None:
    if "event" not in roles.indices:
        return None
    column = table.get_column(roles.indices["event"])
    if len(column.distinct.names) > MAX_EVENT_TYPES:
        raise UserError(
            f"`event_column` must have at most {MAX_EVENT_TYPES:,} types, got {len(column.distinct.names):,} in "
            f"{column.label} of {table.origin}. Select another column, or set `event_column='none'`."
        )
    return column.distinct
