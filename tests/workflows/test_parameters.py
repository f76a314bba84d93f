"""Commands take Python values and command-line strings, and survive Luigi's serialization."""

from pathlib import Path

import luigi
import numpy as np
import pytest
from luigi.task_register import load_task

import workflows
from recsys import UserError
from workflows import Compare, Recommend, Sweep, Train
from workflows.parameters import convert_keywords_to_flags, format_keywords

EQUIVALENT_OPTIONS = [
    (Compare, {"models": ["bias", "ghrs(k=4,epochs=2)"]}, {"models": "bias, ghrs(k=4,epochs=2)"}),
    (
        Compare,
        {"folds": np.int64(2), "relevant": 4, "ranking": False},
        {"folds": "2", "relevant": "4", "ranking": "false"},
    ),
    (Compare, {"cutoffs": range(10, 30, 10)}, {"cutoffs": "20,10"}),
    (Compare, {"dataset": Path("a.csv"), "test": luigi.LocalTarget("b.csv")}, {"dataset": "a.csv", "test": "b.csv"}),
    (Sweep, {"grid": {"k": [4, 8], "hidden": [[8, 4]]}}, {"grid": '{"k": [4, 8], "hidden": [[8, 4]]}'}),
    (Train, {"seed": 0, "model": None, "rating_column": 3}, {"seed": "0", "rating_column": "3"}),
    (Recommend, {"user": 7, "exclude": [1, 2]}, {"user": "7", "exclude": "1,2"}),
    (
        Recommend,
        {"user": [7, "007"], "where": {"genres": "Drama"}},
        {"user": '["7", "007"]', "where": '{"genres": "Drama"}'},
    ),
]


def rebuild_task(task):
    """Do what Luigi does with a yielded task."""
    return load_task(task.task_module, task.task_family, task.to_str_params())


@pytest.mark.parametrize(("command", "values", "strings"), EQUIVALENT_OPTIONS)
def test_values_and_strings_give_the_same_task(command, values, strings):
    task = command(**values)
    for other in (command(**strings), rebuild_task(task)):
        assert (other.task_id, other.param_kwargs) == (task.task_id, task.param_kwargs)
    assert task.task_id != command().task_id


@pytest.mark.parametrize("name", workflows.__all__)
def test_defaults_survive_serialization(name):
    task = getattr(workflows, name)()
    assert rebuild_task(task).param_kwargs == task.param_kwargs


def test_unsupported_type_raises():
    with pytest.raises(UserError, match="must be a string, number, date, path, list or dict, got object"):
        Compare(models=[object()])


def test_keywords_are_converted_to_flags():
    options = {"dataset": "my ratings.csv", "missing_values": ["-1", "0"], "seed": 3, "other": 1}
    text = convert_keywords_to_flags(f"Set `users`: {format_keywords(options)}", {"users", *options} - {"other"})
    assert text == "Set --users: --dataset 'my ratings.csv' --missing-values=-1,0 --seed 3 `other=1`"
