"""Calls whose audio has a path of its own, and that Realtime clients only watch and steer.

A telephone call and a WebRTC call are of this kind. Their clients, which are sidebands and a
browser's data channel, share one session object and may each speak another dialect.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import anyio

from antiphon.engine.session import outputs
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.peer import EndReason
from antiphon.realtime.calls.playout import Playout
from antiphon.realtime.http.socket import pump
from antiphon.realtime.openai.dialect import Dialect, Event
from antiphon.realtime.openai.inbound import Inbound
from antiphon.realtime.openai.journal import Gap
from antiphon.realtime.openai.peer import RealtimePeer
from antiphon.realtime.openai.session.state import SessionState

MOST_CLIENTS = 8


class Clients:
    """Owns the Realtime clients that are attached to one call."""

    def __init__(self) -> None:
        self.peers: list[RealtimePeer] = []
        self.one_has_attached = anyio.Event()
        self.one_has_failed = anyio.Event()
        """A client has had an event refused, or the last of them has left."""

    def broadcast(self, event: Event) -> None:
        for peer in self.peers:
            peer.send(event)


class MediaPeer:
    """Passes a call's audio to its playout, and everything else to its clients."""

    def __init__(self, state: SessionState, playout: Playout, clients: Clients) -> None:
        self.state = state
        self.clients = clients
        self.ended = anyio.Event()
        self.anyone_has_spoken = False
        self._playout = playout

    def on_output(self, output: outputs.Output) -> None:
        heard_words = isinstance(output, outputs.Transcribed) and output.item.text
        if heard_words or isinstance(output, outputs.AudioDelta):
            self.anyone_has_spoken = True
        for peer in self.clients.peers:
            peer.on_output(output)
        self._playout.on_output(output)

    def on_drain(self, within_s: float) -> None:
        for peer in self.clients.peers:
            peer.on_drain(within_s)

    def on_end(self, reason: EndReason) -> None:
        for peer in self.clients.peers:
            peer.on_end(reason)
        self.ended.set()

    async def serve_client(
        self,
        call: Call,
        dialect: Dialect,
        read: Callable[[], Awaitable[str | bytes]],
        write: Callable[[str], Awaitable[None]],
    ) -> None:
        """Returns when the call ends, or the client has gone or has fallen too far behind.

        `read` and `write` raise WebSocketDisconnect once the client has gone.
        """
        peer = RealtimePeer(self.state, replace(dialect, carries_audio=False))
        inbound = Inbound(call, peer, self.clients.broadcast)

        async def take_frame() -> None:
            await peer.journal.wait_for_room()
            frame = await read()
            if not (call.end_reason or await inbound.receive(frame)):
                self.clients.one_has_failed.set()

        self.clients.peers.append(peer)
        self.clients.one_has_attached.set()
        peer.send(self.state.event("created", peer.dialect))
        try:
            await pump(take_frame, lambda: _write_events(call, peer, write))
        finally:
            self.clients.peers.remove(peer)
            if not self.clients.peers:
                self.clients.one_has_failed.set()


async def _write_events(
    call: Call, peer: RealtimePeer, write: Callable[[str], Awaitable[None]]
) -> None:
    journal = peer.journal
    with suppress(Gap):
        while journal.sent_seq < journal.last_seq or not call.end_reason:
            if journal.sent_seq == journal.last_seq:
                await journal.changed()
            else:
                for text in journal.take_after(journal.sent_seq):
                    await write(text)
