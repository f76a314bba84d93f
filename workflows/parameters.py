"""Luigi parameters that are generated from settings classes, so that types, defaults and help are written once."""

import argparse
import json
import os
import re
import shlex
from ast import literal_eval
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Annotated, Any

import luigi
from luigi.freezing import recursively_freeze, recursively_unfreeze
from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic.fields import FieldInfo

from recsys.errors import UserError
from recsys.settings import Settings


class Option(luigi.Parameter):
    """A command's option, converted to the type of its settings field.

    A value that does not convert is kept, and the settings class reports it when the command runs.
    """

    def __init__(self, field: FieldInfo) -> None:
        default = format_value(field.default).strip("[]")
        description = f"{field.description}{f' [{default}]' if field.default is not None and default else ''}"
        super().__init__(default=field.default, description=description.replace("%", "%%"), positional=False)
        self.field = field

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        annotation: Any = Annotated[self.field.annotation, *self.field.metadata, None]
        return TypeAdapter(annotation, config=ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False))

    def normalize(self, x: Any) -> Any:
        if x is None or x is self.field.default or (isinstance(x, str) and not x and self.field.default is None):
            return self.field.default
        x = json.loads(json.dumps(recursively_unfreeze(x), default=_convert_to_json))
        for candidate in (*_decode_container(x), x):
            with suppress(ValueError):
                return recursively_freeze(self._adapter.validate_python(candidate))
        return recursively_freeze(x)

    def serialize(self, x: Any) -> str:
        # Luigi rebuilds a yielded task from these strings, so `normalize` must invert this.
        return "" if x is None else x if isinstance(x, str) else json.dumps(recursively_unfreeze(x))

    def _parser_kwargs(self, param_name: str, task_name: str | None = None) -> dict[str, Any]:  # type: ignore[override]
        arguments: dict[str, Any] = super()._parser_kwargs(param_name, task_name)
        if isinstance(self._default, bool):
            arguments |= {"nargs": "?", "const": "true", "metavar": "true|false"}
        return arguments | ({"action": _HiddenAction} if task_name else {})


class _HiddenAction(argparse.Action):
    """Luigi offers each option twice. The `--Task-option` spelling works, but is not in `--help`."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.help = argparse.SUPPRESS

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, values)


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, luigi.LocalTarget | os.PathLike):
        return os.fspath(value.path if isinstance(value, luigi.LocalTarget) else value)
    if hasattr(value, "tolist"):  # numpy arrays and scalars
        return value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, range | set | frozenset):
        return sorted(value)
    raise UserError(f"A task parameter must be a string, number, date, path, list or dict, got {type(value).__name__}.")


def _decode_container(value: Any) -> list[Any]:
    """Return the JSON list or object in a string, if there is one. An object with a repeated key is not decoded."""

    def convert_pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError
        return dict(pairs)

    with suppress(ValueError):
        if isinstance(value, str) and value.startswith(("[", "{")):
            return [json.loads(value, object_pairs_hook=convert_pairs)]
    return []


def add_options[T: type](*settings_classes: type[Settings]) -> Callable[[T], T]:
    """Return a class decorator that adds one option for each field of these settings classes."""

    def decorate(task_class: T) -> T:
        fields = {name: field for settings in settings_classes for name, field in settings.model_fields.items()}
        parameters = {name: Option(field) for name, field in fields.items()}
        # Creating a class calls `__set_name__` where it exists: Luigi 3.8 needs the call and 3.6 lacks the method.
        type("Options", (), parameters)
        for name, parameter in parameters.items():
            setattr(task_class, name, parameter)
        return task_class

    return decorate


class _SpecParameter(luigi.Parameter):
    def __init__(self, spec_class: type[BaseModel], significant: bool) -> None:
        super().__init__(significant=significant)
        self.spec_class = spec_class

    def parse(self, x: str) -> Any:
        return self.spec_class.model_validate_json(x)

    def serialize(self, x: Any) -> str:
        return x.model_dump_json()


def make_spec_parameter(spec_class: type[BaseModel], significant: bool = True) -> Any:
    """Return a stage's parameter: one validated, frozen object, which is serialized as JSON."""
    return _SpecParameter(spec_class, significant)


def format_value(value: Any) -> str:
    """Return a setting's value as it is written in a model spec."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_value, value))}]"
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)


def format_flags(options: Mapping[str, Any]) -> str:
    """Return options as they are written on a command line. A value of None gives the flag alone."""
    arguments = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        text = ",".join(map(format_value, value)) if isinstance(value, list | tuple) else format_value(value)
        # argparse would take a value such as -1,0 for a flag.
        is_flag_like = text.startswith("-") and not re.fullmatch(r"-\d*\.?\d+", text)
        arguments += [flag] if value is None else [f"{flag}={text}"] if is_flag_like else [flag, text]
    return shlex.join(arguments)


def format_keywords(options: Mapping[str, Any]) -> str:
    """Return options as they are written in a message, which `convert_keywords_to_flags` can rewrite."""
    return " ".join(f"`{name}={value!r}`" for name, value in options.items())


def convert_keywords_to_flags(text: str, option_names: Collection[str]) -> str:
    """Rewrite the backticked options of a message, such as `rating_column=4`, for a command with these options."""

    def convert(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in option_names:
            return match[0]
        with suppress(ValueError, SyntaxError, TypeError):
            value = literal_eval(value)
        return format_flags({name: value})

    return re.sub(r"`(\w+)(?:=([^`]*))?`", convert, text)
