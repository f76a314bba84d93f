"""What a fit reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass
class Diagnostics:
    """The commands print these and log them to MLflow.

    Attributes
    ----------
    values : dict of str to float
        Scalars, such as the selected number of clusters.
    curves : dict of str to list of float
        One value per epoch or sample.
    notes : list of str
    """

    values: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def to_metadata(self) -> dict[str, Any]:
        return {"values": self.values, "curves": self.curves, "notes": self.notes}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self:
        return cls(metadata["values"], metadata["curves"], metadata["notes"])
