"""The users or the items of a data set: their ids and their side information."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys.data.encoders import FeatureEncoder

# Attribute name to one normalized string per id. None is a missing value.
type Attributes = Mapping[str, Sequence[str | None]]


@dataclass(frozen=True, eq=False)
class Catalog:
    """The ids and attributes of users or items.

    Attributes
    ----------
    ids : sequence of str
        The caller's ids. Models refer to an id by its index here.
    attributes : mapping of str to sequence
        One string or None per id, for each attribute.
    encoders : tuple of FeatureEncoder
        The encoders of the attributes that models use.
    title_column : str or None
        The attribute that lists display.
    """

    ids: Sequence[str]
    attributes: Attributes = field(default_factory=dict)
    encoders: tuple[FeatureEncoder, ...] = ()
    title_column: str | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {entity_id: index for index, entity_id in enumerate(self.ids)}

    @cached_property
    def id_array(self) -> np.ndarray:
        return np.array(self.ids, dtype=object)

    def get_indices(self, ids: Iterable[object]) -> np.ndarray:
        """Return the index of each id, or -1 for an unknown one. The integer 7 matches "7"."""
        return np.array([self._indices.get(str(entity_id), -1) for entity_id in ids], dtype=np.int32)

    def get_title(self, index: int) -> str:
        """Return the title, or the id if there is none."""
        title = self.attributes[self.title_column][index] if self.title_column else None
        return title or self.ids[index]

    @cached_property
    def features(self) -> sparse.csr_array:
        """Binary features of shape (id_count, feature_count), with each encoder's labels side by side."""
        parts = [sparse.csr_array((len(self), 0), dtype=np.float32)]
        for encoder in self.encoders:
            values = self.attributes[encoder.name]
            codes = {value: encoder.encode(value) for value in set(values)}
            indptr = np.cumsum([0, *(len(codes[value]) for value in values)])
            indices = np.array([code for value in values for code in codes[value]], dtype=np.int32)
            ones = np.ones(len(indices), dtype=np.float32)
            parts.append(sparse.csr_array((ones, indices, indptr), shape=(len(self), len(encoder.labels))))
        return sparse.hstack(parts, format="csr")

    @cached_property
    def feature_groups(self) -> np.ndarray:
        """The index in `encoders` of each feature."""
        return np.repeat(np.arange(len(self.encoders)), [len(encoder.labels) for encoder in self.encoders])

    @cached_property
    def feature_names(self) -> list[str]:
        return [f"{encoder.name} {label}" for encoder in self.encoders for label in encoder.labels]

    def select(self, ids: Sequence[str], overrides: Catalog | None = None) -> Self:
        """Return a catalog of `ids`, known or not, with the same encoders. Values in `overrides` take precedence."""
        attributes: dict[str, list[str | None]] = {name: [None] * len(ids) for name in self.attributes}
        for source in (self,) if overrides is None else (self, overrides):
            source_indices = source.get_indices(ids).tolist()
            for name in attributes.keys() & source.attributes.keys():
                for row, source_index in enumerate(source_indices):
                    if source_index >= 0 and (value := source.attributes[name][source_index]) is not None:
                        attributes[name][row] = value
        return replace(self, ids=list(ids), attributes=attributes)

    def extend(self, ids: Iterable[str], overrides: Catalog | None = None) -> Self:
        """Return a catalog with the unknown `ids` appended, so that existing indices stay valid."""
        unknown_ids = (entity_id for entity_id in dict.fromkeys(ids) if entity_id not in self._indices)
        return self.select([*self.ids, *unknown_ids], overrides)

    def clear_unused_values(self) -> Self:
        """Return a catalog with only the values that set a feature. Attribute names stay, for reading new tables."""
        attributes: dict[str, Sequence[str | None]] = dict.fromkeys(self.attributes, (None,) * len(self))
        for encoder in self.encoders:
            values = self.attributes[encoder.name]
            used_parts = {value: encoder.get_used_part(value) for value in set(values)}
            attributes[encoder.name] = [used_parts[value] for value in values]
        return replace(self, attributes=attributes)

    def to_metadata(self) -> dict[str, Any]:
        return {
            "ids": list(self.ids),
            "attributes": {name: list(values) for name, values in self.attributes.items()},
            "columns": [encoder.to_metadata() for encoder in self.encoders],
            "title_column": self.title_column,
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self:
        encoders = tuple(map(FeatureEncoder.from_metadata, metadata["columns"]))
        return cls(metadata["ids"], metadata["attributes"], encoders, metadata["title_column"])
