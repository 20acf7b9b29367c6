"""Calls whose audio has a path of its own, and that Realtime clients only watch and steer.

A telephone call and a WebRTC call are of this kind. Their clients, which are sidebands and a
browser's data channel, share one session object and may each speak another dialect.
"""

from dataclasses import replace

import anyio

from antiphon.engine.session import outputs
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.peer import EndReason
from antiphon.realtime.calls.playout import Playout
from antiphon.realtime.http.socket import Transport
from antiphon.realtime.openai.dialect import Dialect, Event
from antiphon.realtime.openai.inbound import Inbound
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

    async def serve_client(self, call: Call, dialect: Dialect, socket: Transport) -> None:
        """Returns when the call ends, or the client has gone or has fallen too far behind."""
        peer = RealtimePeer(self.state, replace(dialect, carries_audio=False))
        inbound = Inbound(call, peer, self.clients.broadcast)

        async def receive(frame: str | bytes) -> None:
            if not (call.end_reason or await inbound.receive(frame)):
                self.clients.one_has_failed.set()

        self.clients.peers.append(peer)
        self.clients.one_has_attached.set()
        peer.send(self.state.event("created", peer.dialect))
        try:
            await peer.journal.exchange(socket, receive)
        finally:
            self.clients.peers.remove(peer)
            if not self.clients.peers:
                self.clients.one_has_failed.set()
