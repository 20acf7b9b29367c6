"""Command-line flags made from a settings model, and merged with the other sources."""

import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TypeVar, get_origin

import click
from pydantic import BaseModel, ValidationError

from antiphon.engine.errors import SetupError
from antiphon.engine.runtime.text_files import read_text
from antiphon.realtime.settings import ServerSettings

Model = TypeVar("Model", bound=BaseModel)
Command = TypeVar("Command", bound=Callable[..., Any])

PREFIX = "ANTIPHON_"


def settings_options(
    model: type[BaseModel], shown: Sequence[str] = ("*",)
) -> Callable[[Command], Command]:
    """Adds `--config` and one flag for each field. Pass their values to `load_settings`.

    `--help` lists only the fields that match a pattern in `shown`. The others work all the same.
    """

    def decorate(command: Command) -> Command:
        for name, field in reversed(model.model_fields.items()):
            flag = "--" + name.replace("_", "-")
            text = field.description or ""
            default = field.get_default(call_default_factory=True)
            if default not in (None, "", ()):
                value = ",".join(map(str, default)) if isinstance(default, tuple) else default
                text += f"  [default: {value}]"
            if field.annotation is bool:
                flag += f"/--no-{flag[2:]}"
            repeats = field.json_schema_extra == {"lines": True}
            command = click.option(
                flag,
                name,
                default=() if repeats else None,
                multiple=repeats,
                callback=_as_lines if repeats else None,
                metavar=None if field.annotation is bool else "VALUE",
                help=text,
                hidden=not any(fnmatch(name, pattern) for pattern in shown),
            )(command)
        order = "Flags win over ANTIPHON_* variables, and those over it."
        return config_option(f"A TOML file of settings. {order}")(command)

    return decorate


def config_option(text: str) -> Callable[[Command], Command]:
    file = click.Path(exists=True, dir_okay=False, path_type=Path)
    return click.option("--config", type=file, envvar=PREFIX + "CONFIG", help=text)


def _as_lines(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> str | None:
    return "\n".join(values) or None


def load_settings(model: type[Model], flags: Mapping[str, Any]) -> Model:
    """Flags over variables over the file over defaults."""
    values = _read_file(flags["config"], model) if flags.get("config") else {}
    for name, field in model.model_fields.items():
        value = flags.get(name)
        if value is None:
            value = os.environ.get(PREFIX + name.upper()) or values.get(name)
        if isinstance(value, str) and get_origin(field.annotation) is tuple:
            separator = "\n" if field.json_schema_extra == {"lines": True} else ","
            value = [part.strip() for part in value.split(separator) if part.strip()]
        if value is not None:
            values[name] = value
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'settings'}: {problem['msg']}"
            for problem in error.errors()
        ]
        raise click.ClickException("invalid setting: " + "; ".join(problems)) from error


def _read_file(path: Path, model: type[BaseModel]) -> dict[str, Any]:
    """One file serves every command, so each takes only its own settings from it."""
    try:
        table = tomllib.loads(read_text(path))
    except SetupError as error:
        raise click.ClickException(str(error)) from error
    except tomllib.TOMLDecodeError as error:
        raise click.ClickException(f"cannot read {path}: {error}") from error
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    known = [*ServerSettings.model_fields, *model.model_fields]
    for name, value in values.items():
        if isinstance(value, dict) and name != "llm_extra_body":
            raise click.ClickException(f"{path}: settings go at the top, not under [{name}]")
        if name not in known:
            hint = "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, 1))
            raise click.ClickException(f"{path}: there is no setting {name!r}{hint}")
    return {name: value for name, value in values.items() if name in model.model_fields}
