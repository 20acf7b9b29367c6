"""Opens the built-in chat back ends."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.backend import ModelFiles, load_in_thread
from antiphon.engine.compute import Compute
from antiphon.engine.errors import SetupError
from antiphon.engine.llm.base import ChatModel
from antiphon.engine.llm.embedded import EmbeddedModel
from antiphon.engine.llm.onnx_runtime import CHECKPOINT_FILES, RECIPE, OnnxRuntime, converted_llm
from antiphon.engine.llm.remote import RemoteModel, chat_client, served_model
from antiphon.engine.llm.template import ChatTemplate
from antiphon.engine.loading.registry import choose_backends
from antiphon.engine.runtime import hub
from antiphon.engine.settings import EngineSettings

_EMBEDDED_CONTEXT = 2048
_REMOTE_CONTEXT = 8192
_GPU_PIECE = 512
"""A GPU reads this many tokens in about the time that it takes over one."""


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[ChatModel]:
    if not settings.llm_url:
        context = settings.llm_context or _EMBEDDED_CONTEXT
        model = await load_in_thread(_load_embedded, settings, compute, context)
        await model.warm_up(settings.instructions)
        yield model
        return
    key = settings.llm_api_key.get_secret_value() if settings.llm_api_key else None
    async with chat_client(settings.llm_url, key, settings.stage_timeout_s) as client:
        name = await served_model(client, settings.llm_model)
        scorer = await load_in_thread(_load_embedded, settings, compute, _EMBEDDED_CONTEXT)
        await scorer.warm_up("")
        yield RemoteModel(client, name, settings.llm_context or _REMOTE_CONTEXT, scorer)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(settings.llm, RECIPE if choose_backends(settings).llm == "onnx" else None)]


def _load_embedded(settings: EngineSettings, compute: Compute, context: int) -> EmbeddedModel:
    if choose_backends(settings).llm == "onnx":
        folder = converted_llm(settings.llm, settings.cache_dir)
        runtime = OnnxRuntime(folder, compute.threads, context)
        return EmbeddedModel(runtime, ChatTemplate(folder), compute)
    from antiphon.engine.llm.torch_runtime import TorchRuntime

    folder = hub.fetch(settings.llm, CHECKPOINT_FILES)
    if not (folder / "tokenizer.json").is_file():
        raise SetupError(f"{settings.llm} has no tokenizer.json; choose another model with --llm")
    on_torch = TorchRuntime(folder, settings.device, compute.threads, context)
    if settings.device == "cuda":
        return EmbeddedModel(on_torch, ChatTemplate(folder), compute, piece=_GPU_PIECE)
    return EmbeddedModel(on_torch, ChatTemplate(folder), compute)
