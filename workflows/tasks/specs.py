"""Frozen descriptions of data, folds and models, which are the parameters of stages.

Each `to_key` is part of the identity of MLflow runs. tests/workflows/cache/test_keys.py pins the resulting digests.
"""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator

from recsys.datasets.source import DataSource
from recsys.errors import UserError
from recsys.models.base import Recommender
from recsys.models.code_identity import identify_external_code
from recsys.models.factory import get_model_class, get_settings_class
from recsys.settings import Settings
from recsys.splitting.settings import SplitSettings
from workflows.parameters import format_value

# Format 1's keys end each model's revisions with these numbers: by default (1,), or none for a model without settings.
_REVISION_SUFFIXES = {"popularity": [], "svdpp": [1, 1]}


class DataSpec(Settings):
    source: DataSource
    fingerprint: str


class SplitSpec(Settings):
    data: DataSpec
    settings: SplitSettings
    # In a sweep: the share of each training fold that is held out to select the winner.
    validation_share: float | None = None

    def to_key(self) -> dict[str, Any]:
        return {"split": self.settings.model_dump(), "validation_share": self.validation_share}


class FoldSpec(Settings):
    split_spec: SplitSpec
    index: int


class ModelSpec(Settings):
    name: str
    settings_json: str
    code_version: str  # changes when the model's code does

    @classmethod
    def from_settings(cls, name: str, settings: Settings) -> Self:
        suffix = _REVISION_SUFFIXES.get(name, [1] if type(settings).model_fields else [])
        code_version = f"{get_model_class(name).get_revisions() + suffix} {identify_external_code(name)}"
        return cls(name=name, settings_json=settings.model_dump_json(), code_version=code_version)

    @classmethod
    def from_name(cls, name: str, /, **settings: Any) -> Self:
        return cls.from_settings(name, get_settings_class(name).from_options(**settings))

    @classmethod
    def parse_spec(cls, text: str) -> Self:
        """Parse `ghrs` or `ghrs(k=8, hidden=[32,16])`."""
        name, settings = parse_model_spec(text)
        return cls.from_name(name, **settings)

    @classmethod
    def parse_spec_list(cls, texts: Iterable[str]) -> list[Self]:
        if not (models := list(dict.fromkeys(map(cls.parse_spec, texts)))):
            raise UserError("`models` must name at least one model, as in `models='ghrs,item-mean'`, got none.")
        return models

    def to_key(self) -> dict[str, str]:
        return {"name": self.name, "settings_json": self.settings_json, "code": self.code_version}

    @property
    def model_class(self) -> type[Recommender]:
        return get_model_class(self.name)

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.settings_json)

    def parse_settings(self) -> Settings:
        return get_settings_class(self.name).model_validate_json(self.settings_json)

    @property
    def label(self) -> str:
        """The text that `parse_spec` converts back to this model, without default settings."""
        changed = self.parse_settings().model_dump(mode="json", exclude_defaults=True)
        arguments = ",".join(f"{name}={format_value(value)}" for name, value in changed.items())
        return f"{self.name}({arguments})" if arguments else self.name


def split_at_commas(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


# The type of an option that lists model specs.
ModelSpecList = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: split_at_commas(value) if isinstance(value, str) else value)
]


def parse_model_spec(text: str) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings, as strings."""
    match = re.fullmatch(r"\s*([\w.-]+)\s*(?:\((.*)\))?\s*", text)
    assignments = [part.partition("=") for part in split_at_commas(match[2] or "")] if match else []
    if not match or not all(sign for _, sign, _ in assignments):
        raise UserError(f"A model must be a name or have the form 'ghrs(k=8,hidden=[32,16])', got '{text}'.")
    settings = {name.strip().replace("-", "_"): value.strip(" '\"") for name, _, value in assignments}
    if len(settings) < len(assignments):
        raise UserError(f"A model's settings must be distinct, got a repeated one in '{text}'.")
    return match[1], {name: None if value == "none" else value for name, value in settings.items()}
