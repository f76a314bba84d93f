"""The options that select and configure a splitter."""

from typing import Self

from pydantic import Field, model_validator

from recsys.errors import UserError, make_unknown_name_error
from recsys.settings import Settings
from recsys.splitting.base import Splitter
from recsys.splitting.registry import SPLITTERS


class SplitSettings(Settings):
    split: str = Field("kfold", description=f"How test rows are selected: {', '.join(SPLITTERS)}.")
    folds: int | None = Field(
        None,
        ge=1,
        le=100,
        description="Number of folds. Default: 10 for kfold on ml-1m, 1 for temporal and leave-last-out, else 5. "
        "With kfold, 1 runs only the first fold.",
    )
    test_share: float = Field(
        0.2,
        gt=0,
        lt=1,
        description="Share held out: of the ratings for temporal, of the users or items for the cold splits.",
    )
    known_ratings: int = Field(
        0, ge=0, description="Cold splits: the number of ratings that each cold user or item keeps in training."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Seed of the split and of the models.")

    @model_validator(mode="after")
    def _check_options_apply(self) -> Self:
        if self.split not in SPLITTERS:
            raise make_unknown_name_error("`split`", self.split, SPLITTERS)
        for name in ("test_share", "known_ratings"):
            supported = [split for split, splitter in SPLITTERS.items() if name in splitter.option_names]
            if self.split not in supported and getattr(self, name) != SplitSettings.model_fields[name].default:
                raise UserError(
                    f"`{name}={getattr(self, name)}` requires `split` to be one of {', '.join(supported)}, "
                    f"got {self.split}. Omit it, or choose another split."
                )
        return self

    def create_splitter(self) -> Splitter:
        return SPLITTERS[self.split](seed=self.seed, test_share=self.test_share, known_ratings=self.known_ratings)
