"""Assign the roles user, item, rating, time, event and weight to a table's columns."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from recsys.errors import UserError
from recsys.readers.formats.table import Table
from recsys.readers.options import ReaderOptions
from recsys.readers.times import resembles_time
from recsys.readers.values import Column, is_number

MAX_RATING = 100  # unless `rating_column` names the column
ROLES = ("user", "item", "rating", "time", "event", "weight")
USER_ALIASES = (
    "user", "customer", "reviewer", "member", "rater", "person", "account", "client", "reader", "visitor", "student",
    "profile",
)  # fmt: skip
ITEM_ALIASES = (
    "item", "movie", "film", "book", "product", "place", "business", "restaurant", "song", "track", "album", "artist",
    "game", "anime", "show", "video", "recipe", "joke", "beer", "wine", "hotel", "course", "article", "app", "content",
)  # fmt: skip
TITLE_NAMES = tuple(alias + suffix for suffix in ("title", "name") for alias in ("", *ITEM_ALIASES))
# A column of one of these names makes a table without ratings an event log.
EVENT_NAMES = {"event", "action", "behavior", "behaviour", "interaction", "activity"}
EVENT_NAMES |= {name + suffix for name in EVENT_NAMES for suffix in ("type", "name")}
QUANTITY_NAMES = {"quantity", "qty"}
_COMMON_EVENTS = re.compile(r"(?i)view|click|cart|purchase|buy|transaction|like|play|^pv$")
_DATE_UNITS = ("year", "month", "day", "hour", "minute", "second")
_DATE_PREFIXES = ("date", "time", "timestamp", "rating", "review", "event", "")


def _list_id_names(aliases: Sequence[str], abbreviations: set[str]) -> list[set[str]]:
    main, *others = aliases
    return [
        {f"{main}id", f"id{main}"},
        {main},
        {name for alias in others for name in (f"{alias}id", f"id{alias}")},
        {*others, *abbreviations, *(alias + end for alias in aliases for end in ("ids", "idx", "no", "key", "code"))},
        {alias + suffix for alias in aliases for suffix in ("name", "title", "number")},
        {f"{alias}s" for alias in aliases},
    ]


# For each role, groups of names by descending priority. Two columns in one group are ambiguous.
_NAME_GROUPS = {
    "user": _list_id_names(USER_ALIASES, {"uid", "custid"}),
    "item": [*_list_id_names(ITEM_ALIASES, {"iid", "isbn", "isbn10", "isbn13", "asin", "sku", "stockcode"}), {"title"}],
    "rating": [
        {"rating", "ratings"},
        {f"{word}rating" for word in (*ITEM_ALIASES, "user", "my", "your", "star", "overall", "review")}
        | {"stars", "score", "overall", "grade", "rate", "vote", "ratingvalue", "reviewscore", "myscore"},
    ],
    "time": [
        {"timestamp", "unixtime", "unixtimestamp", "unixreviewtime", "epoch", "timestampms", "tstamp", "ts"},
        {"datetime", "ratedat", "ratedon", "daterated", "reviewedat"}
        | {word + end for word in ("rating", "review", "event") for end in ("date", "time", "timestamp")},
        {"date"},
        {"time"},
        {"createdat", "created", "when", "invoicedate", "orderdate", "purchasedate", "transactiondate"},
    ],
    "event": [EVENT_NAMES, {"type"}],
    "weight": [{"weight"}, QUANTITY_NAMES, {"count", "plays", "playcount"}],
}
_PRIORITIES = {role: {name: i for i, names in enumerate(_NAME_GROUPS[role]) for name in names} for role in ROLES}


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return one key for `User ID`, `userId` and RecBole's `user_id:token`, and one for `rating` and `Rating (1-5)`."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$|(?<=.)[(\[].*[)\]]$", "", name))


def get_option(options: ReaderOptions, role: str) -> str | None:
    return getattr(options, f"{role}_column")


def is_disabled(options: ReaderOptions, role: str) -> bool:
    return (get_option(options, role) or "").lower() == "none"


def find_role(cell: str, roles: Sequence[str], options: ReaderOptions) -> str | None:
    """Return the one of `roles` that a header cell names."""
    key = normalize_name(cell)
    if not key or is_number(cell):
        return None
    by_option = (role for role in roles if key == normalize_name(get_option(options, role) or "") and key != "none")
    return next(by_option, None) or next((role for role in roles if key in _PRIORITIES[role]), None)


def find_candidates(table: Table, role: str) -> list[list[int]]:
    """Return the indices of the columns whose names suit `role`, in groups by descending priority."""
    groups: dict[int, list[int]] = {}
    for index, name in enumerate(table.names):
        if (priority := _PRIORITIES[role].get(normalize_name(name))) is not None:
            groups.setdefault(priority, []).append(index)
    return [groups[priority] for priority in sorted(groups)]


def find_columns(table: Table, name: str) -> list[int]:
    exact = [index for index, other in enumerate(table.names) if other == name]
    return exact or [index for index, other in enumerate(table.names) if normalize_name(other) == normalize_name(name)]


def find_date_parts(table: Table, index: int) -> dict[str, int]:
    """Return the column index by unit if column `index` is one of a set such as date_year, date_month and date_day."""
    key = normalize_name(table.names[index])
    for prefix in (key.removesuffix(unit) for unit in _DATE_UNITS if key.endswith(unit)):
        parts = {unit: match for unit in _DATE_UNITS for match in find_columns(table, prefix + unit)[:1]}
        return parts if "year" in parts else {}
    return {}


class ColumnRoles:
    """The column index of each role: by option, else by name, else, in a table without a header, by position."""

    def __init__(self, table: Table, options: ReaderOptions, roles: Sequence[str], required: Collection[str]) -> None:
        self._table, self._required = table, required
        self._roles = [role for role in roles if role in required or not is_disabled(options, role)]
        self.indices: dict[str, int] = {}
        self.inferred_roles: list[str] = []
        for role in self._roles:
            if name := get_option(options, role):
                self._assign_by_option(role, name)
        if table.has_header:
            self._assign_by_name([role for role in self._roles if role not in ("event", "weight")])
            self._assign_remaining_id()
            self._assign_date_parts()
        else:
            self._assign_by_position()
        self.require_roles(required)

    def require_roles(self, roles: Collection[str], alternative: str = "") -> None:
        """Raise an error unless each of `roles` has a column."""
        if missing_roles := [role for role in ROLES if role in roles and role not in self.indices]:
            table = self._table
            columns = (
                f"Its columns are: {table.format_names()}."
                if table.has_header
                else f"It has no header and {len(table.names)} column(s), by default user, item, rating and time."
            )
            option_names = " and ".join(f"`{role}_column`" for role in missing_roles)
            raise UserError(
                f"Cannot determine which column of {table.origin} holds the {' or the '.join(missing_roles)}. "
                f"{columns} Each row must have one user and one item. Rename or add columns, or set "
                f"{option_names} to a name or a number from 1{alternative}."
            )

    def assign_event_roles(self) -> None:
        """Also find the event type and the weight by name, which a table of ratings ignores."""
        self._assign_by_name(("event", "weight"))
        if "event" in self.indices and not any(self._table.get_column(self.indices["event"]).distinct.names):
            del self.indices["event"]

    def list_unused(self) -> list[int]:
        """Return the indices of the named columns that have no role."""
        used = set(self.indices.values())
        if "time" in self.indices:
            used.update(find_date_parts(self._table, self.indices["time"]).values())
            used.update(self.find_clock_column())
        return [index for index, name in enumerate(self._table.names) if name and index not in used]

    def find_clock_column(self) -> list[int]:
        """Return the index of a column `time` with the times of day of the time column `date`, if there is one."""
        if normalize_name(self._table.names[self.indices["time"]]) != "date":
            return []
        indices = find_columns(self._table, "time")[:1]
        return [i for i in indices if all(":" in text[:3] for text in self._table.get_column(i).get_sample())]

    def format_option(self, role: str, index: int) -> str:
        name = self._table.names[index]
        value = repr(name) if self._table.has_header else name.removeprefix("column ")
        return f"`{role}_column={value}`"

    def describe_inferred_roles(self, table: Table) -> list[str]:
        """Return a note with sample values of each role, if neither a name nor an option has decided one."""
        if not self.inferred_roles:
            return []
        samples = "; ".join(
            f"{role} = {table.names[index]} ({', '.join(repr(text[:30]) for text in column.get_sample()[:3])})"
            for role, index in self.get_sorted()
            for column in [table.get_column(index)]
        )
        hint = f"To change this, set {', '.join(f'`{role}_column`' for role in ROLES if role in self.inferred_roles)}."
        if {"user", "item"} <= set(self.inferred_roles):
            options = self.format_option("user", self.indices["item"]), self.format_option("item", self.indices["user"])
            hint += f" To swap users and items, set {' and '.join(options)}."
        return [f"Guessed the columns of {table.origin}: {samples}. {hint}"]

    def get_sorted(self) -> list[tuple[str, int]]:
        return [(role, self.indices[role]) for role in ROLES if role in self.indices]

    def _assign_inferred_role(self, role: str, index: int) -> None:
        self.indices[role] = index
        self.inferred_roles.append(role)

    def _is_unassigned(self, role: str) -> bool:
        return role in self._roles and role not in self.indices

    def _assign_by_option(self, role: str, name: str) -> None:
        table, matches = self._table, find_columns(self._table, name)
        if len(matches) != 1 and not (name.isdecimal() and 1 <= int(name) <= len(table.names)):
            problem = "several such columns" if matches else "no such column"
            raise UserError(
                f"`{role}_column` is '{name}', but {table.origin} has {problem}. "
                f"Its columns are: {table.format_names()}. Give one of these names, or a number from 1."
            )
        index = matches[0] if len(matches) == 1 else int(name) - 1
        for other_role in (other for other, other_index in self.indices.items() if other_index == index):
            raise UserError(f"`{other_role}_column` and `{role}_column` name the same column. Change one of them.")
        self.indices[role] = index

    def _assign_by_name(self, roles: Sequence[str]) -> None:
        table = self._table
        for role in filter(self._is_unassigned, roles):
            groups = ([i for i in group if i not in self.indices.values()] for group in find_candidates(table, role))
            if len(best := next(filter(None, groups), [])) > 1:
                names = " or ".join(f"'{table.names[index]}' (column {index + 1})" for index in best)
                raise UserError(f"In {table.origin}, the {role} could be {names}. Select one with `{role}_column`.")
            if best:
                self.indices[role] = best[0]

    def _assign_remaining_id(self) -> None:
        """Give a missing id role the only candidate column. A rating is never inferred: it may be a price."""
        table = self._table
        keys = {index: normalize_name(table.names[index]) for index in self.list_unused()}
        known_names = {"year", *(name for role in ROLES for name in _PRIORITIES[role])}
        candidates = [index for index, key in keys.items() if key not in known_names]
        missing_roles = [role for role in ("user", "item") if role in self._required and role not in self.indices]
        if missing_roles == ["item"] and "user" not in self._required and "name" in keys.values():
            candidates = find_columns(table, "name")  # as in a film diary
        if len(missing_roles) == 1 and len(candidates) == 1 and keys[candidates[0]] != "id":  # it may number the rows
            self._assign_inferred_role(missing_roles[0], candidates[0])

    def _assign_date_parts(self) -> None:
        for prefix in _DATE_PREFIXES:
            for index in find_columns(self._table, f"{prefix}year"):
                if self._is_unassigned("time") and {"month", "day"} <= find_date_parts(self._table, index).keys():
                    self.indices["time"] = index

    def _assign_by_position(self) -> None:
        table, free = self._table, self.list_unused()
        while (
            free and free[-1] > 1 and not any((last := table.get_column(free[-1])).get_sample() or last.distinct.names)
        ):
            free.pop()  # a separator at the end of every line
        width = len(free) + len(self.indices)
        if width > 4 and not self.indices:
            return
        has_user = "user" in self._required or width > len(self._required)
        for role in filter(self._is_unassigned, ("user", "item") if has_user else ("item",)):
            if free:
                self._assign_inferred_role(role, free.pop(0))
        for role in filter(self._is_unassigned, ("time", "event")):
            if len(matches := [index for index in free if _infer_role(table.get_column(index)) == role]) == 1:
                self._assign_inferred_role(role, free.pop(free.index(matches[0])))
        if free and self._is_unassigned("rating"):
            self._assign_inferred_role("rating", free.pop(0))
        if len(free) == 1 and self._is_unassigned("time"):
            self._assign_last_column(free[0])

    def _assign_last_column(self, index: int) -> None:
        column = self._table.get_column(index)
        values = [text for text in column.distinct.names if text]
        if not all(is_number(text) and abs(float(text.replace(",", "."))) <= MAX_RATING for text in values):
            if "rating" in self.indices or values[0][0].isdigit():
                self._assign_inferred_role("time", index)
        elif "rating" in self.inferred_roles and len(values) > 1:
            raise column.make_error(
                column.get_mask(bool),
                f"looks like a rating, not a time. Set {self.format_option('rating', index)}, or "
                f"{self.format_option('rating', self.indices['rating'])} to ignore this column, or "
                f"{self.format_option('time', index)} if it orders the rows.",
            )


def check_not_side_table(table: Table, roles: ColumnRoles, options: ReaderOptions) -> None:
    """Reject a table with one row per item whose user column is inferred or a count (`members`), or the reverse."""
    if not table.has_header or len(table) < 3:
        return
    uncertain_roles = [
        role
        for role in ("user", "item")
        if not get_option(options, role)
        and (role in roles.inferred_roles or normalize_name(table.names[roles.indices[role]]) in _NAME_GROUPS[role][5])
    ]
    if len(uncertain_roles) == 1:
        role, other_role = uncertain_roles[0], "item" if uncertain_roles == ["user"] else "user"
        counts = np.bincount(table.get_column(roles.indices[other_role]).distinct.codes)
        if len(counts) > 0.9 * len(table):
            raise UserError(
                f"{table.origin} has no {role} column, and one row per {other_role}, so it looks like a table for "
                f"`{other_role}s`. Its columns are: {table.format_names()}. If it has ratings or events, "
                f"set `{role}_column`."
            )


def _infer_role(column: Column) -> str | None:
    sample = column.get_sample()
    if sample and all(map(resembles_time, sample)):
        return "time"
    return "event" if any(map(_COMMON_EVENTS.search, sample)) and not any(map(is_number, sample)) else None
