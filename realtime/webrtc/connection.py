"""One WebRTC connection, from the offer to the hang-up."""

import logging
from contextlib import suppress

import anyio
from aiortc import RTCDataChannel

from antiphon.engine.session.commands import SetAttached
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.switchboard import Switchboard
from antiphon.realtime.openai.dialect import Dialect
from antiphon.realtime.openai.media_peer import Clients, MediaPeer
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry import logs
from antiphon.realtime.webrtc import channel, negotiation
from antiphon.realtime.webrtc.microphone import Microphone
from antiphon.realtime.webrtc.opus import FRAME_S
from antiphon.realtime.webrtc.playout import TrackPlayout, VoiceTrack

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 20.0
_CLOSING_S = 2
_JITTER_BUFFER_S = 0.2


async def open_call(
    offer: str, sender: str | None, state: SessionState, dialect: Dialect, switchboard: Switchboard
) -> str:
    """Starts a call and returns the SDP answer. Raises WireError."""
    connection = _Connection(state, dialect, switchboard.settings)
    try:
        answer = await connection.answer(offer, sender)
        attendant = state.attendant(connected=False)
        call = await switchboard.admit(state.session_id, connection.peer, state.config(), attendant)
    except BaseException:
        # An offer that aiortc has only half understood can leave it unable to close.
        with suppress(Exception):
            await connection.close()
        raise
    switchboard.start_task(connection.serve, call)
    return answer


class _Connection:
    """Owns the peer connection, and ties its life to that of the call."""

    def __init__(self, state: SessionState, dialect: Dialect, settings: ServerSettings) -> None:
        clients = Clients()
        self._playout = TrackPlayout(clients)
        self.peer = MediaPeer(state, self._playout, clients)
        self._dialect = dialect
        self._settings = settings
        self._microphone = Microphone()
        self._channel: channel.Channel | None = None
        self._channel_opened = anyio.Event()
        self._channel_finished = anyio.Event()
        self._connected = anyio.Event()
        self._lost = anyio.Event()
        self._rtc = negotiation.new_connection(settings)
        self._rtc.on("connectionstatechange", self._state_changed)
        self._rtc.on("datachannel", self._channel_arrived)

    async def answer(self, offer: str, sender: str | None) -> str:
        voice = VoiceTrack(self._playout)
        hear = self._microphone.take
        return await negotiation.answer(self._rtc, offer, sender, voice, hear, self._settings)

    async def serve(self, call: Call) -> None:
        logs.session_id.set(call.id)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._watch_connection, call)
                tasks.start_soon(self._serve_channel, call)
                tasks.start_soon(self._microphone.feed, call)
                await self.peer.ended.wait()
                with anyio.move_on_after(_CLOSING_S):
                    await self._deliver_the_rest()
                tasks.cancel_scope.cancel()
        except Exception:
            log.exception("a WebRTC connection crashed")
            call.end("internal_error")
        finally:
            await self.close()

    async def close(self) -> None:
        self._microphone.close()
        with anyio.move_on_after(_CLOSING_S, shield=True):
            await self._rtc.close()

    async def _watch_connection(self, call: Call) -> None:
        # A sideband may ask for a greeting before there is anyone to hear it.
        with call.handling_input():
            await call.submit(SetAttached(False))
        with anyio.move_on_after(CONNECT_TIMEOUT_S):
            await self._connected.wait()
        if self._connected.is_set():
            with call.handling_input():
                await call.submit(SetAttached(True))
            await self._lost.wait()
        elif not call.end_reason:
            log.warning(
                "no WebRTC connection came; can the client reach UDP ports on %s (--webrtc-host)?",
                self._settings.media_host,
            )
        call.end("disconnected")

    async def _serve_channel(self, call: Call) -> None:
        await self._channel_opened.wait()
        assert self._channel
        await self.peer.serve_client(call, self._dialect, self._channel)
        self._channel_finished.set()
        call.end("disconnected")

    async def _deliver_the_rest(self) -> None:
        """Closing would lose the last events, and the end of a goodbye."""
        if self._connected.is_set() and not self._lost.is_set():
            if self._channel:
                await self._channel_finished.wait()
            while not self._playout.empty:
                await anyio.sleep(FRAME_S)
            await anyio.sleep(_JITTER_BUFFER_S)

    def _state_changed(self) -> None:
        if self._rtc.connectionState == "connected":
            self._connected.set()
        elif self._rtc.connectionState in ("failed", "closed"):
            self._lost.set()

    def _channel_arrived(self, data_channel: RTCDataChannel) -> None:
        """The first carries the events. OpenAI calls it `oai-events`, but clients differ."""
        if self._channel is None:
            self._channel = channel.Channel(data_channel, self._settings.write_timeout_s)
            self._channel_opened.set()
        else:
            data_channel.close()
