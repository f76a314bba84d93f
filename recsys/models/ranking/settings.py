"""The settings of `ease`, `item-knn` and `two-stage`."""

from typing import Annotated, Literal

from pydantic import Field

from recsys.settings import Settings

MAX_LEAVES = 32  # a tree's leaves are the bits of one uint32


class EaseSettings(Settings):
    regularization: Annotated[float, Field(gt=0)] | Literal["auto"] = Field(
        "auto", description="The ridge penalty, or auto: 4 times the mean number of items per user, and at least 60."
    )
    max_exact_items: int = Field(
        5000, ge=0, le=30_000, description="The largest number of items with events that is solved exactly and densely."
    )
    block_size: int = Field(
        2560, ge=2, le=10_000, description="On a larger catalog, the number of items in each local regression."
    )
    neighbors: int = Field(600, ge=1, description="On a larger catalog, the number of coefficients kept per item.")


class ItemKNNSettings(Settings):
    neighbors: int = Field(100, ge=1, description="The number of most similar items kept per item.")
    shrinkage: float = Field(
        20, ge=0, description="Added to each item's number of users in the cosine, which discounts rare items."
    )


class TwoStageSettings(Settings):
    use_time: bool = Field(True, description="Use the order and times of events, if the data has times.")
    use_request_time: bool = Field(
        True, description="Use each request's time. If false, every request asks for the user's next event."
    )
    use_attributes: bool = Field(True, description="Use the attributes of items and users, if the data has any.")
    regularization: float = Field(200, gt=0, description="The ridge penalty of the EASE retriever.")
    sequence_regularization: float = Field(100, gt=0, description="The ridge penalty of the next-item retrievers.")
    factors: Annotated[int, Field(ge=1, le=1024)] | Literal["auto"] = Field(
        "auto",
        description="The number of singular vectors, or auto: 3 times the square root of the item count, up to 384.",
    )
    candidates: int = Field(128, ge=2, le=2000, description="The number of items that are reranked per request.")
    training_requests: int = Field(
        60_000, ge=1, description="The maximum number of requests that a reranker is trained on."
    )
    trees: Annotated[int, Field(ge=0)] | Literal["auto"] = Field(
        "auto",
        description="Trees per reranker, or auto: up to 350, by the size of the data. 0 keeps the first stage.",
    )
    leaves: int = Field(MAX_LEAVES, ge=2, le=MAX_LEAVES, description="The maximum number of leaves per tree.")
    learning_rate: float = Field(0.09, gt=0, le=1, description="The shrinkage of each tree.")
    min_leaf_size: int = Field(100, ge=1, description="The minimum number of training candidates per leaf.")
