"""Turns agents' files into agents that can take calls, and holds what they need while they do."""

import hashlib
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import anyio
import httpx
import platformdirs
from pydantic import ValidationError

from antiphon.engine.asr.base import TranscribeOptions
from antiphon.engine.backend import load_in_thread
from antiphon.engine.duplex.cascade import Cascade
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.forms.clerk import Clerk
from antiphon.engine.knowledge.index import Index
from antiphon.engine.knowledge.models import SearchModels
from antiphon.engine.knowledge.passages import passages_of
from antiphon.engine.llm.base import PromptLimit
from antiphon.engine.runtime.text_files import read_text
from antiphon.engine.stages import Stages
from antiphon.engine.tts.casting import is_known_voice
from antiphon.engine.tts.speaker import Speaker
from antiphon.realtime.agents import toolbox
from antiphon.realtime.agents.file import AgentFile
from antiphon.realtime.agents.outbox import Outbox
from antiphon.realtime.agents.report import Reporter
from antiphon.realtime.agents.thinker import THINKER_TOOL
from antiphon.realtime.calls.agent import AgentSpec
from antiphon.realtime.calls.observer import Observe
from antiphon.realtime.calls.served import Roster, ServedAgent, digits_of
from antiphon.realtime.settings import ServerSettings

log = logging.getLogger(__name__)

_MOST_CHARACTERS = 2_000_000
"""About a thousand pages."""


@asynccontextmanager
async def open_agents(
    files: Mapping[str, AgentFile], stages: Stages, settings: ServerSettings
) -> AsyncIterator[tuple[Roster, list[Observe]]]:
    """The agents, and the observer that makes their reports. Raises SetupError."""
    if not files:
        yield Roster(), []
        return
    # Each tool and each report has a time limit of its own.
    client = httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None))
    async with client, AsyncExitStack() as stack, anyio.create_task_group() as tasks:
        services = toolbox.Services(client, tasks, stack)
        outboxes = {
            key: _outbox(file, settings, services)
            for key, file in files.items()
            if file.table.on_call_end and settings.send_reports
        }
        models = None
        if any(_needs_index(file, stages) for file in files.values()):
            models = await load_in_thread(SearchModels, settings, stages.compute.threads)
        agents = {key: await _open(file, stages, services, models) for key, file in files.items()}
        keys = dict.fromkeys(str(path.expanduser().resolve()) for path in settings.agent)
        _require_distinct([files[key] for key in keys])
        reporter = partial(Reporter, outboxes, settings.mask_cards)
        yield Roster([agents[key] for key in keys], agents), [reporter] if outboxes else []
        tasks.cancel_scope.cancel()


async def _open(
    file: AgentFile, stages: Stages, services: toolbox.Services, models: SearchModels | None
) -> ServedAgent:
    table = file.table
    own = file.instructions()
    instructions = stages.settings.instructions if own is None else own
    knowledge = None
    if models and _needs_index(file, stages):
        knowledge = await load_in_thread(_index, file, instructions, models, stages)
    tools = await toolbox.open_tools(file, services, instructions, knowledge)
    agent = ServedAgent(
        file.key,
        file.name,
        table.session_settings() | {"instructions": instructions},
        tools,
        table.greeting,
        table.language,
        tuple(filter(None, map(digits_of, table.numbers))),
        table.locked,
        knowledge,
        THINKER_TOOL if table.thinker else None,
        table.voicemail,
    )
    _require_servable(file, agent, stages)
    log.info("the agent %r has these tools: %s", agent.name, ", ".join(tools) or "none")
    return agent


def _needs_index(file: AgentFile, stages: Stages) -> bool:
    """A small model cannot tell which questions are for its thinker, so the index does."""
    model = stages.duplex
    clerk = model.llm if isinstance(model, Cascade) else None
    is_led = isinstance(clerk, Clerk) and clerk.leads
    return bool(file.table.knowledge or (file.table.thinker and is_led))


def _index(file: AgentFile, instructions: str, models: SearchModels, stages: Stages) -> Index:
    passages = []
    size = 0
    for number, name in enumerate(file.table.knowledge):
        try:
            document = read_text(file.beside(name))
            if (size := size + len(document)) > _MOST_CHARACTERS:
                raise SetupError(f"the documents may have {_MOST_CHARACTERS:,} characters in all")
            if not (found := passages_of(document)):
                raise SetupError(f"{name} has no text other than headings")
        except SetupError as error:
            raise file.mistake(("knowledge", number), error) from None
        passages += found
    log.info("indexing %d passages for %s", len(passages), file.name)
    return Index(passages, instructions, models, stages.compute)


def _require_servable(file: AgentFile, agent: ServedAgent, stages: Stages) -> None:
    """The server would otherwise report that it is ready, and then fail the agent's calls."""
    model, speaker = stages.duplex, stages.speaker
    if agent.knowledge and not isinstance(model, Cascade):
        raise file.mistake(("knowledge",), "only the cascade can use it; drop --duplex-backend")
    if agent.tools and not (model.capabilities.tools and model.capabilities.confirms):
        raise SetupError(f"{file.path} has tools, and this server's model cannot call them")
    try:
        stages.recognizer.check(TranscribeOptions.among(agent.languages))
    except InvalidInput as error:
        raise file.mistake(("language",), error) from None
    if isinstance(speaker, Speaker) and not is_known_voice(speaker.voices, file.table.voice):
        loaded = ", ".join(voice.name for voice in speaker.voices)
        raise file.mistake(("voice",), f"that voice is not loaded; there are: {loaded}")
    try:
        tools = [tool.declaration for tool in agent.tools.values()]
        spec = AgentSpec.model_validate({**agent.settings, "tools": tools})
        if isinstance(model, PromptLimit):
            model.check_fits(spec.reply_settings(None).request(()))
    except ValidationError as error:
        problem = error.errors()[0]
        raise file.mistake(problem["loc"][:1], problem["msg"]) from None
    except InvalidInput as error:
        raise file.mistake(("instructions",), error) from None


def _require_distinct(files: Sequence[AgentFile]) -> None:
    for index, file in enumerate(files):
        for earlier in files[:index]:
            if file.name == earlier.name:
                mend = f'{earlier.path} is called {file.name} too; set name = "another"'
                raise file.mistake(("name",), mend)
            if {*map(digits_of, file.table.numbers)} & {*map(digits_of, earlier.table.numbers)}:
                raise file.mistake(("numbers",), f"{earlier.path} answers one of these already")


def _outbox(file: AgentFile, settings: ServerSettings, services: toolbox.Services) -> Outbox:
    assert file.table.on_call_end
    if settings.report_secret is None:
        mend = "reports are signed; set ANTIPHON_REPORT_SECRET to a key that the receiver knows too"
        raise file.mistake(("on_call_end",), mend)
    root = settings.report_dir or platformdirs.user_state_path("antiphon") / "reports"
    # Named by the whole path, or two servers' agents of one name would send each other's reports.
    digest = hashlib.sha256(file.key.encode(errors="replace")).hexdigest()[:8]
    folder = root.expanduser() / f"{file.path.stem}-{digest}"
    url, secret = file.table.on_call_end, settings.report_secret
    try:
        outbox = Outbox(folder, url.get_secret_value(), secret.get_secret_value(), services.client)
    except OSError as error:
        raise SetupError(f"cannot write to --report-dir {root}: {error.strerror}") from error
    services.tasks.start_soon(outbox.keep_delivering)
    return outbox
