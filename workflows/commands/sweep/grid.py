"""A sweep's points: read a grid, validate all of it, and draw a seeded sample."""

import itertools
import json
import math
import random
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

lazy import yaml

from recsys.errors import UserError, make_unknown_name_error
from recsys.models.factory import get_settings_class
from workflows.tasks.specs import ModelSpec, parse_model_spec

MAX_POINTS = 20_000
GRID_EXAMPLE = """'{"alpha": [0.005, 0.01], "k": [4, 8]}'"""


def read_grid(grid: Mapping[str, Any] | str) -> dict[str, list[Any]]:
    """Read a mapping, or JSON or YAML that is inline or in a file. A single value is a list of one."""
    text = grid if isinstance(grid, str) else json.dumps(grid)
    is_inline = text.lstrip().startswith(("{", "[")) or ": " in text
    if not is_inline and not Path(text).expanduser().is_file():
        raise UserError(f"`grid` must be a file or a grid like {GRID_EXAMPLE}, got '{text}'.")
    try:
        # Every value stays a string, which the model's settings validate as they do a command line.
        loader = yaml.BaseLoader(text if is_inline else Path(text).expanduser().read_bytes())
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode) or not root.value:
            raise UserError(f"`grid` must map settings to lists of values, like {GRID_EXAMPLE}.")
        return _convert_axes(loader.construct_pairs(root, deep=True))
    except yaml.YAMLError as error:
        raise UserError(
            f"Cannot parse `grid`: {' '.join(str(error).split())}. Write one like {GRID_EXAMPLE}."
        ) from None


def _convert_axes(pairs: Iterable[tuple[Any, Any]]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for key, values in pairs:
        name, values = str(key).replace("-", "_"), values if isinstance(values, list) else [values]
        if name in axes:
            raise UserError(f"`grid` has the setting {name} twice. Put all of its values in one list.")
        if not values:
            raise UserError(f"`grid` has no values for {name}. List at least one, or omit it.")
        axes[name] = [None if value in ("null", "none") else value for value in values]
    return axes


def list_grid_points(model: str, grid: dict[str, list[Any]], sample: int | None, seed: int) -> list[ModelSpec]:
    """Return the points in the grid's order. A larger `sample` includes the points of a smaller one."""
    model_name, fixed_settings = parse_model_spec(model)
    settings_class = get_settings_class(model_name)
    for name in fixed_settings.keys() & grid.keys():
        raise UserError(f"{name} is set in both `model` and `grid`. Keep one of them.")
    for name in grid.keys() - settings_class.model_fields.keys():
        raise make_unknown_name_error(f"{model_name} setting", name, settings_class.model_fields)
    # Two spellings of one value give equal settings, and are one point.
    axes = {
        name: list(
            {repr(settings_class.from_options(**fixed_settings, **{name: value})): value for value in values}.values()
        )
        for name, values in grid.items()
    }

    grid_size = math.prod(map(len, axes.values()))
    if (point_count := min(grid_size, sample or grid_size)) > MAX_POINTS:
        raise UserError(f"A sweep must have at most {MAX_POINTS:,} points, got {point_count:,}. Use `sample`.")
    ranges = [range(len(values)) for values in axes.values()]
    selected_indices = set(itertools.product(*ranges)) if point_count == grid_size else set()
    rng = random.Random(seed)
    while len(selected_indices) < point_count:
        selected_indices.add(tuple(map(rng.choice, ranges)))

    template, points = ModelSpec.from_name(model_name, **fixed_settings), []
    for indices in sorted(selected_indices):
        values = {name: axes[name][index] for name, index in zip(axes, indices, strict=True)}
        settings_json = settings_class.from_options(**fixed_settings, **values).model_dump_json()
        points.append(template.model_copy(update={"settings_json": settings_json}))
    return points
