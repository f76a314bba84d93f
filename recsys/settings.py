"""Frozen, validated settings. Every default is written once, as a field of one of these classes."""

import csv
import re
from typing import Annotated, Any, ClassVar, Literal, Self, cast, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
lazy from pydantic_core import ErrorDetails

from recsys.errors import UserError, make_unknown_name_error


def parse_list(value: Any) -> Any:
    """Split a string at commas, with CSV's quoting. A number becomes a list of one."""
    if isinstance(value, str):
        # Only enclosing brackets and quotes are removed, since an id may be `Heat (1995)` or `'71`.
        inner = re.sub(r"^\[(.*)\]$|^\(([^()]*)\)$", r"\1\2", value.strip())
        parts = (part.strip() for row in csv.reader(inner.splitlines(), skipinitialspace=True) for part in row)
        return [re.sub(r"^'(.*)'$", r"\1", part) for part in parts if part]
    return [value] if isinstance(value, int | float) else value


# Lets a tuple field accept command-line text: `32`, `32,16` or `[32, 16]`.
CommaSeparated = BeforeValidator(parse_list)
StringList = Annotated[tuple[str, ...], CommaSeparated]


class Settings(BaseModel):
    """Base class of a group of settings: a frozen pydantic model.

    A field's name is both the Python keyword and the command-line flag, and its description is the `--help` text.

    Attributes
    ----------
    revision : int
        Part of a model's cache keys. Raise it when the same settings start to give other results.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    revision: ClassVar[int] = 1

    @classmethod
    def from_options(cls, **values: Any) -> Self:
        """Validate a user's values, which may be strings.

        Raises
        ------
        UserError
            If a name is unknown or a value is invalid.
        """
        for name in values.keys() - cls.model_fields.keys():
            raise make_unknown_name_error("setting", name, cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            raise cls._convert_errors(error.errors(), values) from None

    @classmethod
    def from_superset(cls, superset: Settings) -> Self:
        """Copy this class's fields from validated settings that include them."""
        return cast(Self, cls.model_construct(**{name: getattr(superset, name) for name in cls.model_fields}))

    @classmethod
    def _convert_errors(cls, errors: list[ErrorDetails], values: dict[str, Any]) -> UserError:
        for error in errors:
            if isinstance(cause := error.get("ctx", {}).get("error"), UserError):
                return cause
        if not errors[0]["loc"]:  # from a validator of the whole model
            return UserError(errors[0]["msg"].removeprefix("Value error, "))
        name = str(errors[0]["loc"][0])
        field = cls.model_fields[name]
        if name not in values:
            return UserError(f"`{name}` is required. {field.description or ''}".strip())
        if get_origin(field.annotation) is Literal:
            return make_unknown_name_error(f"`{name}`", values[name], map(str, get_args(field.annotation)))
        constraints = dict.fromkeys(
            re.sub(r"^\w+ should |, unable.*|, got .*| after validation.*", "", error["msg"])
            for error in errors
            if error["loc"][0] == name
        )
        constraint = " or ".join(constraints).replace(" or be ", " or ")
        if not constraint.startswith(("be ", "have ", "match ")):
            constraint = f"be valid ({constraint.removeprefix('Value error, ')})"
        value = "''" if values[name] == "" else values[name]
        return UserError(f"`{name}` must {constraint}, got {value}. {field.description or ''}".strip())
