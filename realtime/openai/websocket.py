"""The Realtime WebSocket route: opens, resumes or joins a call, then moves frames both ways."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import anyio
from starlette.websockets import WebSocket, WebSocketDisconnect

from antiphon.engine.session.history.items import new_id
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.switchboard import Switchboard, id_in_use
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.journal import Gap, serialized
from antiphon.realtime.http.socket import (
    NORMAL,
    POLICY_VIOLATION,
    Transport,
    accept,
    close_code,
    pump,
    refuse,
)
from antiphon.realtime.openai import client_events, sideband
from antiphon.realtime.openai.dialect import Dialect, Event, with_id
from antiphon.realtime.openai.errors import error_event
from antiphon.realtime.openai.inbound import Inbound
from antiphon.realtime.openai.peer import RealtimePeer
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.telemetry import logs

log = logging.getLogger(__name__)

_OPENING_TIMEOUT_S = 10
_HOW_TO_OPEN = "a duplex call opens with session.update or session.resume"


async def serve_socket(websocket: WebSocket) -> None:
    socket = await accept(websocket)
    query = websocket.query_params
    dialect = Dialect.choose(websocket.url.path, query, websocket.headers)
    preset = websocket.scope.get("client_secret_session", {})
    with suppress(WebSocketDisconnect):
        await _NewSocket(socket, websocket.app.state.switchboard, dialect).serve(query, preset)


async def serve_relayed(
    switchboard: Switchboard,
    socket: Transport,
    dialect: dict[str, Any],
    call_id: str,
    resume: Event | None,
) -> None:
    """Serves a sideband or a resume that reached another process, for a call in this one."""
    await _NewSocket(socket, switchboard, Dialect(**dialect)).serve_relayed(call_id, resume)


class _NewSocket:
    """A socket that has no call yet. It either finds one, or closes with an error."""

    def __init__(self, socket: Transport, switchboard: Switchboard, dialect: Dialect) -> None:
        self._socket = socket
        self._switchboard = switchboard
        self._dialect = dialect
        self._first_event_id: str | None = None

    async def serve(self, query: Mapping[str, str], preset: dict[str, Any]) -> None:
        try:
            if (call_id := query.get("call_id")) is not None:
                await self._join(call_id, None)
                return
            first = await self._first_event() if self._dialect.waits_for_client else None
            if isinstance(first, client_events.Resume):
                await self._join(first.session_id, first)
            else:
                await self._open(first, query, preset)
        except WireError as error:
            await self._refuse(error)

    async def serve_relayed(self, call_id: str, resume: Event | None) -> None:
        self._first_event_id = client_events.event_id_of(resume or {})
        try:
            await self._join(call_id, client_events.Resume(**resume) if resume else None)
        except WireError as error:
            await self._refuse(error)

    async def _refuse(self, error: WireError) -> None:
        await self._socket.write(serialized(with_id(error_event(error, self._first_event_id))))
        await refuse(self._socket, error)

    async def _join(self, call_id: str, resume: client_events.Resume | None) -> None:
        """Resumes a call in progress, or else attaches to it, in whichever process it lives."""
        switchboard = self._switchboard
        if owner := await switchboard.find_elsewhere(call_id):
            log.info("relaying a client to its call", extra={"session_id": call_id})
            event = resume and resume.model_dump() | {"event_id": self._first_event_id}
            arguments = (asdict(self._dialect), call_id, event)
            with switchboard.holding_drain():
                await switchboard.siblings.relay(self._socket, owner, "realtime", *arguments)
        elif resume:
            await self._resume(resume)
        else:
            await sideband.attach(self._socket, switchboard, call_id, self._dialect)

    async def _first_event(self) -> client_events.SessionUpdate | client_events.Resume:
        with anyio.move_on_after(_OPENING_TIMEOUT_S):
            frame = await self._socket.read()
            fields = client_events.read_frame(frame, self._switchboard.settings.max_event_bytes)
            self._first_event_id = client_events.event_id_of(fields)
            event = client_events.parse_event(fields, duplex=True)
            if isinstance(event, client_events.SessionUpdate | client_events.Resume):
                return event
            raise WireError("session_not_open", f"{_HOW_TO_OPEN}, not {event.type}", "type")
        raise WireError("config_timeout", f"{_HOW_TO_OPEN}, within {_OPENING_TIMEOUT_S} s")

    async def _open(
        self,
        update: client_events.SessionUpdate | None,
        query: Mapping[str, str],
        preset: dict[str, Any],
    ) -> None:
        switchboard = self._switchboard
        patch = update.session if update else {}
        session_id = await self._session_id(query.get("session_id") or patch.get("session_id"))
        state = SessionState(
            session_id,
            switchboard.stages,
            switchboard.settings,
            switchboard.agents,
            **self._dialect.session_defaults,
        )
        await state.update({"model": query.get("model"), **preset})
        await state.update(patch)
        peer = RealtimePeer(state, self._dialect)
        call = await switchboard.admit(session_id, peer, state.config(), state.attendant())
        call.limit_idle_time(state.spec.idle_timeout_s)
        if update:
            peer.send(state.event("updated", self._dialect))
        created = state.event("created", self._dialect)
        await _Attachment(self._socket, call, peer).serve(created, after_seq=0)

    async def _session_id(self, proposed: object) -> str:
        usable = isinstance(proposed, str) and re.fullmatch(r"[\w.-]{1,64}", proposed, re.ASCII)
        if not (usable and self._dialect.duplex):
            return new_id("sess")
        if await self._switchboard.find_elsewhere(str(proposed)):
            raise id_in_use()
        return str(proposed)

    async def _resume(self, request: client_events.Resume) -> None:
        call = self._switchboard.find(request.session_id)
        if not (call and isinstance(peer := call.peer, RealtimePeer) and peer.dialect.duplex):
            message = "this server does not have that session; start anew and replay the history"
            raise WireError("session_resume_expired", message)
        peer.resume_tokens.check(request.resume_token)
        seq = request.last_received_server_event_seq
        if not peer.journal.holds_all_after(seq):
            call.end("journal_gap")
            await _report_gap(self._socket, peer, "journal_gap")
            return
        peer.resume_tokens.rotate(request.resume_token)
        # An earlier socket that is still open wakes up, and finds that it has been replaced.
        peer.journal.wake()
        call.reattach()
        resumed = peer.state.event("resumed", peer.dialect)
        await _Attachment(self._socket, call, peer).serve(resumed, after_seq=seq)


class _Attachment:
    """One socket's time on a call. It lasts until either ends, or a resume replaces it."""

    def __init__(self, socket: Transport, call: Call, peer: RealtimePeer) -> None:
        self._socket = socket
        self._call = call
        self._peer = peer
        self._inbound = Inbound(call, peer, peer.send)
        self._generation = peer.resume_tokens.generation
        self._hung_up = False

    @property
    def _replaced(self) -> bool:
        return self._peer.resume_tokens.generation != self._generation

    async def serve(self, first_event: Event, after_seq: int) -> None:
        logs.session_id.set(self._call.id)
        resumable = self._peer.dialect.duplex
        if resumable:
            first_event |= {
                "session_id": self._call.id,
                "resume_token": self._peer.resume_tokens.current,
                "attachment_generation": self._generation,
            }
        try:
            await self._socket.write(serialized(with_id(first_event)))
            await pump(self._take_frame, lambda: self._write_events(after_seq))
        finally:
            if not self._replaced:
                if resumable and not self._hung_up:
                    self._call.detach()
                else:
                    self._call.end("disconnected")

    async def _take_frame(self) -> None:
        await self._peer.journal.wait_for_room()
        try:
            frame = await self._socket.read()
        except WebSocketDisconnect as disconnect:
            self._hung_up = disconnect.code == NORMAL
            raise
        if not (self._replaced or self._call.end_reason):
            self._peer.resume_tokens.confirm_delivery()
            await self._inbound.receive(frame)

    async def _write_events(self, seq: int) -> None:
        journal = self._peer.journal
        try:
            await journal.write_all(self._socket, seq, stop=lambda: self._replaced)
        except Gap:
            self._call.end("journal_overflow")
            return await _report_gap(self._socket, self._peer, "journal_overflow")
        if self._replaced:
            replaced = {
                "type": "session.replaced",
                "session_id": self._call.id,
                "attachment_generation": self._peer.resume_tokens.generation,
            }
            await self._socket.write(serialized(with_id(replaced)))
        reason = "replaced" if self._replaced else str(journal.end_reason)
        return await self._socket.close(close_code(reason), reason)


async def _report_gap(socket: Transport, peer: RealtimePeer, reason: str) -> None:
    if peer.dialect.duplex:
        event = {"session_id": peer.state.session_id, "reason": reason}
        await socket.write(serialized(with_id({"type": "session.resync_required", **event})))
    await socket.close(POLICY_VIOLATION, reason)
