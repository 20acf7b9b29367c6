"""Carries out a client's events on its call."""

import logging
from collections.abc import Callable

from antiphon.engine.audio.pcm import INPUT_RATE, PcmDecoder, Samples
from antiphon.engine.audio.resample import resample
from antiphon.engine.session import commands
from antiphon.engine.session.commands import Refused
from antiphon.engine.session.history.items import Item, message_id, new_id
from antiphon.realtime.calls import pace
from antiphon.realtime.calls.call import Call
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai import client_events
from antiphon.realtime.openai.audio_formats import (
    audio_format,
    canonical_format,
    from_base64,
    refuse_other_wav,
)
from antiphon.realtime.openai.dialect import Event
from antiphon.realtime.openai.errors import error_event, refused
from antiphon.realtime.openai.items import parse_item
from antiphon.realtime.openai.peer import RealtimePeer
from antiphon.realtime.openai.response_events import ResponseTag

log = logging.getLogger(__name__)

_LONGEST_ITEM_AUDIO_S = 120
_WEIGHTS = {
    "input_audio_buffer.append": pace.ROUTINE,
    "playback.ack": pace.ROUTINE,
    "session.event_ack": pace.ROUTINE,
    "session.update": pace.HEAVY,
    "transcription_session.update": pace.HEAVY,
    "response.create": pace.HEAVY,
}


class Inbound:
    """Turns the frames from one connection into commands."""

    def __init__(self, call: Call, peer: RealtimePeer, broadcast: Callable[[Event], None]) -> None:
        """`broadcast` sends an event to all of the call's clients, and not just to this one."""
        self._broadcast = broadcast
        self._call = call
        self._peer = peer
        self._state = peer.state
        self._dialect = peer.dialect
        self._warned_of_images = False

    async def receive(self, frame: str | bytes) -> bool:
        """Returns whether the event took effect. A bad one gets an error, and the call goes on."""
        fields: Event = {}
        weight = pace.ORDINARY
        obeyed = False
        with self._call.handling_input():
            try:
                fields = client_events.read_frame(frame, self._call.settings.max_event_bytes)
                event = client_events.parse_event(fields, self._dialect.duplex)
                weight = _WEIGHTS.get(event.type, weight)
                await self.handle(event)
                obeyed = True
            except Refused as refusal:
                self._report(refused(refusal, self._dialect.duplex, fields["type"]), fields)
            except WireError as error:
                self._report(error, fields)
        await self._call.keep_pace(frame, weight)
        return obeyed

    def _report(self, error: WireError, fields: Event) -> None:
        self._call.metrics.errors.labels("client_event").inc()
        self._peer.send(error_event(error, client_events.event_id_of(fields)))

    async def handle(self, event: client_events.ClientEvent) -> None:
        """Raises WireError or Refused, and has then changed nothing."""
        submit = self._call.submit
        send = self._peer.send
        match event:
            case client_events.Append() | client_events.PlaybackAck() if (
                not self._dialect.carries_audio
            ):
                message = "this call's audio does not travel with its events"
                raise WireError("unknown_event", message, "type")
            case client_events.Append():
                await self._append(event)
            case client_events.SessionUpdate(session=patch):
                await self._state.update(patch)
                await submit(commands.Configure(self._state.config()))
                self._call.limit_idle_time(self._state.spec.idle_timeout_s)
                send(self._state.event("updated", self._dialect))
            case client_events.Commit(response_create=respond):
                await submit(commands.Commit(respond, may_repeat=self._dialect.duplex))
            case client_events.ItemCreate():
                await self._create_item(event)
            case client_events.TextAppend(text=text):
                await submit(commands.AddItem(Item(new_id("item"), "user", text), respond=True))
            case client_events.Truncate(item_id=item_id, audio_end_ms=heard_ms):
                await submit(commands.Truncate(item_id, heard_ms / 1000))
            case client_events.AboutItem(type="conversation.item.retrieve", item_id=item_id):
                await submit(commands.GetItem(item_id))
            case client_events.AboutItem(item_id=item_id):
                await submit(commands.DeleteItem(item_id))
                self._broadcast({"type": "conversation.item.deleted", "item_id": item_id})
            case client_events.ResponseCreate(response=wanted):
                await submit(self._response_request(wanted or client_events.ResponseFields()))
            case client_events.PlaybackAck():
                await submit(_acknowledgement(event))
            case client_events.AboutResponse(type="response.cancel", response_id=response_id):
                await submit(commands.Cancel(response_id))
            case client_events.AboutResponse(response_id=response_id):
                await submit(commands.ClearOutput(response_id, confirm=True))
            case client_events.ClientEvent(type="input_audio_buffer.clear"):
                await submit(commands.ClearInput())
                send({"type": "input_audio_buffer.cleared"})
            case (
                client_events.ClientEvent(type="barge_in" | "input.cancel")
                | client_events.TurnSignal(event="barge_in" | "input.cancel")
            ):
                await submit(commands.ClearOutput())
                await submit(commands.ClearInput(unanswered=True))
            case client_events.TurnSignal(event=name):
                state = "active" if self._call.busy else "idle"
                send({"type": "turn.event", "event": name, "turn_state": state})
            case client_events.Close() if event.after_playback or event.say:
                await self._call.hang_up_after_playback("client_close", event.say)
            case client_events.Close():
                await self._call.hang_up("client_close")
            case client_events.EventAck(server_event_seq=seq):
                if seq > self._peer.journal.sent_seq:
                    raise WireError("invalid_event_ack", f"event {seq} has not been sent")
                self._peer.journal.acknowledge(seq)
            case client_events.Resume():
                raise WireError("invalid_session_resume", "resume must be a socket's first event")
            case client_events.ClientEvent(type="session.heartbeat"):
                send({"type": "session.heartbeat_ack", "session_id": self._call.id})

    async def _append(self, event: client_events.Append) -> None:
        spec = self._state.spec
        try:
            name = canonical_format(
                event.format or event.input_audio_format or spec.input_audio_format
            )
        except ValueError as error:
            raise WireError("unsupported_audio_format", str(error), "format") from None
        input_format = audio_format(name, event.sample_rate_hz or spec.input_rate)
        data = await from_base64(event.audio, "audio")
        refuse_other_wav(data, input_format, "audio")
        await self._call.submit(commands.AppendAudio(data, input_format))

    async def _create_item(self, event: client_events.ItemCreate) -> None:
        item = parse_item(event.item)
        if not self._warned_of_images and any(p.type == "input_image" for p in event.item.content):
            log.warning("this call's images are dropped, since the model takes none")
            self._warned_of_images = True
        audio = await self._item_audio(event.item) if item.spoken and not item.text else None
        # vLLM-Omni's clients expect a tool's result to be spoken about unasked.
        respond = item.kind == "result" and self._dialect.duplex and not self._dialect.old
        if event.response_create is not None:
            respond = event.response_create
        may_ask = event.response_create is None
        await self._call.submit(
            commands.AddItem(item, event.previous_item_id, audio, respond, may_ask)
        )

    async def _item_audio(self, item: client_events.WireItem) -> Samples:
        input_format = audio_format(
            self._state.spec.input_audio_format, self._state.spec.input_rate
        )
        data = b"".join(
            [await from_base64(part.audio or "", "item.content.audio") for part in item.content]
        )
        refuse_other_wav(data, input_format, "item.content.audio")
        if len(data) > _LONGEST_ITEM_AUDIO_S * input_format.bytes_per_second:
            message = f"an item may hold {_LONGEST_ITEM_AUDIO_S} s of audio; append longer speech"
            raise WireError("bad_audio", message, "item.content.audio")
        return await self._call.stages.compute.run_light(
            lambda: resample(
                PcmDecoder(input_format.encoding).decode(data), input_format.rate, INPUT_RATE
            )
        )

    def _response_request(self, wanted: client_events.ResponseFields) -> commands.Respond:
        spec = self._state.for_response(wanted.model_extra or {})
        context = map(_context_entry, wanted.input or ())
        return commands.Respond(
            self._state.reply_settings(spec),
            wanted.say,
            wanted.interruptible,
            None if wanted.input is None else tuple(context),
            in_history=wanted.conversation != "none",
            tag=ResponseTag(spec, wanted.metadata),
        )


def _context_entry(entry: client_events.WireItem) -> Item | str:
    if entry.type == "item_reference":
        return entry.id or ""
    item = parse_item(entry)
    if item.spoken and not item.text:
        message = "audio must be created as an item first, and named here by an item_reference"
        raise WireError("bad_event", message, "response.input")
    return item


def _acknowledgement(event: client_events.PlaybackAck) -> commands.Acknowledge:
    implied = message_id(event.response_id) if event.response_id else None
    if implied and event.item_id not in (None, implied):
        raise WireError("playback_item_mismatch", "that item is not that response's", "item_id")
    return commands.Acknowledge(event.item_id or implied, event.played_ms / 1000)
