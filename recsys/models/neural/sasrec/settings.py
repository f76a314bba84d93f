"""SASRec's settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from recsys.errors import UserError
from recsys.settings import Settings
from recsys.training.settings import DeviceName


class SASRecSettings(Settings):
    factors: int = Field(64, ge=1, le=1024, description="Width of the embeddings and hidden layers.")
    layers: int = Field(2, ge=1, le=16, description="Number of self-attention blocks.")
    heads: int = Field(1, ge=1, description="Attention heads per block. It must divide factors.")
    max_length: int = Field(200, ge=1, le=2000, description="Number of most recent events that a request uses.")
    dropout: Annotated[float, Field(ge=0, le=0.95)] | Literal["auto"] = Field(
        "auto", description="Dropout rate. auto: 0.2 from 100 training rows per item, else 0.5."
    )
    learning_rate: float = Field(0.002, gt=0, description="Adam's step size.")
    batch_size: int = Field(64, ge=1, description="Sequences per optimizer step.")
    epochs: int = Field(200, ge=1, description="Maximum number of passes over the training data.")
    early_stopping: int = Field(
        20, ge=0, description="Stop after this many epochs without a better validation nDCG. 0: no validation."
    )
    device: DeviceName = "cpu"

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.factors % self.heads:
            raise UserError(f"`heads` must divide `factors={self.factors}`, got {self.heads}.")
        return self
