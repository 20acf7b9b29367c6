"""One call's line at a carrier.

The line can outlast a stream. An outbound call has none until it is answered. Markup that dials a
transfer ends the stream, and if nobody answers, the caller comes back on a new one.
"""

import base64
import logging
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import anyio

from antiphon.engine.audio.pcm import Samples, encode
from antiphon.realtime.calls import pace
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.notes import Dialled
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.journal import Journal
from antiphon.realtime.http.socket import Transport
from antiphon.realtime.openai.audio_formats import from_base64
from antiphon.realtime.phone.carriers import markup, messages
from antiphon.realtime.phone.carriers.known import TELNYX, Carrier
from antiphon.realtime.phone.carriers.rest import Rest
from antiphon.realtime.phone.codecs import CLOCK_RATE
from antiphon.realtime.phone.line import Key, LineFailure, NotConnected, Played, Receive, Sound

log = logging.getLogger(__name__)

_REPORT_S = 15
"""How long the carrier may take to report, once the ringing is over."""
_FAILURES: dict[str, NotConnected] = {
    "busy": "busy",
    "user_busy": "busy",
    "no-answer": "no_answer",
    "timeout": "no_answer",
    "call_rejected": "declined",
}


@dataclass
class _Attempt:
    """A number that the carrier is ringing."""

    over: anyio.Event = field(default_factory=anyio.Event)
    failure: NotConnected | None = None


class CarrierLine:
    rate = CLOCK_RATE
    sip_headers: Sequence[tuple[str, str]] = ()

    def __init__(
        self,
        carrier: Carrier,
        rest: Rest,
        base_url: str,
        dialled: Dialled,
        parameters: Mapping[str, str],
    ) -> None:
        self.dialled = dialled
        self.parameters = parameters
        self._carrier = carrier
        self._rest = rest
        self._base_url = base_url
        self._journal = Journal()
        self._start: messages.Start | None = None
        """Of the stream that is open."""
        self._streams = 0
        self._stopped = False
        """The carrier has said that the caller is gone."""
        self._attempt: _Attempt | None = None
        self._by_call_control = carrier is TELNYX and not (
            dialled.outbound or markup.CALL_SID in parameters
        )
        self._call_sid = parameters.get(markup.CALL_SID) or dialled.carrier_call_id or ""
        self._carrying = anyio.Event()
        self._gone = anyio.Event()
        self._call: Call
        self._receive: Receive

    # The streams.

    async def serve(self, socket: Transport, start: messages.Start) -> None:
        """Returns when this stream has closed."""
        await self._carrying.wait()
        # A new stream may come before the one that it replaces has closed.
        if self._streams:
            self._journal.close("replaced")
            self._journal = Journal()
        self._start = start
        self._streams += 1
        self._call_sid = self._call_sid or start.carrier_call_id or ""
        if self._attempt:
            self._attempt.over.set()
            self._attempt = None
        try:
            await self._journal.exchange(socket, self.take_frame)
        finally:
            if self._start is start:
                self._start = None
                if not self.awaits_stream:
                    self._call.end("disconnected")
                    self._gone.set()

    @property
    def awaits_stream(self) -> bool:
        return self._attempt is not None and not self._by_call_control

    async def take_frame(self, frame: str | bytes) -> None:
        call = self._call
        message = None
        with call.handling_input():
            try:
                message = messages.parse_message(frame)
                await self._handle(message)
            except WireError as error:
                # A carrier has no use for an error event, and would go on sending the same.
                log.warning("the carrier sent a bad message: %r", str(error))
                call.metrics.errors.labels("client_event").inc()
                call.end("bad_message")
        routine = isinstance(message, messages.Media | messages.Mark)
        await call.keep_pace(frame, pace.ROUTINE if routine else pace.ORDINARY)

    async def _handle(self, message: messages.Message | None) -> None:
        assert self._start
        match message:
            case messages.Mark(name=name):
                await self._receive(Played(name))
            case messages.Media(track="inbound" | "inbound_track"):
                data = await from_base64(message.payload, "media.payload")
                at = round(message.timestamp * CLOCK_RATE / 1000)
                await self._receive(
                    Sound(self._streams, message.chunk, at, data, self._start.codec)
                )
            case messages.Dtmf(digit=digit):
                await self._receive(Key(digit))
            case messages.Stop() if not self.awaits_stream:
                self._stopped = True
                self._call.end("client_close")
            case messages.CarrierError(code=code, title=title):
                log.warning("the carrier reported error %r: %r", code, title)

    def report(self, status: str) -> None:
        """Takes the carrier's word on the number that it is ringing."""
        if (attempt := self._attempt) is None:
            return
        is_transfer = self._streams > 0
        if status in ("in-progress", "answered") and is_transfer:
            attempt.failure = None
            attempt.over.set()
        elif status not in ("queued", "initiated", "ringing", "in-progress", "answered"):
            attempt.failure = _FAILURES.get(status, "unreachable")
            # After markup has failed to transfer a caller, their stream is still to come back.
            if not (is_transfer and self.awaits_stream):
                attempt.over.set()

    # The `Line`.

    async def carry(self, call: Call, receive: Receive) -> None:
        self._call, self._receive = call, receive
        self._carrying.set()
        await self._gone.wait()

    async def connect(self) -> None:
        if not self.dialled.outbound:
            return
        call = self._call

        async def dial() -> None:
            stream = {markup.RETURNS_TO: call.id}
            script = markup.connect(self._carrier, self._base_url, call.settings, stream)
            # The id is needed to call the ringing off, even if the call ends meanwhile.
            with anyio.CancelScope(shield=True):
                call_sid = await self._rest.dial(
                    self.dialled.called or "", script, self._status_url
                )
                self._call_sid = call_sid or self._call_sid

        await self._ring(dial(), None)
        self.dialled = replace(self.dialled, carrier_call_id=self._call_sid or None)

    async def transfer(self, target: str) -> None:
        ring_s, url = self._rest.ring_s, self._status_url
        if self._by_call_control:
            fields = {"to": target, "timeout_secs": ring_s, "webhook_url": url}
            request = self._rest.command(self._call_sid, "transfer", **fields)
        else:
            request = self._rest.redirect(self._call_sid, markup.dial(target, url, ring_s))
        try:
            await self._ring(request, "no_answer")
        except LineFailure:
            self._attempt = None
            if self._start is None:
                self._call.end("disconnected")
            raise

    async def hang_up(self, refusal: int) -> None:
        """Markup hangs up when its stream closes. Call Control would leave the line open."""
        reason = self._call.end_reason if self._carrying.is_set() else None
        is_ours = not self._stopped and reason != "transferred"
        try:
            if self._by_call_control and self._rest.has_call_control and is_ours:
                await self._rest.command(self._call_sid, "hangup")
            elif self._attempt and not self._streams and self._call_sid:
                await self._rest.cancel(self._call_sid)
        except LineFailure as failure:
            log.warning("the carrier did not hang up: %r", str(failure))
        self._attempt = None
        self._journal.close(str(reason))

    def press(self, keys: str) -> bool:
        return False

    def send_frame(self, frame: Samples) -> None:
        self._send("media", payload=base64.b64encode(encode(frame, "ulaw")).decode())

    def send_mark(self, name: str) -> None:
        self._send("mark", name=name)

    def clear(self) -> None:
        self._send("clear")

    def _send(self, event: str, **body: Any) -> None:
        stream_sid = self._start and self._start.stream_sid
        address = {"streamSid": stream_sid} if stream_sid else {}
        self._journal.append({"event": event, **address, **({event: body} if body else {})})

    @property
    def _status_url(self) -> str:
        return self._carrier.url(self._base_url, self._call.settings, "/status", call=self._call.id)

    async def _ring(self, request: Awaitable[None], failure: NotConnected | None) -> None:
        """`failure` is what the arrival of a stream means, unless a report has said more."""
        attempt = self._attempt = _Attempt(failure=failure)
        try:
            await request
        except LineFailure:
            self._attempt = None
            raise
        with anyio.move_on_after(self._rest.ring_s + _REPORT_S):
            await attempt.over.wait()
        if not attempt.over.is_set():
            raise LineFailure("no_answer", "the carrier has not reported")
        self._attempt = None
        if attempt.failure:
            raise LineFailure(attempt.failure)
