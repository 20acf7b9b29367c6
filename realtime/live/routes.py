"""The Live routes. The WebSocket waits for `session.start`, opens a call, and serves it."""

import math
from contextlib import suppress
from functools import partial

import anyio
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from antiphon.engine.session import commands
from antiphon.engine.session.history.items import Item, new_id
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.switchboard import Switchboard
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.errors import not_served
from antiphon.realtime.http.journal import serialized
from antiphon.realtime.http.socket import Socket, accept, refuse
from antiphon.realtime.live import client_events
from antiphon.realtime.live.inbound import Inbound
from antiphon.realtime.live.peer import LivePeer, error_event
from antiphon.realtime.live.session import LiveSession, ignored_in
from antiphon.realtime.openai.client_events import event_id_of, read_frame
from antiphon.realtime.openai.dialect import Event, with_id
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry import logs

PATH = "/v1/live/sessions"

_PLACES_PER_SLOT = 2
_BRIEF_WAIT_S = 10


class _Lobby:
    """Owns the count of sockets that have yet to send `session.start`, and so hold no call's slot.

    Pipecat connects when its pipeline is built, and starts only once a caller has joined. A few
    sockets for each slot may therefore wait long, and any further ones only briefly.
    """

    def __init__(self) -> None:
        self._waiting_long = 0

    async def first_event(self, socket: Socket, settings: ServerSettings) -> Event:
        has_place = self._waiting_long < _PLACES_PER_SLOT * settings.max_sessions
        timeout_s = min(settings.idle_timeout_s, math.inf if has_place else _BRIEF_WAIT_S)
        self._waiting_long += has_place
        try:
            with anyio.move_on_after(timeout_s):
                return read_frame(await socket.read(), settings.max_event_bytes)
        finally:
            self._waiting_long -= has_place
        raise WireError("config_timeout", f"no session.start came within {timeout_s:g} s")


async def _serve_socket(lobby: _Lobby, websocket: WebSocket) -> None:
    socket = await accept(websocket)
    switchboard: Switchboard = websocket.app.state.switchboard
    first: Event = {}
    with suppress(WebSocketDisconnect):
        try:
            first = await lobby.first_event(socket, switchboard.settings)
            peer = await _make_peer(first, switchboard)
            state = peer.state
            call = await switchboard.admit(
                state.session_id, peer, state.config(), state.attendant()
            )
        except WireError as error:
            await socket.write(serialized(with_id(error_event(error, event_id_of(first)))))
            await refuse(socket, error)
        else:
            await _serve_call(socket, call, peer, event_id_of(first))


async def _make_peer(first: Event, switchboard: Switchboard) -> LivePeer:
    event = client_events.parse_event(first)
    if not isinstance(event, client_events.Start):
        message = f"a Live session opens with session.start, not {event.type}"
        raise WireError("session_not_started", message, "type")
    session = LiveSession.parse(event.session)
    state = SessionState(
        new_id("live"), switchboard.stages, switchboard.settings, switchboard.agents
    )
    state.choose(switchboard.agents.named(session.model))
    await session.apply_to(state, switchboard.settings, state.supports_tools)
    state.warn_once(ignored_in(event.session))
    return LivePeer(session, state, switchboard.settings.max_call_s)


async def _serve_call(socket: Socket, call: Call, peer: LivePeer, start_id: str | None) -> None:
    logs.session_id.set(call.id)
    try:
        peer.send(peer.session_event("started"), start_id)
        with call.handling_input():
            for message in peer.session.input:
                role = "system" if message.role == "developer" else message.role
                text = " ".join(part.text for part in message.content)
                await call.submit(commands.AddItem(Item(new_id("item"), role, text)))
        inbound = Inbound(call, peer)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(peer.keep_time)
            tasks.start_soon(inbound.stand_in_for_absent_application)
            await peer.journal.exchange(socket, inbound.receive)
            tasks.cancel_scope.cancel()
    finally:
        call.end("disconnected")


def live_routes() -> list[BaseRoute]:
    message = (
        f"the Live API is served only as a WebSocket at {PATH}: no WebRTC, SIP, sideband, "
        "forks or stored sessions. For WebRTC, use /v1/realtime/calls"
    )
    return [
        WebSocketRoute(PATH, partial(_serve_socket, _Lobby())),
        *not_served(message, PATH, PATH + "/{rest:path}"),
    ]
