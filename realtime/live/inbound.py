"""Carries out a Live client's events on its call."""

import logging
from contextlib import suppress
from dataclasses import replace

import anyio

from antiphon.engine.audio.pcm import encode, silence
from antiphon.engine.session import commands
from antiphon.engine.session.commands import Refused
from antiphon.engine.session.history.items import Item, new_id
from antiphon.realtime.calls import pace
from antiphon.realtime.calls.call import Call
from antiphon.realtime.errors import WireError
from antiphon.realtime.live import client_events
from antiphon.realtime.live.delegations import Continuation, Request
from antiphon.realtime.live.peer import LivePeer, error_event
from antiphon.realtime.live.session import LiveSession, ignored_in
from antiphon.realtime.openai.audio_formats import from_base64
from antiphon.realtime.openai.client_events import ClientEvent, event_id_of, read_frame
from antiphon.realtime.openai.dialect import Event
from antiphon.realtime.openai.errors import refused
from antiphon.realtime.openai.items import parse_item

log = logging.getLogger(__name__)

_ABSENT_AFTER_S = 5
# Commentary may be news to pass on, or an order such as "greet the caller". This suits both.
_COMMENTARY = "Speak to the caller now, in your own words, going by this note: {}"
_WEIGHTS = {
    "session.input_audio.append": pace.ROUTINE,
    "session.update": pace.HEAVY,
    "session.instructions.append": pace.HEAVY,
}


class Inbound:
    """Owns what the client has changed since the start: the mute, and appended instructions."""

    def __init__(self, call: Call, peer: LivePeer) -> None:
        self._call = call
        self._peer = peer
        self._muted = False
        self._appended_instructions: list[str] = []
        self._results_sent = False
        """Since the last `response.create`, which then continues their delegation."""
        self._has_application = True if "delegation" in peer.session.model_fields_set else None
        """Whether the client answers delegations. None until that is known."""

    async def stand_in_for_absent_application(self) -> None:
        """A client that names no delegation gets the API's default, and may know nothing of it.

        If it shows no sign of handling the first one, the model answers that request and all
        later ones itself. Any append that names a delegation brings the tool back.
        """
        delegations = self._peer.delegations
        await delegations.began.wait()
        await anyio.sleep(_ABSENT_AFTER_S)
        if self._has_application is not None or not (tool_call := delegations.first_tool_call):
            return
        log.warning("the client did not take up a delegation, so the model now answers by itself")
        self._has_application = False
        with self._call.handling_input(), suppress(WireError, Refused):
            await self._configure(self._peer.session, self._appended_instructions)
            # A result ends the wait and asks for a reply, which is written without the pair.
            result = Item(new_id("item"), "result", call_id=tool_call.call_id)
            await self._call.submit(commands.AddItem(result, respond=True))
            for item in (result, tool_call):
                await self._call.submit(commands.DeleteItem(item.id))

    async def receive(self, frame: str | bytes) -> None:
        """A bad event gets an error, and the call goes on."""
        if self._call.end_reason:
            return
        fields: Event = {}
        weight = pace.ORDINARY
        with self._call.handling_input():
            try:
                fields = read_frame(frame, self._call.settings.max_event_bytes)
                event = client_events.parse_event(fields)
                weight = _WEIGHTS.get(event.type, weight)
                if answer := await self._handle(event, event_id_of(fields)):
                    self._peer.send(answer, event_id_of(fields))
            except Refused as refusal:
                self._report(refused(refusal), fields)
            except WireError as error:
                self._report(error, fields)
        await self._call.keep_pace(frame, weight)

    def _report(self, error: WireError, fields: Event) -> None:
        self._call.metrics.errors.labels("client_event").inc()
        self._peer.send(error_event(error, event_id_of(fields)), event_id_of(fields))

    async def _handle(self, event: ClientEvent, event_id: str | None) -> Event | None:
        """Returns the event that answers it, if it has one."""
        match event:
            case client_events.AppendAudio(audio=audio):
                await self._append_audio(await from_base64(audio, "audio"))
            case client_events.AppendContext():
                await self._append_context(event)
                now_ms = self._peer.elapsed_ms
                return {"type": f"{event.type}ed", "start_ms": now_ms, "end_ms": now_ms}
            case client_events.Update(session=patch):
                session = self._peer.session.updated(patch)
                await self._configure(session, self._appended_instructions)
                self._peer.state.warn_once(ignored_in(patch))
                return self._peer.session_event("updated")
            case client_events.Start():
                raise WireError("session_already_started", "the session has already started")
            case client_events.CreateItem(item=item):
                self._require_responses_delegation()
                await self._create_item(parse_item(item))
            case ClientEvent(type="response.create"):
                self._require_responses_delegation()
                await self._respond(event_id)
            case ClientEvent(type="session.input_audio.mute" | "session.input_audio.unmute"):
                self._muted = event.type.endswith(".mute")
                return {"type": f"{event.type}d"}
            case ClientEvent(type="session.close"):
                await self._call.hang_up("client_close")
        return None

    async def _append_audio(self, data: bytes) -> None:
        input_format = self._peer.audio_format
        if self._muted:
            # Silence of the same length, so that a turn can end and the timestamps stay true.
            data = encode(silence(1), input_format.encoding)[:1] * len(data)
        await self._call.submit(commands.AppendAudio(data, input_format))

    async def _append_context(self, event: client_events.AppendContext) -> None:
        tool_call_id = self._peer.delegations.tool_call_of(event.delegation_id)
        if event.delegation_id and not self._has_application:
            self._has_application = True
            await self._configure(self._peer.session, self._appended_instructions)
        if tool_call_id:
            await self._call.submit(commands.ExtendWait(tool_call_id))
        match event.type:
            case "session.instructions.append":
                appended = [*self._appended_instructions, event.content]
                await self._configure(self._peer.session, appended)
                # Instructions before anyone has spoken are how a client asks for a greeting.
                if not self._peer.anyone_has_spoken:
                    await self._add_note(event.content, respond=True)
            case "session.thinking.append":
                await self._add_note(event.content, respond=False)
            case "session.commentary.append":
                if tool_call_id:
                    result = Item(new_id("item"), "result", event.content, call_id=tool_call_id)
                    await self._call.submit(commands.AddItem(result, respond=True))
                else:
                    await self._add_note(_COMMENTARY.format(event.content), respond=True)

    async def _add_note(self, text: str, respond: bool) -> None:
        """The response waits until both sides are quiet, and covers all notes up to then."""
        note = Item(new_id("item"), "system", text)
        await self._call.submit(commands.AddItem(note, respond=respond))

    async def _configure(self, session: LiveSession, appended_instructions: list[str]) -> None:
        state = self._peer.state
        can_delegate = state.supports_tools and self._has_application is not False
        await session.apply_to(state, self._call.settings, can_delegate, appended_instructions)
        await self._call.submit(commands.Configure(state.config()))
        self._peer.session = session
        self._appended_instructions = appended_instructions

    def _require_responses_delegation(self) -> None:
        if self._peer.delegations.target != "responses":
            message = "this event needs a session whose delegation has the type 'responses'"
            raise WireError("unsupported_event", message, "type")

    async def _create_item(self, item: Item) -> None:
        if item.spoken and not item.text:
            message = "send audio with session.input_audio.append"
            raise WireError("bad_event", message, "item.content")
        await self._call.submit(commands.AddItem(item))
        self._results_sent |= item.kind == "result"

    async def _respond(self, event_id: str | None) -> None:
        delegations = self._peer.delegations
        if missing := delegations.unanswered_tool_calls():
            message = f"these function calls have no output yet: {', '.join(missing)}"
            raise WireError("function_call_outputs_required", message)
        if self._results_sent:
            request = commands.Respond(tag=Continuation(delegations.latest_id))
        else:
            choice = "required" if self._peer.session.delegation.responses.must_call else "auto"
            settings = replace(self._peer.state.config().reply, tool_choice=choice)
            request = commands.Respond(settings, tag=Request(event_id))
        await self._call.submit(request)
        self._results_sent = False
