"""Sets up the telephone lines that the settings ask for, and holds them while the server runs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import httpx

from antiphon.engine.errors import SetupError
from antiphon.realtime.calls.switchboard import Switchboard
from antiphon.realtime.phone.carriers.streams import Streams
from antiphon.realtime.phone.exchange import Exchange
from antiphon.realtime.phone.routes import answer_siblings

_CARRIER_TIMEOUT_S = 10


@asynccontextmanager
async def open_telephones(switchboard: Switchboard) -> AsyncIterator[tuple[Exchange, Streams]]:
    """Raises SetupError."""
    settings = switchboard.settings
    exchange = Exchange(switchboard)
    answer_siblings(exchange)
    async with AsyncExitStack() as stack:
        client = None
        if settings.twilio_account_sid or settings.telnyx_api_key:
            client = await stack.enter_async_context(httpx.AsyncClient(timeout=_CARRIER_TIMEOUT_S))
        if settings.sip_port is not None:
            try:
                from antiphon.realtime.phone.sip.service import serving_sip
            except ImportError as error:
                raise SetupError(
                    "--sip-port needs an extra: pip install 'antiphon[sip]'"
                ) from error
            await stack.enter_async_context(serving_sip(exchange))
        yield exchange, Streams(exchange, client)
