"""The options of a top-N request, from a command line, a Python call or a server."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from recsys.errors import UserError
from recsys.settings import Settings, StringList

OPERATOR_PATTERN = "<=|>=|!=|==?|<|>"

# An attribute, an operator and a value.
type Condition = tuple[str, str, str]


def _parse_conditions(value: Any) -> Any:
    if isinstance(value, Mapping):
        return tuple((name, "=", _join_values(accepted)) for name, accepted in value.items())
    if not isinstance(value, str):
        return () if value is None else value
    conditions = []
    for part in filter(str.strip, value.split(";")):
        if not (match := re.fullmatch(rf"(.+?)({OPERATOR_PATTERN})(.+)", part.strip(), re.DOTALL)):
            raise UserError(f"`where` must have the form genres=Comedy, genres!=Horror or price<10, got '{part}'.")
        conditions.append((match[1].strip(), match[2].replace("==", "="), match[3].strip()))
    names = [name.casefold() for name, operator, _ in conditions if operator == "="]
    if len(set(names)) < len(names):
        raise UserError(f"`where` names an attribute twice in '{value}'. For any of several values, write a|b.")
    return tuple(conditions)


def _join_values(values: Any) -> str:
    return "|".join(map(str, values)) if isinstance(values, list | tuple | set) else str(values)


class ItemOptions(Settings):
    """The options that top-N lists and lists of similar items share."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    top: int = Field(10, ge=1, description="The length of each list.")
    where: Annotated[tuple[Condition, ...], BeforeValidator(_parse_conditions)] = Field(
        (), description="Only items that meet all conditions: 'genres=Comedy|Drama;genres!=Horror;price<10'."
    )
    exclude: StringList = Field(
        (), description="Comma-separated item ids to exclude. Put an id that contains a comma in double quotes."
    )
    group_by: str | None = Field(
        None, description="At most one item per value of this attribute, and none of a value that the user has rated."
    )


class ListOptions(ItemOptions):
    explain: bool = Field(False, description="Give the reason for each recommendation.")
    diversity: float = Field(
        0, ge=0, le=1, description="From 0 to 1: how much relevance to trade for dissimilar items in each list."
    )
