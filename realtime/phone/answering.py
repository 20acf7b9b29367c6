"""How an incoming call opens: who is asked to take it, and who greets the caller."""

import logging
from collections.abc import Awaitable, Callable

import anyio

from antiphon.engine.session.commands import Configure, Respond, SetAttached
from antiphon.realtime.phone.call import PhoneCall

log = logging.getLogger(__name__)

_AGENT_TIMEOUT_S = 3
_AGENT_RECOVERY_S = 1
_POLL_S = 0.1


async def answer(tell_agent: Callable[[], Awaitable[bool]], phone: PhoneCall) -> None:
    """An agent that attaches greets the caller itself, unless it fails before anyone speaks."""
    call, peer = phone.call, phone.peer
    served = peer.state.served
    # A SIP call rings meanwhile, so that the agent can still reject it.
    if await tell_agent() and not served:
        with anyio.move_on_after(_AGENT_TIMEOUT_S) as absent:
            await peer.clients.one_has_attached.wait()
        if absent.cancelled_caught:
            log.warning("no agent attached within %d s", _AGENT_TIMEOUT_S)
    await phone.connect()
    # This tells an agent from a file that it can now be heard.
    await call.submit(SetAttached(True))
    if peer.clients.one_has_attached.is_set() and not (served or phone.accepted):
        await peer.clients.one_has_failed.wait()
        await anyio.sleep(_AGENT_RECOVERY_S)
        if not peer.anyone_has_spoken:
            log.warning("the agent left, or had an event refused, before it greeted the caller")
    if not peer.clients.peers:
        await end_when_nobody_is_there(phone)
    if phone.accepted or (served and served.greeting):
        return
    # A sound on the line may prove to be words, which get an answer in place of the greeting.
    while call.busy:
        await anyio.sleep(_POLL_S)
    if call.settings.phone_greeting and not peer.anyone_has_spoken:
        await phone.submit(Respond(say=call.settings.phone_greeting))


async def end_when_nobody_is_there(phone: PhoneCall) -> None:
    """With no agent to hang up, a dead line would keep its slot until the limit on a call."""
    state, idle_s = phone.peer.state, phone.call.settings.phone_idle_s
    if not (idle_s and (detection := state.spec.turn_detection)):
        return
    idle_ms = detection.idle_timeout_ms or round(idle_s * 1000)
    await state.update(
        {
            "turn_detection": detection.model_dump() | {"idle_timeout_ms": max(500, idle_ms)},
            "turn_taking": {"hang_up_after_prompts": 1}
            | state.spec.turn_taking.model_dump(exclude_none=True),
        }
    )
    await phone.submit(Configure(state.config()))
