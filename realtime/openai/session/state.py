"""One call's session fields: what is in force, and updates that apply whole or not at all."""

import io
import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import anyio

from antiphon.engine.audio.files import read_audio
from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples
from antiphon.engine.config import ReplySettings, SessionConfig
from antiphon.engine.errors import InvalidInput
from antiphon.engine.llm.base import PromptLimit
from antiphon.engine.stages import Stages
from antiphon.engine.tts.casting import is_known_voice
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.realtime.calls.agent import AgentSpec
from antiphon.realtime.calls.attendant import Attendant
from antiphon.realtime.calls.served import PERSONA, Roster, ServedAgent, overlaid
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai.audio_formats import from_base64
from antiphon.realtime.openai.dialect import Dialect, Event
from antiphon.realtime.openai.errors import validated
from antiphon.realtime.openai.session.misspellings import ignored_fields, misspellings
from antiphon.realtime.openai.session.shapes import flat_patch, hosted_tools, render
from antiphon.realtime.openai.session.spec import SessionSpec
from antiphon.realtime.settings import ServerSettings

log = logging.getLogger(__name__)

_LONGEST_REFERENCE_S = 60
_MOST_LOGGED = 64


class SessionState:
    """The agent that is in force on one call, in the shape in which Realtime clients see it."""

    def __init__(
        self,
        session_id: str,
        stages: Stages,
        settings: ServerSettings,
        agents: Roster,
        **defaults: Any,
    ) -> None:
        self.session_id = session_id
        self._stages = stages
        self._agents = agents
        self.served: ServedAgent | None = None
        """The agent from a file, if the server has any. It supplies the defaults."""
        self._may_choose = True
        self._server_languages = settings.language
        self._server_defaults = {"instructions": settings.instructions, **defaults}
        self._defaults = SessionSpec(**self._server_defaults)
        self.spec = self._defaults
        self.ref_audio: Samples | None = None
        self._warnings: list[str] = []
        """About the latest update. They are no error events, which some clients take as fatal."""
        self._logged: set[str] = set()
        self._updating = anyio.Lock(fast_acquire=True)
        self.choose(next(iter(agents.offered), None))

    @property
    def _languages(self) -> tuple[str, ...]:
        return (self.served.languages if self.served else ()) or self._server_languages

    @property
    def supports_tools(self) -> bool:
        return self._stages.duplex.capabilities.tools

    def config(self) -> SessionConfig:
        config = self.spec.session_config(self.ref_audio, self._languages)
        return replace(config, reply=self.reply_settings(self.spec))

    def reply_settings(self, spec: SessionSpec) -> ReplySettings:
        reply = spec.reply_settings(self.ref_audio)
        if self.served is None:
            return reply
        return replace(reply, knowledge=self.served.knowledge, thinker=self.served.thinker)

    def choose(self, agent: ServedAgent | None) -> None:
        """Has this agent answer, unless the call has begun."""
        if agent and agent is not self.served and self._may_choose:
            self._serve(agent, self._server_defaults)

    def attendant(self, connected: bool = True) -> Attendant | None:
        """For the call that is about to begin. From then on only a hand-off changes the agent."""
        self._may_choose = False
        return Attendant(self.served, self, connected) if self.served else None

    async def hand_to(self, key: str) -> ServedAgent:
        agent = self._agents.by_key[key]
        async with self._updating:
            self._serve(agent, self.spec.model_dump(exclude={*PERSONA}))
        return agent

    def _serve(self, agent: ServedAgent, kept: dict[str, Any]) -> None:
        tools = [tool.declaration for tool in agent.tools.values()]
        own = {**agent.settings, "model": agent.name, "tools": tools}
        self.served = agent
        self.ref_audio = None
        self._defaults = SessionSpec(**overlaid(self._server_defaults, own))
        self.spec = SessionSpec(**overlaid(kept, own))

    def for_response(self, fields: dict[str, Any]) -> SessionSpec:
        """Null in a response stands for the session's value."""
        spec = self._merged(fields, self.spec, "response")
        self._check_confirmations(spec, "response.tools")
        self.warn_once([*hosted_tools(fields), *ignored_fields(fields)])
        return spec

    async def update(self, fields: dict[str, Any]) -> None:
        """Several clients may steer one call. Each update builds on the result of the last."""
        async with self._updating:
            self.choose(self._agents.named(fields.get("model")))
            await self._apply(self._merged(fields, self._defaults, "session"), fields)

    async def adopt(self, agent: AgentSpec) -> None:
        """Replaces the whole agent, for a protocol that has its own way to describe one."""
        async with self._updating:
            await self._apply(self.spec.model_copy(update=dict(agent)), {})

    def warn_once(self, warnings: Iterable[str]) -> None:
        """Clients send the same fields in every update, so the log has each once in a call."""
        for warning in warnings:
            if warning not in self._logged and len(self._logged) < _MOST_LOGGED:
                self._logged.add(warning)
                log.warning("%s", warning)

    async def _apply(self, spec: SessionSpec, fields: dict[str, Any]) -> None:
        ref_audio = self.ref_audio
        try:
            self._stages.recognizer.check(spec.session_config(None, self._languages).transcription)
        except InvalidInput as error:
            raise WireError("bad_event", str(error), "session.transcription.language") from None
        self._check_confirmations(spec, "session.tools")
        await self._check_prompt_fits(spec)
        if "ref_audio" in fields and not (self.served and self.served.locked):
            ref_audio = await self._reference(fields["ref_audio"])
        if spec.tools and not self.spec.tools and not self.supports_tools:
            log.warning(
                "this session's tools will not be called, as this server's model cannot call "
                "tools; the cascade's built-in chat models and --llm-url can"
            )
        self._warnings = misspellings(fields) + hosted_tools(fields) + self._locked_out(fields)
        self.spec = self._with_loaded_voice(spec)
        self.ref_audio = ref_audio
        self.warn_once([*self._warnings, *ignored_fields(fields)])

    def _check_confirmations(self, spec: SessionSpec, param: str) -> None:
        """A client that marks a tool relies on the mark, so it must not be silently ignored."""
        model = self._stages.duplex.capabilities
        if model.tools and not model.confirms and any(t.for_engine().confirm for t in spec.tools):
            message = "this server's duplex model cannot hold a tool call back for confirmation"
            raise WireError("bad_event", message, param)

    async def _check_prompt_fits(self, spec: SessionSpec) -> None:
        model = self._stages.duplex
        changed = spec.instructions != self.spec.instructions or spec.tools != self.spec.tools
        if changed and isinstance(model, PromptLimit):
            request = spec.reply_settings(None).request(())
            try:
                # Counting the tokens of a long prompt would hold up the event loop.
                await self._stages.compute.run_light(lambda: model.check_fits(request))
            except InvalidInput as error:
                raise WireError("bad_event", str(error), "session.instructions") from None

    def _with_loaded_voice(self, spec: SessionSpec) -> SessionSpec:
        speaker = self._stages.speaker
        if not isinstance(speaker, Speaker) or is_known_voice(speaker.voices, spec.voice):
            return spec
        used = speaker.cast(SpeechOptions(spec.voice)).voice.name
        loaded = ", ".join(voice.name for voice in speaker.voices)
        self._warnings.append(
            f"the voice {spec.voice[:60]!r} is not loaded, so {used} speaks; there are: {loaded}"
        )
        return spec.model_copy(update={"voice": used})

    def shown(self, dialect: Dialect) -> dict[str, Any]:
        model = self._stages.duplex.capabilities
        capabilities = {
            "chunk_period_ms": round(model.period_s * 1000),
            "supports_barge_in": True,
            "supports_session_resume": dialect.resumable,
            "supports_tools": model.tools,
        }
        shown = render(self.spec, self.session_id, dialect) | {"capabilities": capabilities}
        return shown | ({"warnings": self._warnings} if self._warnings else {})

    def event(self, what: str, dialect: Dialect) -> Event:
        beta = dialect.flat_session and not dialect.duplex
        subject = (
            "transcription_session" if beta and self.spec.type == "transcription" else "session"
        )
        return {"type": f"{subject}.{what}", "session": self.shown(dialect)}

    def _merged(self, fields: dict[str, Any], defaults: SessionSpec, within: str) -> SessionSpec:
        patch, spellings = flat_patch(fields)
        if self.served and self.served.locked:
            patch = {name: value for name, value in patch.items() if name not in PERSONA}
        spec = validated(SessionSpec, self.spec.merged(patch, defaults), within, spellings)
        if self.served is None:
            return spec
        # A client's tools join the agent's. One of the same name could drop a tool's confirmation.
        added = (tool for tool in spec.tools if not self._agents.has_tool(tool.name))
        return spec.model_copy(update={"tools": (*self._defaults.tools, *added)})

    def _locked_out(self, fields: dict[str, Any]) -> list[str]:
        """A warning, and no error, since stock clients always send some of these."""
        patch = flat_patch(fields)[0] if self.served and self.served.locked else {}
        ignored = [name for name, value in patch.items() if name in PERSONA and value is not None]
        return [f"this agent is locked, so it keeps its {', '.join(ignored)}"] if ignored else []

    async def _reference(self, value: object) -> Samples | None:
        if value is None:
            return None
        if not isinstance(value, str) or not value.startswith("data:"):
            message = "ref_audio must be a data: URL; the server reads no paths and fetches no URLs"
            raise WireError("bad_audio", message, "session.ref_audio")
        file = io.BytesIO(await from_base64(value.partition(",")[2], "session.ref_audio"))
        try:
            return await read_audio(file, self._stages.compute, OUTPUT_RATE, _LONGEST_REFERENCE_S)
        except InvalidInput as error:
            raise WireError("bad_audio", f"ref_audio: {error}", "session.ref_audio") from None
