"""The hybrid's settings."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from recsys.settings import CommaSeparated, Settings

PriorPart = Literal["side", "degree", "spectrum", "graph", "code", "clusters", "none"]
PriorParts = Annotated[tuple[PriorPart, ...], CommaSeparated]


class HybridSettings(Settings):
    revision: ClassVar[int] = 2

    rank: Annotated[int, Field(ge=0, le=255)] | Literal["auto"] = Field(
        "auto",
        description="Latent factors per user and item, or auto: 15, or 31 with at least 50 ratings per user or item. "
        "One less than a multiple of 16 fills the SIMD registers.",
    )
    samples: int = Field(
        200, ge=2, description="Gibbs sweeps, including the burn-in. More are slower and more accurate."
    )
    use_time: bool = Field(
        True, description="Fit per-user offsets for time windows from one day to one second, if the data has times."
    )
    use_neighbors: bool = Field(
        True,
        description="Correct each prediction from the user's ratings of similar items and at nearby times. "
        "Skipped with fewer than about 7,000 ratings.",
    )
    user_prior: PriorParts = Field(
        ("side", "degree", "spectrum"),
        description="Comma-separated features of the users' prior mean: side (attributes), degree (rating count), "
        "spectrum (singular vectors of the binary rating matrix), and GHRS's graph, code and clusters; or none.",
    )
    item_prior: PriorParts = Field(
        ("side", "degree", "spectrum"), description="The same for the items' prior mean. GHRS uses a graph of items."
    )
