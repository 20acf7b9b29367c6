"""Carries out a client's events on its session, and keeps the session's fields."""

from collections.abc import Callable

from antiphon.engine.audio.pcm import INPUT_RATE, PcmDecoder, Samples
from antiphon.engine.audio.resample import resample
from antiphon.engine.session import commands
from antiphon.engine.session.history.items import Item, new_id
from antiphon.engine.session.runner import Session
from antiphon.engine.stages import Stages
from antiphon.realtime.openai import client_events
from antiphon.realtime.openai.audio_formats import audio_format, canonical_format, from_base64
from antiphon.realtime.openai.dialect import Dialect, Event
from antiphon.realtime.openai.errors import WireError
from antiphon.realtime.openai.items import parse_item
from antiphon.realtime.openai.response_events import ResponseTag
from antiphon.realtime.openai.session.state import SessionState

_LONGEST_ITEM_AUDIO_S = 120


class Inbound:
    def __init__(
        self,
        session: Session,
        fields: SessionState,
        stages: Stages,
        dialect: Dialect,
        send: Callable[[Event], None],
    ) -> None:
        self._submit, self._session, self._fields = session.submit, session, fields
        self._stages, self._dialect, self._send = stages, dialect, send

    async def obey(self, event: client_events.ClientEvent) -> None:
        """Raises WireError or Refused, and has then changed nothing."""
        submit, send = self._submit, self._send
        match event:
            case client_events.Append():
                await self._append(event)
            case client_events.SessionUpdate(session=patch):
                await self._fields.update(patch)
                await submit(commands.Configure(self._fields.config()))
                send(self._fields.event("updated"))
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
                send({"type": "conversation.item.deleted", "item_id": item_id})
            case client_events.ResponseCreate(response=wanted):
                await submit(self._order(wanted or client_events.ResponseFields()))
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
                state = "active" if self._session.busy else "idle"
                send({"type": "turn.event", "event": name, "turn_state": state})

    async def _append(self, event: client_events.Append) -> None:
        spec = self._fields.spec
        try:
            name = canonical_format(
                event.format or event.input_audio_format or spec.input_audio_format
            )
        except ValueError as error:
            raise WireError("unsupported_audio_format", str(error), "format") from None
        heard_as = audio_format(name, event.sample_rate_hz or spec.input_rate)
        await self._submit(commands.AppendAudio(from_base64(event.audio, "audio"), heard_as))

    async def _create_item(self, event: client_events.ItemCreate) -> None:
        item = parse_item(event.item)
        audio = await self._item_audio(event.item) if item.spoken and not item.text else None
        # vLLM-Omni's clients expect a tool's result to be spoken about unasked.
        respond = item.kind == "result" and self._dialect.duplex and not self._dialect.old
        await self._submit(commands.AddItem(item, event.previous_item_id, audio, respond))

    async def _item_audio(self, item: client_events.WireItem) -> Samples:
        heard_as = audio_format(self._fields.spec.input_audio_format, self._fields.spec.input_rate)
        data = b"".join(
            from_base64(part.audio or "", "item.content.audio") for part in item.content
        )
        if len(data) > _LONGEST_ITEM_AUDIO_S * heard_as.bytes_per_second:
            message = f"an item may hold {_LONGEST_ITEM_AUDIO_S} s of audio; append longer speech"
            raise WireError("bad_audio", message, "item.content.audio")
        return await self._stages.compute.run_light(
            lambda: resample(PcmDecoder(heard_as.encoding).decode(data), heard_as.rate, INPUT_RATE)
        )

    def _order(self, wanted: client_events.ResponseFields) -> commands.Respond:
        spec = self._fields.for_response(wanted.model_extra or {})
        context = map(_context_entry, wanted.input or ())
        return commands.Respond(
            spec.reply_settings(self._fields.ref_audio),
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
    implied = f"item_{event.response_id}" if event.response_id else None
    if implied and event.item_id not in (None, implied):
        raise WireError("playback_item_mismatch", "that item is not that response's", "item_id")
    return commands.Acknowledge(event.item_id or implied, event.played_ms / 1000)
