"""The WebSocket endpoint: opens or resumes a call, then moves frames both ways."""

import re
from contextlib import suppress
from typing import Any

import anyio
from starlette.websockets import WebSocket, WebSocketDisconnect

from antiphon.engine.session.history.items import new_id
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.switchboard import Switchboard
from antiphon.realtime.openai import client_events
from antiphon.realtime.openai.dialect import Dialect, Event
from antiphon.realtime.openai.errors import WireError
from antiphon.realtime.openai.journal import Gap, serialized
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.telemetry import logs

_OPENING_TIMEOUT_S = 10
_HOW_TO_OPEN = "a duplex call opens with session.update or session.resume"
_TRY_LATER, _POLICY = 1013, 1008


async def serve_socket(socket: WebSocket) -> None:
    offered = socket.scope.get("subprotocols", [])
    await socket.accept("realtime" if "realtime" in offered else next(iter(offered), None))
    with suppress(WebSocketDisconnect):
        await _Connection(socket, socket.app.state.switchboard).serve()


class _Connection:
    def __init__(self, socket: WebSocket, switchboard: Switchboard) -> None:
        self._socket, self._switchboard = socket, switchboard
        self._settings = switchboard.settings
        self._dialect = Dialect.choose(socket.url.path, socket.query_params, socket.headers)
        self._hung_up = False
        self._first_event_id: str | None = None

    async def serve(self) -> None:
        try:
            first = await self._first_event() if self._dialect.waits_for_client else None
            if isinstance(first, client_events.Resume):
                await self._resume(first)
            else:
                await self._open(first)
        except WireError as error:
            await self._write(serialized(error.event(self._first_event_id)))
            busy = error.kind != "invalid_request_error"
            await self._close(_TRY_LATER if busy else _POLICY, error.code)

    async def _first_event(self) -> client_events.SessionUpdate | client_events.Resume:
        with anyio.move_on_after(_OPENING_TIMEOUT_S):
            fields = client_events.read_frame(
                await self._read(), int(self._settings.max_event_mb * 2**20)
            )
            self._first_event_id = client_events.event_id_of(fields)
            event = client_events.parse_event(fields, duplex=True)
            if isinstance(event, client_events.SessionUpdate | client_events.Resume):
                return event
            raise WireError("session_not_open", f"{_HOW_TO_OPEN}, not {event.type}", "type")
        raise WireError("config_timeout", f"{_HOW_TO_OPEN}, within {_OPENING_TIMEOUT_S} s")

    async def _open(self, update: client_events.SessionUpdate | None) -> None:
        query, stages = self._socket.query_params, self._switchboard.stages
        patch = update.session if update else {}
        session_id = self._session_id(query.get("session_id") or patch.get("session_id"))
        fields = SessionState(session_id, stages, self._dialect, self._settings.instructions)
        preset: dict[str, Any] = self._socket.scope.get("client_secret_session", {})
        await fields.update({"model": query.get("model"), **preset})
        await fields.update(patch)
        call = await self._switchboard.admit(fields, self._dialect)
        if update:
            call.send(fields.event("updated"))
        await self._attend(call, fields.event("created"), after_seq=0)

    def _session_id(self, proposed: object) -> str:
        usable = isinstance(proposed, str) and re.fullmatch(r"[\w.-]{1,64}", proposed, re.ASCII)
        return str(proposed) if usable and self._dialect.duplex else new_id("sess")

    async def _resume(self, request: client_events.Resume) -> None:
        call, seq = self._switchboard.find(request), request.last_received_server_event_seq
        if not call.journal.holds_all_after(seq):
            await self._report_gap(call, "journal_gap")
            call.end("journal_gap")
            return
        call.reattach()
        await self._attend(call, call.fields.event("resumed"), after_seq=seq)

    async def _attend(self, call: Call, greeting: Event, after_seq: int) -> None:
        logs.session_id.set(call.id)
        generation = call.generation
        if call.dialect.duplex:
            greeting |= {
                "session_id": call.id,
                "resume_token": call.resume_token,
                "attachment_generation": generation,
            }
        try:
            await self._write(serialized(greeting))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._read_events, call, generation, tasks.cancel_scope)
                with suppress(WebSocketDisconnect):
                    await self._write_events(call, generation, after_seq)
                tasks.cancel_scope.cancel()
        finally:
            if call.generation == generation:
                if call.dialect.duplex and not self._hung_up:
                    call.detach()
                else:
                    call.end("disconnected")

    async def _read_events(self, call: Call, generation: int, both: anyio.CancelScope) -> None:
        try:
            while True:
                await call.journal.room()
                frame = await self._read()
                if call.generation == generation and not call.ending:
                    await call.receive(frame)
        except WebSocketDisconnect as disconnect:
            self._hung_up = disconnect.code == 1000
            both.cancel()

    async def _write_events(self, call: Call, generation: int, seq: int) -> None:
        while call.generation == generation:
            if seq < call.journal.last_seq:
                try:
                    texts = call.journal.take_after(seq)
                except Gap:
                    call.end("journal_overflow")
                    return await self._report_gap(call, "journal_overflow")
                seq += len(texts)
                for text in texts:
                    await self._write(text)
            elif call.ending:
                return await self._close(call.ending.close_code, call.ending.reason)
            else:
                await call.journal.changed()
        replaced = {"session_id": call.id, "attachment_generation": call.generation}
        await self._write(serialized({"type": "session.replaced", **replaced}))
        return await self._close(1000, "replaced")

    async def _report_gap(self, call: Call, reason: str) -> None:
        if call.dialect.duplex:
            event = {"type": "session.resync_required", "session_id": call.id, "reason": reason}
            await self._write(serialized(event))
        await self._close(_POLICY, reason)

    async def _read(self) -> str | bytes:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message.get("code", 1006))
        frame: str | bytes = message.get("text") or message.get("bytes") or ""
        return frame

    async def _write(self, text: str) -> None:
        with anyio.move_on_after(self._settings.write_timeout_s), suppress(RuntimeError):
            return await self._socket.send_text(text)
        self._switchboard.metrics.errors.labels("write").inc()
        raise WebSocketDisconnect(1006)

    async def _close(self, code: int, reason: str) -> None:
        with anyio.move_on_after(self._settings.write_timeout_s), suppress(RuntimeError):
            await self._socket.close(code, reason)
