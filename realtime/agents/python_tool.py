"""A tool that is a Python function. Its signature gives the schema."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, get_args, get_origin

import anyio.to_thread
from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from antiphon.engine.llm.base import Message


class PythonTool:
    def __init__(self, name: str, folder: Path) -> None:
        """`name` is "module:function". This runs the module, and raises whatever that does."""
        source, _, function = name.rpartition(":")
        self._function = getattr(_module(source, folder), function)
        self._model = _arguments_model(self._function)
        self.description = (inspect.getdoc(self._function) or "").partition("\n\n")[0]
        self.schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        del self.schema["title"]

    async def run(self, arguments: dict[str, Any], said: Sequence[Message]) -> str:
        values = self._model.model_validate(arguments)
        named = {
            str(field.alias): getattr(values, name)
            for name, field in self._model.model_fields.items()
        }
        if inspect.iscoroutinefunction(self._function):
            result = await self._function(**named)
        else:
            # In a thread, or a slow function would stall the audio of every call.
            work = partial(self._function, **named)
            result = await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
        if result is None:
            return "Done."
        return result if isinstance(result, str) else to_json(result).decode()


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats the argument's name, and would lengthen the prompt."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _module(source: str, folder: Path) -> ModuleType:
    """A file beside the agent's, or else an installed module."""
    path = (folder / f"{source.removesuffix('.py')}.py").resolve()
    # Last, so that the function's own imports are found and none of the server's is shadowed.
    if (beside := str(folder.resolve())) not in sys.path:
        sys.path.append(beside)
    # Named after its path, since two agents may each have a tools.py.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not (path.is_file() and spec and spec.loader):
        return importlib.import_module(source)
    if name not in sys.modules:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _arguments_model(function: Callable[..., Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"each argument must have a name of its own, and {parameter} has none")
        kind = str if parameter.annotation is parameter.empty else parameter.annotation
        extras = get_args(kind)[1:] if get_origin(kind) is Annotated else ()
        about = [Field(description=each) for each in extras if isinstance(each, str)]
        default = ... if parameter.default is parameter.empty else parameter.default
        # Under an alias, since a name such as `json` or `copy` is one of pydantic's own.
        fields[f"argument_{name}"] = (Annotated[kind, *about, Field(alias=name)], default)
    return create_model("Arguments", **fields)
