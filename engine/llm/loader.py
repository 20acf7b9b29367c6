"""Opens the chat model: an embedded one, or an endpoint with an embedded one beside it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from antiphon.engine.backend import load_in_thread
from antiphon.engine.errors import SetupError
from antiphon.engine.llm.base import ChatModel
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.embedded.speed import report_speed
from antiphon.engine.llm.paired import PairedModel
from antiphon.engine.llm.remote import open_endpoints
from antiphon.engine.llm.remote.model import RemoteModel
from antiphon.engine.settings import EngineSettings

CHECKPOINT_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "model*.safetensors")
_EMBEDDED_CONTEXT = 6144
_WHOLE_TURNS_ON_A_CPU = 16
_SCORING_CONTEXT = 2048
_REMOTE_CONTEXT = 8192
_REMOTE_TEMPERATURE = 0.7
"""Always sent, since without one Ollama uses 1.0 and not the model's own default."""


def embedded_models(settings: EngineSettings) -> list[str]:
    """Names the model that speaks, and then the one that calls tools for it, if there is one."""
    paired = settings.llm_for_tools not in (None, "", settings.llm) and not settings.llm_url
    return [settings.llm, str(settings.llm_for_tools)] if paired else [settings.llm]


@asynccontextmanager
async def open_chat_model(
    settings: EngineSettings, load: Callable[[str, int], EmbeddedModel]
) -> AsyncIterator[ChatModel]:
    """`load` blocks, and makes the named embedded model with a context of so many tokens."""
    temperature = settings.llm_temperature
    if settings.llm_fallback_url and not settings.llm_url:
        raise SetupError("--llm-fallback-url stands in for --llm-url, which is not set")
    if not settings.llm_url:
        context = settings.llm_context or _EMBEDDED_CONTEXT
        model, *for_tools = [
            await load_in_thread(load, source, context) for source in embedded_models(settings)
        ]
        model.temperature = temperature
        by_default = None if settings.device == "cuda" else _WHOLE_TURNS_ON_A_CPU
        for each in (model, *for_tools):
            each.whole_turns = settings.llm_whole_turns or by_default
        await model.warm_up(settings.instructions)
        report_speed(settings, await model.seconds_per_token())
        for calling in for_tools:
            await calling.warm_up(settings.instructions)
        yield PairedModel(model, *for_tools) if for_tools else model
        return
    async with open_endpoints(settings) as endpoints:
        scorer = await load_in_thread(load, settings.llm, _SCORING_CONTEXT)
        await scorer.warm_up_scoring()
        context = settings.llm_context or _REMOTE_CONTEXT
        temperature = _REMOTE_TEMPERATURE if temperature is None else temperature
        yield RemoteModel(endpoints, context, scorer, temperature)
