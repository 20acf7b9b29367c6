"""One media stream, from the carrier's `start` message to the hang-up."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
from starlette.websockets import WebSocketDisconnect

from antiphon.engine.session.commands import Configure, Refused, Respond
from antiphon.engine.session.history.items import new_id
from antiphon.realtime.calls.agent import AgentSpec, TurnTaking
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.notes import Dialled
from antiphon.realtime.calls.switchboard import PLAY_OUT_S, Switchboard
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.journal import Journal
from antiphon.realtime.http.socket import Socket, refuse
from antiphon.realtime.openai.media_peer import Clients, MediaPeer
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.phone.agents import Agents
from antiphon.realtime.phone.inbound import Inbound
from antiphon.realtime.phone.messages import Start, parse_message
from antiphon.realtime.phone.playout import PhonePlayout
from antiphon.realtime.telemetry import logs

log = logging.getLogger(__name__)

_START_TIMEOUT_S = 10
_AGENT_TIMEOUT_S = 3
_AGENT_RECOVERY_S = 1
_POLL_S = 0.1
# The usual lead, and the 20 ms for which audio may wait until it fills one of the carrier's frames.
_TURN_TAKING = TurnTaking(lead_ms=200, follow_new_voices=True)


async def serve_stream(
    socket: Socket, carrier: str, switchboard: Switchboard, agents: Agents
) -> None:
    with suppress(WebSocketDisconnect):
        try:
            start = await _read_start(socket)
            with switchboard.holding_drain():
                await _serve_call(socket, carrier, start, switchboard, agents)
        except WireError as error:
            log.warning("a %s stream was refused: %r", carrier, str(error))
            await refuse(socket, error)


async def _read_start(socket: Socket) -> Start:
    with anyio.move_on_after(_START_TIMEOUT_S):
        while not isinstance(message := parse_message(await socket.read()), Start):
            pass
        return message
    raise WireError("config_timeout", f"no start message came within {_START_TIMEOUT_S} s")


async def _serve_call(
    socket: Socket, carrier: str, start: Start, switchboard: Switchboard, agents: Agents
) -> None:
    settings = switchboard.settings
    parameters = start.parameters or {}
    caller, called = start.caller or parameters.get("from"), start.called or parameters.get("to")
    # Without agents from files, a null from a client restores the same defaults as on any call.
    defaults = {"turn_taking": _TURN_TAKING.model_dump()} if switchboard.agents.offered else {}
    state = SessionState(
        new_id("call"), switchboard.stages, settings, switchboard.agents, **defaults
    )
    state.choose(switchboard.agents.at_number(called))
    if not state.served:
        own = settings.phone_instructions
        instructions = settings.instructions if own is None else own
        await state.adopt(AgentSpec(instructions=instructions, turn_taking=_TURN_TAKING))
    journal = Journal()
    playout = PhonePlayout(journal, start.stream_sid)
    peer = MediaPeer(state, playout, Clients())
    call = await switchboard.admit(state.session_id, peer, state.config(), state.attendant())
    call.note(Dialled(carrier, start.carrier_call_id, caller, called))
    logs.session_id.set(call.id)

    async def close_when_ended() -> None:
        await peer.ended.wait()
        # Closing the stream hangs up, and would cut off the words that the carrier still holds.
        with anyio.move_on_after(PLAY_OUT_S):
            await playout.wait_until_played()
        journal.close(str(call.end_reason))

    inbound = Inbound(call, playout, peer.clients, start.encoding)
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_greet, call, peer, partial(agents.announce, call.id, carrier, start))
            tasks.start_soon(close_when_ended)
            await journal.exchange(socket, inbound.receive)
            tasks.cancel_scope.cancel()
    finally:
        call.end("disconnected")


async def _greet(call: Call, peer: MediaPeer, tell_agent: Callable[[], Awaitable[bool]]) -> None:
    """An agent that attaches greets the caller itself, unless it fails before anyone speaks."""
    served = peer.state.served
    if await tell_agent() and not served:
        with anyio.move_on_after(_AGENT_TIMEOUT_S) as absent:
            await peer.clients.one_has_attached.wait()
        if absent.cancelled_caught:
            log.warning("no agent attached within %d s", _AGENT_TIMEOUT_S)
        else:
            await peer.clients.one_has_failed.wait()
            await anyio.sleep(_AGENT_RECOVERY_S)
            if not (peer.anyone_has_spoken or call.end_reason):
                log.warning("the agent left, or had an event refused, before it greeted the caller")
    if not peer.clients.peers:
        await _end_when_nobody_is_there(call, peer.state)
    if served and served.greeting:
        return
    # A sound on the line may prove to be words, which get an answer in place of the greeting.
    while call.busy:
        await anyio.sleep(_POLL_S)
    if call.settings.phone_greeting and not (peer.anyone_has_spoken or call.end_reason):
        with call.handling_input(), suppress(Refused):
            await call.submit(Respond(say=call.settings.phone_greeting))


async def _end_when_nobody_is_there(call: Call, state: SessionState) -> None:
    """With no agent to hang up, a dead line would keep its slot until the limit on a call."""
    detection = state.spec.turn_detection
    if not (call.settings.phone_idle_s and detection) or call.end_reason:
        return
    idle_ms = detection.idle_timeout_ms or round(call.settings.phone_idle_s * 1000)
    await state.update(
        {
            "turn_detection": detection.model_dump() | {"idle_timeout_ms": max(500, idle_ms)},
            "turn_taking": {"hang_up_after_prompts": 1}
            | state.spec.turn_taking.model_dump(exclude_none=True),
        }
    )
    with call.handling_input():
        await call.submit(Configure(state.config()))
