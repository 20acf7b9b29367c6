"""A call on a telephone line, from its admission until the line is released."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from antiphon.engine.session import commands, outputs
from antiphon.engine.session.commands import Refused
from antiphon.realtime.calls import notes
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.switchboard import PLAY_OUT_S
from antiphon.realtime.calls.telephone import TRANSFER_APOLOGY
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai.media_peer import Clients, MediaPeer
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.phone.destinations import Destinations
from antiphon.realtime.phone.inbound import Inbound
from antiphon.realtime.phone.line import (
    FRAME_S,
    Hold,
    Key,
    Line,
    LineEvent,
    LineFailure,
    Played,
    Sound,
)
from antiphon.realtime.phone.playout import PhonePlayout
from antiphon.realtime.telemetry import logs

log = logging.getLogger(__name__)

_LAST_SENTENCE_S = 20
"""How long a transfer waits for the reply in progress."""
_TEMPORARILY_UNAVAILABLE = 480


class PhonePeer(MediaPeer):
    """Also knows whether the assistant is speaking, and passes outputs to those who listen."""

    def __init__(self, state: SessionState, line: Line) -> None:
        self.playout = PhonePlayout(line)
        super().__init__(state, self.playout, Clients())
        self.listeners: list[outputs.Emit] = []
        self.open_replies: set[str] = set()

    def on_output(self, output: outputs.Output) -> None:
        match output:
            case outputs.ResponseStarted(response_id, spoken=True):
                self.open_replies.add(response_id)
            case outputs.ResponseDone(response_id):
                self.open_replies.discard(response_id)
        super().on_output(output)
        for listener in self.listeners:
            listener(output)


class PhoneCall:
    """Joins a call to its line. It is the call's `Telephone`."""

    def __init__(self, call: Call, peer: PhonePeer, line: Line, destinations: Destinations) -> None:
        self.call = call
        self.peer = peer
        self.line = line
        self.connected = False
        self.accepted = False
        """An operator's program has accepted the call, and so decides how it opens."""
        self.refusal = _TEMPORARILY_UNAVAILABLE
        """The SIP status for a call that ends while it rings."""
        self.on_audio: Callable[[commands.AppendAudio], None] | None = None
        self._destinations = destinations
        self._inbound = Inbound()
        self._holds: set[str] = set()
        """The reasons why the two sides cannot hear each other at present."""
        call.telephone = self
        call.note(line.dialled)

    async def run(self, opening: Callable[["PhoneCall"], Awaitable[None]]) -> None:
        """`opening` connects the line and starts the conversation."""
        call = self.call
        logs.session_id.set(call.id)
        last_words = anyio.CancelScope()

        async def carry() -> None:
            try:
                await self.line.carry(call, self._receive)
            except Exception:
                call.crash()
            last_words.cancel()

        async def open_call() -> None:
            try:
                await opening(self)
            except LineFailure as failure:
                # The other outcomes are the far end's choice. This one is often a wrong setting.
                level = logging.WARNING if failure.outcome == "unreachable" else logging.INFO
                log.log(level, "the call was not connected: %r", str(failure))
                call.end(failure.outcome)
            except Exception:
                if not call.end_reason:
                    call.crash()

        try:
            async with anyio.create_task_group() as line_tasks:
                line_tasks.start_soon(carry)
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(open_call)
                    await self.peer.ended.wait()
                    tasks.cancel_scope.cancel()
                # Hanging up at once would cut off the words that the line still holds.
                with last_words, anyio.move_on_after(PLAY_OUT_S):
                    await self.peer.playout.wait_until_played()
                await self.line.hang_up(self.refusal)
                line_tasks.cancel_scope.cancel()
        finally:
            call.end("disconnected")
            # These would be reference cycles, and keep the call's memory until a collection.
            call.telephone = self.on_audio = None
            self.peer.listeners.clear()

    async def connect(self) -> None:
        known = self.line.dialled
        await self.line.connect()
        # A carrier gives its id for an outbound call only once it has dialled.
        if self.line.dialled != known:
            self.call.note(self.line.dialled)
        self.connected = True

    async def transfer(self, target: str, apology: str = TRANSFER_APOLOGY) -> None:
        with anyio.move_on_after(_LAST_SENTENCE_S):
            while self.peer.open_replies and not self.call.end_reason:
                await anyio.sleep(FRAME_S)
        self._require_connected()
        if "transfer" in self._holds:
            raise WireError("transfer_in_progress", "the call is already being transferred")
        await self._hold("transfer", True)
        try:
            with anyio.move_on_after(PLAY_OUT_S):
                await self.peer.playout.wait_until_played()
            await self._destinations.count_one()
            await self.line.transfer(target)
        except (LineFailure, WireError) as failure:
            outcome = failure.outcome if isinstance(failure, LineFailure) else "not_tried"
            log.warning("the transfer failed: %r", str(failure))
            self.call.note(notes.Transferred(target, outcome))
            await self._hold("transfer", False)
            await self.submit(commands.Respond(say=apology))
            # Stock clients send a request again after a status of 409, 429 or 500 and up.
            message = f"the transfer failed: {failure}"
            raise WireError("transfer_failed", message, status=424) from None
        self.call.note(notes.Transferred(target, "answered"))
        self.call.end("transferred")

    async def press(self, keys: str) -> None:
        self._require_connected()
        self.peer.playout.press(keys)

    async def submit(self, command: commands.Command) -> None:
        """For the server's own commands, which do not matter once the call is ending."""
        if not self.call.end_reason:
            with self.call.handling_input(), suppress(Refused):
                await self.call.submit_own(command)

    def _require_connected(self) -> None:
        if self.call.end_reason or not self.connected:
            raise WireError("call_not_connected", "the call has not been answered, or has ended")

    async def _hold(self, reason: str, on: bool) -> None:
        self._holds = self._holds | {reason} if on else self._holds - {reason}
        await self.submit(commands.SetAttached(not self._holds))

    async def _receive(self, event: LineEvent) -> None:
        call = self.call
        with call.handling_input():
            match event:
                case Played(mark):
                    # Speech that is kept out of the history has no item, and is refused.
                    if report := self.peer.playout.mark_returned(mark):
                        await self.submit(report)
                case Hold(on):
                    await self._hold("far end", on)
                # Music on hold must not be taken for the caller.
                case _ if call.end_reason or self._holds:
                    pass
                case Sound():
                    for audio in self._inbound.take(event):
                        if self.on_audio:
                            self.on_audio(audio)
                        await call.submit(audio)
                case Key(key):
                    if not call.takes_secret:
                        kind = "input_audio_buffer.dtmf_event_received"
                        fields = {"event": key, "received_at": int(time.time())}
                        self.peer.clients.broadcast({"type": kind, **fields})
                    await call.submit(commands.PressKey(key))
