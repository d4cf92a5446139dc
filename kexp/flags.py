"""Command-line flags, made from the declarations in `kexp.settings`."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_args

import typer

from kexp.errors import InputError
from kexp.settings import GROUPS, choices_of, flag_of

Command = Callable[..., None]


def with_flags(*declarations: type) -> Callable[[Command], Command]:
    """Give a command a flag for each setting. Those that the user gave arrive as its `**settings`."""
    declared = [field for declaration in declarations for field in dataclasses.fields(declaration)]
    fields = {field.name: field for field in sorted(declared, key=lambda field: GROUPS.index(field.metadata["group"]))}

    def decorate(command: Command) -> Command:
        def flagged(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in fields}
            command(**arguments, **{n: _parsed(fields[n], v) for n, v in given.items() if v not in (None, [], ())})

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        signature = inspect.Signature([*own, *map(_parameter, fields.values())])
        vars(flagged)["__signature__"] = signature
        flagged.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
        flagged.__name__, flagged.__doc__ = command.__name__, command.__doc__
        return flagged

    return decorate


def _parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
    kind, flag, default = _kind(field), flag_of(field), field.default
    shown = isinstance(default, str | int | float) and default is not False
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if kind is bool and default is not False else flag,
        help=field.metadata["help"] + (f" Default: {'on' if default is True else default}." if shown else ""),
        metavar=field.metadata.get("metavar") or "|".join(choices_of(field.type)) or None,
        rich_help_panel=field.metadata["group"],
        show_default=False,
    )
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _kind(field: dataclasses.Field[Any]) -> Any:
    if field.default == () or field.default_factory is dict:
        return list[str]
    types = {field.type, *get_args(field.type)}
    return next((kind for kind in (str, bool, int, float) if kind in types), str)


def _parsed(field: dataclasses.Field[Any], value: Any) -> Any:
    if field.default_factory is dict:
        return _pairs(field, value)
    return _literal(value) if float in get_args(field.type) and isinstance(value, str) else value


def _pairs(field: dataclasses.Field[Any], texts: list[str]) -> Mapping[str, Any]:
    for text in texts:
        if "=" not in text:
            raise InputError(f'{flag_of(field)} is "{text}"; expected {field.metadata["metavar"]}.')
    return {name: _literal(value) for name, _, value in (text.rpartition("=") for text in texts)}


def _literal(text: str) -> Any:
    """A number or truth value if the text spells one, or else the text."""
    if text.lower() in ("true", "false"):
        return json.loads(text.lower())
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text
