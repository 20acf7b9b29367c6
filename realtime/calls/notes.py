"""What the server knows of a call and its session does not. They travel with its outputs."""

from dataclasses import dataclass

from antiphon.engine.session.history.items import Item
from antiphon.engine.session.outputs import Report


@dataclass(frozen=True)
class Dialled(Report):
    """Who has telephoned, as the carrier tells it."""

    carrier: str
    carrier_call_id: str | None
    caller: str | None
    called: str | None
    outbound: bool = False


@dataclass(frozen=True)
class Transferred(Report):
    target: str
    outcome: str
    """`answered`, or why the caller is still on the line."""


@dataclass(frozen=True)
class AgentTookCall(Report):
    key: str
    name: str


@dataclass(frozen=True)
class ServerToolCalled(Report):
    """A client gets this in place of the tool call, which it would take as its own to run."""

    call: Item
    response_id: str


@dataclass(frozen=True)
class ServerToolAnswered(Report):
    call_id: str
