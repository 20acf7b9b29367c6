"""Chat models on ONNX Runtime, the default on a CPU."""

from contextlib import AbstractAsyncContextManager

from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.llm.base import ChatModel
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.loader import embedded_models, open_chat_model
from antiphon.engine.llm.onnx.runtime import RECIPE, OnnxRuntime, converted_llm
from antiphon.engine.settings import EngineSettings

_PIECE = 48
"""Tokens prefilled in one job. A pass may be this long since urgent work can interrupt it."""


def open_backend(
    settings: EngineSettings, compute: Compute
) -> AbstractAsyncContextManager[ChatModel]:
    def load(source: str, context: int) -> EmbeddedModel:
        folder = converted_llm(source, settings.cache_dir)
        runtime = OnnxRuntime(folder, compute.threads, context)
        return EmbeddedModel(runtime, ChatTemplate(folder), compute, _PIECE, runtime.adapted)

    return open_chat_model(settings, load)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(source, RECIPE) for source in embedded_models(settings)]
