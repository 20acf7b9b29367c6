"""Chat models on torch, which is how they run on a GPU."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.errors import SetupError
from antiphon.engine.llm.base import ChatModel
from antiphon.engine.llm.embedded import adapter
from antiphon.engine.llm.embedded.model import CPU_PIECE, EmbeddedModel
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.loader import CHECKPOINT_FILES, embedded_models, open_chat_model
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.gpu import lanes_for
from antiphon.engine.settings import EngineSettings


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[ChatModel]:
    def load(source: str, context: int) -> EmbeddedModel:
        from transformers import AutoModelForCausalLM

        from antiphon.engine.llm.torch.runtime import runtime_for
        from antiphon.engine.runtime.torch_models import load_model
        from antiphon.engine.slots.runner import GPU_PIECE

        folder = hub.fetch(source, CHECKPOINT_FILES)
        if not (folder / "tokenizer.json").is_file():
            raise SetupError(f"{source} has no tokenizer.json; choose another model with --llm")
        model = load_model(AutoModelForCausalLM, folder, settings.device, compute.threads)
        if adapted := adapter.fits(folder):
            adapter.merge(model.state_dict())
        piece = GPU_PIECE if settings.device == "cuda" else CPU_PIECE
        runtime = runtime_for(model, context)
        return EmbeddedModel(runtime, ChatTemplate(folder), lanes, piece, adapted)

    with lanes_for(settings.device, compute) as lanes:
        async with open_chat_model(settings, load) as chat_model:
            yield chat_model


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(source) for source in embedded_models(settings)]
