"""Attaches an operator's own program to a telephone or WebRTC call in progress."""

from antiphon.realtime.calls.switchboard import Switchboard
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.socket import Transport
from antiphon.realtime.openai.dialect import Dialect
from antiphon.realtime.openai.media_peer import MOST_CLIENTS, MediaPeer
from antiphon.realtime.telemetry import logs

NO_SUCH_CALL = "this server has no telephone or WebRTC call in progress with that id"


async def attach(
    socket: Transport, switchboard: Switchboard, call_id: str, dialect: Dialect
) -> None:
    """Serves a sideband until it or the call ends. The call goes on without it."""
    call = switchboard.find(call_id)
    if not (call and isinstance(call.peer, MediaPeer)):
        raise WireError("call_not_found", NO_SUCH_CALL, "call_id")
    if len(call.peer.clients.peers) >= MOST_CLIENTS:
        raise WireError("too_many_clients", f"a call takes {MOST_CLIENTS} clients at once")
    logs.session_id.set(call.id)
    await call.peer.serve_client(call, dialect, socket)
