"""Chat models on torch, which is how they run on a GPU."""

from contextlib import AbstractAsyncContextManager

from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.errors import SetupError
from antiphon.engine.llm.base import ChatModel
from antiphon.engine.llm.embedded.model import CPU_PIECE, EmbeddedModel
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.loader import CHECKPOINT_FILES, embedded_models, open_chat_model
from antiphon.engine.runtime import hub
from antiphon.engine.settings import EngineSettings

_GPU_PIECE = 512
"""Tokens prefilled in one job. A GPU runs this many in about the time that it needs for one."""


def open_backend(
    settings: EngineSettings, compute: Compute
) -> AbstractAsyncContextManager[ChatModel]:
    def load(source: str, context: int) -> EmbeddedModel:
        from antiphon.engine.llm.torch.runtime import TorchRuntime

        folder = hub.fetch(source, CHECKPOINT_FILES)
        if not (folder / "tokenizer.json").is_file():
            raise SetupError(f"{source} has no tokenizer.json; choose another model with --llm")
        runtime = TorchRuntime(folder, settings.device, compute.threads, context)
        piece = _GPU_PIECE if settings.device == "cuda" else CPU_PIECE
        return EmbeddedModel(runtime, ChatTemplate(folder), compute, piece, runtime.adapted)

    return open_chat_model(settings, load)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(source) for source in embedded_models(settings)]
