"""Top-N lists or similar items from a saved model."""

from typing import Any

from pydantic import ConfigDict, Field
lazy import pandas as pd

from recsys.errors import UserError
from recsys.inference.options import ItemOptions, ListOptions
from recsys.models.factory import load_model
from recsys.models.recommender import Recommender
from recsys.readers.options import ReaderOptions
from recsys.settings import Settings
from workflows.commands.base.model_command import IdsOption, ModelCommand, ModelOptions, parse_ids
from workflows.parameters import add_options
from workflows.reporting.console import format_table
lazy from workflows.reporting.export import write_csv

_MAX_PRINTED_ROWS = 50
_TEXT_COLUMNS = ("user", "item", "similar_item", "title", "reason")
# The options that concern users, and so conflict with `similar_to`.
_USER_OPTIONS = ("user", "new_ratings", "new_users", "exclude_pairs", "request_time", "explain", "diversity")


class RecommendOptions(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    user: IdsOption = Field(
        None,
        description="Comma-separated user ids, known or not. "
        "Default: the users in --new-ratings and --new-users, or else all users.",
    )
    similar_to: IdsOption = Field(None, description="List the items that are most similar to these, instead.")
    candidates: IdsOption = Field(None, description="Rank only these items: comma-separated ids, or a file of them.")
    exclude_pairs: str | None = Field(None, description="A table of user and item: items to omit from those lists.")
    request_time: str | None = Field(None, description="The time of the request: epoch seconds, a date, or now.")
    out: str | None = Field(
        None, description="Also write recommendations.csv or similar_items.csv into this directory."
    )


@add_options(ModelOptions, RecommendOptions, ListOptions, ReaderOptions)
class Recommend(ModelCommand):
    """Recommend items from a saved model, or list similar items."""

    file_options = (*ModelCommand.file_options, "candidates", "exclude_pairs")

    def list_output_names(self) -> list[str]:
        return [
            "recommendations.csv" if self.get_settings(RecommendOptions).similar_to is None else "similar_items.csv"
        ]

    def execute(self) -> None:
        options, list_options = self.get_settings(RecommendOptions), self.get_settings(ListOptions)
        model_directory = self.get_model_directory()
        self.prepare_output_directory()
        model = load_model(model_directory)
        lists = self._compute_lists(model, options, list_options)

        printed = lists.head(max(_MAX_PRINTED_ROWS, list_options.top))
        title = "Recommendations" if options.similar_to is None else "Similar items"
        print(f"{title} from a model of {model.data.name}\n\n{_format_lists(printed)}")
        if len(lists) > len(printed):
            hint = "" if self.output_directory else self.format_message("; `out='DIR'` writes them all")
            print(f"... and {len(lists) - len(printed):,} more rows{hint}.")
        if lists.empty:
            print(self.format_message("No item remains: each is consumed, excluded, or fails `where` or `candidates`."))
        for note in lists.attrs["notes"]:
            print(f"\n{self.format_message(note)}")
        self.publish_files(lambda directory: write_csv(directory / self.list_output_names()[0], lists))

    def _compute_lists(self, model: Recommender, options: RecommendOptions, list_options: ListOptions) -> pd.DataFrame:
        arguments: dict[str, Any] = self.get_table_arguments()
        arguments["candidates"] = parse_ids(options.candidates, model.data.items, allow_file=True)
        if options.similar_to is None:
            arguments |= {"exclude_pairs": options.exclude_pairs, "request_time": options.request_time}
            users: Any = parse_ids(options.user, model.data.users)
            return model.recommend(users, **dict(list_options), **arguments)
        for name in (name for name in _USER_OPTIONS if getattr(self, name)):
            raise UserError(f"`{name}` applies to users' lists, not to `similar_to`. Omit one of them.")
        items: Any = parse_ids(options.similar_to, model.data.items)
        return model.get_similar_items(items, **dict(ItemOptions.from_superset(list_options)), **arguments)


def _format_lists(lists: pd.DataFrame) -> str:
    names = [name for name in lists if name != "personal"]
    names.sort(key=lambda name: (name == "reason", name not in (*_TEXT_COLUMNS, "rank")))
    rows = (list(map(format_cell, row)) for row in lists[names].itertuples(index=False))
    return format_table(names, rows, [index for index, name in enumerate(names) if name in _TEXT_COLUMNS])


def format_cell(value: object) -> object:
    """A selection probability in a large catalog is tiny, and must not be printed as 0.000."""
    if not isinstance(value, float):
        return value
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
