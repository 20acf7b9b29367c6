"""Opens the chat model: an embedded one, or an endpoint with an embedded one beside it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from antiphon.engine.backend import load_in_thread
from antiphon.engine.llm.base import ChatModel
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.remote.model import RemoteModel, chat_client, served_model
from antiphon.engine.settings import EngineSettings

CHECKPOINT_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "model*.safetensors")
_EMBEDDED_CONTEXT = 2048
_REMOTE_CONTEXT = 8192


@asynccontextmanager
async def open_chat_model(
    settings: EngineSettings, load: Callable[[int], EmbeddedModel]
) -> AsyncIterator[ChatModel]:
    """`load` blocks, and makes the embedded model with a context of so many tokens."""
    if not settings.llm_url:
        model = await load_in_thread(load, settings.llm_context or _EMBEDDED_CONTEXT)
        await model.warm_up(settings.instructions)
        yield model
        return
    key = settings.llm_api_key.get_secret_value() if settings.llm_api_key else None
    async with chat_client(settings.llm_url, key, settings.stage_timeout_s) as client:
        name = await served_model(client, settings.llm_model)
        scorer = await load_in_thread(load, _EMBEDDED_CONTEXT)
        await scorer.warm_up("")
        yield RemoteModel(client, name, settings.llm_context or _REMOTE_CONTEXT, scorer)
