"""Telephone calls as they reach a server, for an agent to attach to."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass

from websockets.exceptions import ConnectionClosed

from antiphon.clients.connection import dial
from antiphon.clients.errors import ConnectionFailed
from antiphon.clients.server import DEFAULT_URL, address, authorization, duplex_url

_FIELDS = ("call_id", "from", "to", "parameters", "carrier", "carrier_call_id")


@dataclass(frozen=True)
class IncomingCall:
    id: str
    """What `DuplexClient` takes as `call_id`."""
    caller: str | None
    called: str | None
    parameters: dict[str, str]
    """The `<Parameter>` values of the markup that connected the call."""
    carrier: str | None = None
    """`sip`, `twilio` or `telnyx`."""
    carrier_call_id: str | None = None


async def incoming_calls(
    url: str = DEFAULT_URL, *, api_key: str | None = None, timeout_s: float = 30
) -> AsyncIterator[IncomingCall]:
    """Each new call that the server gives to this agent. Raises `ClientError` if the server goes.

    Attach to a call within 3 s, or the server greets the caller itself.
    """
    calls_url = duplex_url(url).replace("/v1/duplex", "/v1/phone/calls")
    async with await dial(calls_url, authorization(api_key), timeout_s) as socket:
        try:
            while True:
                event = json.loads(await socket.recv())
                if event["type"] == "realtime.call.incoming":
                    yield IncomingCall(*(event[name] for name in _FIELDS))
        except ConnectionClosed as error:
            raise ConnectionFailed(f"{address(calls_url)} closed the connection") from error
