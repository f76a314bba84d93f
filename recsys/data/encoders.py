"""Fitted encoders from attribute values to binary features."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self


@dataclass(frozen=True)
class FeatureEncoder:
    """Encodes one attribute as binary features. A missing or unseen value sets none of them."""

    name: str
    kind: Literal["category", "tags", "number"]
    levels: tuple[str, ...] = ()  # category and tags: case-folded, by descending frequency
    edges: tuple[float, ...] = ()  # number: the ascending lower edges of all bins but the first
    location: bool = False  # GHRS uses such an attribute only with its `location` setting

    @cached_property
    def labels(self) -> tuple[str, ...]:
        if self.kind != "number":
            return self.levels
        return (f"under {self.edges[0]:g}", *(f"from {edge:g}" for edge in self.edges))

    @cached_property
    def _level_indices(self) -> dict[str, int]:
        return {level: index for index, level in enumerate(self.levels)}

    def encode(self, value: str | None) -> list[int]:
        """Return the indices in `labels` that `value` sets."""
        if value is None:
            return []
        if self.kind == "number":
            try:
                return [bisect_right(self.edges, float(value))]
            except ValueError:
                return []
        parts = split_tags(value) if self.kind == "tags" else {value.casefold()}
        return sorted(self._level_indices[part] for part in parts if part in self._level_indices)

    def get_used_part(self, value: str | None) -> str | None:
        """Return `value` without the tags that set no feature, or None if it sets none."""
        parts = value.split("|") if value and self.kind == "tags" else [value]
        return "|".join(part for part in parts if part and self.encode(part)) or None

    def to_metadata(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "levels": self.levels,
            "edges": self.edges,
            "location": self.location,
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self:
        levels, edges = tuple(metadata["levels"]), tuple(metadata["edges"])
        return cls(metadata["name"], metadata["kind"], levels, edges, metadata["location"])


def split_tags(value: str) -> set[str]:
    """Return the case-folded parts of an `a|b` value."""
    return {part.strip().casefold() for part in value.split("|")} - {""}
