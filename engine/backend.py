"""What the package of a built-in back end provides to the loader.

The package is imported only when its back end is chosen or listed, and it leaves heavy imports
to `open_backend`.
"""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import anyio.to_thread

from antiphon.engine.compute import Compute
from antiphon.engine.settings import EngineSettings

# Ctrl-C must not wait for a download to end, so the thread is abandoned on cancellation.
load_in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)


@dataclass(frozen=True)
class ModelFiles:
    """A model that a back end needs on this machine."""

    source: str
    """A hub id, a voice's name or a path."""
    recipe: str | None = None
    """Names the converted form in the cache, if the model is converted before use."""
    revision: str | None = None
    patterns: Sequence[str] = ("*.json", "*.txt", "*.jinja", "*.model", "model*.safetensors")
    """The files of its repository that the back end fetches, if it has no recipe."""


class BackendPackage(Protocol):
    def open_backend(
        self, settings: EngineSettings, compute: Compute
    ) -> AbstractAsyncContextManager[Any]:
        """Gives a Recognizer, a ChatModel, a Speaker or a duplex model, by its stage."""

    def model_files(self, settings: EngineSettings) -> Sequence[ModelFiles]:
        """Must not use the network."""
