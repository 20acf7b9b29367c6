"""Loads a user's own back end from an import path."""

import importlib
import inspect
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import reduce
from typing import Any

import anyio.to_thread

from antiphon.engine.compute import Compute
from antiphon.engine.errors import SetupError
from antiphon.engine.settings import EngineSettings


async def open_plugin(
    path: str, settings: EngineSettings, compute: Compute, stack: AsyncExitStack
) -> Any:
    """What `factory(settings, compute)` returns, awaited or entered if it is made for that."""
    made = await anyio.to_thread.run_sync(
        lambda: _factory(path)(settings, compute), abandon_on_cancel=True
    )
    if inspect.isawaitable(made):
        made = await made
    if isinstance(made, AbstractAsyncContextManager):
        made = await stack.enter_async_context(made)
    return made


def checked(path: str, made: Any, protocol: type) -> Any:
    """A missing member is better found at the start than in the first call."""
    members = [name for name in vars(protocol) if not name.startswith("_")]
    if missing := [name for name in members if not hasattr(made, name)]:
        raise SetupError(
            f"{path} made a {type(made).__name__}, which is no {protocol.__name__}: "
            f"it lacks {', '.join(missing)}"
        )
    return made


def _factory(path: str) -> Any:
    module, _, name = path.partition(":")
    try:
        return reduce(getattr, name.split("."), importlib.import_module(module))
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise SetupError(
            f"cannot load {path} ({error}); install its package, or put its folder on PYTHONPATH"
        ) from error
