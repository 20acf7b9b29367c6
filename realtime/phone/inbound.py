"""Carries out a carrier's messages on its call: the caller's audio, their keys, and marks."""

import logging
import time
from contextlib import suppress

from antiphon.engine.audio.pcm import AudioFormat, Encoding, encode, silence
from antiphon.engine.session import commands
from antiphon.engine.session.commands import Refused
from antiphon.realtime.calls import pace
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.resequencer import LossMeter, Resequencer
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai.audio_formats import from_base64
from antiphon.realtime.openai.media_peer import Clients
from antiphon.realtime.phone import messages
from antiphon.realtime.phone.playout import PhonePlayout

log = logging.getLogger(__name__)


class Inbound:
    """Owns the order of the caller's audio."""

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
                fields = {"event": digit, "received_at": int(time.time())}
                if not self._call.takes_secret:
                    self._clients.broadcast(
                        {"type": "input_audio_buffer.dtmf_event_received", **fields}
                    )
                await self._call.submit(commands.PressKey(digit))
            case messages.Stop():
                self._call.end("client_close")
            case messages.CarrierError(code=code, title=title):
                log.warning("the carrier reported error %r: %r", code, title)

    async def _hear(self, media: messages.Media) -> None:
        data = await from_base64(media.payload, "media.payload")
        lost = self._loss.lost_before(round(media.timestamp * messages.RATE / 1000), len(data))
        if lost and self._last_chunk != media.chunk - 1:
            data = encode(silence(lost), self._format.encoding) + data
        self._last_chunk = media.chunk
        if data:
            await self._call.submit(commands.AppendAudio(data, self._format))
