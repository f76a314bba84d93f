"""The tables that accompany one call of `predict` or `recommend`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.inference.arguments import Time, parse_request_times, read_ids_or_table
from recsys.readers.ids import suggest_known_id
from recsys.readers.options import ReaderOptions
from recsys.readers.request_tables import read_attributes, read_pairs, read_ratings
from recsys.readers.tables import TableSource
from recsys.utils.formatting import format_count

# The id of a new user whose tables have no user column.
ANONYMOUS_USER_ID = "new user"


@dataclass
class RequestData:
    """Ratings or events and attributes that the training data lacks, and the notes that their use produces."""

    new_ratings: pd.DataFrame | None
    new_users: Catalog | None
    new_items: Catalog | None
    notes: list[str] = field(default_factory=list)
    candidates: list[str] | None = None
    excluded_pairs: pd.DataFrame | None = None
    request_times: dict[str | None, float] = field(default_factory=dict)  # by user id, or under None for all

    @classmethod
    def read(
        cls,
        data: Dataset,
        requested_ids: list[str] | None,
        new_ratings: TableSource | None,
        new_users: TableSource | None,
        new_items: TableSource | None,
        options: ReaderOptions | None = None,
    ) -> Self:
        """Read the tables for a model of `data`. One without a user column belongs to the only requested user."""
        options = options or ReaderOptions()
        request = cls(None, None, None)
        user_id = ANONYMOUS_USER_ID if requested_ids is None else requested_ids[0] if len(requested_ids) == 1 else None
        if new_users is not None:
            users = read_attributes(new_users, "user", data.users, options, default_id=user_id, notes=request.notes)
            request.new_users = users
            if requested_ids is None and len(users) == 1:
                user_id = users.ids[0]
        if new_items is not None:
            request.new_items = read_attributes(new_items, "item", data.items, options, notes=request.notes)
        if new_ratings is not None:
            if request.new_items:
                data = replace(data, items=data.items.extend(request.new_items.ids, request.new_items))
            request.new_ratings = read_ratings(
                new_ratings, options, data=data, default_user=user_id, notes=request.notes
            )
        if requested_ids is not None:
            request._note_unrequested_users(requested_ids)
        user_ids = [user_id for user_id in requested_ids or request.user_ids if user_id != ANONYMOUS_USER_ID]
        if (unknown_ids := list_unknown_ids(user_ids, data.users)) and (
            hint := suggest_known_id(unknown_ids, data.users)
        ):
            request.notes.append(f"The model does not know {format_count(len(unknown_ids), 'user')}.{hint}")
        return request

    def read_list_arguments(
        self,
        data: Dataset,
        options: ReaderOptions,
        candidates: object,
        exclude_pairs: TableSource | None = None,
        request_time: Time | Mapping[str, Time] | None = None,
    ) -> None:
        if candidates is not None:
            self.candidates = read_ids_or_table(candidates, "item", data.items, options, "candidates")
        if exclude_pairs is not None and not (isinstance(exclude_pairs, pd.DataFrame) and exclude_pairs.empty):
            self.excluded_pairs = read_pairs(
                exclude_pairs, options, data=data, notes=self.notes, argument="exclude_pairs", shares_options=True
            )
        self.request_times = parse_request_times(request_time, data, options)

    @property
    def user_ids(self) -> list[str]:
        """The users in `new_ratings` and `new_users`."""
        rating_user_ids = [] if self.new_ratings is None else self.new_ratings["user"].tolist()
        return list(dict.fromkeys([*rating_user_ids, *(self.new_users.ids if self.new_users else ())]))

    def get_request_times(self, user_ids: list[str]) -> np.ndarray | None:
        if not self.request_times:
            return None
        default = self.request_times.get(None, np.nan)
        return np.array([self.request_times.get(user_id, default) for user_id in user_ids])

    def build_exclusion_matrix(self, user_ids: list[str], items: Catalog) -> sparse.csr_array | None:
        """Return `excluded_pairs` as a matrix of requested users by items."""
        if (table := self.excluded_pairs) is None:
            return None
        rows, columns = Catalog(user_ids).get_indices(table["user"]), items.get_indices(table["item"])
        if unknown_ids := table["item"][(rows >= 0) & (columns < 0)].tolist():
            self.notes.append(
                f"Not used: {format_count(len(unknown_ids), 'row')} of `exclude_pairs` with an unknown item, "
                f"such as '{unknown_ids[0]}'.{suggest_known_id(unknown_ids, items)}"
            )
        is_usable = (rows >= 0) & (columns >= 0)
        entries = np.ones(is_usable.sum(), bool), (rows[is_usable], columns[is_usable])
        return sparse.csr_array(entries, shape=(len(user_ids), len(items)))

    def _note_unrequested_users(self, requested_ids: list[str]) -> None:
        row_user_ids = {
            "new_ratings": [] if self.new_ratings is None else self.new_ratings["user"].tolist(),
            "new_users": self.new_users.ids if self.new_users else [],
        }
        requested = Catalog(requested_ids)
        for argument, user_ids in row_user_ids.items():
            if other_ids := list_unknown_ids(user_ids, requested):
                self.notes.append(
                    f"Not used: {format_count(len(other_ids), 'row')} of `{argument}` for users that were not "
                    f"requested, such as '{other_ids[0]}'.{suggest_known_id(other_ids, requested)}"
                )


def list_unknown_ids(ids: Sequence[str], catalog: Catalog) -> list[str]:
    return [entity_id for entity_id, index in zip(ids, catalog.get_indices(ids).tolist(), strict=True) if index < 0]
