"""Reads the public surface off the code. `python -m tests.api.surface` prints it for a release."""

import dataclasses
import enum
import importlib
import inspect
import json
import re
from pathlib import Path

import click
from pydantic import BaseModel

from antiphon.cli.main import main
from antiphon.realtime.app import create_app
from antiphon.realtime.settings import ServerSettings

MANUAL = Path(__file__).parents[2] / "docs" / "api.md"


def listed_names():
    """Every `module:name` in the manual's tables."""
    rows = re.findall(r"^\| `(antiphon[\w.]+)` \| (.*) \|$", MANUAL.read_text(), re.MULTILINE)
    return [f"{module}:{name}" for module, names in rows for name in re.findall(r"`(\w+)`", names)]


def resolve(path):
    module, name = path.split(":")
    return getattr(importlib.import_module(module), name)


def parameters(function):
    """Each parameter's name, after `*` if it is keyword-only and before `=` if it is optional."""
    found = []
    for each in inspect.signature(function).parameters.values():
        optional = each.default is not each.empty or "VAR" in each.kind.name
        found.append("*" * (each.kind is each.KEYWORD_ONLY) + each.name + "=" * optional)
    return " ".join(found)


def is_protocol(thing):
    return getattr(thing, "_is_protocol", False)


def members(thing):
    """What a program can use of a class or function, each with its parameters if it has any."""
    if inspect.isfunction(thing):
        return {"()": parameters(thing)}
    if not inspect.isclass(thing) or not thing.__module__.startswith("antiphon"):
        return {}
    if issubclass(thing, BaseModel):
        return dict.fromkeys(thing.model_fields)
    if issubclass(thing, enum.Enum):
        return dict.fromkeys(thing.__members__)
    found = {}
    if inspect.isfunction(thing.__init__) and not is_protocol(thing):
        found["()"] = parameters(thing.__init__)
    if dataclasses.is_dataclass(thing):
        found |= dict.fromkeys(field.name for field in dataclasses.fields(thing))
    for base in thing.__mro__:
        for name, member in vars(base).items():
            if base.__module__.startswith("antiphon") and not name.startswith("_"):
                found.setdefault(name, parameters(member) if inspect.isfunction(member) else None)
    return found


def flags(command=main, path="antiphon"):
    options = [each for each in command.params if isinstance(each, click.Option)]
    found = {path: " ".join(flag for each in options for flag in each.opts + each.secondary_opts)}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            found |= flags(command.get_command(context, name), f"{path} {name}")
    return found


def routes():
    return [f"{type(each).__name__} {each.path}" for each in create_app(ServerSettings()).routes]


def metrics():
    families = create_app(ServerSettings()).state.metrics.registry.collect()
    return [each.name for each in families if "process" not in each.name]


if __name__ == "__main__":
    names = {path: members(resolve(path)) for path in listed_names()}
    surface = {"names": names, "flags": flags(), "routes": routes(), "metrics": metrics()}
    print(json.dumps(surface, indent=1))
