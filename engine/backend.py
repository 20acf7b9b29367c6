"""What the module of a built-in back end provides to the loader.

The module is imported when its back end is chosen or only listed, so it must not import torch.
"""

from collections.abc import Sequence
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


class BackendModule(Protocol):
    def open_backend(self, settings: EngineSettings, compute: Compute) -> Any:
        """Makes the stage's model. It is called as a plugin's factory is, so it may block."""

    def model_files(self, settings: EngineSettings) -> Sequence[ModelFiles]:
        """Must not use the network."""
