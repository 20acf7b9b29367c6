"""Fetches and converts a set-up's models ahead of its first start. It needs no GPU."""

from collections.abc import Callable

from antiphon.engine.backend import load_in_thread
from antiphon.engine.forms.reader.weights import converted_reader
from antiphon.engine.knowledge.models import SearchModels
from antiphon.engine.loading import open_compute
from antiphon.engine.loading.inventory import backends_in_use
from antiphon.engine.loading.plugins import open_backend
from antiphon.engine.runtime import hub
from antiphon.engine.settings import EngineSettings
from antiphon.engine.turns.smart_turn import find_model


async def download_models(settings: EngineSettings, done: Callable[[str], None]) -> None:
    """Calls `done` with each model's name, or raises SetupError."""
    # Opening the chat back end would also call its endpoint, which need not be up yet.
    settings = settings.model_copy(update={"llm_url": None})
    with open_compute(settings) as compute:
        for stage, name, models in backends_in_use(settings):
            for files in models:
                if not files.recipe:
                    await load_in_thread(hub.fetch, files.source, files.patterns, files.revision)
            if any(files.recipe for files in models):
                # A back end converts its models as it opens, which also shows that they load.
                async with open_backend(stage, name, settings, compute):
                    pass
            for files in models:
                done(files.source)
            if stage == "llm":
                await load_in_thread(converted_reader, settings.reader, settings.cache_dir)
                done(settings.reader)
                # Which agents will be served is not known here, and their search is small.
                await load_in_thread(SearchModels, settings, compute.threads)
                done(settings.embedder)
    if settings.smart_turn:
        await load_in_thread(find_model, settings.smart_turn)
