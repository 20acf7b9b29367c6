"""Opens a back end by its factory, whether it is built in or a user's own."""

import importlib
import inspect
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import reduce
from typing import Any

from antiphon.engine.backend import load_in_thread
from antiphon.engine.compute import Compute
from antiphon.engine.errors import SetupError
from antiphon.engine.loading.registry import built_in
from antiphon.engine.settings import EngineSettings


@asynccontextmanager
async def open_backend(
    stage: str, name: str, settings: EngineSettings, compute: Compute
) -> AsyncIterator[Any]:
    """Calls the factory in a thread, and awaits or enters its result if it is made for that."""

    def make() -> Any:
        module = built_in(stage, name)
        return (module.open_backend if module else _factory(name))(settings, compute)

    made = await load_in_thread(make)
    if inspect.isawaitable(made):
        made = await made
    is_context = isinstance(made, AbstractAsyncContextManager)
    async with made if is_context else nullcontext(made) as opened:
        yield opened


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
