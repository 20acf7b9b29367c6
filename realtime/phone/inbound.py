"""Carries out a carrier's messages on its call: the caller's audio, their keys, and marks."""

import logging
import time
from contextlib import suppress

import anyio

from antiphon.engine.audio.pcm import AudioFormat, Encoding, encode, silence
from antiphon.engine.session import commands
from antiphon.engine.session.commands import Refused
from antiphon.engine.session.history.items import Item, new_id
from antiphon.realtime.calls import pace
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.resequencer import LossMeter, Resequencer
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai.audio_formats import from_base64
from antiphon.realtime.openai.media_peer import Clients
from antiphon.realtime.phone import messages
from antiphon.realtime.phone.playout import PhonePlayout

log = logging.getLogger(__name__)

_NEXT_KEY_S = 2.0
_MOST_KEYS = 64


class Inbound:
    """Owns the order of the caller's audio, and the keys that are not yet in the conversation."""

    def __init__(
        self, call: Call, playout: PhonePlayout, clients: Clients, encoding: Encoding
    ) -> None:
        self._call = call
        self._playout = playout
        self._clients = clients
        self._format = AudioFormat(encoding, messages.RATE)
        self._resequencer = Resequencer[messages.Media]()
        self._last_chunk: int | None = None
        self._loss = LossMeter(messages.RATE)
        self._keys = ""
        self._key_pressed = anyio.Event()

    async def receive(self, frame: str | bytes) -> None:
        message = None
        with self._call.handling_input():
            try:
                message = messages.parse_message(frame)
                await self._handle(message)
            except WireError as error:
                # A carrier has no use for an error event, and would go on sending the same.
                log.warning("the carrier sent a bad message: %r", str(error))
                self._call.metrics.errors.labels("client_event").inc()
                self._call.end("bad_message")
        routine = isinstance(message, messages.Media | messages.Mark)
        await self._call.keep_pace(frame, pace.ROUTINE if routine else pace.ORDINARY)

    async def enter_keys(self) -> None:
        """Makes one turn of each run of keys. A run ends with # or with a pause."""
        while True:
            with anyio.move_on_after(_NEXT_KEY_S if self._keys else None) as pause:
                await self._key_pressed.wait()
            self._key_pressed = anyio.Event()
            if self._keys and (pause.cancelled_caught or "#" in self._keys):
                item = Item(new_id("item"), "user", f"(Pressed on the keypad: {self._keys})")
                self._keys = ""
                with self._call.handling_input():
                    await self._call.submit(commands.AddItem(item, respond=True))

    async def _handle(self, message: messages.Message | None) -> None:
        match message:
            case messages.Mark(name=name):
                report = self._playout.mark_returned(name)
                if report and not self._call.end_reason:
                    # Speech that is kept out of the history has no item to report on.
                    with suppress(Refused):
                        await self._call.submit(report)
            case _ if self._call.end_reason:
                pass
            case messages.Media(track="inbound" | "inbound_track"):
                for media in self._resequencer.add(message.chunk, message):
                    await self._hear(media)
            case messages.Dtmf(digit=digit):
                self._keys = (self._keys + digit)[:_MOST_KEYS]
                self._key_pressed.set()
                fields = {"event": digit, "received_at": int(time.time())}
                self._clients.broadcast(
                    {"type": "input_audio_buffer.dtmf_event_received", **fields}
                )
            case messages.Stop():
                self._call.end("client_close")
            case messages.CarrierError(code=code, title=title):
                log.warning("the carrier reported error %r: %r", code, title)

    async def _hear(self, media: messages.Media) -> None:
        data = await from_base64(media.payload, "media.payload")
        lost = self._loss.lost_before(round(media.timestamp * messages.RATE / 1000), len(data))
        gap = silence(0 if self._last_chunk == media.chunk - 1 else lost)
        self._last_chunk = media.chunk
        if audio := encode(gap, self._format.encoding) + data:
            await self._call.submit(commands.AppendAudio(audio, self._format))
