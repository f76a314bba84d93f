"""FCNHSMRA_HRS's settings. Each step's class extends the previous one's."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from recsys.settings import Settings

Similarity = Literal["nhsm-ra", "nhsm", "pearson", "cosine", "mclaughlin", "herlocker"]


class PartitionSettings(Settings):
    clusters: int = Field(3, ge=1, le=100, description="Number of fuzzy clusters of users.")
    fuzzifier: Annotated[float, Field(gt=1)] | Literal["auto"] = Field(
        "auto", description="c-means's exponent, above 1. auto: 1.2, lowered if the memberships collapse."
    )
    defuzzification: Literal["cog", "max"] = Field(
        "cog", description="How a user is assigned to one cluster: cog (center of gravity) or max (highest membership)."
    )


class NeighborSettings(PartitionSettings):
    similarity: Similarity = Field(
        "nhsm-ra", description="nhsm-ra (the paper's), nhsm, pearson, cosine, mclaughlin or herlocker."
    )
    neighbors: int = Field(50, ge=1, le=2000, description="Maximum number of neighbors per prediction.")


class FCNHSMRASettings(NeighborSettings):
    revision: ClassVar[int] = 2

    neighborhood: Literal["fixed", "raters"] = Field(
        "fixed",
        description="fixed (the paper's): one set of neighbors per user. raters: the nearest who rated the item.",
    )
    rank_by: Literal["likes", "prediction"] = Field(
        "likes",
        description="The order of lists: likes (the weighted share of the neighbors who rated the item as relevant) or "
        "prediction (the paper's).",
    )
