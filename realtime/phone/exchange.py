"""Makes a call out of a line, whether the line has rung here or this server dials it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal

import anyio
from pydantic import BaseModel

from antiphon.engine.session.history.items import new_id
from antiphon.realtime.calls.agent import AgentSpec, Name, Phrase, TurnTaking
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.served import ServedAgent
from antiphon.realtime.calls.switchboard import Switchboard
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.phone import answering
from antiphon.realtime.phone.agents import Agents
from antiphon.realtime.phone.call import PhoneCall, PhonePeer
from antiphon.realtime.phone.destinations import Destinations, Target
from antiphon.realtime.phone.line import FRAME_S, Line
from antiphon.realtime.phone.pickup import Pickup

# The usual lead, and the 20 ms for which audio may wait until it fills one of the line's frames.
_TURN_TAKING = TurnTaking(lead_ms=200, follow_new_voices=True)

Trunk = Callable[[str], Line]
"""Makes the line to a target, but does not yet dial. Raises WireError."""


class Order(BaseModel, extra="forbid"):
    """An outbound call, as it is asked for."""

    to: Target
    via: Literal["sip", "twilio", "telnyx"] | None = None
    agent: Name | None = None
    greeting: Phrase | None = None
    voicemail: Phrase | None = None
    session: dict[str, Any] = {}


class Exchange:
    def __init__(self, switchboard: Switchboard) -> None:
        settings, siblings = switchboard.settings, switchboard.siblings
        self.switchboard = switchboard
        self.agents = Agents(siblings)
        self.destinations = Destinations(
            settings.allow_numbers, settings.max_dials_per_minute, siblings
        )
        self.trunks: dict[str, Trunk] = {}
        """The ways out that this process has, by their names in an order."""

    async def answer(self, call_id: str, line: Line) -> None:
        """Returns once the call is admitted, and runs it from there. Raises WireError."""
        agent = self.switchboard.agents.at_number(line.dialled.called)
        phone = await self._admit(await self._session(call_id, agent), line)
        self._start(phone, partial(answering.answer, partial(self.agents.announce, call_id, line)))

    async def place(self, order: Order, via: str) -> PhoneCall:
        """Returns once the call is answered or has ended. Raises WireError if it is not dialled."""
        self.destinations.require_allowed(order.to)
        agent = self.switchboard.agents.named(order.agent)
        if order.agent and not agent:
            raise WireError("unknown_agent", "this server has no agent of that name", "agent")
        state = await self._session(new_id("call"), agent)
        await state.update(order.session)
        line = self.trunks[via](order.to)
        await self.destinations.count_one()
        phone = await self._admit(state, line)
        greeting = order.greeting or (state.served and state.served.greeting) or None
        message = order.voicemail or (state.served and state.served.voicemail) or None

        async def dial(phone: PhoneCall) -> None:
            await answering.end_when_nobody_is_there(phone)
            await Pickup(phone, greeting, message).run()

        self._start(phone, dial)
        while not (phone.connected or phone.call.end_reason):
            await anyio.sleep(FRAME_S)
        return phone

    async def _session(self, call_id: str, agent: ServedAgent | None) -> SessionState:
        switchboard = self.switchboard
        settings, agents = switchboard.settings, switchboard.agents
        # A client's null restores a setting's default. With agents from files that default is the
        # telephone's own, and without them it is the same as on any other call.
        defaults = {"turn_taking": _TURN_TAKING.model_dump()} if agents.offered else {}
        state = SessionState(call_id, switchboard.stages, settings, agents, **defaults)
        state.choose(agent)
        if not state.served:
            own = settings.phone_instructions
            instructions = settings.instructions if own is None else own
            await state.adopt(AgentSpec(instructions=instructions, turn_taking=_TURN_TAKING))
        return state

    async def _admit(self, state: SessionState, line: Line) -> PhoneCall:
        peer = PhonePeer(state, line)
        attendant = state.attendant(connected=False)
        call = await self.switchboard.admit(state.session_id, peer, state.config(), attendant)
        return PhoneCall(call, peer, line, self.destinations)

    def _start(self, phone: PhoneCall, opening: Callable[[PhoneCall], Awaitable[None]]) -> None:
        async def run(call: Call) -> None:
            await phone.run(opening)

        self.switchboard.start_task(run, phone.call)
