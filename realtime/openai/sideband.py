"""What an operator's own program can do to a call in progress: attach to it, and hang it up."""

from starlette.requests import Request
from starlette.responses import Response

from antiphon.realtime.calls.switchboard import Switchboard
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.socket import Transport
from antiphon.realtime.openai.dialect import Dialect
from antiphon.realtime.openai.media_peer import MOST_CLIENTS, MediaPeer
from antiphon.realtime.telemetry import logs

_NOT_FOUND = "this server has no telephone or WebRTC call in progress with that id"


async def attach(
    socket: Transport, switchboard: Switchboard, call_id: str, dialect: Dialect
) -> None:
    """Serves a sideband until it or the call ends. The call goes on without it."""
    call = switchboard.find(call_id)
    if not (call and isinstance(call.peer, MediaPeer)):
        raise WireError("call_not_found", _NOT_FOUND, "call_id")
    if len(call.peer.clients.peers) >= MOST_CLIENTS:
        raise WireError("too_many_clients", f"a call takes {MOST_CLIENTS} clients at once")
    logs.session_id.set(call.id)
    await call.peer.serve_client(call, dialect, socket)


async def hang_up(request: Request) -> Response:
    switchboard: Switchboard = request.app.state.switchboard
    call_id = request.path_params["call_id"]
    if owner := await switchboard.find_elsewhere(call_id):
        found = await switchboard.siblings.ask(owner, "hang_up", call_id)
    else:
        found = await hang_up_here(switchboard, call_id)
    if not found:
        raise WireError("call_not_found", _NOT_FOUND, status=404)
    return Response()


async def hang_up_here(switchboard: Switchboard, call_id: str) -> bool:
    """Returns whether this process had such a call."""
    call = switchboard.find(call_id)
    if not (call and isinstance(call.peer, MediaPeer)):
        return False
    with call.handling_input():
        await call.hang_up("client_close")
    return True
