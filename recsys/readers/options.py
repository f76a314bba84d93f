"""The options of the table readers. Only pydantic is imported, so that a cached command stays fast."""

from typing import Literal

from pydantic import ConfigDict, Field

from recsys.settings import Settings, StringList


def is_unset(value: object) -> bool:
    """Return whether `model_dump` omits a value, so that a newer option leaves older dumps and identities unchanged."""
    return not value


class ReaderOptions(Settings):
    """How to read a table. `load_dataset`, `predict` and `recommend` take the fields as keywords."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    user_column: str | None = Field(None, description="The column of user ids: its name, or number from 1.")
    item_column: str | None = Field(None, description="The column of item ids: its name, or number from 1.")
    rating_column: str | None = Field(None, description="The column of ratings: its name, or number from 1.")
    time_column: str | None = Field(
        None, description="The column of times: its name, or number from 1, or 'none' to read no times."
    )
    date_format: str | None = Field(
        None, description="The format of times: day-first, month-first, year-first, seconds or a strptime pattern."
    )
    decimal: Literal["auto", "point", "comma"] = Field(
        "auto", description="The decimal mark, for ambiguous numbers such as 1,250."
    )
    encoding: str | None = Field(
        None, description="The encoding of files that are not UTF-8, such as cp1251. By default it is detected."
    )
    event_column: str | None = Field(
        None, exclude_if=is_unset, description="The column of event types: its name, or number from 1, or 'none'."
    )
    weight_column: str | None = Field(
        None,
        exclude_if=is_unset,
        description="The column of counts or amounts of events: its name, or number from 1, or 'none'.",
    )
    missing_values: StringList = Field(
        (), exclude_if=is_unset, description="Comma-separated rating codes that mean 'not rated', such as -1,0."
    )
    sheet: str | None = Field(None, exclude_if=is_unset, description="The name of the sheet to read from a workbook.")
